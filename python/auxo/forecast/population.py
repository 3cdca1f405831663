"""The distribution of a target population by year of age, from joint draws of all its children."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from auxo.diagnostics import CENTILES
from auxo.forecast.obesity import CONDITIONS
from auxo.units import bmi_of


def outcomes_of(sizes: np.ndarray) -> dict[str, np.ndarray]:
    """From an array whose last axis is height and weight."""
    height, weight = np.moveaxis(sizes.astype(float), -1, 0)
    return {"height": height, "weight": weight, "bmi": bmi_of(height, weight)}


def statistics(values: np.ndarray) -> dict[str, np.ndarray]:
    """Of the children along the last axis. Kurtosis is 3 for a normal distribution."""
    count, mean = values.shape[-1], values.mean(axis=-1)
    centred = values - mean[..., None]
    squares = centred**2
    variance = squares.mean(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "mean": mean,
            "sd": np.sqrt(variance * count / (count - 1)),
            **dict(zip(CENTILES, np.quantile(values, list(CENTILES.values()), axis=-1), strict=True)),
            "skewness": (squares * centred).mean(axis=-1) / variance**1.5,
            "kurtosis": (squares**2).mean(axis=-1) / variance**2,
        }


def years_of_age(years: np.ndarray, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each completed year among the chosen targets, with their positions."""
    completed = years.astype(int)
    for year in np.unique(completed[chosen]):
        yield int(year), np.flatnonzero(chosen & (completed == year))


def population_table(
    years: np.ndarray, chosen: np.ndarray, draws: np.ndarray, cutoffs: np.ndarray | None, level: float
) -> pd.DataFrame:
    """Each statistic's mean over the draws, and the interval in which the population's own should fall."""
    rows = []
    for year, members in years_of_age(years, chosen):
        outcomes = outcomes_of(draws[:, members])
        found = [
            (len(members), outcome, name, drawn)
            for outcome, values in outcomes.items()
            for name, drawn in statistics(values).items()
        ]
        if cutoffs is not None:
            for name, cutoff in zip(CONDITIONS, cutoffs[:, members], strict=True):
                if covered := int(np.isfinite(cutoff).sum()):
                    found.append((covered, "bmi", name, (outcomes["bmi"] >= cutoff).sum(axis=1) / covered))
        for count, outcome, name, drawn in found:
            lower, upper = _limits(drawn, level)
            if name in CONDITIONS:
                lower, upper = max(lower, 0), min(upper, 1)
            rows.append((year, count, outcome, name, drawn.mean(), lower, upper))
    return pd.DataFrame(rows, columns=["age", "n", "outcome", "statistic", "estimate", "lower", "upper"])


def _limits(drawn: np.ndarray, level: float) -> np.ndarray:
    """An interval for one more draw: by Weibull's positions, or by Student's t if the draws are too few."""
    count, shares = len(drawn), np.array([1 - level, 1 + level]) / 2
    if shares[0] * (count + 1) >= 1:
        return np.quantile(drawn, shares, method="weibull")
    return drawn.mean() + stdtrit(count - 1, shares) * drawn.std(ddof=1) * np.sqrt(1 + 1 / count)
