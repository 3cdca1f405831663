"""CSV and TSV as people save them. The separator and header row are those that show the wanted names."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit
from pandas.io.common import get_handle

from auxo.errors import InputError
from auxo.tables import limits
from auxo.tables.header import best_header, find_column
from auxo.tables.table import MAYBE_THOUSANDS, Table

ENCODINGS = {"utf-8", "utf-16le", "utf-16be", "windows-1252"}
COMPRESSED = {".gz", ".bz2", ".xz", ".zip"}
SEPARATORS = ",;\t| "
SAMPLE_CHARACTERS = 1 << 20
SAMPLE_ROWS = 1000


def read_delimited(path: Path, wanted: Sequence[str], likely: Sequence[str], encoding: str | None) -> Table:
    source = str(path)
    content = _content(path)
    text = _decode(content, encoding, source).removeprefix("\ufeff").rstrip("\r\n\x1a") if content else ""
    del content
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    lines = max(text.count("\n"), text.count("\r")) + 1
    limits.check_rows(lines - 1, source)

    samples = {separator: _first_rows(text, separator) for separator in SEPARATORS}
    found = {separator: best_header(rows, [*wanted, *likely]) for separator, (rows, _) in samples.items()}
    # Any title splits into words, so a space counts only where it shows more of the wanted names.
    separator = max(found, key=lambda mark: (found[mark][0][0], mark != " ", found[mark][0][1]))
    (rows, ends), position = samples[separator], found[separator][1]
    header = rows[position] if rows else []
    for name in wanted:
        find_column(header, name, source)
    body = [row for row in rows[position + 1 :] if any(cell.strip() for cell in row)]

    width = len(header)
    if body and len(body[0]) > width and not any(body[0][width:]):
        width = len(body[0])  # a separator ends each row but the header
    cells = _parse(text[ends[position] :], separator, width, position + 2, source)
    if len(cells) and cells.index[-1] < lines:
        _check_quotes(text, separator, source)
    if (overflow := (cells.iloc[:, len(header) :] != "").any(axis=1)).any():
        raise InputError(f"{source}, row {overflow.idxmax()}: it has more fields than the header.")
    cells = cells.iloc[:, : len(header)].set_axis(header, axis=1)
    commas = _shows_decimal_commas(body, separator)
    return Table(cells, source, decimal_commas=commas, comma_separated=separator == ",")


def _content(path: Path) -> bytes:
    if path.suffix.lower() not in COMPRESSED:
        return path.read_bytes()
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        content = opened.handle.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(content), f"{path}, once unpacked,")
    return content


def _decode(content: bytes, encoding: str | None, source: str) -> str:
    if encoding:
        try:
            return content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{source} cannot be read with --encoding {encoding}: {error}.") from None
    # A byte-order mark decides, or else the first of these that fits. Nothing is guessed from statistics.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if decoded.original_encoding not in ENCODINGS or decoded.contains_replacement_characters:
        raise InputError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Name its --encoding.")
    return decoded.unicode_markup or ""


def _first_rows(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows under one separator, and the offset at which each ends."""
    stream = io.StringIO(text[:SAMPLE_CHARACTERS], newline="")
    rows, ends = [], []
    try:
        for row in islice(
            csv.reader(stream, delimiter=separator, skipinitialspace=separator != " "), SAMPLE_ROWS
        ):
            rows.append(row)
            ends.append(stream.tell())
    except csv.Error:
        pass  # the wrong separator, or a fault that the full parse will name
    return rows, ends


def _parse(body: str, separator: str, width: int, first_row: int, source: str) -> pd.DataFrame:
    names = [str(i) for i in range(width)]
    if not body:
        return pd.DataFrame(columns=names, dtype="str")
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader((body + "\n").encode()),
            # Rows are only numbered without threads.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{source} cannot be read as a table; is a quotation mark left open?") from error
        row = ragged[0]
        raise InputError(
            f"{source}, row {first_row + row.number - 1}: the header has {width} fields and this row has "
            f"{row.actual_columns}: {row.text[:80]!r}. Look for a stray separator, quote or footnote."
        ) from None
    numbers = first_row + np.delete(np.arange(parsed.num_rows + len(blank)), blank)
    return parsed.combine_chunks().to_pandas(use_threads=False).set_axis(numbers)


def _check_quotes(text: str, separator: str, source: str) -> None:
    """A quotation mark left open would swallow the rows below it."""
    if '"' not in text:
        return
    rows_read = 0
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True):
            rows_read += 1
    except csv.Error:
        raise InputError(
            f"{source}, row {rows_read + 1}: a quotation mark is opened and not closed."
        ) from None


def _shows_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    with_comma = [cell.strip() for row in rows for cell in row if re.fullmatch(r"\s*-?\d+,\d+\s*", cell)]
    if separator == ";":
        return bool(with_comma)
    return separator != "," and not all(re.fullmatch(MAYBE_THOUSANDS, cell) for cell in with_comma)
