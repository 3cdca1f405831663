"""The clock on which the curves are smooth. It runs faster where visits are dense, as in infancy."""

import numpy as np

TICKS = np.linspace(0, 1, 81)
BLUR = 0.04  # of the range of ages


def tick_ages(ages: np.ndarray, first: float, last: float) -> np.ndarray:
    """The ages at which the clock shows TICKS. Half of it follows age, and half the share of visits made."""
    counts, edges = np.histogram(ages, bins=400, range=(first, last))
    distance = (edges[:, None] - (edges[1:] + edges[:-1]) / 2) / (BLUR * (last - first))
    made = np.tanh(distance) @ counts
    return np.interp(TICKS, (np.linspace(0, 1, len(edges)) + (made - made[0]) / np.ptp(made)) / 2, edges)


def clock_at(ages: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    return np.interp(ages, ticks, TICKS)
