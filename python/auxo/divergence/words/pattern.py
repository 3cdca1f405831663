"""The sentences that say how one group differs from the reference."""

import numpy as np
import pandas as pd

from auxo.display import listed, plain
from auxo.divergence.ages import regular_ages
from auxo.divergence.options import SMOOTH
from auxo.divergence.pattern import APART, CLAIM, PARTING, TOGETHER, UNDECIDED
from auxo.divergence.words.phrases import Phrases, capitalised, chance, estimate

ALTERNATIVES = {
    APART: "they may be apart from the start",
    PARTING: "they may start together and part later",
    TOGETHER: "they may stay together",
    UNDECIDED: "the evidence is only just enough",
}
MOST_SIZES = 5


def pattern_sentences(
    say: Phrases, answer: pd.Series, stretches: pd.DataFrame, difference: pd.DataFrame, gap: float
) -> str:
    """From the group's rows of pattern.csv, stretches.csv and difference.csv."""
    group, pattern = say.group(answer["group"]), answer["pattern"]
    if difference.empty:
        return f"{capitalised(group)} and {say.reference} cannot be compared: their ages do not overlap."
    opening = _opening(
        say, answer, stretches, say.ages(difference["age"].min(), difference["age"].max()), gap
    )
    if pd.notna(other := answer["borderline_with"]):
        doubt = "the evidence falls just short" if pattern == UNDECIDED else ALTERNATIVES[other]
        if answer["model"] != SMOOTH and other == UNDECIDED:
            doubt = "it rests on the broken line's shape, without which it is undecided"
        opening = f"Borderline ({doubt}): {opening}"
    course = [f"the difference in {say.outcome} is {_sizes(say, stretches, difference)}"]
    if len(crossings := stretches["crossed_at"].dropna()):
        course.append(f"the curves cross near age {listed([say.age(age) for age in crossings])}")
    if pd.notna(answer["closes_at"]):
        course.append(f"the difference closes again after age {say.age(answer['closes_at'])}")
    evidence = (
        f"Where it is surest, the probability that the difference exceeds the gap of {say.size(gap)} is "
        f"{chance(answer['probability'])}{f'; a claim needs {CLAIM}' * (pattern == UNDECIDED)}."
    )
    return f"{capitalised(opening)}; {'; '.join(course)}. {evidence}"


def _opening(say: Phrases, answer: pd.Series, stretches: pd.DataFrame, ages: str, gap: float) -> str:
    group, pattern = say.group(answer["group"]), answer["pattern"]
    if pattern == PARTING:
        age = estimate(answer["age"], answer["lower"], answer["upper"], say.age_unit)
        return f"{group} diverges from {say.reference} at age {age}"
    if pattern == APART:
        return f"{group} and {say.reference} are apart from the start"
    more = f"more than {say.size(gap)}"
    sure = [
        f"{row['direction']} {say.ages(row['first_age'], row['last_age'])}" for _, row in stretches.iterrows()
    ]
    if pattern == TOGETHER:
        slight = f", though the first is slightly {listed(sure)}" if sure else ""
        return f"{group} and {say.reference} stay together {ages}, never {more} apart{slight}"
    if sure:
        return (
            f"compared with {say.reference}, {group} is {listed(sure)}, but it is undecided whether by {more}"
        )
    return f"it is undecided whether {group} and {say.reference} ever differ by {more}"


def _sizes(say: Phrases, stretches: pd.DataFrame, difference: pd.DataFrame) -> str:
    """At round ages: the ends, the peaks and troughs, and the middle, unless one lies close to another."""
    first, last = difference["age"].min(), difference["age"].max()
    rounded = regular_ages(first, last, 15) if last > first else np.array([first])
    ages: list[float] = []
    turns = difference.set_index("age")["difference"].agg(["idxmax", "idxmin"])
    for wanted in [first, last, *stretches["peak_age"], *turns, (first + last) / 2]:
        age = rounded[np.abs(rounded - wanted).argmin()]
        if len(ages) < MOST_SIZES and all(abs(age - other) > (last - first) / 7 for other in ages):
            ages.append(age)
    sizes: list[str] = []
    for age in sorted(ages):
        value, lower, upper = (
            float(np.interp(age, difference["age"], difference[name]))
            for name in ("difference", "lower", "upper")
        )
        if np.isclose(lower, upper, rtol=0, atol=1e-9 * difference["upper"].abs().max()):
            size = "nil in this model"
        else:
            named = not any("(" in size for size in sizes)
            size = "+" * (value > 0) + estimate(
                value, lower, upper, say.options.outcome_unit or "", named=named
            )
        sizes.append(f"{size} at {plain(age)}" if sizes else f"{size} at age {plain(age)} {say.age_unit}")
    return listed(sizes)
