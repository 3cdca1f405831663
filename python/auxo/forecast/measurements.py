"""From a table to visits with a height in cm and a weight in kg, and from those to Stan's layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.forecast.ages import years_of
from auxo.screen.findings import Finding
from auxo.screen.sizes import with_size_rules
from auxo.tables import Table
from auxo.units import HEIGHT_UNITS, WEIGHT_UNITS
from auxo.visits import Selection, Visits, load_visits

SIZES = ["height", "weight"]
OUTCOMES = [*SIZES, "bmi"]
OUTCOME_TITLES = {"height": "Height (cm)", "weight": "Weight (kg)", "bmi": "BMI (kg/m²)"}
MOST_VISITS = 150  # of one child; the cost grows with the cube
SWITCHES_OFF = dict.fromkeys(
    ["use_likelihood", "save_log_lik", "save_distribution", "save_forecast", "plug_in"], 0
)


@dataclass(frozen=True)
class Measures:
    """Where heights and weights are, and how to read them. The fields are the flags of the same names."""

    height: str = "height"
    weight: str = "weight"
    height_unit: str = "cm"
    weight_unit: str = "kg"
    keep_suspect: bool = False

    def __post_init__(self) -> None:
        for name, unit, units in zip(
            SIZES, (self.height_unit, self.weight_unit), (HEIGHT_UNITS, WEIGHT_UNITS), strict=True
        ):
            if unit not in units:
                raise InputError(f"--{name}-unit is {unit!r}; choose from {', '.join(units)}.")
        if self.height.strip().casefold() == self.weight.strip().casefold():
            raise InputError(f"--height and --weight both name column {self.height!r}.")

    def load(
        self, table: Table, selection: Selection, numbers: Sequence[str] = (), labels: Sequence[str] = ()
    ) -> Visits:
        """The sound visits, with these covariates. One of the two measurements may have no column."""
        present = [name for name in (self.height, self.weight) if table.has(name)] or [self.height]
        selection = replace(selection, keep_suspect=selection.keep_suspect or self.keep_suspect)
        return load_visits(
            table,
            selection,
            outcomes=present,
            optional_numbers=numbers,
            optional_labels=labels,
            additions=self.rules,
        )

    def rules(self, visits: Visits, found: list[Finding]) -> list[Finding]:
        """The screen's findings, with its additions for heights and weights."""
        sizes = self.rows(visits).drop(columns="id").assign(person=visits.person)
        names = {"height": self.height, "weight": self.weight}
        return with_size_rules(sizes, names, found, visits.source, visits.selection.keep_suspect)

    def rows(self, visits: Visits) -> pd.DataFrame:
        """The columns id, years, height and weight, with NaN for what was not measured."""
        return pd.DataFrame(
            {
                "id": visits.id,
                "years": years_of(visits),
                "height": visits.columns.get(self.height, np.nan) * HEIGHT_UNITS[self.height_unit],
                "weight": visits.columns.get(self.weight, np.nan) * WEIGHT_UNITS[self.weight_unit],
            }
        )


def check_visit_counts(ids: pd.Series, source: str, what: str = "visits") -> None:
    counts = ids.value_counts()
    if len(counts) and counts.iloc[0] > MOST_VISITS:
        raise InputError(
            f"{source}: id {counts.index[0]!r} has {counts.iloc[0]:,} {what}, and the limit is {MOST_VISITS}."
        )


@dataclass(frozen=True)
class Children:
    """Children numbered from 0, with their visits and targets listed child by child."""

    covariates: np.ndarray  # one row per child
    visit_child: np.ndarray
    visits: np.ndarray  # years, height, weight
    target_child: np.ndarray
    target_years: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame, covariates: np.ndarray) -> "Children":
        """From rows in order of child, without targets."""
        visits = rows[["years", *SIZES]].to_numpy()
        return cls(covariates, pd.factorize(rows["id"])[0], visits, np.empty(0, dtype=int), np.empty(0))

    @classmethod
    def without_history(cls, years: np.ndarray, covariates: np.ndarray) -> "Children":
        return cls(covariates, np.empty(0, dtype=int), np.empty((0, 3)), np.arange(len(years)), years)

    def __len__(self) -> int:
        return len(self.covariates)

    def take(self, chosen: np.ndarray) -> "Children":
        """The children where the mask is true."""
        number = np.cumsum(chosen) - 1
        visits, targets = chosen[self.visit_child], chosen[self.target_child]
        return Children(
            self.covariates[chosen],
            number[self.visit_child[visits]],
            self.visits[visits],
            number[self.target_child[targets]],
            self.target_years[targets],
        )

    def stan_data(self) -> dict[str, Any]:
        return {
            "N_children": len(self),
            "N_visits": len(self.visit_child),
            "N_targets": len(self.target_child),
            "n_visits": np.bincount(self.visit_child, minlength=len(self)),
            "n_targets": np.bincount(self.target_child, minlength=len(self)),
            "age": self.visits[:, 0],
            "measured": np.nan_to_num(self.visits[:, 1:]),
            "target_age": self.target_years,
            "covariates": self.covariates if self.covariates.size else [],
            **SWITCHES_OFF,
        }
