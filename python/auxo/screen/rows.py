"""Rows that are not visits: summaries, a header met again, and repeats."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auxo.screen.findings import widened
from auxo.tables import Table
from auxo.tables.header import name_key

TOTALS = (
    r"(?:grand |sub-? ?)?totals?|mean|average|median|std\.? ?dev(?:iation|\.)?|standard deviation|variance"
)
# These could also be names or initials.
SHORT = (
    r"s\.?d\.?|s\.?e\.?m?|std|stdev\w*|avg|var|iqr|min(?:imum)?|max(?:imum)?|range|n|count|sum|all|overall"
)
SUMMARY = rf"(?:.* )?(?:{TOTALS})(?:[ :(±].*)?|n ?=.*"


def summary_rows(table: Table, name: str) -> np.ndarray:
    """Which rows have a word such as Mean, or the column's own name, in this column of ids."""
    codes, labels = table.coded(name)
    words = labels.fillna("").str.lower()
    sure = words.str.fullmatch(SUMMARY) | (words == name_key(name))
    short = words.str.fullmatch(rf"(?:{SHORT}):?")
    if not (sure | short).any() or (sure | short).all():
        return np.zeros(len(codes), dtype=bool)
    found, maybe, blank = (np.isin(codes, np.flatnonzero(mask)) for mask in (sure, short, words == ""))
    if words[~sure & ~short & (words != "")].str.contains("[0-9]").all():
        return found | maybe
    # Among names, a short word is a summary only if it stands once, at the foot of the table.
    foot = np.logical_and.accumulate((found | maybe | blank | (codes < 0))[::-1])[::-1]
    once = np.bincount(codes + 1)[codes + 1] == 1
    return found | maybe & foot & once & (found.any() or len(labels) < len(codes) / 2)


def repeated_rows(
    table: Table, rows: pd.Index, same_visit: np.ndarray, outcomes: Sequence[np.ndarray]
) -> np.ndarray:
    """All but the first of equal rows. `same_visit` says if the row before has the same person and age."""
    shared = same_visit | np.roll(same_visit, -1)
    if not shared.any():
        return shared
    visit = pd.Series(np.cumsum(~same_visit)[shared], rows[shared]).sort_index()
    values = pd.DataFrame(
        {at: column[shared] for at, column in enumerate(outcomes)}, rows[shared]
    ).sort_index()
    repeats = values.assign(visit=visit).duplicated()
    # Where most second readings differ from the first, they are replicates, which may agree by chance.
    if not outcomes or 0 < repeats.sum() < same_visit.sum() / 2:
        cells = table.whole().cells
        others = [at for at in range(cells.shape[1]) if not _numbers_rows(cells.iloc[:, at])]
        alike = cells.loc[visit.index].iloc[:, others].astype("str").set_axis(others, axis=1)
        repeats = alike.assign(visit=visit).duplicated()
    return widened(repeats[rows[shared]].to_numpy(), shared)


def _numbers_rows(cells: pd.Series) -> bool:
    """Whether a column counts the rows, and so differs even between copies."""
    return (
        len(cells) > 20
        and bool(cells.iloc[:100].astype("str").str.fullmatch(r"\d+(\.0)?").all())
        and cells.is_unique
    )
