"""Covariates as numbers. The coding is learned at the fit and stored, and new data pass through it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.output.disclosure import rounded_range
from auxo.tables import Table
from auxo.visits import Visits, in_natural_order

MOST_COLUMNS = 12


@dataclass(frozen=True)
class Covariate:
    """A factor if it has levels, of which the first is the reference; otherwise a number."""

    name: str
    levels: list[str]
    centres: list[float]  # of its columns, so that all zeros is the average child
    scale: float = 1.0
    limits: Sequence[float] = ()  # for a number: the fitted range, and half of it again on either side

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]] or [self.name]

    def encode(self, values: pd.Series) -> np.ndarray:
        columns = [values == level for level in self.levels[1:]] or [values]
        return (np.column_stack(columns).astype(float) - self.centres) / self.scale

    def read(self, table: Table, rows: pd.Index) -> pd.Series:
        """The values in some rows of new data, all of them known to the fit."""
        values = (table.labels if self.levels else table.numbers)(self.name).loc[rows]
        if values.isna().any():
            raise InputError(f"{table.source}, row {values.isna().idxmax()}: {self.name!r} is missing.")
        if self.levels and not (known := values.isin(self.levels)).all():
            raise table.cell_error(
                self.name, ~known, f"was not in the fit, which had {', '.join(self.levels)}."
            )
        if not self.levels and not (near := values.between(self.limits[0], self.limits[1])).all():
            span = "{:g} to {:g}".format(*self.limits)
            raise table.cell_error(
                self.name, ~near, f"is too far from the fitted values; the limits are {span}."
            )
        return values


def is_factor(table: Table, name: str) -> bool:
    """Text makes a factor, and so do two distinct values. Numbers with a slip among them do not."""
    return table.labels(name).nunique() <= 2 or bool(table.text_cells(name).mean() > 0.5)


def learn_covariates(visits: Visits, names: Sequence[str]) -> tuple[list[Covariate], np.ndarray]:
    """The coding, and its columns for each child."""
    covariates, columns = [], [np.empty((len(visits.ids), 0))]
    for name in names:
        values = visits.per_person(name)
        if values.nunique() < 2:
            raise InputError(f"{visits.source}: covariate {name!r} is the same for every child.")
        if pd.api.types.is_float_dtype(values):
            low, high = rounded_range(values)
            limits = [low - (high - low) / 2, high + (high - low) / 2]
            # Two SDs put a number on the scale of a factor (Gelman 2008), so one prior suits both.
            covariate = Covariate(name, [], [values.mean()], 2 * values.std(), limits)
        else:
            shares = values.value_counts(normalize=True)
            levels = in_natural_order(pd.Index(shares.index)).tolist()
            covariate = Covariate(name, levels, shares[levels[1:]].tolist())
        covariates.append(covariate)
        if (count := sum(len(covariate.labels) for covariate in covariates)) > MOST_COLUMNS:
            raise InputError(
                f"With {name!r} the covariates need {count:,} curves, and the limit is {MOST_COLUMNS}."
            )
        columns.append(covariate.encode(values))
    return covariates, np.hstack(columns)
