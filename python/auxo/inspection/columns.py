"""Describing a table's columns without showing anyone's own value or number."""

import re
from typing import Any

import numpy as np
import pandas as pd

from auxo.output.census import count_people
from auxo.output.disclosure import Rule
from auxo.visits import Visits

MOST_LISTED_LEVELS = 8
COLUMN_CENTILES = {"p01": 0.01, "median": 0.5, "p99": 0.99}
AGE_CENTILES = {"p10": 0.1, "median": 0.5, "p90": 0.9}
NEARLY_ALL = 0.9
TELLING_ROWS = 200_000
# No trait of a person has five digits, and no measurement seven.
LONG_FOR_TRAIT, LONG_FOR_MEASUREMENT = 1e4, 1e6
IDENTIFYING_WORDS = {"id", "no", "nr", "num", "number", "code", "key", "zip", "phone", "family", "household"}


def describe_columns(visits: Visits, text_cells: dict[str, pd.Series]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each column, and the people behind each cell that shows a value, with every level."""
    described = [_describe_column(visits, name, text) for name, text in text_cells.items()]
    shown = [*COLUMN_CENTILES, "levels"]
    return (
        pd.DataFrame(
            [row for row, _ in described], columns=["column", "holds", "varies_by", "missing", *shown]
        ),
        pd.DataFrame([people for _, people in described], columns=[*shown, "every_level"]).astype(
            dict.fromkeys(shown, float) | {"every_level": "str"}
        ),
    )


def percentiles_by_age(visits: Visits, name: str, bins: pd.Series) -> pd.DataFrame:
    """`bins` has the class of age of each row that has a value."""
    rows = pd.DataFrame({"person": visits.person, "age": visits.age, "value": visits.columns[name]}).dropna()
    if (rows["value"] % 1 == 0).all() and identifies(visits, name):
        rows, bins = rows.iloc[:0], bins.iloc[:0]
    classes = rows.groupby(bins)
    table = pd.DataFrame(
        {"column": name, "age": classes["age"].mean(), "people": classes["person"].nunique()}
    )
    centiles = classes["value"].quantile(np.array([*AGE_CENTILES.values()])).to_numpy()
    return table.assign(**dict(zip(AGE_CENTILES, centiles.reshape(-1, len(AGE_CENTILES)).T, strict=True)))


def identifies(visits: Visits, name: str) -> bool:
    """Whether numbers name people or families, as a national number or a phone does, even with repeats."""
    column = visits.columns[name]
    if column.dtype != float or column.isna().all():
        return False
    some = np.flatnonzero(column.notna())[:TELLING_ROWS]
    own = column.iloc[some].groupby(visits.person[some]).agg(["min", "max"])
    values, size = own["min"], own["min"].abs().median()
    if (values == own["max"]).mean() < NEARLY_ALL:
        return bool(size >= LONG_FOR_MEASUREMENT and (values % 1 == 0).all())
    distinct = values.nunique()
    if size >= LONG_FOR_TRAIT or distinct >= NEARLY_ALL * len(values):
        return True
    words = set(re.findall("[A-Z]?[a-z]+|[A-Z]+", name))
    is_named_so = name.lower().endswith("id") or bool({word.lower() for word in words} & IDENTIFYING_WORDS)
    counts_off = values.min() <= 1 and distinct > max(20, len(values) / 5) and values.max() < 2 * distinct
    return bool(distinct > MOST_LISTED_LEVELS and (values % 1 == 0).all() and (is_named_so or counts_off))


def _describe_column(visits: Visits, name: str, text: pd.Series) -> tuple[dict[str, Any], dict[str, Any]]:
    column = visits.columns[name]
    varies = (column.notna() & (column != column.groupby(visits.person).transform("first"))).any()
    row = {
        "column": name,
        "holds": "numbers" if column.dtype == float else "labels",
        "varies_by": "visit" if varies else "person",
        "missing": int(column.isna().sum()) - len(text.index.intersection(column.index)),
        "levels": "",
    }
    people: dict[str, Any] = {}
    if identifies(visits, name):
        return row | {"levels": f"{column.nunique():,} different"}, people
    if column.dtype == float:
        for label, value in zip(
            COLUMN_CENTILES, column.quantile(list(COLUMN_CENTILES.values())), strict=True
        ):
            sides = [visits.person[side.to_numpy()] for side in (column <= value, column >= value)]
            row[label], people[label] = value, min(map(count_people, sides))
    if (distinct := column.nunique()) <= MOST_LISTED_LEVELS:
        counts = pd.Series(visits.person, column.index).groupby(column).nunique()
        row["levels"], people["levels"] = _levels(counts)
        people["every_level"] = ", ".join(f"{level} ({n:,})" for level, n in counts.items()) or None
    elif column.dtype != float:
        row["levels"] = f"{distinct:,} different"
    return row, people


def _levels(people: pd.Series) -> tuple[str, float]:
    """The levels with their people, and the fewest among those named. No rare one follows by subtraction."""
    rare, uncounted = Rule().too_few(people), Rule().parts_of_total(people, disjoint=True)
    shown = [
        (f"{level:g}" if isinstance(level, float) else str(level)) + ("" if hidden else f" ({n:,})")
        for (level, n), hidden in zip(people[~rare].items(), uncounted[~rare], strict=True)
    ]
    return ", ".join(shown + [f"{rare.sum()} rare"] * bool(rare.any())), people[~rare].min()
