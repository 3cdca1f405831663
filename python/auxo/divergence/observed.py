"""What the table says with no growth model: means and differences in classes of age."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from auxo.diagnostics import INTERVAL
from auxo.divergence.ages import age_classes
from auxo.divergence.description import labelled
from auxo.divergence.inputs import StanData

FEWEST_CLASSES, MOST_CLASSES = 6, 24
ROWS_PER_CLASS = 25  # of the smallest group
REACH = NormalDist().inv_cdf(INTERVAL[1]) * np.array([0, -1, 1])


def observed_tables(rows: StanData, labels: list[str], logged: bool) -> dict[str, pd.DataFrame]:
    """With 95% intervals that allow for a person's repeat visits. Of a logged outcome, geometric means."""
    visits = pd.DataFrame({name: rows[name] for name in ("person", "group", "age", "outcome")})
    smallest = int(np.bincount(rows["group"])[1:].min())
    classes = age_classes(rows["age"], int(np.clip(smallest // ROWS_PER_CLASS, FEWEST_CLASSES, MOST_CLASSES)))
    means, differences = [], []
    for _, part in visits.groupby(classes):
        groups = {group: part[part["group"] == group] for group in part["group"].unique()}
        for group, own in groups.items():
            level = _estimate(own, np.ones((len(own), 1)))
            means.append([group, own["age"].mean(), own["person"].nunique(), len(own), *level])
            if group > 1 and 1 in groups:
                differences.append([group, *_difference(own, groups[1], logged)])
    bounds = ["lower", "upper"]
    observed = pd.DataFrame(means, columns=["group", "age", "people", "visits", "mean", *bounds])
    if logged:
        observed[["mean", *bounds]] = np.exp(observed[["mean", *bounds]])
    between = pd.DataFrame(
        differences, columns=["group", "age", "people", "difference", *bounds], dtype=float
    )
    tables = {"observed": observed, "observed_difference": between.astype({"people": int})}
    return {
        name: labelled(table.sort_values(["group", "age"], ignore_index=True), labels)
        for name, table in tables.items()
    }


def _difference(own: pd.DataFrame, reference: pd.DataFrame, logged: bool) -> list[float]:
    """Adjusted for age within the class, since the groups may be seen at its opposite ends."""
    both = pd.concat([own, reference])
    is_own = np.arange(len(both)) < len(own)
    time = (both["age"] - own["age"].mean()) / (np.ptp(both["age"]) or 1)
    difference = _estimate(both, np.column_stack([is_own, np.ones(len(both)), time, time**2]))
    if logged:
        level = own["outcome"].mean() - difference[0]
        difference = np.exp(level + difference) - np.exp(level)
    overlap = own["age"].min() <= reference["age"].max() and reference["age"].min() <= own["age"].max()
    people = min(own["person"].nunique(), reference["person"].nunique())
    return [own["age"].mean(), people, *(difference if overlap else [np.nan] * 3)]


def _estimate(visits: pd.DataFrame, predictors: np.ndarray) -> np.ndarray:
    """The first least-squares coefficient and its limits, from the sandwich of Liang and Zeger (1986)."""
    outcome, person = visits["outcome"].to_numpy(), pd.factorize(visits["person"])[0]
    weights = np.linalg.pinv(predictors.T @ predictors, rtol=1e-10) @ predictors.T
    coefficients = weights @ outcome
    pulls = np.bincount(person, weights[0] * (outcome - predictors @ coefficients))
    error = np.sqrt(pulls @ pulls * len(pulls) / (len(pulls) - 1)) if len(pulls) > 1 else 0.0
    return coefficients[0] + REACH * error if error else np.array([coefficients[0], np.nan, np.nan])
