"""A table as it was read, and the conversion of its columns to numbers and labels."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from auxo.errors import InputError
from auxo.tables.header import find_column, matching_columns

MISSING_LABELS = ["", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"]
MISSING_NUMBERS = sorted({text.lower() for text in MISSING_LABELS} | {"none", "#null!"})
NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
NOT_ASCII = r"[^\x00-\x7f]"
# 1,234 and 1.234 can each be about one or about a thousand.
MAYBE_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
ONE_MARK = "Use one decimal mark, and no thousands separators."
UNCLEAR_MARK = f"could have a decimal mark or a thousands separator. {ONE_MARK}"


@dataclass(frozen=True)
class Table:
    """Cells under their header, indexed by the row number that the user sees in the source."""

    cells: pd.DataFrame
    source: str
    decimal_commas: bool = False
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    comma_separated: bool = False
    # Where columns were skipped, this reads the table again with all of them.
    every_column: "Callable[[], Table] | None" = None
    # Where the layout was changed, this gives a cell's row and column in the source.
    place: Callable[[Any, str], tuple[Any, str]] | None = None
    _coded: dict[str, tuple[np.ndarray, pd.Series]] = field(default_factory=dict, init=False, repr=False)

    def whole(self) -> "Table":
        """The same rows, with the columns that were skipped too."""
        if self.every_column is None:
            return self
        table = self.every_column()
        return replace(table, cells=table.cells.loc[self.cells.index])

    def rows(self, index: pd.Index) -> "Table":
        return replace(self, cells=self.cells.loc[index])

    def has(self, name: str) -> bool:
        return bool(matching_columns(list(self.cells.columns), name))

    def column(self, name: str) -> pd.Series:
        return self.cells.iloc[:, find_column(list(self.cells.columns), name, self.source)]

    def meanings(self, name: str) -> dict[Any, str]:
        """The column's value labels."""
        return self.value_labels.get(str(self.column(name).name), {})

    def cell_error(self, name: str, faulty: pd.Series, complaint: str) -> InputError:
        """An error that quotes the first cell of column `name` where `faulty` is true."""
        rows = faulty.index[faulty.to_numpy(dtype=bool)]
        value = str(self.column(name).loc[rows[0]])[:60]
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        row, name = self.place(rows[0], str(self.column(name).name)) if self.place else (rows[0], name)
        return InputError(f"{self.source}, row {row}{others}, column {name!r}: {value!r} {complaint}")

    def numbers(self, name: str) -> pd.Series:
        """The column as floats, with NaN for missing values."""
        cells = self.column(name)
        # Single precision goes through text, which gives 17.3 as it was typed and not 17.299999237.
        if pd.api.types.is_numeric_dtype(cells.dtype) and cells.dtype != "float32":
            values = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = self._parse_numbers(name)
            self._check_thousands(name, values)
        numbers = pd.Series(values, index=cells.index, name=name)
        if np.isinf(values).any():
            raise self.cell_error(name, numbers.abs() == np.inf, "is not a finite number.")
        return numbers

    def labels(self, name: str) -> pd.Series:
        """The column as text, with NaN for missing values. `007` stays `007`."""
        codes, text = self.coded(name)
        return pd.Series(text.array.take(codes, allow_fill=True), index=self.cells.index, name=name)

    def coded(self, name: str) -> tuple[np.ndarray, pd.Series]:
        """Each row's position among the distinct cells, or -1, and those cells as labels."""
        if name not in self._coded:
            codes, distinct = pd.factorize(self.column(name))
            self._coded[name] = codes, self._as_labels(distinct, name)
        return self._coded[name]

    def _as_labels(self, distinct: pd.Index, name: str) -> pd.Series:
        if isinstance(distinct.dtype, pd.StringDtype) or pd.api.types.is_integer_dtype(distinct.dtype):
            text = pd.Series(distinct.astype("str"))
        else:
            text = pd.Series([cell_text(value) for value in distinct], dtype="str")
        if meanings := self.meanings(name):
            named = pd.Series(distinct).map(meanings).astype("str").fillna(text)
            text = named if named.is_unique else text
        if text.str.contains(NOT_ASCII).any():
            text = text.str.normalize("NFC")
        text = text.str.replace("\0", "", regex=False).str.strip()
        return text.mask(text.isin(MISSING_LABELS))

    def categories(self, name: str) -> pd.Series:
        """Labels that sort people into groups, where two spellings of one level would split it."""
        labels = self.labels(name)
        for rare, usual in other_spellings(labels).items():
            complaint = f"looks like another spelling of {usual!r}. Spell each level one way."
            raise self.cell_error(name, labels == rare, complaint)
        return labels

    def holds_numbers(self, name: str) -> bool:
        """Whether a column is one of numbers, perhaps with slips among them, and not one of categories."""
        if isinstance(self.column(name).dtype, pd.CategoricalDtype):
            return False
        spaced = replace(self, cells=self.column(name).iloc[:: len(self.cells) // 10_000 + 1].to_frame())
        is_text = spaced.text_cells(name)
        return not (is_text if len(is_text) > 100 else self.text_cells(name)).mean() > 0.5

    def text_cells(self, name: str) -> pd.Series:
        """Which of the column's filled cells hold something other than a number."""
        return ~_number_text(self.column(name)).str.fullmatch(NUMBER)

    def _parse_numbers(self, name: str) -> np.ndarray:
        if not self.decimal_commas:
            with suppress(pa.ArrowInvalid):  # most columns are clean, and then this is five times quicker
                cells = self.column(name).astype("str")
                return _to_floats(cells.mask(cells.isin(["", "NA"])))
        text = _number_text(self.column(name))
        if (faulty := ~text.str.fullmatch(NUMBER)).any():
            advice = "Write plain numbers, without units or thousands separators, or leave it empty."
            raise self.cell_error(name, faulty, f"is not a number. {advice}")
        commas = text.str.contains(",", regex=False)
        if commas.any() or self.decimal_commas:
            self._check_decimal_mark(name, text, commas)
            text = text.str.replace(",", ".", regex=False)
        return pd.Series(_to_floats(text), index=text.index).reindex(self.cells.index).to_numpy()

    def _check_thousands(self, name: str, values: np.ndarray) -> None:
        """651, 863 and 1.077 are more likely to rise than to fall, whatever the other columns show."""
        whole = values == np.floor(values)
        if self.comma_separated or not (whole & (values >= 100) & (values < 999)).any():
            return
        if whole[np.isfinite(values)].all() or (values >= 1000).any():
            return
        points = self.column(name)[~whole & np.isfinite(values)].astype("str").str.strip()
        if all(part.str.fullmatch(MAYBE_THOUSANDS).all() for part in (points.iloc[:100], points)):
            raise self.cell_error(name, points.notna(), UNCLEAR_MARK)

    def _check_decimal_mark(self, name: str, text: pd.Series, commas: pd.Series) -> None:
        points = text.str.contains(".", regex=False)
        if commas.any() and points.any():
            rarer = commas if commas.sum() < points.sum() else points
            raise self.cell_error(name, rarer, f"is in a column that has both points and commas. {ONE_MARK}")
        foreign = points if self.decimal_commas else commas
        if foreign.any() and text[foreign].str.fullmatch(MAYBE_THOUSANDS).all():
            raise self.cell_error(name, foreign, UNCLEAR_MARK)


def other_spellings(labels: pd.Series) -> dict[str, str]:
    """The labels that differ from a commoner one only in case, width or a final point, each with that one."""
    usual: dict[str, str] = {}
    spellings = {
        level: usual.setdefault(
            unicodedata.normalize("NFKC", level).casefold().removesuffix(".0").rstrip("."), level
        )
        for level in labels.value_counts().index
    }
    return {level: spelling for level, spelling in spellings.items() if level != spelling}


def _to_floats(text: pd.Series) -> np.ndarray:
    return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _number_text(cells: pd.Series) -> pd.Series:
    """The filled cells of a number column, in ASCII where they can be."""
    text = cells.astype("str")
    if text.str.contains(NOT_ASCII).any():
        text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-", regex=False)
    text = text.str.strip()
    return text[text.notna() & ~text.str.lower().isin(MISSING_NUMBERS)]


def cell_text(value: object) -> str:
    """A typed cell as a CSV file would hold it: spreadsheets and SPSS store the id 7 as 7.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
