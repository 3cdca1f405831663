"""What the sampler is given, and what it changes."""

from typing import NamedTuple

import numpy as np

from auxo.clusters.gibbs.compiled import jit


class Cohort(NamedTuple):
    """Visits in order of child and age. Child i has the rows from start[i] up to start[i + 1]."""

    start: np.ndarray
    age: np.ndarray
    outcome: np.ndarray
    visits: np.ndarray  # per child, as are the two sums of the outcome
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_rows(cls, child: np.ndarray, age: np.ndarray, outcome: np.ndarray) -> "Cohort":
        order = np.lexsort((age, child))
        visits = np.bincount(child)
        sums = np.bincount(child, outcome), np.bincount(child, outcome**2)
        return cls(np.r_[0, visits.cumsum()], age[order], outcome[order], visits.astype(float), *sums)


class Priors(NamedTuple):
    """The defaults are those of Chin et al. (2019)."""

    level_variance: float = 25.0  # of the mean level, around zero
    sd_scale: float = 5.0  # the levels' SD and the noise SD are half-t
    sd_freedom: float = 1.0
    covariance_scale: float = 1.0  # a cluster's covariance is inverse-Wishart(this times I, segments + extra)
    extra_freedom: float = 1.0
    mean_weight: float = 0.001  # its mean is normal(0, covariance / this)
    concentration_shape: float = 2.0
    concentration_rate: float = 4.0


POPULATION = np.dtype(
    [("level", float), ("sd_level", float), ("sigma", float), ("concentration", float), ("rung", np.int64)]
)


class State(NamedTuple):
    """One chain. Between moves the clusters are numbered from 0, and none is empty."""

    population: np.ndarray  # one POPULATION record
    label: np.ndarray  # (child)
    knots: np.ndarray  # (child, segment + 1): 0, the knots, 1
    level: np.ndarray  # (child)
    slopes: np.ndarray  # (child, segment)
    mean: np.ndarray  # (cluster, segment), with room for as many clusters as children
    precision: np.ndarray  # (cluster, segment, segment)
    rises: np.ndarray  # (2, rung - 1): weighted sums and their weights, from which the ladder is tuned


@jit
def cluster_sizes(label: np.ndarray) -> np.ndarray:
    count = 0
    for cluster in label:
        count = max(count, cluster + 1)
    sizes = np.zeros(count, np.int64)
    for cluster in label:
        sizes[cluster] += 1
    return sizes


@jit
def set_cluster(state: State, cluster: int, mean: np.ndarray, precision: np.ndarray) -> None:
    for row in range(len(mean)):
        state.mean[cluster, row] = mean[row]
        for column in range(len(mean)):
            state.precision[cluster, row, column] = precision[row, column]


@jit
def drop_empty_clusters(state: State) -> None:
    label = state.label
    number = cluster_sizes(label)
    kept = np.int64(0)
    for cluster in range(len(number)):
        if number[cluster] > 0:
            set_cluster(state, kept, state.mean[cluster], state.precision[cluster])
            number[cluster] = kept
            kept += 1
    for child in range(len(label)):
        label[child] = number[label[child]]
