"""Tables that describe the people of a fit without showing any of them."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from auxo.diagnostics import CENTILES
from auxo.divergence.ages import age_classes
from auxo.divergence.inputs import StanData, person_groups

# Someone followed for less than this share of a long follow-up (the 90th percentile) has dropped out.
DROPOUT_SHARE = 0.75
ROWS_PER_RESIDUAL_CLASS = 120


def visits_by_group(rows: StanData, labels: list[str]) -> pd.DataFrame:
    groups = pd.Categorical.from_codes(person_groups(rows), pd.Index(labels))
    people = pd.Series(rows["age"]).groupby(rows["person"]).agg(["size", "min", "max"])
    follow_up = people["max"] - people["min"]
    people = people.assign(
        group=groups, once=people["size"] == 1, left=follow_up < DROPOUT_SHARE * follow_up.quantile(0.9)
    )
    table = people.groupby("group").agg(
        people=("size", "size"),
        visits=("size", "sum"),
        median_visits=("size", "median"),
        people_with_one_visit=("once", "sum"),
        median_first_age=("min", "median"),
        median_last_age=("max", "median"),
        dropout_share=("left", "mean"),
    )
    return table.reset_index().astype({"group": "str"})


def box_statistics(values: np.ndarray, person: np.ndarray, classes: dict[str, np.ndarray]) -> pd.DataFrame:
    cells = pd.DataFrame({"value": values, "person": person} | classes).groupby(list(classes))
    quantiles = cells["value"].quantile(np.array(list(CENTILES.values()))).unstack()
    return quantiles.set_axis(list(CENTILES), axis=1).assign(people=cells["person"].nunique()).reset_index()


def labelled(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """With the groups' labels for their numbers, which count from 1."""
    return table.assign(group=pd.Index(labels).take(table["group"].to_numpy(dtype=int) - 1))


def residual_tables(rows: StanData, labels: list[str], residuals: np.ndarray) -> dict[str, pd.DataFrame]:
    middle = np.empty(rows["R"])
    for group in range(1, rows["G"] + 1):
        ages = rows["age"][own := rows["group"] == group]
        classes = age_classes(ages, int(np.clip(len(ages) // ROWS_PER_RESIDUAL_CLASS, 2, 20)))
        middle[own] = pd.Series(ages).groupby(classes).transform("mean")
    by_age = box_statistics(residuals, rows["person"], {"group": rows["group"], "age": middle})
    return {"residuals_by_age": labelled(by_age, labels), "residual_quantiles": residual_quantiles(residuals)}


def residual_quantiles(residuals: np.ndarray) -> pd.DataFrame:
    """Quantiles of the residuals against the normal's, out to the fifth residual from each end."""
    reach = NormalDist().inv_cdf(1 - min(0.25, 5 / len(residuals)))
    normal = np.linspace(-reach, reach, 61)
    return pd.DataFrame(
        {"normal": normal, "residual": np.quantile(residuals, list(map(NormalDist().cdf, normal)))}
    )
