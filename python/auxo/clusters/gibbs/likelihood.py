"""A child's likelihood under a cluster, with the child's level and slopes integrated out.

With B the child's broken-stick basis, two arrays of shape (rows, segment, child) replace the visits:
`sums` has the lower triangle of B'B, then B'y, then B'1; `evidence` has the lower triangle of A, then h,
where the likelihood of slopes b is proportional to exp(h'b - b'Ab / 2) once the level is integrated out.
"""

import math
from typing import Any

import numpy as np

from auxo.clusters.gibbs.compiled import inline, jit, scratch, unrolled
from auxo.clusters.gibbs.matrices import cholesky, dot, times
from auxo.clusters.gibbs.state import Cohort, State

# Densities are kept relative to each child's best cluster, and within this many log units of it.
LOG_RANGE = 300.0
TAYLOR = tuple(1 / math.factorial(order) for order in range(10, -1, -1))


@jit
def stick_sums(cohort: Cohort, knots: np.ndarray) -> np.ndarray:
    start, age, outcome = cohort.start, cohort.age, cohort.outcome
    children, segments = len(knots), knots.shape[1] - 1
    sums = np.empty((segments + 2, segments, children))
    for child in range(children):
        # Going back in age, a segment's basis is constant over all the visits already passed.
        row, later, later_total = start[child + 1] - 1, 0.0, 0.0
        for segment in range(segments - 1, -1, -1):
            left = knots[child, segment]
            width = knots[child, segment + 1] - left
            linear, square, cross = later * width, later * width**2, later_total * width
            while row >= start[child] and (age[np.uint64(row)] >= left or segment == 0):
                basis, value = age[np.uint64(row)] - left, outcome[np.uint64(row)]
                linear += basis
                square += basis**2
                cross += basis * value
                later += 1
                later_total += value
                row -= 1
            sums[segment, segment, child] = square
            sums[segments, segment, child] = cross
            sums[segments + 1, segment, child] = linear
            for other in range(segment + 1, segments):
                sums[other, segment, child] = width * sums[segments + 1, other, child]
    return sums


@jit
def slope_evidence(cohort: Cohort, sums: np.ndarray, population: Any) -> np.ndarray:
    _, segments, children = sums.shape
    visits, total, level = cohort.visits, cohort.total, population.level
    weight, prior_visits = 1 / population.sigma**2, (population.sigma / population.sd_level) ** 2
    evidence = np.empty((segments + 1, segments, children))
    taken = np.empty(children)
    for row in range(segments):
        linear, cross, shift = sums[segments + 1, row], sums[segments, row], evidence[segments, row]
        for i in range(children):
            taken[i] = linear[i] / (visits[i] + prior_visits)
        for i in range(children):
            shift[i] = weight * (cross[i] - taken[i] * (total[i] + prior_visits * level))
        for column in range(row + 1):
            other, square, target = sums[segments + 1, column], sums[row, column], evidence[row, column]
            for i in range(children):
                target[i] = weight * (square[i] - taken[i] * other[i])
    return evidence


@inline
def eliminate(size: int, matrix: Any, vector: Any) -> tuple[float, float]:
    """Gaussian elimination in place, on a lower triangle. Returns vector' matrix^-1 vector and 1 / det."""
    quadratic, inverse_determinant = 0.0, 1.0
    for pivot in range(size):
        inverse = 1 / matrix[pivot * size + pivot]
        inverse_determinant *= inverse
        quadratic += vector[pivot] ** 2 * inverse
        for row in range(size):
            if row > pivot:
                ratio = matrix[row * size + pivot] * inverse
                vector[row] -= ratio * vector[pivot]
                for column in range(size):
                    if pivot < column <= row:
                        matrix[row * size + column] -= ratio * matrix[column * size + pivot]
    return quadratic, inverse_determinant


