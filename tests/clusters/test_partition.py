from itertools import combinations, product

import numpy as np
import pytest

from auxo.clusters.convergence import co_clustering
from auxo.clusters.partition import best_partition, numbered_by_size
from clusters.agreement import adjusted_rand_index


def ari_from_pairs(first, second):
    """Hubert and Arabie's index, from the two-by-two table of pairs."""
    pairs = [(first[i] == first[j], second[i] == second[j]) for i, j in combinations(range(len(first)), 2)]
    a, b, c, d = (pairs.count(cell) for cell in product([True, False], repeat=2))
    return 1.0 if b == c == 0 else 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))


def noisy_draws(truth, draws, noise, rng):
    labels = np.where(
        rng.random((draws, len(truth))) < noise, rng.integers(4, size=(draws, len(truth))), truth
    )
    return np.array([np.unique(rng.permutation(9)[draw], return_inverse=True)[1] for draw in labels])


@pytest.mark.parametrize("seed", range(20))
def test_ari_matches_the_count_of_pairs(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(rng.integers(1, 6, (2, 1)), size=(2, rng.integers(2, 15)))
    assert adjusted_rand_index(first, second) == pytest.approx(ari_from_pairs(first, second))


@pytest.mark.parametrize("seed", range(5))
def test_search_finds_the_best_of_all_partitions(seed):
    labels = noisy_draws([0, 0, 0, 1, 1, 2], 25, 0.5, np.random.default_rng(seed))
    every = [p for p in product(*map(range, range(1, 7))) if all(p[i] <= max(p[:i]) + 1 for i in range(1, 6))]
    best = max(np.mean([ari_from_pairs(draw, partition) for draw in labels]) for partition in every)
    assert len(every) == 203
    assert best_partition(labels).expected_ari == pytest.approx(best)


def test_certainty_and_stability_match_their_definitions():
    labels = noisy_draws(np.repeat([0, 1, 2], [12, 7, 4]), 60, 0.2, np.random.default_rng(1))
    found = best_partition(labels)
    dense = (labels[:, :, None] == labels[:, None]).mean(axis=0)
    assert co_clustering(labels) == pytest.approx(dense)
    assert list(found.cluster) == [0] * 12 + [1] * 7 + [2] * 4
    companions = (found.cluster[:, None] == found.cluster) & ~np.eye(23, dtype=bool)
    assert found.certainty == pytest.approx(dense.mean(axis=1, where=companions))
    assert found.between[0, 1] == pytest.approx(dense[:12, 12:19].mean())
    assert found.between[1, 1] == pytest.approx(found.certainty[12:19].mean())
    own = found.cluster == 1
    overlaps = [max((own & (d == g)).sum() / (own | (d == g)).sum() for g in set(d)) for d in labels]
    assert found.stability[1] == pytest.approx(np.mean(overlaps))


def test_a_stray_child_in_some_draws_leaves_one_cluster():
    labels = np.zeros((50, 30), int)
    labels[:10, 3] = 1
    assert best_partition(labels).cluster.max() == 0


def test_a_child_who_is_usually_alone_has_that_chance_as_certainty():
    labels = np.tile([0, 0, 0, 1, 1, 1, 2], (10, 1))
    labels[:2, -1] = 0
    assert best_partition(labels).certainty[-1] == pytest.approx(0.8)


def test_clusters_are_numbered_by_size_then_by_first_child():
    assert list(numbered_by_size(np.array([7, 5, 5, 2, 2, 9, 9, 9]))) == [3, 1, 1, 2, 2, 0, 0, 0]
