"""Information criteria from each person's marginal likelihood, for every family that has one."""

from dataclasses import dataclass

import numpy as np

from auxo.diagnostics import pareto_smoothed


@dataclass(frozen=True)
class LeftOut:
    """One row for each person."""

    elpd: np.ndarray
    pareto_k: np.ndarray
    weights: np.ndarray  # of the draws, for the posterior without that person


def leave_each_out(log_lik: np.ndarray, smoothed: np.ndarray | bool = True) -> LeftOut:
    """PSIS-LOO (Vehtari et al. 2017) from people by draws. Those not `smoothed` get a Pareto k of zero."""
    log_weights, tail = -log_lik, np.zeros(len(log_lik))
    for person in np.flatnonzero(np.broadcast_to(smoothed, len(log_lik))):
        log_weights[person], tail[person] = pareto_smoothed(log_weights[person])
    log_weights -= np.logaddexp.reduce(log_weights, axis=1, keepdims=True)
    return LeftOut(np.logaddexp.reduce(log_weights + log_lik, axis=1), tail, np.exp(log_weights))


def deviance_criterion[Deviance: (float, np.ndarray)](
    mean_deviance: Deviance, deviance_at_mean: Deviance
) -> tuple[Deviance, Deviance]:
    """DIC and pD as Spiegelhalter et al. (2002) define them: pD is not half the deviance's variance."""
    effective_parameters = mean_deviance - deviance_at_mean
    return mean_deviance + effective_parameters, effective_parameters
