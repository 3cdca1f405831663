"""Algebra and random draws for matrices so small that a call to LAPACK would cost more than the work."""

import numpy as np

from auxo.clusters.gibbs.compiled import jit


@jit
def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor. Only the lower triangle is read."""
    size = len(matrix)
    factor = np.zeros((size, size))
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for k in range(column):
                rest -= factor[row, k] * factor[column, k]
            factor[row, column] = np.sqrt(rest) if row == column else rest / factor[column, column]
    return factor


@jit
def invert_lower(factor: np.ndarray) -> np.ndarray:
    size = len(factor)
    inverse = np.zeros((size, size))
    for column in range(size):
        inverse[column, column] = 1 / factor[column, column]
        for row in range(column + 1, size):
            for k in range(column, row):
                inverse[row, column] -= factor[row, k] * inverse[k, column]
            inverse[row, column] /= factor[row, row]
    return inverse


@jit
def gram(matrix: np.ndarray) -> np.ndarray:
    """matrix' matrix."""
    size = len(matrix)
    product = np.zeros((size, size))
    for k in range(size):
        for row in range(size):
            for column in range(size):
                product[row, column] += matrix[k, row] * matrix[k, column]
    return product


@jit
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@jit
def times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    product = np.empty(len(matrix))
    for row in range(len(matrix)):
        product[row] = dot(matrix[row], vector)
    return product


@jit
def scaled(matrix: np.ndarray, multiplier: float) -> np.ndarray:
    product = np.empty(matrix.shape)
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            product[row, column] = multiplier * matrix[row, column]
    return product


@jit
def diagonal(size: int, value: float) -> np.ndarray:
    matrix = np.zeros((size, size))
    for k in range(size):
        matrix[k, k] = value
    return matrix


@jit
def add_outer(matrix: np.ndarray, weight: float, vector: np.ndarray) -> None:
    for row in range(len(vector)):
        for column in range(len(vector)):
            matrix[row, column] += weight * vector[row] * vector[column]


@jit
def draw_normal(precision: np.ndarray, shift: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw from the density proportional to exp(shift' x - x' precision x / 2)."""
    whiten = invert_lower(cholesky(precision))
    draw = np.zeros(len(shift))
    for row in range(len(shift)):
        white = dot(whiten[row], shift) + rng.standard_normal()
        for column in range(row + 1):
            draw[column] += whiten[row, column] * white
    return draw


@jit
def draw_precision(scale: np.ndarray, freedom: float, rng: np.random.Generator) -> np.ndarray:
    """The inverse of an inverse-Wishart(scale, freedom) draw, by Bartlett's decomposition."""
    size = len(scale)
    whiten = invert_lower(cholesky(scale))
    root = np.zeros((size, size))
    for row in range(size):
        for k in range(row, size):
            entry = (
                np.sqrt(2 * rng.standard_gamma((freedom - row) / 2)) if k == row else rng.standard_normal()
            )
            for column in range(k + 1):
                root[row, column] += entry * whiten[k, column]
    return gram(root)
