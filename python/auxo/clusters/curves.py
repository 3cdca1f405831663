"""Curves, slopes and knots of each child and each cluster, in the table's units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auxo.clusters.chain import Snapshot
from auxo.clusters.outcome import Scale
from auxo.diagnostics import INTERVAL
from auxo.thinning import evenly_spaced

GRID = np.linspace(0, 1, 25)
MOST_DRAWS = 500
CHILDREN_AT_ONCE = 100


def describe(draws: np.ndarray) -> np.ndarray:
    """Mean, SD and interval over the last axis, which they replace."""
    lower, upper = np.quantile(np.sort(draws), INTERVAL, axis=-1)  # sorting first is several times quicker
    return np.stack([draws.mean(axis=-1), draws.std(axis=-1), lower, upper], axis=-1).astype(float)


def features(level: np.ndarray, slopes: np.ndarray, knots: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(child, feature, draw): the curve on the grid, the slopes, then the knots. Draws always come last."""
    curve = np.repeat(level[:, None], len(grid), axis=1)
    times, last = grid.astype(np.float32)[:, None], slopes.shape[1] - 1
    for segment in range(last + 1):
        left, right = knots[:, None, segment], knots[:, None, segment + 1]
        # The outer segments run on, since a rounded range is a little wider than the visits.
        within = np.clip(times, left if segment else -np.inf, right if segment < last else np.inf)
        curve += slopes[:, None, segment] * (within - left)
    return np.concatenate([curve, slopes, knots[:, 1:-1]], axis=1)


def as_tables(
    described: np.ndarray, key: str, names: pd.Index, scale: Scale, ages: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Turn (unit, feature, statistic) into long tables of curves, slopes and knots."""
    segments = (described.shape[1] - len(GRID) + 1) // 2
    curves, slopes, knots = np.split(described, [len(GRID), len(GRID) + segments], axis=1)

    def table(values: np.ndarray, sd: np.ndarray, column: str, positions: np.ndarray) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([names, positions], names=[key, column])
        columns = {"mean": values[..., 0], "sd": sd, "lower": values[..., 2], "upper": values[..., 3]}
        return pd.DataFrame({name: cells.ravel() for name, cells in columns.items()}, index).reset_index()

    numbers = np.arange(1, segments + 1)
    return {
        "curves": table(
            scale.outcome(curves, scale.time(ages)[:, None]), curves[..., 1] * scale.unit, "age", ages
        ),
        "slopes": table(scale.slope(slopes), slopes[..., 1] * scale.unit / scale.span, "segment", numbers),
        "knots": table(scale.age(knots), knots[..., 1] * scale.span, "knot", numbers[:-1]),
    }


def summarise_curves(
    snapshots: Sequence[Snapshot],
    cluster: np.ndarray,
    ids: pd.Index,
    scale: Scale,
    shown: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[dict[str, pd.DataFrame], dict[str, pd.DataFrame]]:
    """The tables of the children, and of the clusters, whose curves span the ages `shown`.

    A cluster's values are averages over its members, with Bayesian bootstrap weights in each draw, so that
    its intervals hold both the uncertainty about each member and the chance of having sampled these members.
    """
    snapshots = [snapshots[at] for at in evenly_spaced(len(snapshots), MOST_DRAWS)]
    clusters, width = cluster.max() + 1, len(GRID) + 2 * snapshots[0].slopes.shape[1] - 1
    totals, weight = np.zeros((clusters, width, len(snapshots))), np.zeros((clusters, 1, len(snapshots)))
    children, ages = [], np.linspace(*shown, len(GRID))
    for first in range(0, len(cluster), CHILDREN_AT_ONCE):
        some = slice(first, first + CHILDREN_AT_ONCE)
        level, slopes, knots = (
            np.stack([getattr(snapshot, name)[some] for snapshot in snapshots], axis=-1)
            for name in ("level", "slopes", "knots")
        )
        children.append(describe(features(level, slopes, knots, GRID)))
        draws = features(level, slopes, knots, scale.time(ages))
        weights = rng.standard_exponential((len(draws), 1, len(snapshots)))
        for number in np.unique(cluster[some]):
            members = cluster[some] == number
            totals[number] += (weights[members] * draws[members]).sum(axis=0)
            weight[number] += weights[members].sum(axis=0)
    return (
        as_tables(np.concatenate(children), "id", ids, scale, scale.age(GRID)),
        as_tables(describe(totals / weight), "cluster", pd.RangeIndex(1, clusters + 1), scale, ages),
    )
