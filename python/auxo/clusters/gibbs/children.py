"""Update each child's knots and cluster together, with level, slopes and cluster shares integrated out."""

import numpy as np

from auxo.clusters.gibbs.compiled import jit
from auxo.clusters.gibbs.likelihood import density, density_table, slope_evidence, stick_sums
from auxo.clusters.gibbs.matrices import diagonal, draw_normal, draw_precision, scaled, times
from auxo.clusters.gibbs.state import Cohort, Priors, State, cluster_sizes, drop_empty_clusters, set_cluster


@jit
def side_by_side(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Join two evidence arrays along the children."""
    rows, segments, children = left.shape
    both = np.empty((rows, segments, children + right.shape[2]))
    for row in range(rows):
        for column in range(min(row + 1, segments)):
            first, second = both[row, column], both[row, column][children:]
            for child in range(children):
                first[child] = left[row, column, child]
            for child in range(right.shape[2]):
                second[child] = right[row, column, child]
    return both


@jit
def density_alone(
    evidence: np.ndarray, precision: np.ndarray, priors: Priors, reference: np.ndarray
) -> np.ndarray:
    """Each child's density as the only member of a cluster with this precision, its mean integrated out."""
    diffuse = scaled(precision, priors.mean_weight / (1 + priors.mean_weight))
    return density(evidence, np.zeros(len(precision)), diffuse, reference)


@jit
def draw_mean_alone(
    evidence: np.ndarray, child: int, precision: np.ndarray, priors: Priors, rng: np.random.Generator
) -> np.ndarray:
    """The mean of such a cluster, by way of the child's slopes."""
    segments = len(precision)
    posterior, shift = scaled(precision, priors.mean_weight / (1 + priors.mean_weight)), np.empty(segments)
    for row in range(segments):
        shift[row] = evidence[segments, row, child]
        for column in range(row + 1):
            posterior[row, column] += evidence[row, column, child]
    slopes = draw_normal(posterior, shift, rng)
    return draw_normal(scaled(precision, 1 + priors.mean_weight), times(precision, slopes), rng)


@jit
def stacked(rows: list) -> np.ndarray:
    table = np.empty((len(rows), len(rows[0])))
    for index, row in enumerate(rows):
        for child in range(len(row)):
            table[index, child] = row[child]
    return table


@jit
def reseat(
    first: int,
    label: np.ndarray,
    sizes: np.ndarray,
    table: np.ndarray,
    alone: np.ndarray,
    concentration: float,
    odds: np.ndarray,
    moved: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, bool]:
    """Reseat children from `first` on, until one opens a cluster or the next is alone in its own.

    Returns the last child reseated, and whether it opens a cluster, in which case it has no seat yet.
    """
    children = len(label)
    for child in range(first, children):
        if child > first and sizes[label[child]] == 1:
            return child - 1, False
        sizes[label[child]] -= 1
        column = np.uint64(child)
        total = concentration * alone[column]
        for cluster in range(len(sizes)):
            total += sizes[cluster] * table[cluster, column]
        if len(odds):
            other = np.uint64(children + child)
            proposed = concentration * alone[other]
            for cluster in range(len(sizes)):
                proposed += sizes[cluster] * table[cluster, other]
            moved[child] = rng.random() * total < proposed * odds[child]
            column, total = (other, proposed) if moved[child] else (column, total)
        chosen, remaining = 0, rng.random() * total
        for cluster in range(len(sizes)):
            remaining -= sizes[cluster] * table[cluster, column]
            chosen += remaining >= 0
        if chosen == len(sizes):
            return child, True
        label[child] = chosen
        sizes[chosen] += 1
    return children - 1, False


@jit
def copy_where(target: np.ndarray, source: np.ndarray, chosen: np.ndarray) -> None:
    for child in range(len(chosen)):
        kept, offered = target[child], source[child]
        target[child] = offered if chosen[child] else kept


@jit
def update_children(
    cohort: Cohort,
    priors: Priors,
    state: State,
    sums: np.ndarray,
    proposal: np.ndarray,
    odds: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """One pass of the Chinese restaurant process, first offering each child the knots in `proposal`.

    `odds` is the acceptance ratio without the likelihood, and is empty when the knots are fixed.
    A child may open a cluster whose covariance is a spare draw from the prior. The spare is shared, so that
    its densities are computed for all children at once, and is replaced when it is used or a cluster closes.
    """
    label, population = state.label, state.population[0]
    children, segments = state.slopes.shape
    evidence, proposed_sums = slope_evidence(cohort, sums, population), sums
    if len(odds):
        proposed_sums = stick_sums(cohort, proposal)
        evidence = side_by_side(evidence, slope_evidence(cohort, proposed_sums, population))
    sizes, moved = cluster_sizes(label), np.zeros(children, np.bool_)
    rows, reference = density_table(evidence, state, len(sizes))
    table = stacked(rows)
    scale, freedom = diagonal(segments, priors.covariance_scale), segments + priors.extra_freedom

    child, spare = np.int64(0), draw_precision(scale, freedom, rng)
    while child < children:
        if sizes[label[child]] == 1:
            spare = state.precision[label[child]].copy()
        alone = density_alone(evidence, spare, priors, reference)
        child, opens = reseat(child, label, sizes, table, alone, population.concentration, odds, moved, rng)
        if opens:
            mean = draw_mean_alone(evidence, child + children * moved[child], spare, priors, rng)
            cluster = sizes.argmin()
            if sizes[cluster] > 0:
                cluster, sizes = len(sizes), np.append(sizes, 0)
                rows.append(alone)
            rows[cluster] = density(evidence, mean, spare, reference)
            table = stacked(rows)
            set_cluster(state, cluster, mean, spare)
            label[child], sizes[cluster] = cluster, 1
            spare = draw_precision(scale, freedom, rng)
        child += 1
    drop_empty_clusters(state)

    for segment in range(segments):
        copy_where(state.knots[:, segment], proposal[:, segment], moved)
        for row in range(segment, segments + 2):
            copy_where(sums[row, segment], proposed_sums[row, segment], moved)
