"""CSV files that spreadsheets open safely and that read back exactly."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from auxo.tables.table import NUMBER

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first. Text that already has
# apostrophes there gains one more, so that reading can always take one off.
FORMULA = r"'*[=+\-@\t\r]"
ARROW_TYPES = {"text": pa.large_string(), "integer": pa.int64(), "real": pa.float64(), "logical": pa.bool_()}


def column_kinds(frame: pd.DataFrame) -> dict[str, str]:
    kinds = {"b": "logical", "i": "integer", "u": "integer", "f": "real"}
    return {str(name): kinds.get(dtype.kind, "text") for name, dtype in frame.infer_objects().dtypes.items()}


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 at full precision, without the index. A user's path goes through `OutputFile`."""
    columns, needs_quotes = [], False
    for (_, column), kind in zip(frame.infer_objects().items(), column_kinds(frame).values(), strict=True):
        if kind in {"text", "logical"}:
            column = _defuse(column.astype("str"))
            needs_quotes |= bool(column.str.contains('[,"\r\n]').any())
        columns.append(pa.array(column, from_pandas=True))
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_defuse(pd.Series(frame.columns).astype("str")))
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )

    with open(path, "wb") as stream:
        stream.write(header.getvalue().encode())
        # Given an empty first batch, as after a concatenation, pyarrow writes uninitialised memory.
        for batch in pa.table(columns, names=list(map(str, frame.columns))).to_batches():
            if batch.num_rows:
                pyarrow.csv.write_csv(batch, stream, options)


def read_own_csv(path: Path, kinds: Mapping[str, str]) -> pd.DataFrame:
    """Undo `write_csv`, given the frame's `column_kinds`."""
    if not kinds:
        return pd.DataFrame()
    frame = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict(
                zip(_defuse(pd.Series(list(kinds))), map(ARROW_TYPES.get, kinds.values()), strict=True)
            ),
            null_values=[""],
            strings_can_be_null=True,
        ),
    ).to_pandas(use_threads=False)
    frame.columns = list(kinds)
    for name in [name for name, kind in kinds.items() if kind == "text"]:
        text = frame[name].astype("str")
        frame[name] = text.mask(text.str.match("'" + FORMULA), text.str[1:])
    return frame


def _defuse(text: pd.Series) -> pd.Series:
    risky = text.str.match(FORMULA)
    return text.mask(risky & ~text.str.fullmatch(NUMBER), "'" + text) if risky.any() else text
