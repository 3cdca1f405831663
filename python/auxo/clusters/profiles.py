"""Clusters against columns that have one value for each child, such as sex or IQ."""

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.result import FEWEST_REPORTED
from auxo.tables import Table
from auxo.tables.table import cell_text
from auxo.visits import Selection, Visits, in_natural_order

MOST_CODES, MOST_LEVELS = 8, 30
COLUMNS = ["column", "level", "cluster", "children", "share", "mean", "sd"]


def per_child(table: Table, id_column: str, name: str, ids: pd.Index) -> pd.Series:
    """A column by id: as numbers if it has many, else as labels."""
    owner = table.labels(id_column).dropna()
    column = table.categories(name) if table.text_cells(name).any() else table.numbers(name)
    if column.nunique() <= MOST_CODES:
        column = table.categories(name)
    rows = Visits(owner, owner, {name: column[owner.index]}, pd.DataFrame(), table.source, Selection())
    values = rows.per_person(name).reindex(ids).rename(name)
    if values.isna().all():
        raise InputError(f"{table.source}: column {name!r} has no value for any {id_column!r} in the visits.")
    if not pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_LEVELS:
        raise InputError(
            f"{table.source}: column {name!r} has {values.nunique():,} different labels, and --describe "
            f"takes numbers or at most {MOST_LEVELS} labels."
        )
    return values


def profile_table(columns: list[pd.Series], cluster: pd.Series) -> pd.DataFrame:
    """Counts and shares of each label, or a number's mean and SD, by cluster. Small clusters are pooled."""
    shown = cluster.map(cluster.value_counts()) >= FEWEST_REPORTED
    group = cluster.map(cell_text).where(shown, "smaller")
    order = [
        *map(str, np.unique(cluster[shown])),
        *(["smaller"] if (~shown).sum() >= FEWEST_REPORTED else []),
    ]
    pieces = []
    for column in columns:
        values = column.reindex(cluster.index)
        if pd.api.types.is_numeric_dtype(values):
            rows = pd.DataFrame(values.groupby(group).agg(children="count", mean="mean", sd="std")).reindex(
                order
            )
            rows.loc[rows["children"] < FEWEST_REPORTED, ["mean", "sd"]] = np.nan
            rows = rows.rename_axis("cluster").reset_index()
        else:
            levels = in_natural_order(pd.Index(values.dropna().unique(), dtype="str"))
            cells = pd.MultiIndex.from_product([levels, order], names=["level", "cluster"])
            counts = group.groupby([values, group]).size().reindex(cells, fill_value=0)
            rows = counts.rename("children").reset_index()
            rows["share"] = rows["children"] / rows.groupby("cluster")["children"].transform("sum")
        pieces.append(rows.assign(column=str(column.name)))
    return pd.concat(pieces, ignore_index=True).reindex(columns=COLUMNS).astype({"level": "str"})
