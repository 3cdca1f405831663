"""The order of the moves, and the functions that Python calls."""

from typing import NamedTuple

import numpy as np

from auxo.clusters.gibbs.children import update_children
from auxo.clusters.gibbs.compiled import entry
from auxo.clusters.gibbs.components import update_components
from auxo.clusters.gibbs.knots import guided_knots, nudged_knots
from auxo.clusters.gibbs.likelihood import density_parts, draw_slopes, slope_evidence, stick_sums
from auxo.clusters.gibbs.population import update_concentration, update_levels_and_noise
from auxo.clusters.gibbs.split_merge import split_or_merge
from auxo.clusters.gibbs.state import Cohort, Priors, State, cluster_sizes
from auxo.clusters.gibbs.tempering import Ladder, priors_on_rung, update_rung


class Moves(NamedTuple):
    """The chance that a sweep includes each move. It affects the chain's speed, and not its target."""

    children: float = 1.0
    nudge: float = 0.1  # of the knots, in place of a draw from their guide
    split_merge: float = 0.05


@entry
def advance(
    cohort: Cohort,
    model_priors: Priors,
    moves: Moves,
    guide: np.ndarray,
    ladder: Ladder,
    state: State,
    wanted: int,
    most_sweeps: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Update `state` until `wanted` sweeps have ended on rung 0. Returns how many did, and the sweeps made.

    A `guide` without rows keeps the knots fixed.
    """
    sums = stick_sums(cohort, state.knots)
    population = state.population[0]
    untempered = sweeps = 0
    while untempered < wanted and sweeps < most_sweeps:
        priors = priors_on_rung(model_priors, ladder, population.rung)
        if rng.random() < moves.children:
            if not len(guide):
                proposal, odds = state.knots, np.empty(0)
            elif rng.random() < moves.nudge:
                proposal, odds = nudged_knots(state.knots, rng)
            else:
                proposal, odds = guided_knots(state.knots, guide, rng)
            update_children(cohort, priors, state, sums, proposal, odds, rng)
        evidence = slope_evidence(cohort, sums, population)
        draw_slopes(evidence, state, len(cluster_sizes(state.label)), rng)
        if rng.random() < moves.split_merge:
            split_or_merge(priors, state, rng)
        update_components(evidence, priors, state, rng)
        update_levels_and_noise(cohort, priors, state, sums, rng)
        clusters = len(cluster_sizes(state.label))
        update_concentration(priors, state, clusters, rng)
        update_rung(model_priors, ladder, state, clusters, rng)
        untempered += population.rung == 0
        sweeps += 1
    return untempered, sweeps


@entry
def log_likelihoods(
    cohort: Cohort, knots: np.ndarray, population: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """(cluster, child), given the knots, up to a constant of the child that does not depend on them."""
    evidence = slope_evidence(cohort, stick_sums(cohort, knots), population[0])
    table = np.empty((len(mean), len(knots)))
    for cluster in range(len(mean)):
        exponent, factor = density_parts(evidence, mean[cluster], precision[cluster])
        for child in range(len(knots)):
            table[cluster, child] = exponent[child] + np.log(factor[child])
    return table
