"""Letting a few items stand for many."""

import numpy as np


def evenly_spaced(total: int, count: int, *, repeat: bool = False) -> np.ndarray:
    """The middle positions of `count` equal runs. Of too few items, each comes once, or they repeat."""
    count = count if repeat else min(count, total)
    return ((np.arange(count) + 0.5) * total / count).astype(int)
