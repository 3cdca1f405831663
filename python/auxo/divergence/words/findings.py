"""A fit's findings, the most important first."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from auxo.diagnostics import INTERVAL
from auxo.display import listed, number, plain
from auxo.divergence.ages import round_ages
from auxo.divergence.options import LINE, SMOOTH
from auxo.divergence.pattern import PARTING
from auxo.divergence.words.pattern import pattern_sentences
from auxo.divergence.words.phrases import capitalised, estimate, model_name

if TYPE_CHECKING:
    from auxo.divergence.result import Divergence

# Why the default reports the smooth model, by the key in its `info`.
REASONS = {
    "not parting": "{line} is for groups that part from a common start, which these are not shown to do",
    "missed": "the data contradict {line}",
    "no claim": "{line} finds no age at which the groups part",
    "failed": "{line} failed its diagnostics",
}
MOST_MISSES = 3


def findings(fit: "Divergence") -> list[str]:
    if fit.options.prior_only:
        return ["These draws come from the priors alone: what the model expects before it sees outcomes."]
    answers = [_answer(fit, row) for _, row in fit.tables["pattern"].iterrows()]
    if fit.is_smooth:
        return [*(answers or [_mean_curve(fit, "curves")]), *_why_smooth(fit)]
    line = model_name(fit.info["model"])
    if fit.contradicted:
        verdict = f"The data contradict {line}, so it gives no age: {_misses(fit)}."
        smooth = answers or [_mean_curve(fit, "smooth_curves")]
        return [verdict, *(f"The smooth model's answer: {answer}" for answer in smooth)]
    return [*answers, _shape(fit), *_differences(fit), *_standing(fit, line)]


def _answer(fit: "Divergence", answer: pd.Series) -> str:
    def own(name: str) -> pd.DataFrame:
        return fit.tables[name][fit.tables[name]["group"] == answer["group"]]

    difference = own("difference" if answer["model"] == fit.info["model"] else "smooth_difference")
    text = pattern_sentences(fit.phrases, answer, own("stretches"), difference, fit.info["gap"])
    if answer["pattern"] != PARTING:
        return text
    if answer["model"] == SMOOTH:
        return f"{text} The age of divergence is that at which it reaches the gap."
    reached = own("gap")[["age", "lower", "upper"]].dropna()
    return f"{text} It reaches the gap at age {estimate(*reached.iloc[0])}." if len(reached) else text


def _mean_curve(fit: "Divergence", table: str) -> str:
    say, curve = fit.phrases, fit.tables[table].query("observed")
    sizes: list[str] = []
    for age in round_ages(curve["age"].min(), curve["age"].max(), 4):
        value, lower, upper = (
            np.interp(age, curve["age"], curve[name]) for name in ("typical", "lower", "upper")
        )
        size = estimate(value, lower, upper, fit.options.outcome_unit or "", named=not sizes)
        sizes.append(f"{size} at {plain(age)}" if sizes else f"{size} at age {plain(age)} {say.age_unit}")
    return f"{'Geometric mean' if fit.options.log_outcome else 'Mean'} {say.outcome} is {listed(sizes)}."


def _why_smooth(fit: "Divergence") -> list[str]:
    if (reason := fit.info.get("why_smooth")) is None:
        return []
    where = f": {_misses(fit, most=1)}" if len(fit.tables.get("misses", ())) else ""
    why = REASONS[reason].format(line=model_name(fit.options.default_line))
    return [f"The smooth model is reported because {why}{where}."]


def _misses(fit: "Divergence", most: int = MOST_MISSES) -> str:
    """The largest, and of the differences if any are missed."""
    say, misses, texts = fit.phrases, fit.tables["misses"], []
    if misses["quantity"].eq("difference").any():
        misses = misses[misses["quantity"] == "difference"]
    sizes = (misses["line"] - misses["smooth"]).abs()
    for _, row in misses.loc[sorted(sizes.nlargest(most).index)].iterrows():
        what = f"mean {say.outcome}" if row["quantity"] == "curve" else f"the difference in {say.outcome}"
        if fit.options.group and (row["quantity"] == "curve" or len(fit.coding.groups) > 2):
            what += f" {'in' if row['quantity'] == 'curve' else 'for'} {say.group(row['group'])}"
        size = abs(row["line"] - row["smooth"])
        line, smooth = number(row["line"], size), number(row["smooth"], size)
        texts.append(
            f"it misses {what} {say.ages(row['first_age'], row['last_age'])}, by {say.size(size, size)} at "
            f"{say.age(row['age'])} ({line} where the data give {smooth})"
        )
    return "; ".join(texts) or "what it misses is withheld"


def _standing(fit: "Divergence", line: str) -> list[str]:
    if "misses" not in fit.tables:
        return []
    patterns, lines = fit.tables["pattern"], []
    if len(others := patterns[patterns["model"] == SMOOTH]):
        groups = listed([fit.phrases.group(group) for group in others["group"]])
        lines.append(
            f"The answer for {groups} is the smooth model's, since {line} supports no age of its own."
        )
    if len(fit.tables["misses"]):
        lines.append(
            f"{capitalised(line)} fits the groups' difference, but not their curves: {_misses(fit, 1)}."
        )
    else:
        lines.append(f"The smooth model, which assumes no shape, bears out {line}.")
    return lines


def _shape(fit: "Divergence") -> str:
    options, say = fit.options, fit.phrases
    who = f"In {say.reference}, typical" if options.group_effects else "Typical"
    outcome, unit = (f"log {say.outcome}", "") if options.log_outcome else (say.outcome, options.outcome_unit)
    slope = (
        f"{who} {outcome} changes by {_mean(fit.draws['slope'])} {unit or ''}".strip()
        + f" per {say.age_unit[:-1]}"
    )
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
                size = estimate(draws.mean(), *np.quantile(draws, INTERVAL))
                parts.append(f"the {effect.replace('_', ' ')} differs by {size}")
        if parts:
            lines.append(f"In {fit.phrases.group(level)}, {', and '.join(parts)}.")
    return lines


def _mean(draws: np.ndarray) -> str:
    return number(draws.mean(), 3 * draws.std())
