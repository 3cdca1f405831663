"""A fit in plain words, and its methods paragraph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from auxo.diagnostics import INTERVAL, smallest_ess
from auxo.display import number
from auxo.divergence.answers import CLAIM
from auxo.divergence.criteria import CLOSE_ELPD
from auxo.divergence.options import LINE, TYPES, type_of

if TYPE_CHECKING:
    from auxo.divergence.result import Divergence

COVARIANCES = {
    "independent": "independent",
    "block": "independent except for slope and slope change",
    "unstructured": "with an unstructured covariance",
}
COMPARISON_METHODS = (
    "Models were compared by leave-one-person-out cross-validation with Pareto-smoothed importance sampling "
    "(Vehtari et al. 2017), from the likelihood with the person effects integrated out. The simplest model "
    "within 4 elpd or two standard errors of the best was chosen."
)


def findings(fit: "Divergence") -> list[str]:
    if fit.options.prior_only:
        return ["These draws come from the priors alone: what the model expects before it sees outcomes."]
    lines = [_verdict(fit, row) for _, row in fit.divergence.iterrows()]
    return [*lines, _shape(fit), *_differences(fit)]


def choice(comparison: pd.DataFrame) -> list[str]:
    """Which model was chosen and why, from comparison.csv."""
    chosen, close = comparison[comparison["chosen"]].iloc[0], comparison[comparison["as_good"]]
    roman = type_of(chosen["form"]) if chosen["corner"] else None
    named = f" (divergence type {roman})" if roman else ""
    reason = (
        "it predicts new people best, and no other comes close"
        if len(close) == 1
        else f"it is the simplest of the {len(close)} that predict new people about equally well"
    )
    lines = [f"Model {chosen['model']}{named} is chosen: {reason}."]
    elpd = close.groupby("form")["elpd_diff"].max()
    if roman and {TYPES["I"], TYPES["II"]} <= set(elpd.index):
        lines.append(
            "Types I and II cannot be told apart: a different slope change and a different change point "
            "explain these data about equally well."
        )
    elif roman and elpd.get(TYPES["III"], -np.inf) > chosen["elpd_diff"] + CLOSE_ELPD:
        lines.append(
            f"Types {roman} and III cannot be told apart: III predicts better, but by less than two "
            "standard errors."
        )
    straight = comparison[~comparison["corner"]]
    if len(straight) and chosen["corner"]:
        lines.append(
            f"There is a corner: a straight line is worse by {-straight['elpd_diff'].max():.0f} elpd."
        )
    elif len(straight):
        lines.append("A straight line predicts as well as any model with a corner.")
    return lines


def methods(fit: "Divergence") -> str:
    options, sampler = fit.options, fit.info["sampler"]
    priors = "; ".join(f"{name}: {prior}" for name, prior in fit.tables["priors"].itertuples(index=False))
    sentences = [*_model(fit), f"The priors were {priors}."]
    if fit.info["fitted_with_corner"] and "change_point" not in options.prior:
        sentences.append("That of the change point was centred by a profile likelihood.")
    sentences.append(
        f"The person effects were integrated out, and {sampler['draws']:,} draws were taken in "
        f"{sampler['chains']} chains by {sampler['name']}, with the density computed by Stan (Carpenter et "
        f"al. 2017). The largest R-hat was {fit.summary['rhat'].max():.3f} and the smallest effective sample "
        f"size {smallest_ess(fit.summary):.0f} (Vehtari et al. 2021)."
    )
    if options.group:
        sentences.append(
            "Divergence was claimed when, at some age, the typical curves differed by more than "
            f"{number(fit.info['gap'])} in one direction with posterior probability {CLAIM} or more."
        )
    return " ".join([*sentences, *([COMPARISON_METHODS] if fit.parts else [])])


def _model(fit: "Divergence") -> list[str]:
    options, coding = fit.options, fit.coding
    outcome = f"The log of {options.outcome}" if options.log_outcome else options.outcome
    sentences = [
        f"{outcome} was modelled as two straight lines in age that join at a change point (Buscot et al. "
        f"2017). The intercept at age {coding.centre:.4g}, slope, slope change and change point were normal "
        f"across people, {COVARIANCES[options.covariance]}."
        if fit.info["fitted_with_corner"]
        else f"{outcome} was modelled as a straight line in age. The intercept at age {coding.centre:.4g} "
        "and the slope were independent and normal across people."
    ]
    for columns, effects in [
        ([options.group], options.group_effects),
        ([options.cohort], options.cohort_on),
        (options.baseline, options.baseline_on),
    ]:
        if any(columns) and (fitted := [effect for effect in effects if effect in fit.draws]):
            sentences.append(f"The mean {_listed(fitted)} depended on {', '.join(map(str, columns))}.")
    if options.time_varying:
        gaps = "; missing values were integrated out under a normal model" if coding.incomplete else ""
        sentences.append(f"Standardised {', '.join(options.time_varying)} entered each visit's mean{gaps}.")
    if options.log_covariate:
        sentences.append(f"Logarithms were taken of {', '.join(options.log_covariate)}.")
    if options.variance_breaks:
        breaks = ", ".join(f"{age:g}" for age in options.variance_breaks)
        sentences.append(f"The residual SD changed at ages {breaks}.")
    if options.autocorrelation:
        sentences.append("Residual correlation decayed exponentially with the time between visits.")
    return sentences


def _verdict(fit: "Divergence", row: pd.Series) -> str:
    group, reference = (f"{fit.options.group}={level}" for level in (row["group"], fit.coding.groups[0]))
    chance = "above 0.999" if row["probability"] > 0.999 else f"{row['probability']:.3f}"
    evidence = (
        f"The probability that their typical curves differ by more than {number(fit.info['gap'])} at some "
        f"age is {chance}."
    )
    unclaimed = f"No divergence of {group} from {reference} is claimed"
    if not any(name.endswith(f"_diff[{group}]") for name in fit.draws):
        return f"{unclaimed}: in this model the groups share one curve."
    if row["probability"] < CLAIM:
        return f"{unclaimed}. {evidence} A claim needs {CLAIM}."
    differs = f"{group} differs from {reference}"
    if np.isnan(row["age"]):
        return f"{differs}, but no age of divergence is claimed, since no curve surely turns. {evidence}"
    if row["lower"] == row["upper"]:
        return f"{differs} from the start, at age {number(row['age'])} or before. {evidence}"
    age = _estimate(row["age"], row["lower"], row["upper"], _unit(fit))
    verdict = f"{group} diverges from {reference} at age {age}. {evidence}"
    gap = fit.tables["gap"].set_index("group").loc[row["group"]]
    if gap.isna().any():
        return verdict
    return f"{verdict} The gap reaches that size at age {_estimate(gap['age'], gap['lower'], gap['upper'])}."


def _shape(fit: "Divergence") -> str:
    options = fit.options
    who = f"In {options.group}={fit.coding.groups[0]}, typical" if options.group_effects else "Typical"
    outcome = f"log {options.outcome}" if options.log_outcome else options.outcome
    slope = f"{who} {outcome} changes by {_mean(fit.draws['slope'])} per {_unit(fit)[:-1]}"
    if options.model == LINE:
        return f"{slope}."
    if not fit.info["fitted_with_corner"]:
        return (
            "The data show no corner, so the location of a change point is not identified, and a straight "
            f"line is reported in its place. {slope}."
        )
    after = _mean(fit.draws["slope"] + fit.draws["slope_change"])
    doubt = "" if fit.info["corner_is_sure"] else " It is not sure that the curve turns within the ages seen."
    return f"{slope} until age {_mean(fit.draws['change_point'])}, and by {after} after it.{doubt}"


def _differences(fit: "Divergence") -> list[str]:
    lines = []
    for level in fit.coding.groups[1:]:
        group, parts = f"{fit.options.group}={level}", []
        for effect in fit.options.group_effects:
            if (draws := fit.draws.get(f"{effect}_diff[{group}]")) is not None:
                size = _estimate(draws.mean(), *np.quantile(draws, INTERVAL))
                parts.append(f"the {effect.replace('_', ' ')} differs by {size}")
        if parts:
            lines.append(f"In {group}, {', and '.join(parts)}.")
    return lines


def _unit(fit: "Divergence") -> str:
    return str(fit.info["selection"]["age_unit"])


def _mean(draws: np.ndarray) -> str:
    return number(draws.mean(), 3 * draws.std())


def _estimate(value: float, lower: float, upper: float, unit: str = "") -> str:
    value_text, lower_text, upper_text = (number(x, (upper - lower) / 2) for x in (value, lower, upper))
    return f"{value_text} {unit}".strip() + f" (95% interval {lower_text} to {upper_text})"


def _listed(effects: Sequence[str]) -> str:
    *first, last = [effect.replace("_", " ") for effect in effects]
    return f"{', '.join(first)} and {last}" if first else last
