"""Averages over replicates, with their Monte Carlo errors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats


class Estimate(NamedTuple):
    value: float
    se: float
    lower: float  # 95% limits
    upper: float
    replicates: int


def proportion(successes: int, trials: int) -> Estimate:
    """With Wilson's limits, which stay apart at 0 and 1 where the standard error vanishes."""
    if not trials:
        return Estimate(np.nan, np.nan, np.nan, np.nan, 0)
    share = successes / trials
    limits = stats.binomtest(int(successes), int(trials)).proportion_ci(method="wilson")
    return Estimate(share, np.sqrt(share * (1 - share) / trials), limits.low, limits.high, trials)


def average(values: pd.Series) -> Estimate:
    """Of the values that are not missing."""
    values = values.dropna().astype(float)
    mean, se = values.mean(), values.std() / np.sqrt(max(len(values), 1))
    reach = se * stats.t.ppf(0.975, len(values) - 1)
    return Estimate(mean, se, mean - reach, mean + reach, len(values))


def covers(rows: pd.DataFrame) -> pd.Series:
    """Whether each row's interval holds its `truth`. A missing interval does not."""
    return (rows["lower"] <= rows["truth"]) & (rows["truth"] <= rows["upper"])
