"""The visits that a fit uses, and an account of every row that it does not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auxo.errors import InputError
from auxo.identity import coded_ids
from auxo.screen.codes import coded_dates
from auxo.screen.findings import Finding
from auxo.screen.rows import summary_rows
from auxo.screen.rules import Screen
from auxo.screen.values import CODE
from auxo.selection import Selection
from auxo.tables import Table
from auxo.tables.dates import UNKNOWN, read_dates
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
        firsts = np.diff(np.maximum.accumulate(self.person), prepend=-1) > 0
        return pd.Index(self.id.array.take(np.flatnonzero(firsts)), name="id")

    @property
    def years(self) -> pd.Series:
        """Age in years, whatever the table's unit."""
        return self.age / self.selection.units_per_year

    def exclude(self, mask: ArrayLike, reason: str) -> "Visits":
        """Move the rows where `mask` is true to `excluded`. The report counts reasons, so name no one."""
        if isinstance(mask, pd.Series):
            mask = mask.reindex(self.id.index, fill_value=False)
        return self.without([Finding(reason, np.asarray(mask, dtype=bool))])

    def without(self, findings: Sequence[Finding]) -> "Visits":
        """Exclude the rows of these findings, each for the first reason that it has."""
        dropped, pieces = np.zeros(len(self), dtype=bool), []
        for finding in findings:
            if finding.excludes and (rows := finding.rows & ~dropped).any():
                pieces.append(_exclusions(self.id[rows], finding.reason))
                dropped |= rows
        if not pieces:
            return self
        excluded = pd.concat([self.excluded, *pieces]).sort_values("row", ignore_index=True)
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
                f"has '{own.iloc[0]}' in row {own.index[0]} and '{column[row]}' in row {row}. If these "
                "are two people, as when ids restart at each site, name that column too with a second --id."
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
        taken = replace(self, id=self.id.take(positions), age=self.age.take(positions), columns=columns)
        if "person" in vars(self):  # numbers are quicker to count again than text
            vars(taken)["person"] = pd.factorize(self.person[positions])[0]
        return taken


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
    additions: Callable[[Visits, list[Finding]], list[Finding]] | None = None,
) -> Visits:
    """Read and screen visits. Every named column must exist; a row may lack a value only in optional ones.

    A covariate is read as floats or as categories, by what it holds. `outcomes` are the measurements,
    and `additions` adds to the screen's findings.
    """
    required = [*numbers, *labels, *([selection.by] if selection.by else [])]
    as_numbers, as_labels = (
        [*numbers, *outcomes, *optional_numbers],
        {*labels, *optional_labels, selection.by},
    )
    names = list(dict.fromkeys([*required, *as_numbers, *optional_labels, *optional_covariates]))
    if both := set(as_numbers) & as_labels:
        raise InputError(f"Column {min(map(str, both))!r} is named both as a number and as a grouping.")
    if not isinstance(table, Table):
        table = selection.read(table, names)
    table, summaries = without_summaries(table, selection)
    as_numbers += [
        name for name in optional_covariates if name not in as_labels and table.holds_numbers(name)
    ]
    columns = {name: table.numbers(name) if name in as_numbers else table.categories(name) for name in names}
    visits = ordered_visits(table, selection, columns, summaries)

    found = outside_ages(visits)
    if not selection.keep_suspect:
        screen = Screen(table, selection, visits.person, visits.age, {n: visits.columns[n] for n in outcomes})
        found = [*screen.of_rows, *found]
        for name, column in visits.columns.items():
            if name != selection.by:
                found += screen.of_column(name, column, is_outcome=name in outcomes)
        for name in outcomes:
            screen.check_ids(name, found, names)
    found = additions(visits, found) if additions else found
    return visits.without([*found, *(lacking(visits, name) for name in required)])


def without_summaries(table: Table, selection: Selection) -> tuple[Table, pd.DataFrame]:
    """The table without rows such as Total, whose cells need not be numbers, and the account of those."""
    name = selection.id_columns[-1]
    rows = table.cells.index[:0]
    if not selection.keep_suspect:
        rows = table.cells.index[summary_rows(table, name)]
    excluded = _exclusions(table.rows(rows).labels(name), "is a summary or a header, not a visit")
    return table.rows(table.cells.index.drop(rows)) if len(rows) else table, excluded


def ordered_visits(
    table: Table, selection: Selection, columns: Mapping[str, pd.Series], excluded: pd.DataFrame
) -> Visits:
    """The rows that have an id and an age, before the screen."""
    codes, ids = coded_ids(table, selection.id_columns, check=not selection.keep_suspect)
    found = [Finding(f"missing {' or '.join(selection.id_columns)}", codes < 0)]
    if selection.birth_date:
        born, seen = dates = read_dates(table, selection.age_columns)
        age = ((seen - born).dt.days / DAYS_PER_UNIT[selection.age_unit]).rename("age")
        for name, column in zip(selection.age_columns, dates, strict=True):
            coded = column == UNKNOWN if selection.keep_suspect else coded_dates(column)
            found.append(Finding(CODE.format(name), coded.to_numpy()))
        found.append(Finding("visit before birth", (age < 0).to_numpy()))
    else:
        age = table.numbers(selection.age)
    found.append(Finding(f"missing {' or '.join(selection.age_columns)}", age.isna().to_numpy()))
    strata = columns[selection.by] if selection.by else None
    order = _canonical_order(np.append(np.argsort(_natural_order(ids)), -1)[codes], age, columns)
    visits = Visits(
        pd.Series(ids.array.take(codes[order], allow_fill=True), age.index[order], name="id"),
        age.take(order),
        {name: column.take(order) for name, column in columns.items()},
        excluded,
        table.source,
        selection,
        strata,
    )
    vars(visits)["person"] = np.cumsum(np.diff(codes[order], prepend=-2) != 0) - 1
    return visits.without([replace(finding, rows=finding.rows[order]) for finding in found])


def outside_ages(visits: Visits) -> list[Finding]:
    age, least, most = visits.age.to_numpy(), visits.selection.min_age, visits.selection.max_age
    found = [] if least is None else [Finding(f"age below {least:g}", age < least, is_suspect=False)]
    return found + ([] if most is None else [Finding(f"age above {most:g}", age > most, is_suspect=False)])


def lacking(visits: Visits, name: str) -> Finding:
    return Finding(f"missing {name}", visits.columns[name].isna().to_numpy(), name, is_suspect=False)


def in_natural_order(labels: pd.Index) -> pd.Index:
    """Alphabetical order, except that 2 comes before 10 when every label is a whole number."""
    return labels.take(_natural_order(labels))


def _natural_order(labels: pd.Index) -> np.ndarray:
    order = labels.array.argsort()
    if labels.str.isdigit().all():
        return order[np.argsort(labels.str.len().to_numpy()[order], kind="stable")]
    return order


def _exclusions(ids: pd.Series, reason: str) -> pd.DataFrame:
    return pd.DataFrame({"row": ids.index, "id": ids.array, "reason": reason}).astype({"reason": "str"})


def _canonical_order(person: np.ndarray, age: pd.Series, columns: Mapping[str, pd.Series]) -> np.ndarray:
    ranks, ages = pd.factorize(age, sort=True)
    visit = person * (len(ages) + 1) + ranks
    order = np.argsort(visit)
    tied = np.diff(visit[order]) == 0
    shared = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
    rows = order[shared]
    values = [pd.factorize(column.take(rows), sort=True)[0] for column in columns.values()]
    order[shared] = rows[np.lexsort([rows, *reversed(values), visit[rows]])]
    return order
