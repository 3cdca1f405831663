"""Posterior draws of the mixture, kept with a fit, and the cluster probabilities of a new child."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc, wishart

from auxo.clusters.chain import Snapshot
from auxo.clusters.gibbs.state import POPULATION, Cohort, Priors
from auxo.clusters.gibbs.sweep import log_likelihoods
from auxo.clusters.partition import cross_tables
from auxo.cmdstan.processes import cores
from auxo.thinning import evenly_spaced

MOST_DRAWS = 256
FIRST_POINTS, MOST_POINTS = 16, 4096
TOLERANCE = 0.01
ROWS_AT_ONCE = 100_000
SHARED = ["level", "sd_level", "sigma"]


class Mixtures(NamedTuple):
    """The components of all draws, one after another. Each draw's last one stands for an unseen cluster."""

    population: np.ndarray  # (draw, SHARED)
    draw: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    members: np.ndarray  # how many lie in each reported cluster; the last column holds the concentration

    @classmethod
    def collect(
        cls, snapshots: Sequence[Snapshot], cluster: np.ndarray, rng: np.random.Generator
    ) -> "Mixtures":
        snapshots, priors = [snapshots[at] for at in evenly_spaced(len(snapshots), MOST_DRAWS)], Priors()
        segments = snapshots[0].mean.shape[1]
        unseen = wishart(segments + priors.extra_freedom, np.eye(segments) / priors.covariance_scale)
        pieces = []
        for draw, snapshot in enumerate(snapshots):
            members = np.pad(cross_tables(snapshot.label[None], cluster)[0], (0, 1))
            members[-1, -1] = snapshot.population["concentration"][0]
            diffuse = unseen.rvs(random_state=rng) * priors.mean_weight / (1 + priors.mean_weight)
            mean = np.vstack([snapshot.mean, np.zeros(segments)])
            precision = np.vstack([snapshot.precision, np.reshape(diffuse, (1, segments, segments))])
            pieces.append((np.full(len(mean), draw), mean, precision, members))
        population = np.array([snapshot.population[SHARED][0].tolist() for snapshot in snapshots])
        return cls(population, *map(np.concatenate, zip(*pieces, strict=True)))

    def shares(self) -> np.ndarray:
        """The probabilities of a child of whom nothing is known."""
        return self.members.sum(axis=0) / self.members.sum()

    def probabilities(
        self, child: np.ndarray, time: np.ndarray, outcome: np.ndarray, fixed: bool
    ) -> np.ndarray:
        """(child, reported cluster + 1). Children whose integral over the knots did not settle are NaN."""
        exact = fixed or self.mean.shape[1] == 1
        points = 1 if exact else FIRST_POINTS
        found = self._integrate(child, time, outcome, points)
        unsettled = np.full(len(found), not exact)
        while unsettled.any() and points < MOST_POINTS:
            points, rows = 2 * points, unsettled[child]
            finer = self._integrate(
                np.unique(child[rows], return_inverse=True)[1], time[rows], outcome[rows], points
            )
            change = np.abs(finer - found[unsettled]).max(axis=1)
            found[unsettled] = finer
            unsettled[unsettled] = change > TOLERANCE
        found[unsettled] = np.nan
        return found

    def _integrate(self, child: np.ndarray, time: np.ndarray, outcome: np.ndarray, points: int) -> np.ndarray:
        """Average over draws, each with its own shift of evenly spread knots. One point means fixed knots."""
        draws, count = len(self.population), self.mean.shape[1] - 1
        knots = np.tile(np.linspace(0, 1, count + 2), (draws, points, 1))
        if points > 1:
            spread = qmc.Sobol(count, scramble=False).random(points)
            shifts = np.random.default_rng(0).random((draws, 1, count))
            knots[..., 1:-1] = (np.arange(count) + (spread + shifts) % 1) / count
        found = np.zeros((child.max() + 1, self.members.shape[1]))
        at_once = max(1, ROWS_AT_ONCE // points)
        for first in range(0, len(found), at_once):
            rows = (child >= first) & (child < first + at_once)
            copies = ((child[rows, None] - first) * points + np.arange(points)).ravel()
            cohort = Cohort.from_rows(copies, time[rows].repeat(points), outcome[rows].repeat(points))
            with ThreadPoolExecutor(cores()) as threads:
                given = threads.map(partial(self._given_draw, cohort), range(draws), knots)
                found[first : first + at_once] = sum(given)
        return found / draws

    def _given_draw(self, cohort: Cohort, draw: int, knots: np.ndarray) -> np.ndarray:
        own, population = self.draw == draw, np.zeros(1, POPULATION)
        population[SHARED] = tuple(self.population[draw])
        children = len(cohort.visits) // len(knots)
        logs = log_likelihoods(
            cohort, np.tile(knots, (children, 1)), population, self.mean[own], self.precision[own]
        )
        logs = logs.reshape(-1, children, len(knots))
        likelihood = np.exp(logs - logs.max(axis=(0, 2), keepdims=True)) @ np.diff(knots).prod(axis=1)
        weights = likelihood.T @ self.members[own]
        return weights / weights.sum(axis=1, keepdims=True)
