"""Update what lies outside the mixture: the levels, the noise and the concentration."""

import numpy as np

from auxo.clusters.gibbs.compiled import jit
from auxo.clusters.gibbs.state import Cohort, Priors, State

LEAST_NOISE = 1e-4


@jit
def draw_sd(sd: float, count: float, squares: float, priors: Priors, rng: np.random.Generator) -> float:
    """An SD with a half-t prior, which is inverse-gamma given one more gamma variable."""
    freedom = priors.sd_freedom
    rate = freedom * rng.standard_gamma((freedom + 1) / 2) / (freedom / sd**2 + 1 / priors.sd_scale**2)
    return np.sqrt((rate + squares / 2) / rng.standard_gamma((freedom + count) / 2))


@jit
def residual_sums(cohort: Cohort, sums: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, float]:
    """With the slopes' part of the curve removed: each child's total, and everyone's sum of squares."""
    children, segments = slopes.shape
    total, squares = cohort.total.copy(), 0.0
    for value in cohort.squares:
        squares += value
    for row in range(segments):
        for child in range(children):
            total[child] -= slopes[child, row] * sums[segments + 1, row, child]
            squares -= 2 * slopes[child, row] * sums[segments, row, child]
        for column in range(row + 1):
            copies = 1 if column == row else 2
            for child in range(children):
                squares += copies * slopes[child, row] * slopes[child, column] * sums[row, column, child]
    return total, squares


@jit
def update_levels_and_noise(
    cohort: Cohort, priors: Priors, state: State, sums: np.ndarray, rng: np.random.Generator
) -> None:
    population, level, visits = state.population[0], state.level, cohort.visits
    noise, spread = population.sigma**2, population.sd_level**2
    total, squares = residual_sums(cohort, sums, state.slopes)

    precision, shift = 1 / priors.level_variance, 0.0
    for child in range(len(level)):
        weight = 1 / (noise + visits[child] * spread)
        precision += weight * visits[child]
        shift += weight * total[child]
    mean = population.level = shift / precision + rng.standard_normal() / np.sqrt(precision)

    scatter = bend = rise = 0.0
    for child in range(len(level)):
        excess, variance = total[child] - visits[child] * mean, 1 / (visits[child] / noise + 1 / spread)
        deviation = level[child] = variance * excess / noise + np.sqrt(variance) * rng.standard_normal()
        scatter += deviation**2
        bend += visits[child] * deviation**2 / noise
        rise += excess * deviation / noise
    sd = draw_sd(population.sd_level, float(len(level)), scatter, priors, rng)

    # Stretching the SD and all deviations together keeps the chain moving when the SD is near zero.
    stretch = rise / bend + rng.standard_normal() / np.sqrt(bend)
    width = priors.sd_freedom * priors.sd_scale**2
    if rng.random() > ((width + sd**2) / (width + (sd * stretch) ** 2)) ** ((priors.sd_freedom + 1) / 2):
        stretch = 1.0
    population.sd_level = sd * abs(stretch)

    for child in range(len(level)):
        level[child] = mean + stretch * level[child]
        squares += level[child] * (visits[child] * level[child] - 2 * total[child])
    # On data without noise the sum is rounding error, and may be negative.
    squares = max(squares, LEAST_NOISE**2 * len(cohort.age))
    population.sigma = draw_sd(population.sigma, float(len(cohort.age)), squares, priors, rng)


@jit
def update_concentration(priors: Priors, state: State, clusters: int, rng: np.random.Generator) -> None:
    """Given a beta(concentration, children) variable, the concentration is gamma."""
    population = state.population[0]
    # The log of a gamma(a) draw by way of gamma(a + 1), because a tiny shape underflows.
    concentration = population.concentration
    log_own = np.log(rng.standard_gamma(concentration + 1)) + np.log(1 - rng.random()) / concentration
    log_beta = log_own - np.log(np.exp(log_own) + rng.standard_gamma(float(len(state.label))))
    shape = priors.concentration_shape + clusters
    population.concentration = rng.standard_gamma(shape) / (priors.concentration_rate - log_beta)
