"""From a table to counts of its people, visits, missing values and suspect values."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from auxo.arguments import as_list
from auxo.errors import InputError
from auxo.inspection import suspects
from auxo.inspection.columns import describe_columns, identifies, percentiles_by_age
from auxo.inspection.result import Inspection
from auxo.output.disclosure import rounded_range
from auxo.output.entry import writes_result
from auxo.result import Result, fit_strata
from auxo.tables import Table
from auxo.tables.header import name_key
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits, load_visits

MOST_DRAWN_COLUMNS = 4
MOST_DRAWN_PEOPLE = 100


@writes_result("inspect")
def inspect(
    table: TableLike,
    *,
    outcome: str | Sequence[str] | None = None,
    **table_options: Any,
) -> Result:
    """Describe a table. `outcome` names the columns to draw; the other options are `Selection`'s."""
    selection = Selection(**table_options)
    outcomes = as_list(outcome or [])
    read = selection.read(table, outcomes, others=True)

    header = [str(name).strip() for name in read.cells.columns]
    skipped = {"", *map(name_key, selection.keys)}
    names = [name for name in header if name_key(name) not in skipped and header.count(name) == 1]
    notes = [f"Several columns are called {n!r}." for n in dict.fromkeys(header) if n and header.count(n) > 1]
    columns, text_cells = {}, {}
    for name in names:
        try:
            columns[name], text_cells[name] = _read_column(read, name)
        except InputError:
            columns[name], text_cells[name] = read.labels(name), pd.Series(dtype="str")
            notes.append(
                f"Column {name!r} has an infinite number or an unclear decimal mark; a fit will name the row."
            )
    drawn = [str(read.column(name).name).strip() for name in outcomes]
    for name in drawn:
        if name not in columns or columns[name].dtype != float:
            raise InputError(
                f"--outcome {name} must be a column of measurements; {read.source} has none so named."
            )

    visits = load_visits(read, selection)
    visits = replace(
        visits, columns={**visits.columns, **{n: c[visits.id.index] for n, c in columns.items()}}
    )
    result = fit_strata(visits, lambda stratum: _describe(stratum, text_cells, drawn))
    result.notes += notes
    return result


def _read_column(table: Table, name: str) -> tuple[pd.Series, pd.Series]:
    """A column as numbers if most of it is, with the text found among them; otherwise as labels."""
    is_text = table.text_cells(name)
    if is_text.empty or is_text.mean() >= 0.5:
        return table.labels(name), pd.Series(dtype="str")
    cells, rows = table.column(name), is_text.index[is_text]
    numbers = replace(table, cells=cells.drop(rows).to_frame()).numbers(name)
    return numbers.reindex(cells.index), cells[rows].astype("str")


def _describe(visits: Visits, text_cells: dict[str, pd.Series], drawn: list[str]) -> Inspection:
    found = [_listed(visits, visits.selection.age, visits.age, suspects.suspect_ages(visits))]
    for name, text in text_cells.items():
        column = visits.columns[name]
        rules = suspects.suspect_numbers if column.dtype == float else suspects.suspect_labels
        found.append(_listed(visits, name, text, {"text among numbers": text.notna()}))
        found.append(
            _listed(visits, name, column, rules(visits, name) | suspects.unexpected_changes(visits, name))
        )
    suspect = pd.concat(found).sort_values("row", kind="stable", ignore_index=True)

    columns, behind_columns = describe_columns(visits, text_cells)
    measured = columns[(columns["holds"] == "numbers") & (columns["varies_by"] == "visit")]["column"]
    varied = (name for name in measured if visits.columns[name].nunique() > 20)
    drawn = drawn or list(
        islice((name for name in varied if not identifies(visits, name)), MOST_DRAWN_COLUMNS)
    )
    visit_counts = pd.Series(np.bincount(visits.person)).value_counts().sort_index()
    sample = np.random.default_rng(0).permutation(len(visits.ids))[:MOST_DRAWN_PEOPLE]
    in_sample = np.isin(visits.person, sample)
    long = pd.DataFrame({"id": visits.id[in_sample], "age": visits.age[in_sample]})

    tables = {
        "columns": columns,
        "suspect_counts": suspect.groupby(["column", "reason"], sort=False).size().reset_index(name="rows"),
        "visits_per_person": pd.DataFrame({"visits": visit_counts.index, "people": visit_counts.to_numpy()}),
    }
    people = {"suspect": suspect, "behind_columns": behind_columns}
    if drawn:
        tables["percentiles"] = pd.concat([_percentiles(visits, name) for name in drawn], ignore_index=True)
        lines = [long.assign(column=name, value=visits.columns[name][in_sample]) for name in drawn]
        people["trajectories"] = pd.concat(lines).dropna().reset_index(drop=True)
    each = np.bincount(visits.person)
    visits_each = {"median": float(np.median(each)), "once": int((each == 1).sum())}
    youngest, oldest = rounded_range(visits.age)
    ages = {"youngest": youngest, "oldest": oldest, "distinct": visits.age.nunique()}
    # No model uses the columns, so their levels need no census.
    return Inspection(info={"ages": ages, "visits": visits_each}, tables=tables, people=people).record_visits(
        replace(visits, columns={})
    )


def _listed(visits: Visits, name: str, values: pd.Series, masks: dict[str, pd.Series]) -> pd.DataFrame:
    pieces = []
    for reason, mask in masks.items():
        rows = mask.index[mask.to_numpy(dtype=bool)].intersection(visits.id.index)
        cells = {"id": visits.id[rows], "column": name, "value": values[rows].astype("str"), "reason": reason}
        pieces.append(pd.DataFrame(cells, index=rows, dtype="str").reset_index(names="row"))
    return pd.concat(pieces).astype({"row": int})


def _percentiles(visits: Visits, name: str) -> pd.DataFrame:
    age = visits.age[visits.columns[name].notna()]
    bins = suspects.age_bins(age, least_rows=50) if len(age) else np.empty(0)
    return percentiles_by_age(visits, name, pd.Series(bins, age.index, int))
