"""Quantiles and probabilities of the predictive distributions that the Stan programs report."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, roots_hermitenorm

BEND_WIDTH = 0.2  # of the sinh-arcsinh family, as in forecast_deviations.stanfunctions
LOG_CM2_PER_M2 = np.log(1e4)
# Probabilities may integrate over height. The steeper the integrand, the more nodes it gets.
STEEPNESS, NODES = [0.6, 1.5], [5, 21, 81]
# How far a 95% limit, z, moves with the centre and the spread; and with their variances: z/2, (z³ - 2z)/2.
SHIFT, SHIFT_PER_VARIANCE = np.array([1, 1.96]), np.array([0.98, 1.8])
PROBIT_TOLERANCE = 1e-3  # the step that follows leaves an error a hundred times smaller


@dataclass(frozen=True)
class Predictive:
    """For each target, an equal mixture over posterior draws of the family in Stan's `distribution_row`."""

    values: np.ndarray  # the family's seven parameters, by draw, by target
    height_power: float

    @classmethod
    def from_stan(cls, distribution: np.ndarray, height_power: float) -> "Predictive":
        return cls(np.ascontiguousarray(np.moveaxis(distribution, -1, 0)), height_power)

    def take(self, chosen: np.ndarray) -> "Predictive":
        """The targets where the mask is true."""
        return self if chosen.all() else Predictive(self.values[..., chosen], self.height_power)

    def monte_carlo_error(self, mirrored: bool = False) -> np.ndarray:
        """About the standard error of each target's 95% limits, in predictive SDs, from using these draws.

        If the second half mirrors the first, what is left is the error in the variance that the draws add,
        and the curvature that sets pairs apart.
        """
        errors = []
        for outcome in ("height", "weight", "bmi"):
            centre, spread = self._linearised(outcome)
            scores, count = np.array([centre, spread]) / spread.mean(axis=0), len(centre)
            if mirrored:
                added = SHIFT_PER_VARIANCE @ scores.var(axis=1)
                pairs = (scores[:, : count // 2] + scores[:, count // 2 :]) / 2
                errors.append(np.sqrt((2 * added**2 + SHIFT**2 @ pairs.var(axis=1, ddof=1)) / (count // 2)))
            else:
                errors.append(np.sqrt(SHIFT**2 @ scores.var(axis=1) / count))
        return np.max(errors, axis=0)

    def cdf(self, outcome: str, value: np.ndarray) -> np.ndarray:
        """Each target's probability of at most its value, in cm, kg or kg/m²."""
        return self._cdf(outcome, np.log(value))

    def quantiles(self, outcome: str, probabilities: list[float]) -> np.ndarray:
        """One row per probability. On the probit scale the CDF is nearly straight, so secants are quick."""
        centre, spread = self._linearised(outcome)
        middle, scale = centre.mean(axis=0), np.sqrt(centre.var(axis=0) + np.mean(spread**2, axis=0))
        found = []
        for z in ndtri(probabilities):
            guess, slope = middle + z * scale, scale.copy()
            step, miss, pending = np.zeros_like(guess), np.zeros_like(guess), np.ones(len(guess), dtype=bool)
            for attempt in range(100):
                reached = self.take(pending)._cdf(outcome, guess[pending])
                now = ndtri(reached.clip(1e-15, 1 - 1e-15)) - z
                if attempt:
                    with np.errstate(divide="ignore"):
                        secant = np.abs(step[pending] / (miss[pending] - now))
                    slope[pending] = np.minimum(secant, 2 * slope[pending])
                miss[pending], step[pending] = now, now * slope[pending]
                guess[pending] -= step[pending]
                if not (pending := np.abs(miss) > PROBIT_TOLERANCE).any():
                    break
            else:
                raise ArithmeticError(f"A quantile of {outcome} was not found.")
            found.append(np.exp(guess))
        return np.array(found)

    def moments(self, outcome: str) -> tuple[np.ndarray, np.ndarray]:
        """Each target's mean and variance."""
        height_mean, u_mean, height_sd, u_sd, correlation, offset, skew = self.values
        first = second = np.zeros_like(height_mean)
        # Given u, height is log-normal, so only u needs quadrature.
        power = self._power(outcome)
        variance = (power * height_sd) ** 2 * (1 - correlation**2)
        for node, weight in _normal_nodes(15):
            centre = power * (height_mean + correlation * height_sd * node)
            if outcome != "height":
                centre += offset + _skewed(u_mean + u_sd * node, skew) + LOG_CM2_PER_M2 * (outcome == "bmi")
            first = first + weight * np.exp(centre + variance / 2)
            second = second + weight * np.exp(2 * centre + 2 * variance)
        return first.mean(axis=0), second.mean(axis=0) - first.mean(axis=0) ** 2

    def _power(self, outcome: str) -> float:
        """The multiple of log height in the outcome's log."""
        return {"height": 1, "weight": self.height_power, "bmi": self.height_power - 2}[outcome]

    def _linearised(self, outcome: str) -> tuple[np.ndarray, np.ndarray]:
        """A rough centre and spread of the outcome's log, at each draw."""
        height_mean, u_mean, height_sd, u_sd, correlation, offset, skew = self.values
        if outcome == "height":
            return height_mean, height_sd
        low, high = _skewed(u_mean - u_sd, skew), _skewed(u_mean + u_sd, skew)
        power, spread = self._power(outcome), (high - low) / 2
        centre = offset + (low + high) / 2 + power * height_mean + LOG_CM2_PER_M2 * (outcome == "bmi")
        of_height = power * height_sd
        return centre, np.sqrt(spread**2 + of_height**2 + 2 * correlation * spread * of_height)

    def _cdf(self, outcome: str, log_value: np.ndarray) -> np.ndarray:
        height_mean, u_mean, height_sd, u_sd, correlation, offset, skew = self.values
        if outcome == "height":
            return ndtr((log_value - height_mean) / height_sd).mean(axis=0)
        power, log_value = self._power(outcome), log_value - LOG_CM2_PER_M2 * (outcome == "bmi")
        if not power:
            return ndtr((_unskewed(log_value - offset, skew) - u_mean) / u_sd).mean(axis=0)
        steepness = np.abs(power * height_sd / u_sd + correlation) / np.sqrt(1 - correlation**2)
        grade = np.searchsorted(STEEPNESS, steepness.mean(axis=0))
        probability = np.empty(len(log_value))
        for at in np.unique(grade):
            chosen = grade == at
            probability[chosen] = self.take(chosen)._cdf_over_height(log_value[chosen], power, NODES[at])
        return probability

    def _cdf_over_height(self, log_value: np.ndarray, power: float, nodes: int) -> np.ndarray:
        height_mean, u_mean, height_sd, u_sd, correlation, offset, skew = self.values
        limit = log_value - power * height_mean - offset
        tilt, rest = correlation * u_sd, u_sd * np.sqrt(1 - correlation**2)
        total = np.zeros_like(limit)
        for node, weight in _normal_nodes(nodes):
            total += weight * ndtr(
                (_unskewed(limit - power * node * height_sd, skew) - u_mean - node * tilt) / rest
            )
        return total.mean(axis=0)


def _skewed(u: np.ndarray, skew: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + skew**2) * u + skew * (np.sqrt(BEND_WIDTH**2 + u**2) - BEND_WIDTH)


def _unskewed(deviation: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """The opposite skew undoes it, apart from the shift that keeps 0 at 0."""
    return _skewed(deviation + BEND_WIDTH * skew, -skew) - BEND_WIDTH * skew


@cache
def _normal_nodes(count: int) -> list[tuple[float, float]]:
    nodes, weights = roots_hermitenorm(count)
    return list(zip(nodes, weights / weights.sum(), strict=True))
