"""Dates of birth and visit, in any one unambiguous format."""

import pandas as pd

from auxo.tables.table import Table

YEAR_FIRST = "%Y-%m-%d"
UNAMBIGUOUS = [YEAR_FIRST, "%Y%m%d", "%d-%b-%Y", "%d-%B-%Y", "%d%b%Y", "%b-%d-%Y", "%B-%d-%Y"]
DAY_FIRST, MONTH_FIRST = "%d-%m-%Y", "%m-%d-%Y"
TIME_OF_DAY = r"[T ]\d{1,2}:\d{2}.*$"
# Codes for missing that are no dates, such as 0000-00-00, 99/99/9999, -9 and a spreadsheet's day zero.
NO_DATE = r"-?0[-0]*|-?9[-9]*|-?8[-8]*|-[1-9]|0+-0?1-1900|0?1-0+-1900|00:00:00"
UNKNOWN = pd.Timestamp("9999-12-31")


def read_dates(table: Table, names: list[str]) -> list[pd.Series]:
    """Columns that share one order of day and month. A code that is no date becomes UNKNOWN."""
    columns = [pd.factorize(table.labels(name)) for name in names]
    texts = [_tidied(distinct) for _, distinct in columns]

    def refuse(at: int, faulty: pd.Series, complaint: str) -> None:
        if faulty.any():
            rows = pd.Series(columns[at][0], table.cells.index).isin(faulty.index[faulty])
            raise table.cell_error(names[at], rows, f"{complaint} Write dates like 2001-03-14.")

    readings = [[_parse(text, order) for text in texts] for order in (DAY_FIRST, MONTH_FIRST)]
    failures = [sum(dates.isna().sum() for dates in reading) for reading in readings]
    best = readings[failures.index(min(failures))]
    for at, (text, dates) in enumerate(zip(texts, best, strict=True)):
        refuse(at, dates.isna(), "is not a date.")
        refuse(
            at,
            _perhaps_swapped(text, dates),
            "is a converted date in a column that mixes them with dates left as text, so a spreadsheet may "
            "have swapped its day and month. Import the source again with this column as text.",
        )
    if not any(failures):
        for at, (one, other) in enumerate(zip(*readings, strict=True)):
            refuse(at, one != other, "could be day/month or month/day.")
    return [
        pd.Series(dates.array.take(codes, allow_fill=True), index=table.cells.index)
        for dates, (codes, _) in zip(best, columns, strict=True)
    ]


def _tidied(labels: pd.Index) -> pd.Series:
    return (
        pd.Series(labels).str.replace(TIME_OF_DAY, "", regex=True).str.replace(r"[-/., ]+", "-", regex=True)
    )


def _parse(text: pd.Series, order: str) -> pd.Series:
    dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]").mask(
        text.str.fullmatch(NO_DATE), UNKNOWN
    )
    text = text.mask(text.str.fullmatch(r"\d{1,7}"))  # a year or a serial number, not 20010314
    for layout in [*UNAMBIGUOUS, order]:
        dates = dates.fillna(pd.to_datetime(text[dates.isna()], format=layout, errors="coerce"))
    return dates


def _perhaps_swapped(text: pd.Series, dates: pd.Series) -> pd.Series:
    """A spreadsheet that expects the other order converts just the dates whose day could be a month."""
    real = dates.dt.year.between(1901, 2098)
    converted, left = text.str.match(r"\d{4}-") & real, text.str.fullmatch(r"\d\d?-\d\d?-\d{4}") & real
    is_mix = left.any() and (dates[converted].dt.day <= 12).all()
    return converted & (dates.dt.day != dates.dt.month) & is_mix
