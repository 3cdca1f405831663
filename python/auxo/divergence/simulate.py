"""Simulated cohorts with known values. The defaults are the design and estimates of Buscot et al. (2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auxo.errors import InputError

MOST_PEOPLE = 2_000_000
INSULIN_MISSING = 0.17


@dataclass(frozen=True)
class Truth:
    """Vectors hold the intercept (at `centre`), slope, slope change and change point."""

    means: Sequence[float]
    sds: Sequence[float]
    correlation: float
    sigma: float
    case_diff: Sequence[float] = (0, 0, 0, 0)
    centre: float = 25
    cohort_effect: float = 0  # on the intercept, per year of age at the first wave
    insulin_effect: float | None = None  # per SD of log insulin; None leaves the column out


@dataclass(frozen=True)
class Design:
    controls: int
    cases: int
    first_ages: Sequence[float] = (3, 6, 9, 12, 15, 18)  # birth cohorts, by age at the first wave
    waves: Sequence[float] = (0, 3, 6, 21, 27, 31)  # years after the first
    youngest: float = 6  # earlier visits have no outcome
    attendance: float = 0.86
    dropout: float = 0  # the chance of leaving for good before each later wave


PAPER = {
    "female": (
        Design(1357, 44),
        Truth((26.5, 0.67, -0.49, 16.02), (2.07, 0.02, 0.07, 3.1), 0.61, 1.33, (0, 0, 0, 12.37)),
    ),
    "male": (
        Design(1095, 44),
        Truth((27.46, 0.61, -0.46, 21.62), (2.36, 0.06, 0.05, 4.3), 0.47, 1.21, (0, 0, 0, 6.47)),
    ),
}
INSULIN_EFFECT = {"female": 1.01, "male": 0.98}
# The paper has values for type II only.
OTHER_TYPES = {"none": (0, 0, 0, 0), "I": (0, 0, 0.25, 0), "III": (0, 0, 0.15, 6)}


def paper_truth(divergence: str = "II", sex: str = "female") -> Truth:
    if sex not in PAPER or divergence not in ("II", *OTHER_TYPES):
        raise InputError("The sex must be female or male, and the type I, II, III or none.")
    truth = PAPER[sex][1]
    return replace(truth, case_diff=OTHER_TYPES.get(divergence, truth.case_diff))


def simulate_cohort(
    divergence: str = "II",
    *,
    sex: str = "female",
    people: int | None = None,
    cases: int | None = None,
    insulin: bool = False,
    cohort_effect: float = 0,
    dropout: float = 0,
    seed: int = 1,
) -> pd.DataFrame:
    """The paper's cohort, with cases who diverge by type I, II or III, or not at all ("none")."""
    truth, design = paper_truth(divergence, sex), PAPER[sex][0]
    paper_people = design.controls + design.cases
    people = paper_people if people is None else people
    cases = max(1, round(people * design.cases / paper_people)) if cases is None else cases
    if not 0 < cases < people <= MOST_PEOPLE:
        raise InputError(f"--cases must be above 0 and below --people, which is at most {MOST_PEOPLE:,}.")
    if not 0 <= dropout < 1:
        raise InputError("--dropout is a probability, from 0 to below 1.")
    truth = replace(
        truth, cohort_effect=cohort_effect, insulin_effect=INSULIN_EFFECT[sex] if insulin else None
    )
    design = replace(design, controls=people - cases, cases=cases, dropout=dropout)
    return simulate_visits(design, truth, np.random.default_rng(seed)).round(2)


def simulate_visits(design: Design, truth: Truth, rng: np.random.Generator) -> pd.DataFrame:
    is_case = np.repeat([False, True], [design.controls, design.cases])
    scores = rng.standard_normal((len(is_case), 4))
    scores[:, 1] = truth.correlation * scores[:, 2] + np.sqrt(1 - truth.correlation**2) * scores[:, 1]
    effects = truth.means + np.outer(is_case, truth.case_diff) + scores * truth.sds
    cohort = rng.choice(design.first_ages, len(is_case))
    effects[:, 0] += truth.cohort_effect * (cohort - np.mean(design.first_ages))

    planned = np.add.outer(cohort, design.waves)
    stays = rng.random(planned.shape) >= np.where(np.arange(len(design.waves)) > 0, design.dropout, 0)
    seen = stays.cumprod(axis=1).astype(bool) & (rng.random(planned.shape) < design.attendance)
    person, wave = np.nonzero(seen & (planned >= design.youngest))
    age, own = planned[person, wave], effects[person]
    curve = own[:, 0] + own[:, 1] * (age - truth.centre) + own[:, 2] * (age - own[:, 3]).clip(min=0)
    table = pd.DataFrame(
        {
            "id": person + 1,
            "age": age,
            "bmi": rng.normal(curve, truth.sigma),
            "group": np.where(is_case[person], "case", "control"),
            "birth_cohort": cohort[person],
        }
    )
    if truth.insulin_effect is not None:
        score = rng.standard_normal(len(table))
        table["bmi"] += truth.insulin_effect * score
        table["insulin"] = np.where(rng.random(len(table)) < INSULIN_MISSING, np.nan, np.exp(2 + 0.5 * score))
    return table
