"""Straightening a curved posterior. Data fix sums of variances, so SDs that they barely fix lie on arcs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MOST_DRIVERS = 3
BARELY_FIXED = 0.15  # posterior SD of the log
ARC_DRAWS = 4000
EVIDENCE_PER_TERM = 2.5  # twice the log likelihood that each new coefficient must gain


@dataclass(frozen=True)
class Shear:
    """Takes a quadratic in a few parameters, the drivers, off the others. That preserves volume."""

    drivers: list[int]
    centres: np.ndarray
    scales: np.ndarray
    coefficients: np.ndarray  # quadratic terms by parameters; zero for the drivers

    @classmethod
    def none(cls, size: int) -> Self:
        return cls([], np.empty(0), np.empty(0), np.empty((0, size)))

    @classmethod
    def fitted(cls, draws: np.ndarray, weights: np.ndarray) -> "Shear":
        """Add drivers, best first, while they make the weighted draws more compact by enough."""
        size, effective = draws.shape[1], weights.sum() ** 2 / (weights @ weights)
        centres = np.average(draws, axis=0, weights=weights)
        scales = np.sqrt(np.average(np.square(draws - centres), axis=0, weights=weights))
        scores, root = (draws - centres) / scales, np.sqrt(weights)[:, None]

        def regress(drivers: list[int]) -> tuple[float, Shear]:
            terms = _products(scores[:, drivers])
            design = root * np.column_stack([terms, scores[:, drivers], np.ones(len(scores))])
            coefficients = np.linalg.solve(design.T @ design, design.T @ (root * scores))[: terms.shape[1]]
            coefficients[:, drivers] = 0
            volume = np.linalg.slogdet(np.cov((scores - terms @ coefficients).T, aweights=weights))[1]
            cost = effective * volume + EVIDENCE_PER_TERM * terms.shape[1] * (size - len(drivers))
            return cost, cls(drivers, centres[drivers], scales[drivers], coefficients * scales)

        cost, best = regress([])
        while len(best.drivers) < min(MOST_DRIVERS, size - 1):
            tried = [regress([*best.drivers, new]) for new in range(size) if new not in best.drivers]
            lowest, candidate = min(tried, key=lambda pair: pair[0])
            if lowest >= cost:
                break
            cost, best = lowest, candidate
        return best

    def bend(self, draws: np.ndarray) -> np.ndarray:
        """What to subtract to straighten the draws, or to add to bend them again."""
        return _products((draws[:, self.drivers] - self.centres) / self.scales) @ self.coefficients


def along_arcs(
    mode: np.ndarray, factor: np.ndarray, positive: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Draws from a normal approximation, bent as its barely fixed SDs bend it; None if it has none.

    The likelihood is nearly normal in such an SD's square, and the other parameters follow that square.
    """
    deviations = rng.standard_normal((ARC_DRAWS, len(mode))) @ factor.T
    draws, left = np.tile(mode, (ARC_DRAWS, 1)), positive.copy()
    for _ in range(MOST_DRIVERS):
        log_sds = np.divide(deviations.std(axis=0), mode, out=np.zeros(len(mode)), where=left)
        if log_sds.max() < BARELY_FIXED:
            break
        driver = int(log_sds.argmax())
        relative = deviations[:, driver] / mode[driver]
        slopes = relative @ deviations / (relative @ relative)
        deviations -= np.outer(relative, slopes)
        # The density of the SD over its mode that has this curvature on the log scale.
        ratios = np.linspace(0, 4, 800) + 0.0025
        excess, curvature = np.square(ratios) - 1, max(log_sds[driver] ** -2 - 2, 0)
        density = np.exp(-curvature / 8 * np.square(excess) - excess / 2)
        ratio = rng.choice(ratios, ARC_DRAWS, p=density / density.sum())
        own = draws[:, driver] + (ratio - 1) * mode[driver]
        draws += np.outer((np.square(ratio) - 1) / 2, slopes)
        draws[:, driver], left[driver] = own, False
    draws += deviations
    return None if (left == positive).all() else draws[(draws[:, positive] > 0).all(axis=1)]


def _products(scores: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(scores.shape[1])
    return scores[:, first] * scores[:, second]
