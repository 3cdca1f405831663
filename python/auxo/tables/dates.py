"""Days between birth and visit, from dates in any one unambiguous format."""

import pandas as pd

from auxo.tables.table import Table

UNAMBIGUOUS = ["%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%d-%B-%Y", "%d%b%Y", "%b-%d-%Y", "%B-%d-%Y"]
DAY_FIRST, MONTH_FIRST = "%d-%m-%Y", "%m-%d-%Y"
TIME_OF_DAY = r"[T ]\d{1,2}:\d{2}.*$"


def days_between(table: Table, first: str, last: str) -> pd.Series:
    """Whole days from column `first` to column `last`; the two share one order of day and month."""
    readings = {
        order: [_parse(table.labels(name), order) for name in (first, last)]
        for order in (DAY_FIRST, MONTH_FIRST)
    }
    unread = {
        order: [
            dates.isna() & table.labels(name).notna() for name, dates in zip((first, last), pair, strict=True)
        ]
        for order, pair in readings.items()
    }
    failures = {order: sum(int(mask.sum()) for mask in masks) for order, masks in unread.items()}
    best = min(failures, key=failures.__getitem__)
    for name, faulty in zip((first, last), unread[best], strict=True):
        if faulty.any():
            raise table.cell_error(name, faulty, "is not a date. Write dates like 2001-03-14.")
    if not any(failures.values()):
        for name, one, other in zip((first, last), *readings.values(), strict=True):
            if (differ := one.notna() & (one != other)).any():
                complaint = "could be day/month or month/day. Write dates like 2001-03-14."
                raise table.cell_error(name, differ, complaint)
    start, end = readings[best]
    return (end - start).dt.days.astype(float)


def _parse(labels: pd.Series, order: str) -> pd.Series:
    codes, distinct = pd.factorize(labels)
    text = (
        pd.Series(distinct).str.replace(TIME_OF_DAY, "", regex=True).str.replace(r"[-/., ]+", "-", regex=True)
    )
    text = text.mask(text.str.fullmatch(r"\d{1,7}"))  # a year or a serial number, not 20010314
    dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    for layout in [*UNAMBIGUOUS, order]:
        dates = dates.fillna(pd.to_datetime(text[dates.isna()], format=layout, errors="coerce"))
    return pd.Series(dates.array.take(codes, allow_fill=True), index=labels.index)
