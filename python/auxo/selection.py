"""How to read a table as visits: its columns, its layout and the rows to use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from auxo.arguments import as_list
from auxo.errors import InputError
from auxo.tables import Table, read_table
from auxo.tables.dates import read_dates
from auxo.tables.layouts import one_row_per_wave, unstacked
from auxo.tables.read import TableLike
from auxo.units import DAYS_PER_UNIT

# What holds for one file only, and so does not pass from a fit to a new table.
OF_ONE_TABLE: dict[str, Any] = dict.fromkeys(["min_age", "max_age", "encoding", "sheet"])


@dataclass(frozen=True)
class Selection:
    """Which rows and columns of a table are visits. The fields are the flags of the same names."""

    id: str | Sequence[str] = "id"
    age: str = "age"
    age_unit: str = "years"
    min_age: float | None = None
    max_age: float | None = None
    by: str | None = None
    birth_date: str | None = None
    visit_date: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    keep_suspect: bool = False
    measure_column: str | None = None
    value_column: str | None = None
    wave_ages: str | Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not self.id_columns:
            raise InputError("--id names no column.")
        if self.age_unit not in DAYS_PER_UNIT:
            raise InputError(f"--age-unit is {self.age_unit!r}; choose from {', '.join(DAYS_PER_UNIT)}.")
        if (self.birth_date is None) != (self.visit_date is None):
            raise InputError("--birth-date and --visit-date go together: age is the time between them.")
        if (self.measure_column is None) != (self.value_column is None):
            raise InputError("--measure-column and --value-column go together: one says what the other is.")
        if self.wave_ages is not None and (self.birth_date or self.measure_column):
            raise InputError("--wave-ages is for a wide table that has neither ages nor dates.")
        if isinstance(self.wave_ages, str) and self.wave_ages != "names":
            raise InputError(f"--wave-ages is {self.wave_ages!r}; give numbers, or the word names.")
        if any(limit is not None and math.isnan(limit) for limit in (self.min_age, self.max_age)):
            raise InputError("--min-age and --max-age must be numbers.")
        if self.min_age is not None and self.max_age is not None and self.min_age > self.max_age:
            raise InputError(f"--min-age {self.min_age:g} is above --max-age {self.max_age:g}.")

    @property
    def units_per_year(self) -> float:
        return DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[self.age_unit]

    @property
    def id_columns(self) -> list[str]:
        return as_list(self.id)

    @property
    def age_columns(self) -> list[str]:
        return [self.birth_date, self.visit_date] if self.birth_date and self.visit_date else [self.age]

    @property
    def keys(self) -> list[str]:
        """The columns that say whose visit a row is, when it was, and in which stratum."""
        return [*self.id_columns, *self.age_columns, *([self.by] if self.by else [])]

    def for_new_table(self, **given: Any) -> Self:
        """A fit's way of reading, for another table. What is `given` and is not None overrides it."""
        given = {name: value for name, value in given.items() if value is not None}
        changes = dict(OF_ONE_TABLE)
        if given.keys() & {"age", "birth_date", "wave_ages"}:
            changes |= dict.fromkeys(["birth_date", "visit_date", "wave_ages"])
        return replace(self, **changes | given)

    def read(self, table: TableLike, columns: Sequence[str], *, others: bool = False) -> Table:
        """A long table that has the keys and these columns. Without `others`, the rest may be skipped."""
        wanted = [*self.keys, *columns]
        stack = [self.measure_column, self.value_column] if self.measure_column and self.value_column else []
        read = read_table(
            table,
            self.id_columns,
            likely=[*wanted, *stack],
            if_present=None if others or stack else (),
            encoding=self.encoding,
            sheet=self.sheet,
            dates=self.birth_date is not None,
        )
        # A long table may come after a fit of a stacked one.
        if stack and (any(map(read.has, stack)) or not all(map(read.has, wanted))):
            keys = [*map(read.labels, self.id_columns), *self._times(read)]
            read = unstacked(read, keys, stack[0], stack[1], wanted, others=others)
        else:
            read = one_row_per_wave(read, self.id_columns, self.age_columns[-1], wanted, self.wave_ages)
        for name in wanted:
            read.column(name)
        return read

    def _times(self, table: Table) -> list[pd.Series]:
        """So that 4.1 and 4.10 are one age, and two times of day one date."""
        try:
            return read_dates(table, self.age_columns) if self.birth_date else [table.numbers(self.age)]
        except InputError:  # the cell is in a summary row, or will be named once such rows are out
            return [*map(table.labels, self.age_columns)]
