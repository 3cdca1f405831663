"""The visits that a fit uses, and an account of every row that it does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auxo.errors import InputError
from auxo.identity import read_ids
from auxo.selection import Selection
from auxo.tables import Table
from auxo.tables.dates import days_between
from auxo.tables.read import TableLike
from auxo.units import DAYS_PER_UNIT

MAX_STRATA = 50


@dataclass(frozen=True, eq=False)
class Visits:
    """Series indexed by source row, ordered by person, age and values whatever the table's order."""

    id: pd.Series
    age: pd.Series
    columns: Mapping[str, pd.Series]
    excluded: pd.DataFrame
    source: str
    selection: Selection
    stratum_of_row: pd.Series | None = None

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def person(self) -> np.ndarray:
        """Each row's position in `ids`."""
        return pd.factorize(self.id)[0]

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.id.unique(), name="id")

    @property
    def years(self) -> pd.Series:
        """Age in years, whatever the table's unit."""
        return self.age / self.selection.units_per_year

    def exclude(self, mask: ArrayLike, reason: str) -> "Visits":
        """Move the rows where `mask` is true to `excluded`. The report counts reasons, so name no one."""
        if isinstance(mask, pd.Series):
            mask = mask.reindex(self.id.index, fill_value=False)
        dropped = np.asarray(mask, dtype=bool)
        if not dropped.any():
            return self
        excluded = self.excluded_with(dropped, reason)
        if dropped.all():
            counts = "; ".join(f"{why}: {n:,}" for why, n in excluded["reason"].value_counts().items())
            raise InputError(f"{self.source} has no usable rows ({counts}).")
        return replace(self._take(np.flatnonzero(~dropped)), excluded=excluded)

    def excluded_with(self, mask: np.ndarray, reason: str) -> pd.DataFrame:
        """The account of the excluded rows, and of these too."""
        rows = _exclusions(self.id[mask], reason)
        return pd.concat([self.excluded, rows]).sort_values("row", ignore_index=True)

    def of_people_with(self, names: Sequence[str]) -> "Visits":
        """Exclude those who lack a value that belongs to the person. One of their rows is enough."""
        kept = self
        for name in names:
            kept = kept.exclude(kept.per_person(name).isna().to_numpy()[kept.person], f"missing {name}")
        return kept

    def per_person(self, name: str) -> pd.Series:
        """One value for each of `ids`, from whichever of the person's rows give it."""
        column = self.columns[name]
        values = column.groupby(self.person).first()
        conflicts = column.notna() & (column != values.take(self.person).set_axis(column.index))
        if conflicts.any():
            row = conflicts.idxmax()
            own = column[self.id == self.id[row]].dropna()
            raise InputError(
                f"{self.source}: column {name!r} must not change within a person, but id {self.id[row]!r} "
                f"has '{own.iloc[0]}' in row {own.index[0]} and '{column[row]}' in row {row}."
            )
        return values.set_axis(self.ids)

    def strata(self) -> dict[str, "Visits"]:
        """The visits of each level of --by, with that level's excluded rows."""
        by = self.selection.by
        if by is None or self.stratum_of_row is None:
            raise ValueError("These visits were loaded without --by.")
        levels = in_natural_order(pd.Index(self.per_person(by).unique()))
        if len(levels) > MAX_STRATA:
            raise InputError(f"--by {by} has {len(levels):,} levels, and the limit is {MAX_STRATA}.")
        level_of_excluded = self.stratum_of_row.reindex(self.excluded["row"])
        return {
            level: replace(
                self._take(np.flatnonzero(self.columns[by] == level)),
                excluded=self.excluded[(level_of_excluded == level).to_numpy()].reset_index(drop=True),
                source=f"{self.source} ({by}={level})",
                selection=replace(self.selection, by=None),
                stratum_of_row=None,
            )
            for level in levels
        }

    def _take(self, positions: np.ndarray) -> "Visits":
        columns = {name: column.take(positions) for name, column in self.columns.items()}
        return replace(self, id=self.id.take(positions), age=self.age.take(positions), columns=columns)


