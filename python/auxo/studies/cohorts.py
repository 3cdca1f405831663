"""Cohorts with known values, analysed as a user would: with the default priors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from auxo.divergence import diverge
from auxo.divergence.answers import Answers
from auxo.divergence.coding import read_visits
from auxo.divergence.estimate import estimate
from auxo.divergence.inputs import program_for
from auxo.divergence.options import EFFECTS, LADDER, TYPES, Options
from auxo.divergence.problem import pose
from auxo.divergence.simulate import Design, Truth, simulate_visits
from auxo.errors import InputError
from auxo.studies.replicates import Outcome, Row, fit_seed
from auxo.visits import Selection

AGE, DIVERGENCE = "age_of_divergence", "probability_of_divergence"
COHORT_COLUMNS = ["model", "parameter", "truth", "mean", "lower", "upper"]
FEWEST_PER_GROUP, MOST_PER_GROUP, MOST_SIZES = 3, 100_000, 30

type Sizes = str | Sequence[str | tuple[int, int]]


class Size(NamedTuple):
    cases: int
    controls: int

    def __str__(self) -> str:
        return f"{self.cases}/{self.controls}"


def parse_sizes(sizes: Sizes, flag: str = "--sizes") -> list[Size]:
    """From text such as "50/100,30/100", or from pairs of cases and controls."""
    parsed = []
    for size in sizes.split(",") if isinstance(sizes, str) else sizes:
        text = "/".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
        if not (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)):
            raise InputError(f"{flag} has {text!r}; write cases/controls, such as 50/100.")
        parsed.append(Size(int(match[1]), int(match[2])))
        if min(parsed[-1]) < FEWEST_PER_GROUP or max(parsed[-1]) > MOST_PER_GROUP:
            raise InputError(
                f"{flag} has {text!r}; a group has {FEWEST_PER_GROUP} to {MOST_PER_GROUP:,} people."
            )
    if not 0 < len(parsed) <= MOST_SIZES:
        raise InputError(f"{flag} takes 1 to {MOST_SIZES} sizes.")
    return list(dict.fromkeys(parsed))


def parse_names(given: str | Sequence[str], choices: Sequence[str], flag: str) -> list[str]:
    """Those of the choices that are named, in any case, in a list or with commas."""
    names = {name.strip().casefold() for name in (given.split(",") if isinstance(given, str) else given)}
    if not names or not names <= {choice.casefold() for choice in choices}:
        raise InputError(f"{flag} takes one or more of {', '.join(choices)}, not {given!r}.")
    return [choice for choice in choices if choice.casefold() in names]


def parse_types(given: str | Sequence[str]) -> list[str]:
    return parse_names(given, list(TYPES), "--types")


def difference_name(effect: str) -> str:
    return f"{effect}_diff[group=case]"


def true_values(truth: Truth) -> dict[str, float]:
    """By their names in summary.csv, with the age of divergence if the typical curves part at one."""
    values = dict(zip(EFFECTS, truth.means, strict=True))
    values |= dict(zip(map(difference_name, EFFECTS), truth.case_diff, strict=True))
    values |= {f"sd_{effect}": sd for effect, sd in zip(EFFECTS, truth.sds, strict=True)}
    parts_later = any(truth.case_diff) and not any(truth.case_diff[:2])
    age = truth.means[3] + min(truth.case_diff[3], 0) if parts_later else np.nan
    return values | {"correlation": truth.correlation, "sigma": truth.sigma, AGE: age}


@dataclass(frozen=True)
class CohortFit:
    """One row for each parameter, for the probability of divergence, and for its age if one is claimed."""

    design: Design
    truth: Truth
    model: str
    gap: float | None = None
    log_outcome: bool = False

    @property
    def programs(self) -> list[str]:
        options = Options(**self._arguments(0))
        return [program_for(options), *(["people", "smooth"] if options.model == LADDER else [])]

    def sized(self, size: Size) -> "CohortFit":
        return replace(self, design=replace(self.design, cases=size.cases, controls=size.controls))

    def run(self, rng: np.random.Generator) -> Outcome:
        return self.analyse(self.simulate(rng), fit_seed(rng))

    def simulate(self, rng: np.random.Generator) -> pd.DataFrame:
        table = simulate_visits(self.design, self.truth, rng)
        return table.assign(bmi=np.exp(table["bmi"])) if self.log_outcome else table

    def analyse(self, table: pd.DataFrame, seed: int) -> Outcome:
        options = Options(**self._arguments(seed))
        if options.model == LADDER:
            fit = diverge(table, keep_suspect=True, **self._arguments(seed))
            rows = self._rows(fit.info["model"], fit.summary, fit.tables["divergence"])
            return Outcome(rows, fit.problems)
        # The same fit without the tables of people, which no study reads.
        fitted = estimate(pose(read_visits(table, Selection(keep_suspect=True), options), options))
        divergence = Answers(fitted.problem, fitted.posterior.pooled).claims()
        return Outcome(
            self._rows(options.label, fitted.posterior.summary, divergence), fitted.posterior.problems
        )

    def _arguments(self, seed: int) -> dict:
        return {
            "outcome": "bmi",
            "log_outcome": self.log_outcome,
            "group": "group",
            "reference": "control",
            "model": self.model,
            "centre": self.truth.centre,
            "gap": self.gap,
            "seed": seed,
        }

    def _rows(self, model: str, summary: pd.DataFrame, divergence: pd.DataFrame) -> list[Row]:
        truth, answer = true_values(self.truth), divergence.iloc[0]
        found = [
            *summary[["parameter", "mean", "lower", "upper"]].itertuples(index=False),
            (DIVERGENCE, answer["probability"], np.nan, np.nan),
            (AGE, answer["age"], answer["lower"], answer["upper"]),
        ]
        return [
            dict(zip(COHORT_COLUMNS, [model, name, float(truth.get(name, np.nan)), *numbers], strict=True))
            for name, *numbers in found
        ]
