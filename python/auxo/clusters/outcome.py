"""From the table's outcome and ages to the sampler's scales, and the checks that come before sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.lms import BOY, GIRL, Reference, sex_codes
from auxo.lms.measures import TITLES, misfits
from auxo.lms.sexes import count_sexes
from auxo.lms.tails import beyond_in_words, limits_of
from auxo.typical import measure_named
from auxo.visits import Visits

DEFAULT_KNOTS, MAX_KNOTS = 3, 8
MIN_CHILDREN, MAX_CHILDREN = 5, 250_000


@dataclass(frozen=True)
class Outcome:
    """What is clustered: a column as it is, or its z-score in a reference."""

    column: str
    z_score: bool
    sex: str | None = None
    male: str | None = None
    # Of a column of z-scores, for its limits. Those of a reference are its own.
    measure: str = ""
    rule: str = "plain"

    def read(
        self, visits: Visits, reference: Reference | None, *, as_fitted: bool = False
    ) -> tuple[pd.Series, dict[str, pd.Series]]:
        """Each row's value, and which rows are unusable, by reason."""
        values, flagged = visits.columns[self.column], {}
        unusable = {f"missing {self.column}": values.isna()}
        if reference is not None and self.sex is not None:
            sex, codes = self._sexes(visits, as_fitted)
            of_row = visits.id.map(pd.Series(codes, sex.index))
            unusable[f"missing {self.sex}"] = of_row.isna()
            unusable[f"{self.column} not positive"] = values <= 0
            flagged = reference.implausible(values, visits.years, of_row)
            values = pd.Series(reference.z_score(values, visits.years, of_row), values.index)
            unusable["age outside the LMS table"] = values.isna()
        elif self.z_score:
            low, high = limits_of(self.rule, self.measure)
            flagged = {
                beyond_in_words(self.rule, self.measure): ((values < low) | (values > high)).to_numpy()
            }
        if not visits.selection.keep_suspect:
            unusable |= {reason: pd.Series(rows, values.index) for reason, rows in flagged.items()}
        return values, unusable

    def count_sexes(self, visits: Visits) -> pd.DataFrame:
        return count_sexes(*self._sexes(visits, as_fitted=True), str(self.sex))

    def in_words(self, reference: Reference | None, *, flagged: bool) -> str:
        if reference is not None:
            return reference.in_words(flagged=flagged)
        excluded = f"Any {beyond_in_words(self.rule, self.measure)} was excluded."
        return excluded if flagged else "No z-score was excluded for its size."

    def _sexes(self, visits: Visits, as_fitted: bool) -> tuple[pd.Series, np.ndarray]:
        sex = visits.per_person(str(self.sex)).dropna()
        return sex, sex_codes(sex, f"{visits.source}: column {self.sex!r}", self.male, as_fitted=as_fitted)


def check_reference_suits(reference: Reference, visits: Visits, column: str, *, declared: bool) -> None:
    """Refuse a reference for another measure. If the user `declared` it, only a gross mismatch counts."""
    values, years = visits.columns[column].to_numpy(), visits.years.to_numpy()
    medians = np.fmax(*(reference.value(0, years, sex) for sex in (BOY, GIRL)))
    known = (values > 0) & (medians > 0)
    if not known.any():
        return
    ratio, others = np.median(values[known] / medians[known]), misfits(values[known], years[known])
    own, named = others.pop(reference.measure, 0), measure_named(column)
    is_another = (
        named != reference.measure
        if named and own
        else not declared and own > max(0.25, 2.5 * min(others.values()))
    )
    if is_another or not 0.4 < ratio < 2.5 or (reference.measure == "height" and not 0.65 < ratio < 1.4):
        raise InputError(
            f"{reference.source} is a reference for {TITLES.get(reference.measure, 'another measure')}, and "
            f"{column!r} does not look like that: it is about {ratio:.2g} times the reference's medians. "
            "Check --lms, --lms-measure, --age-unit and the outcome's unit, or give --keep-suspect if they "
            "are right."
        )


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
        ages = cls(float(age.min()), float(age.max()))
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