def load_visits(
    table: TableLike | Table,
    selection: Selection,
    *,
    numbers: Sequence[str] = (),
    labels: Sequence[str] = (),
    optional_numbers: Sequence[str] = (),
    optional_labels: Sequence[str] = (),
    optional_covariates: Sequence[str] = (),
    outcomes: Sequence[str] = (),
) -> Visits:
    """Read visits. Every named column must exist; a row may lack a value only in the optional ones.

    A covariate is read as floats or as categories, by what it holds. `outcomes` are the measurements.
    """
    required = [*numbers, *labels, *([selection.by] if selection.by else [])]
    as_numbers = [*numbers, *outcomes, *optional_numbers]
    names = list(dict.fromkeys([*required, *as_numbers, *optional_labels, *optional_covariates]))
    if both := set(as_numbers) & {*labels, *optional_labels, selection.by}:
        raise InputError(f"Column {min(map(str, both))!r} is named both as a number and as a grouping.")
    if not isinstance(table, Table):
        table = selection.read(table, names)
    undecided = [
        name for name in optional_covariates if name not in {*labels, *optional_labels, selection.by}
    ]
    as_numbers += [name for name in undecided if table.holds_numbers(name)]

    ids = read_ids(table, selection.id_columns, check=not selection.keep_suspect)
    columns = {name: table.numbers(name) if name in as_numbers else table.categories(name) for name in names}
    visits = Visits(
        id=ids,
        age=_ages(table, selection),
        columns=columns,
        excluded=_exclusions(ids.iloc[:0], ""),
        source=table.source,
        selection=selection,
        stratum_of_row=columns[selection.by] if selection.by else None,
    )
    visits = visits.exclude(visits.id.isna(), f"missing {' or '.join(selection.id_columns)}")
    visits = visits.exclude(visits.age.isna(), f"missing {' or '.join(selection.age_columns)}")
    if selection.birth_date:
        visits = visits.exclude(visits.age < 0, "visit before birth")
    if selection.min_age is not None:
        visits = visits.exclude(visits.age < selection.min_age, f"age below {selection.min_age:g}")
    if selection.max_age is not None:
        visits = visits.exclude(visits.age > selection.max_age, f"age above {selection.max_age:g}")
    for name in required:
        visits = visits.exclude(visits.columns[name].isna(), f"missing {name}")
    return visits._take(_canonical_order(visits))


def in_natural_order(labels: pd.Index) -> pd.Index:
    """Alphabetical order, except that 2 comes before 10 when every label is a whole number."""
    return labels.take(_natural_order(labels))


def _natural_order(labels: pd.Index) -> np.ndarray:
    order = labels.array.argsort()
    if labels.str.isdigit().all():
        return order[np.argsort(labels.str.len().to_numpy()[order], kind="stable")]
    return order


def _ages(table: Table, selection: Selection) -> pd.Series:
    if selection.birth_date and selection.visit_date:
        days = days_between(table, selection.birth_date, selection.visit_date)
        return (days / DAYS_PER_UNIT[selection.age_unit]).rename("age")
    return table.numbers(selection.age)


def _exclusions(ids: pd.Series, reason: str) -> pd.DataFrame:
    return pd.DataFrame({"row": ids.index, "id": ids.array, "reason": reason}).astype({"reason": "str"})


def _canonical_order(visits: Visits) -> np.ndarray:
    codes, distinct = pd.factorize(visits.id)
    person = np.argsort(_natural_order(distinct))[codes]
    age, ages = pd.factorize(visits.age, sort=True)
    visit = person * len(ages) + age
    order = np.argsort(visit)
    tied = np.diff(visit[order]) == 0
    shared = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
    rows = order[shared]
    values = [pd.factorize(column.take(rows), sort=True)[0] for column in visits.columns.values()]
    order[shared] = rows[np.lexsort([rows, *reversed(values), visit[rows]])]
    return order
