"""One entry point for every kind of table: text, Excel, Parquet, SPSS, Stata, SAS or a DataFrame."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auxo.errors import AuxoError, InputError
from auxo.tables import limits
from auxo.tables.delimited import read_delimited
from auxo.tables.header import HEADER_SEARCH_ROWS, best_header, find_column, matching_columns
from auxo.tables.table import Table, cell_text

type TableLike = pd.DataFrame | str | os.PathLike[str]

STATISTICAL_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
UNREAD_FORMATS = {".xls", ".ods", ".numbers", ".rds", ".rdata", ".rda", ".zip", ".gz", ".json", ".pdf"}


def read_table(
    table: TableLike,
    wanted: Sequence[str],
    *,
    if_present: Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a table that has the `wanted` columns, without its empty rows.

    Given `if_present`, formats that can skip columns read only those and the wanted ones.
    """
    if isinstance(table, pd.DataFrame):
        limits.check_rows(len(table), "The table")
        read = Table(_numbered(table), "The table")
    else:
        read = _read_file(Path(table).expanduser(), wanted, if_present, encoding, sheet)
    for name in wanted:
        read.column(name)
    cells = _without_empty_rows(read.cells)
    if cells.empty:
        raise InputError(f"{read.source} has a header but no rows.")
    return replace(read, cells=cells)


def _read_file(
    path: Path,
    wanted: Sequence[str],
    if_present: Sequence[str] | None,
    encoding: str | None,
    sheet: str | None,
) -> Table:
    suffix = path.suffix.lower()
    if suffix in UNREAD_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as .csv, .xlsx or .parquet.")
    try:
        limits.check_bytes(path.stat().st_size, str(path))
        if suffix in {".xlsx", ".xlsm"}:
            return _read_excel(path, wanted, sheet)
        if suffix in {".parquet", ".pq"}:
            return _read_parquet(path, wanted, if_present)
        if suffix in STATISTICAL_READERS:
            return _read_statistical(path, wanted, if_present, encoding)
        return read_delimited(path, wanted, encoding)
    except (AuxoError, MemoryError):
        raise
    except ModuleNotFoundError as error:
        raise AuxoError(f"Reading {suffix} files needs {error.name}: pip install {error.name}") from None
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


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
        complete = [title for title, (score, _) in headers.items() if score[0] >= len(set(wanted))]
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


def _read_parquet(path: Path, wanted: Sequence[str], if_present: Sequence[str] | None) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        limits.check_rows(file.metadata.num_rows, str(path))
        columns = file.read(_columns_to_read(file.schema_arrow.names, wanted, if_present, str(path)))
    # Integers with gaps stay integers: as floats, long ids would merge.
    return Table(_numbered(columns.to_pandas(ignore_metadata=True, integer_object_nulls=True)), str(path))


def _read_statistical(
    path: Path, wanted: Sequence[str], if_present: Sequence[str] | None, encoding: str | None
) -> Table:
    import pyreadstat

    read = getattr(pyreadstat, STATISTICAL_READERS[path.suffix.lower()])
    options = {"encoding": encoding} if encoding else {}
    _, about = read(str(path), metadataonly=True, **options)
    limits.check_rows(about.number_rows or 0, str(path))
    columns = _columns_to_read(about.column_names, wanted, if_present, str(path))
    cells, about = read(str(path), usecols=columns, **options)
    for name, storage in about.readstat_variable_types.items():
        if storage == "float" and name in cells and pd.api.types.is_float_dtype(cells[name]):
            cells[name] = cells[name].astype("float32")
    return Table(_numbered(cells), str(path), value_labels=about.variable_value_labels)


def _columns_to_read(
    header: list[str], wanted: Sequence[str], if_present: Sequence[str] | None, source: str
) -> list[str]:
    if if_present is None:
        return header
    positions = {find_column(header, name, source) for name in wanted}
    positions.update(*(matching_columns(header, name) for name in if_present))
    return [header[i] for i in sorted(positions)]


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
