"""From the table's outcome and ages to the sampler's scales, and the checks that come before sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.lms import Reference, sex_codes
from auxo.output.disclosure import rounded_range
from auxo.visits import Visits

WHO_LIMIT = 6
DEFAULT_KNOTS, MAX_KNOTS = 3, 8
MIN_CHILDREN, MAX_CHILDREN = 5, 250_000


@dataclass(frozen=True)
class Outcome:
    """What is clustered: a column as it is, or its z-score in a reference."""

    column: str
    z_score: bool
    sex: str | None = None
    male: str | None = None

    def read(self, visits: Visits, reference: Reference | None) -> tuple[pd.Series, dict[str, pd.Series]]:
        """Each row's value, and which rows are unusable, by reason."""
        values = visits.columns[self.column]
        unusable = {f"missing {self.column}": values.isna()}
        if reference is not None and self.sex is not None:
            sex = visits.per_person(self.sex).dropna()
            codes = pd.Series(sex_codes(sex, f"{visits.source}: column {self.sex!r}", self.male), sex.index)
            of_row = visits.id.map(codes)
            unusable[f"missing {self.sex}"] = of_row.isna()
            unusable[f"{self.column} not positive"] = values <= 0
            values = pd.Series(reference.z_score(values, visits.years, of_row), values.index)
            unusable["age outside the LMS table"] = values.isna()
        if self.z_score:
            unusable[f"z-score beyond ±{WHO_LIMIT}"] = values.abs() > WHO_LIMIT
        return values, unusable


def stick_basis(age: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How much of each segment lies before `age`. The last axis of `knots` is 0, the knots, 1."""
    return np.clip(age[..., None] - knots[..., :-1], 0, np.diff(knots))


@dataclass(frozen=True)
class Scale:
    """The sampler's age runs from 0 to 1, and its outcome is (outcome - offset - trend * age) / unit."""

    first_age: float
    last_age: float
    offset: float = 0.0
    trend: float = 0.0
    unit: float = 1.0

    @classmethod
    def learn(cls, age: np.ndarray, values: np.ndarray, knots: int, z_score: bool) -> "Scale":
        """A z-score stays as it is. Any other outcome loses its trend, and gets an SD of 1 for its age."""
        ages = cls(*rounded_range(age))
        if z_score:
            return ages
        time, centre = ages.time(age), values.mean()
        trend, offset = np.polyfit(time, values - centre, 1)
        design = np.c_[np.ones(len(time)), stick_basis(time, np.linspace(0, 1, knots + 2))]
        residuals = values - centre - design @ np.linalg.lstsq(design, values - centre)[0]
        return cls(
            ages.first_age, ages.last_age, float(centre + offset), float(trend), float(residuals.std())
        )

    @property
    def span(self) -> float:
        return self.last_age - self.first_age

    def time(self, age: np.ndarray) -> np.ndarray:
        return (age - self.first_age) / self.span

    def age(self, time: np.ndarray) -> np.ndarray:
        return self.first_age + self.span * time

    def standardise(self, values: np.ndarray, time: np.ndarray) -> np.ndarray:
        return (values - self.offset - self.trend * time) / self.unit

    def outcome(self, standard: np.ndarray, time: np.ndarray | float) -> np.ndarray:
        return self.offset + self.trend * time + self.unit * standard

    def slope(self, standard: np.ndarray) -> np.ndarray:
        return (self.trend + self.unit * standard) / self.span


def choose_knots(visits: Visits, asked: int | None) -> int:
    """The number of knots: as asked, or up to three where a typical child's visits support them."""
    ages = visits.age.groupby(visits.person).nunique()
    repeated = ages[ages > 1]
    if len(repeated) < MIN_CHILDREN:
        raise InputError(
            f"{visits.source} has {len(repeated)} children measured at more than one age. "
            f"Clustering growth needs at least {MIN_CHILDREN}."
        )
    if len(ages) > MAX_CHILDREN:
        raise InputError(f"{visits.source} has {len(ages):,} children, and the limit is {MAX_CHILDREN:,}.")
    # A curve has two coefficients more than knots, and one more age tells it from noise.
    knots = asked if asked is not None else int(np.clip(repeated.median() - 3, 1, DEFAULT_KNOTS))
    found, needed = visits.age.nunique(), knots + 3
    if found < needed:
        advice = f" Use --knots {found - 3}." if found >= 3 else ""
        raise InputError(
            f"{visits.source} has {found} distinct ages, and --knots {knots} needs {needed}.{advice}"
        )
    return knots


def check_variation(visits: Visits, values: pd.Series, scale: Scale, column: str) -> None:
    if values.groupby(visits.person).nunique().max() < 2:
        raise InputError(
            f"{visits.source}: column {column!r} never changes within a child, so it shows no growth."
        )
    if not scale.unit > 1e-9 * values.std():
        raise InputError(f"{visits.source}: column {column!r} is the same for all children of one age.")
