"""Scales of age: completed years, and a clock that runs as fast as children change."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auxo.units import DAYS_PER_UNIT
from auxo.visits import Visits

DAY = 1 / DAYS_PER_UNIT["years"]


def years_of(visits: Visits) -> pd.Series:
    """Age in years, with every birthday on a whole number whatever the unit."""
    years = visits.years.round(9)
    if visits.selection.birth_date:  # leap days can leave a birthday up to 3/4 of a day short
        years = years.mask(np.ceil(years) - years < 0.76 * DAY, np.ceil(years))
    return years


def years_at(time: ArrayLike) -> np.ndarray:
    """The inverse of `typical.clock`. Times before birth give ages above -0.25."""
    from scipy.special import wrightomega

    return 1.5 * wrightomega((np.asarray(time, dtype=float) + 0.25) / 1.5 - np.log(6)) - 0.25
