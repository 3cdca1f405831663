"""Which measure a reference or a column holds, and whose reference it is."""

import numpy as np
from numpy.typing import ArrayLike

from auxo.typical import SIZES, typical

SUFFIXES = {"height": "ht", "weight": "wt", "bmi": "bmi"}  # as in L.ht, M.ht and S.ht
TITLES = {"height": "height", "weight": "weight", "bmi": "BMI"}
# A few medians of boys and of girls, by age in years. They tell whose curves a table has, in any layout.
LANDMARKS: dict[tuple[str, str], dict[float, tuple[float, float]]] = {
    ("who", "height"): {
        1: (75.749, 74.015),
        3: (96.084, 95.052),
        8: (127.265, 126.556),
        15: (168.958, 161.669),
    },
    ("who", "weight"): {1: (9.648, 8.948), 3: (14.343, 13.85), 8: (25.416, 25.026)},
    ("who", "bmi"): {1: (16.798, 16.357), 3: (15.599, 15.397), 8: (15.737, 15.681), 15: (19.774, 20.212)},
    ("cdc", "bmi"): {3: (16.02, 15.722), 8: (15.769, 15.809), 15: (19.828, 19.907)},
}
# WHO's two references meet at 5 years, and CDC advises WHO's up to 2, so tables are joined at these ages.
JOINS = [0.0, 2.0, 5.0]


def misfits(values: ArrayLike, years: ArrayLike) -> dict[str, float]:
    """How far most of the values are from a typical child's of each measure, as a log ratio."""
    values, years = np.asarray(values, dtype=float), np.asarray(years, dtype=float)
    if not (rows := values > 0).any():
        return dict.fromkeys(SIZES, np.inf)
    ratios = {name: np.log(values[rows] / typical(name, years[rows])) for name in SIZES}
    return {name: float(np.quantile(np.abs(ratio), 0.75)) for name, ratio in ratios.items()}


def likest_measure(values: ArrayLike, years: ArrayLike, within: float) -> str | None:
    misfit, name = min((misfit, name) for name, misfit in misfits(values, years).items())
    return name if misfit < within else None
