"""One entry point for every kind of table: text, Excel, Parquet, SPSS, Stata, SAS or a DataFrame."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from auxo.errors import AuxoError, InputError
from auxo.tables import limits
from auxo.tables.delimited import COMPRESSED, read_delimited
from auxo.tables.header import HEADER_SEARCH_ROWS, best_header, matching_columns
from auxo.tables.statistical import READERS, read_statistical
from auxo.tables.table import Table, cell_text

type TableLike = pd.DataFrame | str | os.PathLike[str]

UNREAD_FORMATS = {".xls", ".ods", ".numbers", ".rds", ".rdata", ".rda", ".7z", ".rar", ".json", ".pdf"}
EXCEL, PARQUET = {".xlsx", ".xlsm"}, {".parquet", ".pq"}


@dataclass(frozen=True)
class _Request:
    wanted: Sequence[str]
    likely: Sequence[str]
    if_present: Sequence[str] | None
    encoding: str | None
    sheet: str | None
    dates: bool

    def columns(self, header: list[str]) -> list[str]:
        """Those to read. Where one is absent, the table may have another layout, so all are read."""
        found = [matching_columns(header, name) for name in [*self.wanted, *self.likely]]
        if self.if_present is None or not all(found):
            return header
        found += [matching_columns(header, name) for name in self.if_present]
        return [header[at] for at in sorted({at for places in found for at in places})]


def read_table(
    table: TableLike,
    wanted: Sequence[str],
    *,
    likely: Sequence[str] = (),
    if_present: Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    dates: bool = False,
) -> Table:
    """Read a table that has the `wanted` columns, without its empty rows. `likely` ones help to find them.

    Given `if_present`, formats that can skip columns read only those, the wanted and the likely.
    With `dates`, the date formats of SPSS, Stata and SAS become dates.
    """
    if isinstance(table, pd.DataFrame):
        limits.check_rows(len(table), "The table")
        read = Table(_numbered(table), "The table")
    else:
        request = _Request(wanted, likely, if_present, encoding, sheet, dates)
        read = _read_file(Path(table).expanduser(), request)
    for name in wanted:
        read.column(name)
    cells = _without_empty_rows(read.cells)
    if cells.empty:
        raise InputError(f"{read.source} has a header but no rows.")
    return replace(read, cells=cells)


def _read_file(path: Path, request: _Request) -> Table:
    suffix = path.suffix.lower()
    if suffix in UNREAD_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as .csv, .xlsx or .parquet.")
    if suffix in COMPRESSED and Path(path.stem).suffix.lower() in {
        *EXCEL,
        *PARQUET,
        *READERS,
        *UNREAD_FORMATS,
    }:
        raise InputError(f"{path}: only text tables are read while compressed. Unpack it first.")
    try:
        limits.check_bytes(path.stat().st_size, str(path))
        if suffix in EXCEL:
            return _read_excel(path, [*request.wanted, *request.likely], request.sheet)
        if suffix in PARQUET:
            read = Table(_read_parquet(path, request), str(path))
        elif suffix in READERS:
            cells, labels = read_statistical(path, request.columns, request.encoding, request.dates)
            read = Table(cells, str(path), value_labels=labels)
        else:
            return read_delimited(path, request.wanted, request.likely, request.encoding)
    except (AuxoError, MemoryError):
        raise
    except ModuleNotFoundError as error:
        raise AuxoError(f"Reading {suffix} files needs {error.name}: pip install {error.name}") from None
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    again = cache(partial(_read_file, path, replace(request, if_present=None)))
    return replace(
        read, cells=_numbered(read.cells), every_column=None if request.if_present is None else again
    )


def _read_excel(path: Path, wanted: Sequence[str], sheet: str | None) -> Table:
    import openpyxl

    with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:  # warnings are about styles
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(book.sheetnames)}.")
        headers = {}
        for page in book.worksheets if sheet is None else [book[sheet]]:
            page.reset_dimensions()  # some programs record a wrong size
            top = page.iter_rows(max_row=HEADER_SEARCH_ROWS, values_only=True)
            headers[page.title] = best_header([_as_text(row) for row in top], wanted)
        name = max(headers, key=lambda title: headers[title][0])
        most = max(headers[name][0][0], 2)
        complete = [title for title, (score, _) in headers.items() if score[0] == most]
        if len(complete) > 1:
            raise InputError(f"{path}: sheets {', '.join(map(repr, complete))} all fit. Choose with --sheet.")
        first = headers[name][1] + 1
        rows = [_as_text(row) for row in book[name].iter_rows(min_row=first, values_only=True)]
    if not rows:
        raise InputError(f"{path} is empty.")
    cells = pd.DataFrame(rows, index=first + np.arange(len(rows)), dtype="str").fillna("")
    return Table(cells.iloc[1:].set_axis(list(cells.iloc[0]), axis=1), str(path))


def _as_text(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else cell_text(cell) for cell in row]


def _read_parquet(path: Path, request: _Request) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        limits.check_rows(file.metadata.num_rows, str(path))
        columns = file.read(request.columns(file.schema_arrow.names))
    # Integers with gaps stay integers: as floats, long ids would merge.
    return columns.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(levels) if levels else frame).set_axis(np.arange(1, len(frame) + 1))


def _without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    empty = np.arange(len(cells))
    for position in range(cells.shape[1]):
        column = cells.iloc[:, position].take(empty)
        if isinstance(column.dtype, pd.StringDtype):
            column = column.mask(column.str.strip() == "")
        empty = empty[column.isna().to_numpy()]
    return cells.drop(cells.index[empty]) if len(empty) else cells
