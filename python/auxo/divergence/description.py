"""Tables that describe the people of a fit without showing any of them."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from auxo.diagnostics import CENTILES
from auxo.divergence.criteria import age_classes

# Someone followed for less than this share of a long follow-up (the 90th percentile) has dropped out.
DROPOUT_SHARE = 0.75


def visits_by_group(person: np.ndarray, ages: np.ndarray, groups: pd.Categorical) -> pd.DataFrame:
    people = pd.Series(ages).groupby(person).agg(["size", "min", "max"])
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


def box_statistics(values: np.ndarray, classes: pd.Categorical | np.ndarray, name: str) -> pd.DataFrame:
    quantiles = (
        pd.Series(values).groupby(pd.Series(classes)).quantile(np.array(list(CENTILES.values()))).unstack()
    )
    return quantiles.set_axis(list(CENTILES), axis=1).rename_axis(name).reset_index()


def residuals_by_age(ages: np.ndarray, residuals: np.ndarray) -> pd.DataFrame:
    classes = age_classes(ages, int(np.clip(len(ages) // 60, 2, 20)))
    return box_statistics(residuals, pd.Series(ages).groupby(classes).transform("mean").to_numpy(), "age")


def residual_quantiles(residuals: np.ndarray) -> pd.DataFrame:
    """Quantiles of the residuals against the normal's, out to the fifth residual from each end."""
    reach = NormalDist().inv_cdf(1 - min(0.25, 5 / len(residuals)))
    normal = np.linspace(-reach, reach, 61)
    return pd.DataFrame(
        {"normal": normal, "residual": np.quantile(residuals, list(map(NormalDist().cdf, normal)))}
    )
