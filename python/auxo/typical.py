"""Round figures for a typical child. They only have to tell one measure, or one unit, from another."""

import re

import numpy as np
from numpy.typing import ArrayLike

AGES: list[float] = [0, 0.25, 0.5, 1, 2, 5, 10, 14, 18]
SIZES: dict[str, list[float]] = {
    "height": [50, 61, 67, 75, 87, 110, 138, 162, 170],
    "weight": [3.3, 6, 7.6, 9.3, 12, 18.5, 32, 51, 62],
    "bmi": [13.3, 16.5, 17, 16.6, 15.9, 15.3, 16.6, 19.3, 21.4],
}
WORDS = {
    **dict.fromkeys(["height", "ht", "hgt", "length", "len", "stature"], "height"),
    **dict.fromkeys(["weight", "wt", "wgt"], "weight"),
    "bmi": "bmi",
}
OLDEST = 25.0


def measure_named(name: str) -> str | None:
    """The measure that a name such as wt_kg means."""
    found = {WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in WORDS}
    return found.pop() if len(found) == 1 else None


def typical(measure: str, years: ArrayLike) -> np.ndarray:
    """In cm, kg or kg/m²."""
    return np.interp(np.asarray(years, dtype=float), AGES, SIZES[measure])


def clock(years: ArrayLike) -> np.ndarray:
    """A time that runs as fast as children change: a unit is a year at school, and two months at birth."""
    years = np.asarray(years, dtype=float)
    return years + 1.5 * np.log1p(4 * years)
