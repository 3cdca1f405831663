"""Whether ranks are uniform, by simultaneous bands for their ECDF (Säilynoja, Bürkner and Vehtari 2022).

The chance of staying inside a band is computed exactly: after a correction for many parameters, the
levels are too small to simulate.
"""

from functools import cache

import numpy as np
from scipy import stats

DRAWS = 99  # so that a rank is one of 100 values
SHARES = np.arange(1, DRAWS + 1) / (DRAWS + 1)  # of uniform ranks, at or below 0, 1, ...


def counts_below(ranks: np.ndarray) -> np.ndarray:
    return np.bincount(ranks, minlength=DRAWS + 1).cumsum()[:-1]


def p_value(ranks: np.ndarray) -> float:
    """The chance that uniform ranks stray as far as these, anywhere along their ECDF."""
    counts, size = counts_below(ranks), len(ranks)
    tail = min(stats.binom.cdf(counts, size, SHARES).min(), stats.binom.sf(counts - 1, size, SHARES).min())
    return _chance_outside(size, *_pointwise_band(size, tail * (1 + 1e-9)))


@cache
def band(size: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Inclusive limits for `counts_below`, which ranks leave just when their `p_value` is within `level`."""
    safe, unsafe = level / (2 * DRAWS), 0.5
    for _ in range(30):
        tail = np.sqrt(safe * unsafe)
        if _chance_outside(size, *_pointwise_band(size, tail)) <= level:
            safe = tail
        else:
            unsafe = tail
    return _pointwise_band(size, safe)


def _pointwise_band(size: int, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """The counts whose binomial tails both exceed `tail`."""
    lower = np.maximum(stats.binom.ppf(max(tail, 1e-30), size, SHARES), 0).astype(int)
    return lower, size - lower[::-1]


def _chance_outside(size: int, lower: np.ndarray, upper: np.ndarray) -> float:
    """The counts at each rank are independent Poisson variables, given that they add up to `size`."""
    counts = np.arange(size + 1)
    step = np.trim_zeros(stats.poisson.pmf(counts, size / (DRAWS + 1)), "b")
    paths = (counts == 0).astype(float)
    for least, most in zip(lower, upper, strict=True):
        paths = np.convolve(paths, step)[: size + 1] * ((least <= counts) & (counts <= most))
    inside = np.convolve(paths, step)[size] / stats.poisson.pmf(size, size)
    return float(np.clip(1 - inside, 0, 1))
