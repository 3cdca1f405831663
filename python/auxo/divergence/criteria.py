"""How well a model fits: DIC, leave-one-person-out cross-validation and predictive checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Point
from auxo.criteria import deviance_criterion, leave_each_out
from auxo.diagnostics import MAX_PARETO_K
from auxo.divergence.ages import age_classes

MOST_SMOOTHED, MOST_REFINED = 100, 20
UNSTABLE = 0.4  # in p_loo
LARGE_SHIFT = 1.0  # in posterior SDs
AGE_CELLS = 10
# A model predicts as well as the best if it is within this many elpd of it, or this many standard errors.
CLOSE_ELPD, CLOSE_ERRORS = 4, 2


@dataclass(frozen=True)
class CrossValidation:
    people: pd.DataFrame  # id, elpd_loo, p_loo, pareto_k
    influential: pd.DataFrame  # id, pareto_k, parameter, shift

    def least_stable(self) -> np.ndarray:
        """The people, in their order, for whom thinned draws are too few."""
        p_loo = self.people["p_loo"].nlargest(MOST_REFINED)
        return np.sort(p_loo.index[p_loo > UNSTABLE].to_numpy())

    def refined(self, better: "CrossValidation") -> "CrossValidation":
        """With better results for some of the people."""
        people, others = self.people.set_index("id"), ~self.influential["id"].isin(better.people["id"])
        people.update(better.people.set_index("id"))
        return CrossValidation(
            people.reset_index(), _by_shift(pd.concat([self.influential[others], better.influential]))
        )


def _by_shift(influential: pd.DataFrame) -> pd.DataFrame:
    return influential.sort_values("shift", key=np.abs, ascending=False, ignore_index=True)


def cross_validate(
    ids: pd.Index, output: Point, tracked: Mapping[str, np.ndarray], log_jacobian: np.ndarray
) -> CrossValidation:
    """Pareto-smooth the people whose importance weights vary most, and see how far each moves the result.

    `tracked` holds the parameters at the draws from which the `output` was made.
    """
    elpd, tail = output["elpd_loo"].copy(), np.full(len(ids), np.nan)
    instability = (output["log_predictive"] - elpd)[output["least_stable"]]
    chosen = np.argsort(-instability, kind="stable")[:MOST_SMOOTHED]
    smoothed, log_lik = output["least_stable"][chosen], output["least_stable_log_lik"][:, chosen].T
    left_out = leave_each_out(log_lik)
    elpd[smoothed], tail[smoothed] = left_out.elpd, left_out.pareto_k

    values = np.column_stack(list(tracked.values()))
    shifts = left_out.weights @ ((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300))
    largest = np.abs(shifts).argmax(axis=1)
    moved = pd.DataFrame(
        {
            "id": ids[smoothed],
            "pareto_k": tail[smoothed],
            "parameter": np.array(list(tracked))[largest],
            "shift": shifts[np.arange(len(shifts)), largest],
        }
    )
    matters = (moved["pareto_k"] > MAX_PARETO_K) | (moved["shift"].abs() > LARGE_SHIFT)
    people = {
        "id": ids,
        "elpd_loo": elpd + log_jacobian,
        "p_loo": output["log_predictive"] - elpd,
        "pareto_k": tail,
    }
    return CrossValidation(pd.DataFrame(people), _by_shift(moved[matters]))


def sum_with_error(terms: pd.Series) -> tuple[float, float]:
    """A sum over people, and its standard error."""
    return float(terms.sum()), float(np.sqrt(len(terms)) * terms.std())


def residual_cells(ages: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's cell of group and age, from 0."""
    return np.unique(groups * AGE_CELLS + age_classes(ages, AGE_CELLS), return_inverse=True)[1]


def predictive_p_values(cell_sums: np.ndarray, cells: np.ndarray) -> tuple[float, float]:
    """For the sum of all residuals, and for their sums by group and age, which a wrong shape inflates.

    Replicated residuals are standard normal, so their tail probabilities need no simulation.
    """
    from scipy.special import chdtrc, ndtr

    rows = np.bincount(cells)
    total = cell_sums.sum(axis=1) / np.sqrt(rows.sum())
    shape = (np.square(cell_sums) / rows).sum(axis=1)
    return float(ndtr(-total).mean()), float(chdtrc(len(rows), shape).mean())


def metrics_table(
    log_lik: np.ndarray,
    log_lik_at_mean: float,
    log_jacobian: float,
    loo: CrossValidation,
    p_values: tuple[float, float],
    conditional_deviances: tuple[float, float] = (np.nan, np.nan),
) -> pd.DataFrame:
    """`log_jacobian` puts a model of the log outcome on the scale of the outcome itself.

    The `conditional_deviances` are the mean and that at the mean, given each person's effects.
    """
    dic, p_d = deviance_criterion(-2 * log_lik.mean(), -2 * log_lik_at_mean)
    conditional_dic, conditional_p_d = deviance_criterion(*conditional_deviances)
    p_sum, p_shape = p_values
    metrics = {
        "dic": (dic - 2 * log_jacobian, np.nan),
        "pd": (p_d, np.nan),
        "elpd_loo": sum_with_error(loo.people["elpd_loo"]),
        "p_loo": sum_with_error(loo.people["p_loo"]),
        "max_pareto_k": (loo.people["pareto_k"].max(), np.nan),
        "conditional_dic": (conditional_dic - 2 * log_jacobian, np.nan),
        "conditional_pd": (conditional_p_d, np.nan),
        "pp_value": (p_sum, np.nan),
        "pp_value_shape": (p_shape, np.nan),
    }
    return pd.DataFrame(
        [(name, *numbers) for name, numbers in metrics.items()], columns=["metric", "value", "se"]
    )
