"""Ids as they are written: from several columns, rounded by another program, or spelled in two ways."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.tables import Table
from auxo.tables.table import NOT_ASCII

# How a spreadsheet shows twelve digits or more. R's 1e+05 has lost nothing.
SCIENTIFIC = r"[1-9](?:[.,][0-9]+[eE]|E)\+[0-9]{2}"
EXCEL_DIGITS = 15
EXACT_UP_TO = {"float32": 2.0**24, "float64": 2.0**53}


def read_ids(table: Table, columns: Sequence[str], *, check: bool = True) -> pd.Series:
    """Each row's id. Those from several columns are joined, as in north/17."""
    codes, distinct = coded_ids(table, columns, check=check)
    return pd.Series(distinct.array.take(codes, allow_fill=True), table.cells.index, name="id")


def coded_ids(table: Table, columns: Sequence[str], *, check: bool) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the ids, or -1, and the ids in the order in which they first appear."""
    for name in columns if check else ():
        _check_rounding(table, name, table.coded(name)[1].dropna())
        _check_spelling(table, name, table.coded(name)[1].dropna())
    if len(columns) == 1:
        codes, labels = table.coded(columns[0])
        merged, distinct = pd.factorize(labels)
        return np.append(merged, -1)[codes], distinct
    parts = [table.labels(name).str.replace("\\", "\\\\").str.replace("/", "\\/") for name in columns]
    return pd.factorize(parts[0].str.cat(pd.concat(parts[1:], axis=1), sep="/"))


def matched_ids(ids: pd.Index, known: pd.Index, where: str) -> str:
    """A sentence on how many of the ids are among the known ones, which are those of `where`."""
    return f"Ids that match one in {where}: {ids.isin(known).sum():,} of {len(ids):,}."


def check_same_spelling(ids: pd.Index, known: pd.Index, source: str, where: str) -> None:
    """Stop where an id misses a known one by its spelling alone, which would hide that person's rows."""
    if ids.isin(known).all() or known.empty:
        return
    new, unmet = (pd.Series(a[~a.isin(b)], dtype="str") for a, b in ((ids, known), (known, ids)))
    pairs = pd.DataFrame({"new": new, "key": _plain(new)}).merge(
        pd.DataFrame({"known": unmet, "key": _plain(unmet)})
    )
    if len(pairs):
        others = f" (and {len(pairs) - 1:,} more)" if len(pairs) > 1 else ""
        raise InputError(
            f"{source}: id {pairs['new'][0]!r}{others} looks like another spelling of {pairs['known'][0]!r} "
            f"in {where}. Spell each id one way, or give --keep-suspect if they are two people."
        )


def _plain(ids: pd.Series) -> pd.Series:
    """Without case, width, spaces or a final .0. Leading zeros stay, so 007 and 7 are two people."""
    if ids.str.contains(NOT_ASCII).any():
        ids = ids.str.normalize("NFKC")
    elif ids.str.isdigit().all():
        return ids
    bare = ids.str.lower().str.replace("[\\s\u00a0\u200b\ufeff]+|^'", "", regex=True)
    return bare.str.replace(r"^([0-9]+)[.,]0+$", r"\1", regex=True)


def _check_spelling(table: Table, name: str, distinct: pd.Series) -> None:
    keys = _plain(distinct)
    if (
        keys is not distinct
        and not keys.is_unique
        and (again := keys.duplicated() & ~distinct.duplicated()).any()
    ):
        first = distinct[keys == keys[again].iloc[0]].iloc[0]
        raise table.cell_error(
            name,
            table.labels(name).isin(distinct[again]),
            f"looks like another spelling of id {first!r}. Spell each id one way, or give --keep-suspect "
            "if they are two people.",
        )


def _check_rounding(table: Table, name: str, distinct: pd.Series) -> None:
    cells, remedy = table.column(name), "so that people may share it. Export the ids again, as text."
    limit = EXACT_UP_TO.get(str(cells.dtype).lower())
    if limit and (inexact := (cells.abs() > limit).fillna(False)).any():
        raise table.cell_error(name, inexact, f"is too long for a float and has been rounded, {remedy}")
    long = distinct[distinct.str.len() > 4]
    shown = long[long.str.fullmatch(SCIENTIFIC)]
    digits = shown.str.count("[0-9]") - 2
    rounded = shown[digits <= shown.str[-2:].astype(int)]
    long = long[long.str.len() > EXCEL_DIGITS]
    if len(long) >= 5 and long.str.fullmatch(rf"[0-9]{{{EXCEL_DIGITS}}}0+").all():
        rounded = long
    if len(rounded):
        raise table.cell_error(
            name, table.labels(name).isin(rounded), f"has been rounded, as by a spreadsheet, {remedy}"
        )
