"""Proposals for all of a child's knots at once."""

import numpy as np

from auxo.clusters.gibbs.compiled import jit

SMALLEST_NUDGE = 1e-3


@jit
def prior_ratios(proposal: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The prior is proportional to the product of the segments' lengths."""
    ratio = np.empty(len(knots))
    for child in range(len(knots)):
        new = old = 1.0
        for segment in range(knots.shape[1] - 1):
            new *= proposal[child, segment + 1] - proposal[child, segment]
            old *= knots[child, segment + 1] - knots[child, segment]
        ratio[child] = new / old
    return ratio


@jit
def guided_knots(
    knots: np.ndarray, guide: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw from each child's guide. Also returns the Hastings ratio times the ratio of the priors."""
    children, count, bins, _ = guide.shape
    proposal, hastings = knots.copy(), np.empty(children)
    for child in range(children):
        new_bin = old_bin = np.uint64(0)
        forward = backward = 1.0
        for knot in range(count):
            uniform, new_row, old_row = rng.random(), new_bin, old_bin
            new_bin = np.uint64(0)
            for edge in range(1, bins):
                new_bin += np.uint64(guide[child, knot, new_row, edge] <= uniform)
            below = guide[child, knot, new_row, new_bin]
            mass = guide[child, knot, new_row, new_bin + np.uint64(1)] - below
            proposal[child, knot + 1] = (knot + (new_bin + (uniform - below) / mass) / bins) / count
            forward *= mass
            old_bin = np.uint64(min(max(knots[child, knot + 1] * count - knot, 0.0) * bins, bins - 1.0))
            backward *= (
                guide[child, knot, old_row, old_bin + np.uint64(1)] - guide[child, knot, old_row, old_bin]
            )
        hastings[child] = backward / forward
    ratio = prior_ratios(proposal, knots)
    for child in range(children):
        ratio[child] *= hastings[child]
    return proposal, ratio


@jit
def nudged_knots(knots: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric step of random size, for knots that the visits place more finely than the guide's bins."""
    count = knots.shape[1] - 2
    proposal, reach = knots.copy(), SMALLEST_NUDGE ** rng.random() / count
    for child in range(len(knots)):
        for knot in range(1, count + 1):
            moved = knots[child, knot] + reach * (rng.random() - 0.5)
            if knot - 1 < moved * count < knot:
                proposal[child, knot] = moved
    return proposal, prior_ratios(proposal, knots)
