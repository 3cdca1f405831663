"""What the chains learn between rounds: where each child's knots lie, and how to weight the ladder.

Both change how fast a chain moves, and neither changes the posterior that it samples.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from auxo.clusters.gibbs.tempering import Ladder

BINS = 12
BLUR = (0, 0, 0.5, 0.4)  # in bins, of the previous knot and of this one
POOLED_COUNT = 3  # shrinks a rarely seen row towards the knot's own histogram
UNIFORM_SHARE = 0.05

RUNGS = 24
TOP_COVARIANCE_SCALE = 8.0
TOP_MEAN_WEIGHT = 80.0
UNTEMPERED_SHARE = 0.25
NO_LADDER = Ladder(np.ones(1), np.ones(1), np.zeros(1))


def knot_bins(knots: np.ndarray) -> np.ndarray:
    """Where each knot lies within its own part of the span."""
    count = knots.shape[1] - 2
    return np.clip((knots[:, 1:-1] * count - np.arange(count)) * BINS, 0, BINS - 1).astype(np.uint8)


class KnotHistory:
    """For each child, how often each knot fell in each bin, given the bin of the knot before."""

    def __init__(self, children: int, knots: int) -> None:
        self.counts = np.zeros((children, knots, BINS, BINS), np.float32)

    def add(self, bins: np.ndarray) -> None:
        child, knot = np.arange(len(bins))[:, None], np.arange(bins.shape[1])
        self.counts[child, knot, np.pad(bins, ((0, 0), (1, 0)))[:, :-1], bins] += 1

    def guide(self) -> np.ndarray:
        """Cumulative proposal chances, of shape (child, knot, previous knot's bin, bin + 1)."""
        chances = gaussian_filter(self.counts, BLUR, mode="nearest")
        pooled = chances.sum(axis=2, keepdims=True) + 1
        chances += POOLED_COUNT * pooled / pooled.sum(axis=3, keepdims=True)
        chances *= (1 - UNIFORM_SHARE) / chances.sum(axis=3, keepdims=True)
        chances += UNIFORM_SHARE / BINS
        guide = np.zeros((*chances.shape[:3], BINS + 1), np.float32)
        np.cumsum(chances, axis=3, out=guide[..., 1:])
        guide[..., -1] = 1
        return guide


def tuned_ladder(rises: np.ndarray | None = None) -> Ladder:
    """Weights from the mean rise in log prior between rungs. Without any yet, the chain stays on rung 0."""
    height = np.linspace(0, 1, RUNGS)
    steps = np.full(RUNGS - 1, 1e3)
    if rises is not None:
        visited = np.flatnonzero(rises[1] >= 1)
        steps = np.interp(np.arange(RUNGS - 1), visited, rises[0, visited] / rises[1, visited])
    share = np.r_[UNTEMPERED_SHARE, np.full(RUNGS - 1, (1 - UNTEMPERED_SHARE) / (RUNGS - 1))]
    log_weight = np.log(share) - np.r_[0, steps.cumsum()]
    return Ladder(TOP_COVARIANCE_SCALE**height, TOP_MEAN_WEIGHT**height, log_weight)
