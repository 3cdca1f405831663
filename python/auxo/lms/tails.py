"""How WHO and CDC depart from the LMS formula in the tails, and which values each flags as implausible."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox, inv_boxcox, ndtr, ndtri

from auxo.lms.sexes import BOY

RULES = ["who", "cdc", "plain"]
PLAIN_LIMITS = (-6, 6)
LIMITS = {
    ("who", "weight"): (-6, 5),
    ("who", "bmi"): (-5, 5),
    ("cdc", "height"): (-5, 4),
    ("cdc", "weight"): (-5, 8),
    ("cdc", "bmi"): (-4, 8),
}
Z_OF_95TH, LARGEST_CDC_Z = float(ndtri(0.95)), 8.21


@dataclass(frozen=True)
class Plain:
    """The LMS formula. Each array has one entry for each value to convert."""

    power: np.ndarray
    median: np.ndarray
    spread: np.ndarray
    years: np.ndarray
    sex: np.ndarray

    words = "the LMS formula throughout"

    def z_score(self, value: np.ndarray) -> np.ndarray:
        return boxcox(value / self.median, self.power) / self.spread

    def value(self, z: np.ndarray | float) -> np.ndarray:
        return self.median * inv_boxcox(z * self.spread, self.power)

    def modified_z(self, value: np.ndarray) -> np.ndarray:
        """CDC's scale for flagging, in halves of the distance from the median to 2 SDs on that side."""
        return (
            2
            * (value - self.median)
            / np.abs(Plain.value(self, np.where(value < self.median, -2, 2)) - self.median)
        )


class Restricted(Plain):
    """WHO's: beyond 3 SDs, steps of the distance from 2 to 3 SDs."""

    words = "linear beyond 3 SDs"

    def z_score(self, value: np.ndarray) -> np.ndarray:
        z = super().z_score(value)
        edge, step = self._beyond(np.sign(z))
        return np.where(np.abs(z) > 3, 3 * np.sign(z) + (value - edge) / step, z)

    def value(self, z: np.ndarray | float) -> np.ndarray:
        edge, step = self._beyond(np.sign(z))
        return np.where(np.abs(z) > 3, edge + (z - 3 * np.sign(z)) * step, super().value(z))

    def _beyond(self, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        side = np.where(side < 0, -1, 1)
        edge = super().value(3 * side)
        return edge, np.abs(edge - super().value(2 * side))


class Extended(Plain):
    """CDC's for BMI: half a normal above the 95th centile (Wei et al. 2020)."""

    words = "extended above the 95th centile"

    def z_score(self, value: np.ndarray) -> np.ndarray:
        above = (value - super().value(Z_OF_95TH)) / self._sd()
        extended = np.minimum(-ndtri(0.1 * ndtr(-above)), LARGEST_CDC_Z)
        return np.where(above > 0, extended, super().z_score(value))

    def value(self, z: np.ndarray | float) -> np.ndarray:
        extended = super().value(Z_OF_95TH) - self._sd() * ndtri(10 * ndtr(-np.maximum(z, Z_OF_95TH)))
        return np.where(np.greater(z, Z_OF_95TH), extended, super().value(z))

    def _sd(self) -> np.ndarray:
        boys, girls = (
            np.polyval(terms, self.years) for terms in ([-0.0091, 0.5196, 0.3728], [-0.0011, 0.3712, 0.8334])
        )
        return np.where(self.sex == BOY, boys, girls)


def formula_of(rule: str, measure: str) -> type[Plain]:
    if rule == "who" and measure != "height":  # for a length L is 1, and the two formulas agree
        return Restricted
    return Extended if (rule, measure) == ("cdc", "bmi") else Plain


def limits_of(rule: str, measure: str) -> tuple[int, int]:
    return LIMITS.get((rule, measure), PLAIN_LIMITS)


def beyond_in_words(rule: str, measure: str) -> str:
    low, high = limits_of(rule, measure)
    limits = f"beyond ±{high}" if low == -high else f"below {low} or above {high}"
    return f"z-score {limits}" + " on CDC's modified scale" * (rule == "cdc")


def rule_in_words(rule: str, measure: str) -> str:
    name = "the plain rule" if rule == "plain" else f"{rule.upper()}'s rule"
    return f"{name} ({formula_of(rule, measure).words})"
