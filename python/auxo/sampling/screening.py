"""Thinning cheap proposals by a regression on the density, so that Stan evaluates mostly good ones.

Weights allow for the chance of being kept, so a poor regression costs time and biases nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from auxo.sampling.proposal import Proposal

KEPT_SHARE, LEAST_CHANCE = 0.05, 0.01
DRAWS_PER_TERM, MOST_TERMS = 3, 800
LARGEST_ERROR = 1.0  # SD of the regression's residuals over the posterior
TRIAL_DRAWS = 4000

# For some draws: columns in which the log density is nearly quadratic, and others in which it is linear.
type Features = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Screened:
    """A proposal that keeps each draw with a chance in proportion to its predicted weight."""

    proposal: Proposal
    predict: Callable[[np.ndarray], np.ndarray]  # the log density
    always_kept: float  # the predicted log weight from which on that chance is one

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """About `count` draws."""
        kept = []
        for _ in range(round(1 / KEPT_SHARE)):
            draws = self.proposal.sample(count, rng)
            log_chance = self._log_chance(draws, self.proposal.log_density(draws))
            kept.append(draws[np.log(rng.random(len(draws))) < log_chance])
        return np.concatenate(kept)

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        proposed = self.proposal.log_density(draws)
        return proposed + self._log_chance(draws, proposed) - np.log(KEPT_SHARE)

    def _log_chance(self, draws: np.ndarray, proposed: np.ndarray) -> np.ndarray:
        return np.clip(self.predict(draws) - proposed - self.always_kept, np.log(LEAST_CHANCE), 0)


def screened(
    proposal: Proposal,
    features: Features,
    draws: np.ndarray,
    log_density: np.ndarray,
    log_weights: np.ndarray,
    rng: np.random.Generator,
) -> Proposal | Screened:
    """The proposal with a screen learned from these weighted draws, or as it is if they support none."""
    curved, _ = features(draws)
    centre, scale = curved.mean(axis=0), curved.std(axis=0)

    def terms(values: np.ndarray) -> np.ndarray:
        curved, straight = features(values)
        scores = np.column_stack([np.ones(len(values)), (curved - centre) / scale])
        first, second = np.triu_indices(scores.shape[1])
        return np.column_stack([scores[:, first] * scores[:, second], straight])

    if terms(draws[:1]).size > min(len(draws) / DRAWS_PER_TERM, MOST_TERMS):
        return proposal
    design, heights = terms(draws), log_density - log_density.max()
    # Draws far below the posterior's bulk count for little.
    trust = 1 / np.square(1 + np.maximum(np.quantile(heights, 0.75) - heights, 0) / 4)
    coefficients = np.linalg.lstsq(design * trust[:, None], heights * trust)[0]
    weights = np.exp(log_weights - log_weights.max())
    if np.average(np.square(heights - design @ coefficients), weights=weights) > LARGEST_ERROR**2:
        return proposal

    trial = proposal.sample(TRIAL_DRAWS, rng)
    predicted = terms(trial) @ coefficients - proposal.log_density(trial)
    levels = np.quantile(predicted, 1 - KEPT_SHARE) + np.linspace(0, 8, 81)
    shares = np.exp(np.clip(predicted - levels[:, None], np.log(LEAST_CHANCE), 0)).mean(axis=1)
    level = float(levels[np.abs(shares - KEPT_SHARE).argmin()])
    return Screened(proposal, lambda values: terms(values) @ coefficients, level)
