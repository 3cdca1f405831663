"""Every column of a table through the screen: what a fit would exclude, and what is merely worth a look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.inspection import suspects
from auxo.inspection.columns import identifies
from auxo.screen.findings import Finding, any_error
from auxo.screen.rules import Screen
from auxo.selection import Selection
from auxo.tables import Table
from auxo.tables.header import name_key
from auxo.typical import OLDEST
from auxo.visits import Visits, lacking, ordered_visits, outside_ages, without_summaries

MOST_OUTCOMES = 4
FEWEST_DISTINCT = 20  # of a measurement
EXCLUDED, IF_USED, LOOK = "excluded", "excluded if used", "worth a look"


@dataclass(frozen=True)
class Review:
    visits: Visits  # that a fit of the outcomes would use, with every column
    outcomes: list[str]
    as_sizes: bool  # whether the rules for heights and weights applied
    suspect: pd.DataFrame
    text_cells: dict[str, pd.Series]
    notes: list[str]


def review(table: Table, selection: Selection, named: Sequence[str], sizes: dict[str, str]) -> Review:
    """`named` are the outcomes that the user named, and `sizes` their flags for heights and weights."""
    table, summaries = without_summaries(table, selection)
    columns, text_cells, notes = _read_columns(table, selection)
    named = [str(table.column(name).name).strip() for name in named]
    for name in named:
        if name not in columns or columns[name].dtype != float:
            raise InputError(f"{name!r} must be a column of measurements; {table.source} has none so named.")
    strata = {selection.by: table.categories(selection.by)} if selection.by else {}
    visits = ordered_visits(table, selection, columns | strata, summaries)
    measured = (name for name in columns if _is_measurement(visits, name))
    outcomes = named or list(islice(measured, MOST_OUTCOMES))

    screen = Screen(
        table, selection, visits.person, visits.age, {name: visits.columns[name] for name in outcomes}
    )
    found = [*screen.of_rows, *outside_ages(visits)]
    for name in columns:
        found += screen.of_column(name, visits.columns[name], is_outcome=True)
    if selection.keep_suspect:
        found = [replace(finding, excludes=False) if finding.is_suspect else finding for finding in found]
    else:
        for name in outcomes:
            screen.check_ids(name, found, outcomes)
    unused = [finding for finding in found if finding.column not in (None, *outcomes)]
    found = [finding for finding in found if finding.column in (None, *outcomes)]
    with_sizes = _with_sizes(visits, found, outcomes, sizes)
    found = with_sizes or found
    found += [lacking(visits, name) for name in [*strata, *(named if len(named) == 1 else [])]]

    looks = suspects.odd_ages(visits)
    for name, text in text_cells.items():
        looks += suspects.odd_cells(visits, name, text)
    listed = [(finding, EXCLUDED) for finding in found] + [
        (finding, IF_USED) for finding in [*unused, *looks]
    ]
    suspect = _listed(
        visits, listed, text_cells, any_error([f for f in found if f.column is None], len(visits))
    )
    return Review(visits.without(found), outcomes, bool(with_sizes), suspect, text_cells, notes)


def _read_columns(
    table: Table, selection: Selection
) -> tuple[dict[str, pd.Series], dict[str, pd.Series], list[str]]:
    header = [str(name).strip() for name in table.cells.columns]
    skipped = {"", *map(name_key, selection.keys)}
    notes = [f"Several columns are called {n!r}." for n in dict.fromkeys(header) if n and header.count(n) > 1]
    columns, text_cells = {}, {}
    for name in header:
        if name_key(name) in skipped or header.count(name) > 1:
            continue
        text_cells[name] = pd.Series(dtype="str")
        try:
            if not table.holds_numbers(name):
                columns[name] = table.labels(name).astype("category")  # quicker to compare and to count
            else:
                columns[name], text_cells[name] = _numbers_and_text(table, name)
        except InputError:
            columns[name] = table.labels(name)
            notes.append(
                f"Column {name!r} has an infinite number or an unclear decimal mark; a fit names the row."
            )
    return columns, text_cells, notes


def _numbers_and_text(table: Table, name: str) -> tuple[pd.Series, pd.Series]:
    try:
        return table.numbers(name), pd.Series(dtype="str")
    except InputError:
        cells, is_text = table.column(name), table.text_cells(name)
        rows = is_text.index[is_text]
        numbers = replace(table, cells=cells.drop(rows).to_frame()).numbers(name)
        return numbers.reindex(cells.index), cells[rows].astype("str")


def _is_measurement(visits: Visits, name: str) -> bool:
    column = visits.columns[name]
    if column.dtype != float or column.iloc[:: len(column) // 50_000 + 1].nunique() <= FEWEST_DISTINCT:
        return False
    if (
        column.min() <= 1
        and (column.dropna() % 1 == 0).all()
        and (column.diff() < 0).sum() <= 1.1 * len(visits.ids)
    ):
        return False  # it counts the visits
    return suspects.share_who_change(visits, name)[0] > 1 - suspects.NEARLY_ALL and not identifies(
        visits, name
    )


def _with_sizes(
    visits: Visits, found: list[Finding], outcomes: list[str], flags: dict[str, str]
) -> list[Finding]:
    """A forecast's findings, if they are asked for or the outcomes are children's height and weight."""
    spelled = {name_key(name): name for name in outcomes}
    names = {size: spelled.get(name_key(flags.get(size, size)), "") for size in ("height", "weight")}
    if not flags and not (
        all(names.values()) and visits.years[~any_error(found, len(visits))].max() <= OLDEST
    ):
        return []
    from auxo.forecast.measurements import Measures  # slow to import

    units = {flag: flags[flag] for flag in ("height_unit", "weight_unit") if flag in flags}
    measures = Measures(**{size: name or size for size, name in names.items()}, **units)  # type: ignore[arg-type]
    try:
        return measures.rules(visits, found)
    except InputError:
        if flags:
            raise
        return []


def _listed(
    visits: Visits, findings: list[tuple[Finding, str]], text_cells: dict[str, pd.Series], gone: np.ndarray
) -> pd.DataFrame:
    """A line for each suspect cell, with its first reason. A row that goes as a whole has one line."""
    pieces = [visits.excluded[~visits.excluded["reason"].str.startswith("missing ")].assign(verdict=EXCLUDED)]
    for finding, verdict in findings:
        at = np.flatnonzero(finding.rows)
        at = at if finding.column is None and finding.excludes else at[~gone[at]]
        if not finding.is_suspect or not len(at):
            continue
        values = visits.columns.get(finding.column or "", visits.age).iloc[at].astype("str")
        cells = {
            "id": visits.id.iloc[at],
            "column": finding.column or visits.selection.age,
            "value": values.fillna(text_cells.get(finding.column or "", values)),
            "reason": finding.reason,
            "verdict": verdict if finding.excludes else LOOK,
        }
        pieces.append(pd.DataFrame(cells).reset_index(names="row"))
    lines = pd.concat(pieces).reindex(columns=["row", "id", "column", "value", "reason", "verdict"])
    lines = lines.astype(dict.fromkeys(lines.columns[1:], "str")).fillna({"column": ""})
    is_look = lines["verdict"] == LOOK
    lines = pd.concat([lines[~is_look].drop_duplicates(["row", "column"]), lines[is_look]])
    settled = lines.duplicated(["row", "column"]) & lines["reason"].str.contains(" is unusual ", regex=False)
    return lines[~settled].sort_values("row", kind="stable", ignore_index=True)