@unrolled
def _integrate(
    size: int,
    evidence: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
    exponent: np.ndarray,
    factor: np.ndarray,
) -> None:
    matrix, vector, prior_matrix, prior_vector = scratch(), scratch(), scratch(), scratch()
    for row in range(size):
        prior_vector[row] = pull[row]
        for column in range(size):
            prior_matrix[row * size + column] = precision[row, column]
    for child in range(len(exponent)):
        for row in range(size):
            vector[row] = evidence[size, row, child] + prior_vector[row]
            for column in range(size):
                if column <= row:
                    matrix[row * size + column] = (
                        evidence[row, column, child] + prior_matrix[row * size + column]
                    )
        exponent[child], factor[child] = eliminate(size, matrix, vector)


@jit
def density_parts(
    evidence: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each child's likelihood under one cluster is factor * exp(exponent), up to a constant of the child."""
    exponent, factor = np.empty(evidence.shape[2]), np.empty(evidence.shape[2])
    pull, root = times(precision, mean), cholesky(precision)
    _integrate(len(mean), evidence, precision, pull, exponent, factor)
    offset, root_determinant = dot(pull, mean), 1.0
    for k in range(len(mean)):
        root_determinant *= root[k, k]
    for child in range(len(exponent)):
        exponent[child] = (exponent[child] - offset) / 2
        factor[child] = np.sqrt(factor[child]) * root_determinant
    return exponent, factor


@inline
def bounded_exp(x: float) -> float:
    """exp(x) within LOG_RANGE, to 10 digits. Unlike the C library's it vectorises."""
    small = min(max(x, -LOG_RANGE), LOG_RANGE) / 1024
    power = 0.0
    for coefficient in TAYLOR:
        power = power * small + coefficient
    for _ in range(10):
        power *= power
    return power


@jit
def relative_density(exponent: np.ndarray, factor: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Turn `density_parts` into likelihoods divided by exp(reference), in place."""
    for child in range(len(factor)):
        factor[child] *= bounded_exp(exponent[child] - reference[child])
    return factor


@jit
def density(
    evidence: np.ndarray, mean: np.ndarray, precision: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    exponent, factor = density_parts(evidence, mean, precision)
    return relative_density(exponent, factor, reference)


@jit
def density_table(evidence: np.ndarray, state: State, clusters: int) -> tuple[list, np.ndarray]:
    """Every child's relative density under each cluster, and the reference that they are relative to.

    `evidence` may hold all the children twice, with different knots; the two copies share one reference.
    """
    parts = [density_parts(evidence, state.mean[g], state.precision[g]) for g in range(clusters)]
    reference = parts[0][0].copy()
    for exponent, _ in parts:
        for child in range(len(reference)):
            reference[child] = max(reference[child], exponent[child])
    children = len(state.label)
    for child in range(len(reference) - children):
        reference[child] = reference[children + child] = max(reference[child], reference[children + child])
    return [relative_density(exponent, factor, reference) for exponent, factor in parts], reference


@unrolled
def _draw_slopes(
    size: int,
    evidence: np.ndarray,
    label: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Turn standard normal `slopes` into draws from each child's conditional posterior."""
    matrix, vector = scratch(), scratch()
    for child in range(len(label)):
        cluster = np.uint64(label[child])
        for row in range(size):
            vector[row] = evidence[size, row, child] + pull[cluster, row]
            for column in range(size):
                if column <= row:
                    matrix[row * size + column] = (
                        evidence[row, column, child] + precision[cluster, row, column]
                    )
        eliminate(size, matrix, vector)
        for step in range(size):
            row = size - 1 - step
            pivot = matrix[row * size + row]
            rest = vector[row] + slopes[child, row] * np.sqrt(pivot)
            for later in range(size):
                if later > row:
                    rest -= matrix[later * size + row] * vector[later]
            slopes[child, row] = vector[row] = rest / pivot


@jit
def draw_slopes(evidence: np.ndarray, state: State, clusters: int, rng: np.random.Generator) -> None:
    slopes = state.slopes
    children, segments = slopes.shape
    pull = np.empty((clusters, segments))
    for cluster in range(clusters):
        for row in range(segments):
            pull[cluster, row] = dot(state.precision[cluster, row], state.mean[cluster])
    for child in range(children):
        for row in range(segments):
            slopes[child, row] = rng.standard_normal()
    _draw_slopes(segments, evidence, state.label, state.precision, pull, slopes)
