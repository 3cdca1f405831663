"""Every rule of the screen, in the order in which they apply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auxo.screen import codes
from auxo.screen.cohort import Track
from auxo.screen.findings import Finding, any_error, widened
from auxo.screen.mixtures import check_one_series_each
from auxo.screen.rows import repeated_rows
from auxo.screen.values import CODE, SLIPPED, UNUSUAL, judge, judge_traits
from auxo.selection import Selection
from auxo.tables import Table
from auxo.typical import measure_named

NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Screen:
    """For rows in order of person and age. Each column is judged apart, so no other sways its verdict."""

    table: Table
    selection: Selection
    person: np.ndarray
    age: pd.Series
    outcomes: Mapping[str, pd.Series]

    @cached_property
    def of_rows(self) -> list[Finding]:
        age, name = self.age.to_numpy(), " or ".join(self.selection.age_columns)
        same_visit = (np.diff(self.person, prepend=-1) == 0) & (np.diff(age, prepend=0) == 0)
        outcomes = [column.to_numpy() for column in self.outcomes.values()]
        labels = {} if self.selection.birth_date else self.table.meanings(self.selection.age)
        coded = codes.coded_ages(age, self.person, labels)
        remote = codes.remote_ages(age[~coded], self.selection.units_per_year)
        return [
            Finding(CODE.format(name), coded),
            Finding("age is far beyond everyone else's", widened(remote, ~coded)),
            Finding("repeats another row", repeated_rows(self.table, self.age.index, same_visit, outcomes)),
        ]

    def of_column(self, name: str, column: pd.Series, *, is_outcome: bool) -> list[Finding]:
        meanings = self.table.meanings(name)
        if column.dtype != float:
            return [
                Finding(CODE.format(name), column.isin(codes.coded_labels(column, meanings)).to_numpy(), name)
            ]
        values = column.to_numpy()
        rows = self._sound & ~np.isnan(values)
        coded = np.isin(
            values,
            codes.missing_codes(values[rows], meanings, measured=is_outcome, size=bool(measure_named(name))),
        )
        found, rows = [Finding(CODE.format(name), coded, name)], rows & ~coded
        if not rows.any():
            return found
        track = self._track(values, rows)
        if track.follows.any() and (track.change[track.follows] == 0).mean() > NEARLY_ALL:
            starts = ~track.follows | (track.change != 0)
            run = np.cumsum(starts) - 1
            faults = {reason: mask[run] for reason, mask in judge_traits(track.value[starts]).items()}
        else:
            faults = judge(track, copies=is_outcome)
        return found + [
            Finding(reason.format(name), widened(mask, rows), name, excludes=reason != UNUSUAL)
            for reason, mask in faults.items()
            if mask.any()
        ]

    def check_ids(self, name: str, found: Sequence[Finding], used: Sequence[str]) -> None:
        """Stop if this outcome shows that ids hold several people or measures."""
        values = self.outcomes[name].to_numpy()
        slips = [finding for finding in found if finding.reason in (CODE.format(name), SLIPPED.format(name))]
        rows = self._sound & ~np.isnan(values) & ~any_error(slips, len(values))
        if rows.any():
            ids, used = self.selection.id_columns, [*self.selection.keys, *used]
            check_one_series_each(
                self.table, self.age.index[rows], self._track(values, rows), name, ids, used
            )

    @cached_property
    def _sound(self) -> np.ndarray:
        return ~any_error(self.of_rows, len(self.age))

    def _track(self, values: np.ndarray, rows: np.ndarray) -> Track:
        track = Track(self.person, self.age.to_numpy(), values)
        return track if rows.all() else track[rows]
