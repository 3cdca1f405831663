"""Update each cluster's mean and covariance twice: given its members' slopes, and given their deviations.

The first is slow where visits say little about a direction of the slopes, the second where they say much.
"""

import numpy as np

from auxo.clusters.gibbs.compiled import jit
from auxo.clusters.gibbs.matrices import (
    add_outer,
    cholesky,
    diagonal,
    dot,
    draw_normal,
    draw_precision,
    gram,
    invert_lower,
    scaled,
    times,
)
from auxo.clusters.gibbs.state import Priors, State, cluster_sizes, set_cluster

STRETCH_TRIES = 3


@jit
def draw_conjugate(
    slopes: np.ndarray, priors: Priors, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and precision from their normal-inverse-Wishart posterior. `slopes` is (segment, member)."""
    segments, members = slopes.shape
    scale, total = diagonal(segments, priors.covariance_scale), np.zeros(segments)
    for row in range(segments):
        for member in range(members):
            total[row] += slopes[row, member]
        for column in range(row + 1):
            scale[row, column] += dot(slopes[row], slopes[column])
    weight = priors.mean_weight + members
    add_outer(scale, -1 / weight, total)
    precision = draw_precision(scale, segments + priors.extra_freedom + members, rng)
    return draw_normal(scaled(precision, weight), times(precision, total), rng), precision


@jit
def add_multiple(target: np.ndarray, weight: float, source: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] += weight * source[k]


@jit
def step_likelihood(
    evidence: np.ndarray, slopes: np.ndarray, load: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Curvature and gradient of the log likelihood in u, when each member's slopes move by load * u."""
    segments, members = slopes.shape
    curvature, gradient = np.empty((segments, segments)), np.zeros(segments)
    for row in range(segments):
        gradient[row] += dot(evidence[segments, row], load)
        for column in range(row + 1):
            bend = to_row = to_column = 0.0
            for member in range(members):
                loaded = evidence[row, column, member] * load[member]
                bend += loaded * load[member]
                to_row += loaded * slopes[column, member]
                to_column += loaded * slopes[row, member]
            curvature[row, column] = curvature[column, row] = bend
            gradient[row] -= to_row
            if column < row:
                gradient[column] -= to_column
    return curvature, gradient


@jit
def whitened_scale(whiten: np.ndarray, mean: np.ndarray, priors: Priors, axis: int) -> np.ndarray:
    """A column of WSW', where the prior of a cluster with precision W'W has the factor exp(-tr WSW' / 2)."""
    direction = np.zeros(len(mean))
    add_multiple(direction, priors.covariance_scale, whiten[axis])
    add_multiple(direction, priors.mean_weight * dot(whiten[axis], mean), mean)
    return times(whiten, direction)


@jit
def draw_axis(
    root: np.ndarray,
    mean: np.ndarray,
    axis: int,
    curvature: np.ndarray,
    gradient: np.ndarray,
    members: int,
    priors: Priors,
    rng: np.random.Generator,
) -> np.ndarray:
    """Redraw one column of the covariance's Cholesky factor, and return its change."""
    segments = len(mean)
    whiten = invert_lower(root)
    precision, scale = gram(whiten), whitened_scale(whiten, mean, priors, axis)

    # Below the diagonal the prior is normal too, so those entries have an exact draw.
    below = segments - axis - 1
    posterior, shift = np.empty((below, below)), np.empty(below)
    for row in range(axis + 1, segments):
        shift[row - axis - 1] = gradient[row]
        for k in range(row, segments):
            shift[row - axis - 1] += whiten[k, row] * scale[k]
        for column in range(axis + 1, segments):
            posterior[row - axis - 1, column - axis - 1] = (
                curvature[row, column] + scale[axis] * precision[row, column]
            )
    change, sheared = np.zeros(segments), np.empty(segments)
    add_multiple(change[axis + 1 :], 1.0, draw_normal(posterior, shift, rng))
    for row in range(segments):
        sheared[row] = root[row, axis] + change[row]

    # Then stretch the whole column, by Metropolis steps of random size on the log scale.
    bent = times(curvature, sheared)
    rise, bend = dot(gradient, sheared) - dot(change, bent), dot(sheared, bent)
    power = priors.extra_freedom + 2 + 2 * axis
    log_stretch, height = 0.0, -scale[axis] / 2
    for _ in range(STRETCH_TRIES):
        trial = log_stretch + rng.standard_normal() * np.exp(-rng.random() * np.log(members) / 2)
        stretch = np.exp(trial)
        trial_height = (
            (stretch - 1) * (rise - (stretch - 1) * bend / 2) - power * trial - scale[axis] / stretch**2 / 2
        )
        if rng.random() < np.exp(trial_height - height):
            log_stretch, height = trial, trial_height
    add_multiple(change, np.exp(log_stretch) - 1, sheared)
    for row in range(segments):
        root[row, axis] += change[row]
    return change


@jit
def interweave(
    evidence: np.ndarray,
    slopes: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    priors: Priors,
    rng: np.random.Generator,
) -> np.ndarray:
    """Write slopes as mean + root deviation, and redraw mean and root. Returns the new precision."""
    segments, members = slopes.shape
    root = cholesky(gram(invert_lower(cholesky(precision))))
    whiten = invert_lower(root)
    ones = np.ones(members)
    deviation = np.zeros((segments, members))
    for row in range(segments):
        add_multiple(deviation[row], -dot(whiten[row], mean), ones)
        for column in range(row + 1):
            add_multiple(deviation[row], whiten[row, column], slopes[column])

    curvature, gradient = step_likelihood(evidence, slopes, ones)
    add_multiple(gradient, -priors.mean_weight, times(precision, mean))
    for row in range(segments):
        add_multiple(curvature[row], priors.mean_weight, precision[row])
    change = draw_normal(curvature, gradient, rng)
    for row in range(segments):
        mean[row] += change[row]
        add_multiple(slopes[row], change[row], ones)

    for axis in range(segments):
        curvature, gradient = step_likelihood(evidence, slopes, deviation[axis])
        change = draw_axis(root, mean, axis, curvature, gradient, members, priors, rng)
        for row in range(axis, segments):
            add_multiple(slopes[row], change[row], deviation[axis])
    return gram(invert_lower(root))


@jit
def update_components(evidence: np.ndarray, priors: Priors, state: State, rng: np.random.Generator) -> None:
    label, all_slopes = state.label, state.slopes
    children, segments = all_slopes.shape
    sizes = cluster_sizes(label)
    ends, order = np.zeros(len(sizes), np.int64), np.empty(children, np.uint64)
    for cluster in range(1, len(sizes)):
        ends[cluster] = ends[cluster - 1] + sizes[cluster - 1]
    for child in range(children):
        order[ends[label[child]]] = child
        ends[label[child]] += 1

    for cluster in range(len(sizes)):
        members = order[ends[cluster] - sizes[cluster] : ends[cluster]]
        own_evidence, slopes = (
            np.empty((segments + 1, segments, len(members))),
            np.empty((segments, len(members))),
        )
        for column in range(segments):
            for member in range(len(members)):
                slopes[column, member] = all_slopes[members[member], column]
            for row in range(column, segments + 1):
                for member in range(len(members)):
                    own_evidence[row, column, member] = evidence[row, column, members[member]]
        mean, precision = draw_conjugate(slopes, priors, rng)
        precision = interweave(own_evidence, slopes, mean, precision, priors, rng)
        set_cluster(state, cluster, mean, precision)
        for column in range(segments):
            for member in range(len(members)):
                all_slopes[members[member], column] = slopes[column, member]
