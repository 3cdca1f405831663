"""Posterior summaries, and the bar that draws must pass to be called sound."""

from collections.abc import Mapping
from importlib import import_module

import numpy as np
import pandas as pd

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7
INTERVAL = (0.025, 0.975)
CENTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def import_diagnostics() -> None:
    """For a caller with time to spare before it needs them."""
    import_module("arviz_stats.base")


def summarise(draws: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """One row of summary.csv for each scalar quantity, given as a (chain, draw) array."""
    from arviz_stats.base import array_stats  # slow to import, and bad input should not wait for it

    values = np.stack(list(draws.values())).astype(float)
    lower, upper = np.quantile(values, INTERVAL, axis=(1, 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        return pd.DataFrame(
            {
                "parameter": list(draws),
                "mean": values.mean(axis=(1, 2)),
                "sd": values.std(axis=(1, 2), ddof=1),
                "lower": lower,
                "upper": upper,
                "ess_bulk": array_stats.ess(values, method="bulk"),
                "ess_tail": array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
                "rhat": array_stats.rhat(values),
            }
        )


def smallest_ess(summary: pd.DataFrame) -> float:
    """The smallest bulk or tail effective sample size; zero where one is undefined."""
    return float(summary[["ess_bulk", "ess_tail"]].fillna(0).to_numpy().min())


def convergence_problems(
    summary: pd.DataFrame, min_ess: float = MIN_ESS, max_rhat: float = MAX_RHAT
) -> list[str]:
    """What keeps these draws from being sound, in plain words. An undefined value fails."""
    problems = []
    by_name = summary.set_index("parameter")
    rhat = by_name["rhat"].fillna(np.inf)
    if rhat.max() > max_rhat:
        problems.append(
            f"The chains disagree: R-hat is {rhat.max():.3f} for {rhat.idxmax()}, above {max_rhat}."
        )
    ess = by_name[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    if ess.min() < min_ess:
        problems.append(
            f"There are too few effective draws: {ess.min():.0f} for {ess.idxmin()}, below {min_ess:.0f}."
        )
    return problems


def pareto_smoothed(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Smoothed log weights and their tail index (Vehtari et al. 2024). Above MAX_PARETO_K, distrust them."""
    from arviz_stats.base import array_stats

    try:
        smoothed, tail = array_stats.psislw(-log_weights)  # psislw negates its input
    except ValueError:  # one repeated draw fills the whole tail
        return log_weights, np.inf
    return smoothed, float(tail)


def effective_size(log_weights: np.ndarray) -> float:
    """How many equally weighted draws these importance weights are worth."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def pareto_k(log_weights: np.ndarray) -> float:
    return pareto_smoothed(log_weights)[1]
