"""Split one cluster or merge two, given the slopes, with the clusters' parameters integrated out."""

import math

import numpy as np

from auxo.clusters.gibbs.compiled import inline, jit
from auxo.clusters.gibbs.state import Priors, State, cluster_sizes, drop_empty_clusters

FIRST, SECOND, BOTH = 0, 1, 2


@jit
def log_t_constant(count: int, segments: int, priors: Priors) -> float:
    """The part of a cluster's predictive t density that depends only on its number of members."""
    weight, half = priors.mean_weight + count, (priors.extra_freedom + count + 1) / 2
    shrink = weight / (weight + 1)
    return math.lgamma(half + segments / 2) - math.lgamma(half) + segments / 2 * np.log(shrink / np.pi)


@jit
def log_split_odds(
    slopes: np.ndarray,
    order: np.ndarray,
    side: np.ndarray,
    splitting: bool,
    priors: Priors,
    rng: np.random.Generator,
) -> float:
    """Deal the children in `order` to two sides, each in proportion to its size and predictive density.

    Returns the posterior odds of that split against their union, divided by the concentration and by the
    chance of the deal. The first two children found the sides. Unless `splitting`, `side` is retraced.
    """
    segments = slopes.shape[1]
    count, centre = np.zeros(3, np.int64), np.zeros((3, segments))
    inverse_scale = np.zeros((3, segments, segments))
    log_determinant, constant = np.empty(3), np.empty(3)
    for group in range(3):
        log_determinant[group] = segments * np.log(priors.covariance_scale)
        constant[group] = log_t_constant(count[group], segments, priors)
        for row in range(segments):
            inverse_scale[group, row, row] = 1 / priors.covariance_scale
    solved, log_growth, log_weight = np.empty((3, segments)), np.empty(3), np.empty(3)

    log_odds = 0.0
    for position, child in enumerate(order):
        for group in range(3):
            distance = 0.0
            for row in range(segments):
                solved[group, row] = 0.0
                for column in range(segments):
                    gap = slopes[child, column] - centre[group, column]
                    solved[group, row] += inverse_scale[group, row, column] * gap
                distance += solved[group, row] * (slopes[child, row] - centre[group, row])
            weight = priors.mean_weight + count[group]
            log_growth[group] = np.log(1 + distance * weight / (weight + 1))
            freedom = segments + priors.extra_freedom + count[group]
            log_weight[group] = (
                constant[group] - (log_determinant[group] + (freedom + 1) * log_growth[group]) / 2
            )

        if position < 2:
            side[position] = position
            log_odds += log_weight[position] - log_weight[BOTH]
        else:
            log_either = log_add(log_weight[FIRST], log_weight[SECOND])
            log_odds += log_either - log_weight[BOTH]
            if splitting:
                side[position] = rng.random() < np.exp(log_weight[SECOND] - log_either)

        for group in (side[position], BOTH):
            weight = priors.mean_weight + count[group]
            step = weight / (weight + 1) * np.exp(-log_growth[group])
            for row in range(segments):
                centre[group, row] += (slopes[child, row] - centre[group, row]) / (weight + 1)
                for column in range(segments):
                    inverse_scale[group, row, column] -= step * solved[group, row] * solved[group, column]
            log_determinant[group] += log_growth[group]
            count[group] += 1
            constant[group] = np.log(count[group]) + log_t_constant(count[group], segments, priors)
    return log_odds


@inline
def log_add(a: float, b: float) -> float:
    return max(a, b) + np.log1p(np.exp(-abs(a - b)))


@jit
def split_or_merge(priors: Priors, state: State, rng: np.random.Generator) -> None:
    """Changes labels only. The caller must then redraw every cluster's parameters from the slopes."""
    label, children = state.label, len(state.label)
    first = int(rng.random() * children)
    second = (first + 1 + int(rng.random() * (children - 1))) % children
    order, length = np.empty(children, np.int64), 2
    order[0], order[1] = first, second
    for child in range(children):
        if (
            child != first
            and child != second
            and (label[child] == label[first] or label[child] == label[second])
        ):
            place = 2 + int(rng.random() * (length - 1))
            order[length] = order[place]
            order[place] = child
            length += 1
    side = np.empty(length, np.int64)
    for position in range(length):
        side[position] = label[order[position]] != label[first]

    splitting = label[first] == label[second]
    log_odds = log_split_odds(state.slopes, order[:length], side, splitting, priors, rng)
    log_odds += np.log(state.population[0].concentration)
    if np.log(rng.random()) < (log_odds if splitting else -log_odds):
        destination = len(cluster_sizes(label)) if splitting else label[first]
        for position in range(length):
            if side[position] == SECOND:
                label[order[position]] = destination
        drop_empty_clusters(state)
