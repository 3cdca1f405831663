"""Clusters against columns that have one value for each child, such as sex or IQ."""

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.output.disclosure import Rule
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
    shown = ~Rule().too_few(cluster.map(cluster.value_counts()))
    group = cluster.map(cell_text).where(shown, "smaller")
    order = [*map(str, np.unique(cluster[shown])), *([] if shown.all() else ["smaller"])]
    pieces = []
    for column in columns:
        values = column.reindex(cluster.index)
        if pd.api.types.is_numeric_dtype(values):
            rows = pd.DataFrame(values.groupby(group).agg(children="count", mean="mean", sd="std")).reindex(
                order
            )
            rows = rows.rename_axis("cluster").reset_index()
        else:
            levels = in_natural_order(pd.Index(values.dropna().unique(), dtype="str"))
            cells = pd.MultiIndex.from_product([levels, order], names=["level", "cluster"])
            counts = group.groupby([values, group]).size().reindex(cells, fill_value=0)
            rows = counts.rename("children").reset_index()
            rows["share"] = rows["children"] / rows.groupby("cluster")["children"].transform("sum")
        pieces.append(rows.assign(column=str(column.name)))
    return pd.concat(pieces, ignore_index=True).reindex(columns=COLUMNS).astype({"level": "str"})


def withheld_profiles(profiles: pd.DataFrame, small_clusters: list[str], rule: Rule) -> pd.DataFrame:
    """A rare level goes whole, name and all. Other small counts are left empty, with their complements."""
    children = profiles["children"].fillna(0)

    def total(*keys: str) -> pd.Series:
        return children.groupby([profiles[key] for key in keys], dropna=False).transform("sum")

    gone = rule.too_few(total("column", "cluster")) | profiles["cluster"].isin(small_clusters)
    rare = rule.too_few(total("column", "level")) | (total("column", "level") == 0)
    empty = pd.Series(False, profiles.index)
    for _, counts in children.groupby([profiles["column"], profiles["cluster"]]):
        empty[counts.index] = rule.parts_of_total(counts, disjoint=True)
    keys = ("column", "level", "cluster")
    return pd.DataFrame({name: gone | rare | (empty & (name not in keys)) for name in profiles})
