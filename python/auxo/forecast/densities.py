"""Smoothed densities of the measured and the predicted populations, for the figures of a check."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auxo.forecast.measurements import OUTCOMES
from auxo.forecast.population import outcomes_of
from auxo.forecast.scores import Comparison
from auxo.output.disclosure import MIN_PEOPLE

SOURCES = ["Observed", "Pred-P", "Pred-C"]
FEWEST_CHILDREN = 20  # fewer would show individuals
SIMULATIONS_SHOWN = 10
POINTS = 60
CONTOUR_SHARES = (0.5, 0.9)


def marginal_densities(comparison: Comparison) -> pd.DataFrame:
    pieces = [pd.DataFrame({"outcome": [], "age": [], "source": [], "value": [], "density": []})]
    for outcome in OUTCOMES:
        for age, samples in _samples(comparison, outcome):
            values = {source: outcomes_of(sizes)[outcome][:, None] for source, sizes in samples.items()}
            for source, (axis,), density in _smoothed(values):
                pieces.append(
                    pd.DataFrame(
                        {"outcome": outcome, "age": age, "source": source, "value": axis, "density": density}
                    )
                )
    return pd.concat(pieces[1:] or pieces, ignore_index=True)


def joint_densities(comparison: Comparison) -> pd.DataFrame:
    """Contours around the densest shares of children, without the islands around a few of them."""
    from contourpy import contour_generator
    from matplotlib.path import Path

    pieces = [pd.DataFrame({name: [] for name in ("age", "source", "share", "line", "height", "weight")})]
    for age, samples in _samples(comparison, "bmi"):
        for source, axes, density in _smoothed(samples):
            ordered = np.sort(density, axis=None)[::-1]
            for share in CONTOUR_SHARES:
                level = ordered[np.searchsorted(ordered.cumsum(), share * ordered.sum())]
                for line in contour_generator(axes[0], axes[1], density.T).lines(level):
                    height, weight = vertices = np.asarray(line).T
                    inside = Path(vertices.T).contains_points(samples[source]).mean()
                    if inside * len(samples[SOURCES[0]]) < MIN_PEOPLE:
                        continue
                    keys = {"age": age, "source": source, "share": share, "line": len(pieces)}
                    pieces.append(pd.DataFrame(keys | {"height": height, "weight": weight}))
    return pd.concat(pieces[1:] or pieces, ignore_index=True)


def _samples(comparison: Comparison, outcome: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    for age, members in comparison.groups(comparison.methods["C"].chosen, outcome, overall=False):
        if len(members) >= FEWEST_CHILDREN:
            predicted = [comparison.methods[name].populations[:SIMULATIONS_SHOWN, members] for name in "PC"]
            samples = [comparison.sizes[members], *(sizes.reshape(-1, 2) for sizes in predicted)]
            yield age, dict(zip(SOURCES, samples, strict=True))


def _smoothed(samples: dict[str, np.ndarray]) -> Iterator[tuple[str, list[np.ndarray], np.ndarray]]:
    """Kernel densities on one grid. All take the observed sample's bandwidth, so all are blurred alike."""
    from scipy.ndimage import gaussian_filter

    observed = samples[SOURCES[0]]
    count, dimensions = observed.shape
    width = np.maximum(observed.std(axis=0), 0.01) * count ** (-1 / (dimensions + 4))
    # The observed extremes are single children's, so they do not set the grid.
    usual = observed.mean(axis=0) + np.outer([-2, 2], observed.std(axis=0))
    limits = np.array([usual, *(np.quantile(samples[name], [0.002, 0.998], axis=0) for name in SOURCES[1:])])
    edges = np.linspace(
        limits[:, 0].min(axis=0) - 2 * width, limits[:, 1].max(axis=0) + 2 * width, POINTS + 1
    ).T
    step = edges[:, 1] - edges[:, 0]
    for source, sample in samples.items():
        shares = np.histogramdd(sample, list(edges))[0] / len(sample)
        density = gaussian_filter(shares, width / step, mode="constant") / step.prod()
        yield source, list(edges[:, :-1] + step[:, None] / 2), density
