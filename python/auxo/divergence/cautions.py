"""What a reader should know before relying on a fit. These go in the report, so they name no one."""

import numpy as np

from auxo.diagnostics import MAX_PARETO_K
from auxo.divergence.result import Divergence
from auxo.divergence.words.phrases import chance

POOR_FIT = 0.01
RIVAL_SHARE = 0.05
PRIOR_SHIFT = 0.5  # in posterior SDs
SMALL_GROUP = 10


def notes_on(result: Divergence) -> list[str]:
    notes = []
    if len(influential := result.people["influential"]):
        notes.append(
            f"People who move the result on their own: {len(influential)}. Check their rows; they are named "
            "in people/influential.csv."
        )
    if result.metric("max_pareto_k") > MAX_PARETO_K:
        notes.append(f"elpd_loo is too hopeful for the people whose Pareto k is above {MAX_PARETO_K}.")
    if (p_value := result.metric("pp_value_shape")) < POOR_FIT:
        notes.append(
            f"The residuals follow age or group (their p-value is {chance(p_value)}), so the model only "
            "approximates the curves. See the residuals by age; a narrower range of ages may fit better."
        )
    if (rivals := sum(mode["share"] > RIVAL_SHARE for mode in result.info.get("modes", ()))) > 1:
        notes.append(f"The posterior has {rivals} modes of some weight, and sampling started from each.")
    if result.tables["visits"]["people"].min() < SMALL_GROUP:
        notes.append(f"The smallest group has fewer than {SMALL_GROUP} people, so its curve says little.")
    return notes


def notes_on_dropout(result: Divergence) -> list[str]:
    """The curves can take any shape, so where they leave the observed means, other people are seen."""
    options = result.options
    if options.cohort or options.baseline or options.time_varying:
        return []
    for group, seen in result.tables["observed"].groupby("group"):
        curve = result.tables["curves"][result.tables["curves"]["group"] == group]
        distance = np.abs(np.interp(seen["age"], curve["age"], curve["population_mean"]) - seen["mean"])
        if (distance > seen["upper"] - seen["lower"] + result.info["gap"]).any():
            return [
                "The curves leave the observed means at some ages, because those who are seen then "
                "differ from the others, as after selective dropout. The curves are for everyone, as if all "
                "had been seen."
            ]
    return []


def doubts_on_corner(result: Divergence) -> list[str]:
    """A caution on a sound fit, and the likeliest cause of one that is not."""
    if "change_point" not in result.draws:
        return []
    corner, coding = result.draws["change_point"], result.coding
    if (outside := ((corner < coding.first_age) | (corner > coding.last_age)).mean()) <= 0.025:
        return []
    return [
        f"The typical change point lies outside the observed ages with probability {outside:.2f}, so the "
        "data locate it poorly. If you know where it may lie, say so with --prior change_point=MEAN,SD and "
        "--prior sd_change_point=SD; otherwise try --model line."
    ]


def notes_on_priors(result: Divergence, untried: list[str]) -> list[str]:
    notes = []
    shifts = result.tables["sensitivity"].set_index("parameter")["shift_in_sd"].abs()
    if shifts.max() > PRIOR_SHIFT:
        notes.append(f"The priors matter: others move {shifts.idxmax()} by {shifts.max():.1f} posterior SDs.")
    if untried:
        remedy = "" if result.options.sensitivity else " --sensitivity fits the model again under them."
        notes.append(
            f"The data say little about some parameter, so the {' and '.join(untried)} priors are missing "
            f"from sensitivity.csv.{remedy}"
        )
    return notes
