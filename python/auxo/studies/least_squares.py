"""The usual analysis: a mixed model with age as a factor, and tests of the groups' means at each age."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05
UNADJUSTED, TUKEY = "least-squares means", "least-squares means, Tukey"


def contrasts(table: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """Cases minus controls at each age that has both, with its `se`; and whether the fit converged.

    The model has a mean for each group at each age and a random intercept, and is fitted by REML.
    """
    from statsmodels.regression.mixed_linear_model import MixedLM

    table = table[table.groupby("age")["group"].transform("nunique") == 2]
    ages, place = np.unique(table["age"], return_inverse=True)
    at_age = np.eye(len(ages))[place]
    design = np.hstack([at_age, at_age * (table["group"] == "case").to_numpy()[:, None]])
    with warnings.catch_warnings(action="ignore"):  # `converged` says the same
        fit = MixedLM(table["bmi"].to_numpy(), design, table["id"].to_numpy()).fit()
    own = slice(len(ages), None)
    return pd.DataFrame({"age": ages, "difference": fit.fe_params[own], "se": fit.bse_fe[own]}), fit.converged


def first_ages(found: pd.DataFrame, people: int) -> dict[str, float]:
    """For each method, the first age from which the means differ at every age; NaN if not at the last."""
    scores, ages = (found["difference"] / found["se"]).abs().to_numpy(), found["age"].to_numpy(dtype=float)
    first = {}
    for method, means in ((UNADJUSTED, 2), (TUKEY, 2 * len(ages))):
        lasting = np.logical_and.accumulate(scores[::-1] > critical_score(means, people - 2))[::-1]
        first[method] = ages[lasting][0] if lasting.any() else np.nan
    return first


@cache
def critical_score(means: int, degrees_of_freedom: int) -> float:
    """Tukey and Kramer's limit for all pairs among these means. For two it is Student's."""
    return float(stats.studentized_range.ppf(1 - LEVEL, means, degrees_of_freedom) / np.sqrt(2))
