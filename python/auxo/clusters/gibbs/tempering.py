"""Simulated tempering of the clusters' prior, which lets a chain pass between rival partitions.

Higher rungs make clusters rounder and cheaper to found. Rung 0 is the model, and only its draws are kept.
"""

from typing import NamedTuple

import numpy as np

from auxo.clusters.gibbs.compiled import jit
from auxo.clusters.gibbs.matrices import dot
from auxo.clusters.gibbs.state import Priors, State


class Ladder(NamedTuple):
    """For each rung, the multipliers of two prior settings, and a weight that evens out the visits."""

    covariance_scale: np.ndarray
    mean_weight: np.ndarray
    log_weight: np.ndarray


@jit
def priors_on_rung(priors: Priors, ladder: Ladder, rung: int) -> Priors:
    return Priors(
        priors.level_variance,
        priors.sd_scale,
        priors.sd_freedom,
        priors.covariance_scale * ladder.covariance_scale[rung],
        priors.extra_freedom,
        priors.mean_weight * ladder.mean_weight[rung],
        priors.concentration_shape,
        priors.concentration_rate,
    )


@jit
def update_rung(
    priors: Priors, ladder: Ladder, state: State, clusters: int, rng: np.random.Generator
) -> None:
    """Draw the rung given the clusters, and tally how their log prior rises from each rung to the next."""
    segments, rungs = state.slopes.shape[1], len(ladder.log_weight)
    trace = distance = 0.0
    for cluster in range(clusters):
        for row in range(segments):
            trace += state.precision[cluster, row, row]
            distance += state.mean[cluster, row] * dot(state.precision[cluster, row], state.mean[cluster])

    log_prior, chance, top = np.empty(rungs), np.empty(rungs), -np.inf
    for rung in range(rungs):
        scale = priors.covariance_scale * ladder.covariance_scale[rung]
        weight = priors.mean_weight * ladder.mean_weight[rung]
        constant = segments * ((segments + priors.extra_freedom) * np.log(scale) + np.log(weight))
        log_prior[rung] = (clusters * constant - scale * trace - weight * distance) / 2
        top = max(top, log_prior[rung] + ladder.log_weight[rung])
    total = 0.0
    for rung in range(rungs):
        chance[rung] = np.exp(log_prior[rung] + ladder.log_weight[rung] - top)
        total += chance[rung]

    chosen, remaining = 0, rng.random() * total
    for rung in range(rungs - 1):
        remaining -= chance[rung]
        chosen += remaining >= 0
        nearness = (chance[rung] + chance[rung + 1]) / total
        state.rises[0, rung] += nearness * (log_prior[rung + 1] - log_prior[rung])
        state.rises[1, rung] += nearness
    state.population[0].rung = chosen
