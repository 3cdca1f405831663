"""The partition with the highest posterior expected adjusted Rand index (ARI), and how sure it is.

Everything comes from tables that cross each draw's clusters with the partition's, so no array is quadratic
in the children. `labels` is (draw, child) throughout.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from auxo.clusters.gibbs.compiled import entry
from auxo.thinning import evenly_spaced

SEARCH_STARTS = 8
SPARE_CLUSTERS = 4  # that one pass may open; passes repeat, so this caps nothing
MERGED_CLUSTERS = 12  # merging is tried among the largest; single moves handle the small
LEAST_GAIN = 1e-12


def cross_tables(labels: np.ndarray, partition: np.ndarray, spare: int = 0) -> np.ndarray:
    """Counts of children, of shape (draw, the draw's cluster, the partition's cluster)."""
    rows, columns = int(labels.max()) + 1, int(partition.max()) + 1 + spare
    counts = [
        np.bincount(draw.astype(int) * columns + partition, minlength=rows * columns) for draw in labels
    ]
    return np.array(counts, dtype=float).reshape(len(labels), rows, columns)


def pairs(counts: np.ndarray) -> np.ndarray:
    return counts * (counts - 1) / 2


def pairs_together(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each draw, the pairs that are together both there and in the partition, and there at all."""
    return pairs(tables).sum(axis=(1, 2)), pairs(tables.sum(axis=2)).sum(axis=1)


@entry
def rand_index(both: np.ndarray, first: np.ndarray, second: float, everyone: float) -> np.ndarray:
    """ARIs from the pairs together in both partitions, in each, and in all. Equal partitions score 1."""
    index = np.empty(len(both))
    for draw in range(len(both)):
        chance = first[draw] * (second / everyone)
        room = (first[draw] + second) / 2 - chance
        index[draw] = (both[draw] - chance) / room if room > 0.25 else 1.0
    return index


def expected_ari(tables: np.ndarray) -> float:
    sizes = tables[0].sum(axis=0)
    both, drawn = pairs_together(tables)
    return float(rand_index(both, drawn, pairs(sizes).sum(), pairs(sizes.sum())).mean())


@entry
def move_children(
    by_child: np.ndarray,
    partition: np.ndarray,
    tables: np.ndarray,
    sizes: np.ndarray,
    both: np.ndarray,
    drawn: np.ndarray,
) -> int:
    """Move each child in turn to the cluster that most raises the expected ARI. Returns how many moved."""
    everyone, together = len(partition) * (len(partition) - 1) / 2, 0.0
    for size in sizes:
        together += size * (size - 1) / 2
    joined, moved = np.empty(len(both)), 0
    for child, label in enumerate(by_child):
        old = best = partition[child]
        sizes[old] -= 1
        together -= sizes[old]
        for draw in range(len(both)):
            tables[draw, label[draw], old] -= 1
            both[draw] -= tables[draw, label[draw], old]
        highest = -np.inf
        for cluster in range(len(sizes)):
            for draw in range(len(both)):
                joined[draw] = both[draw] + tables[draw, label[draw], cluster]
            score = rand_index(joined, drawn, together + sizes[cluster], everyone).mean()
            score += LEAST_GAIN * (cluster == old)
            if score > highest:
                best, highest = cluster, score
        for draw in range(len(both)):
            both[draw] += tables[draw, label[draw], best]
            tables[draw, label[draw], best] += 1
        together += sizes[best]
        sizes[best] += 1
        partition[child] = best
        moved += best != old
    return moved


def numbered_by_size(partition: np.ndarray) -> np.ndarray:
    """Largest first; clusters of one size in the order of their first child."""
    _, first, codes, sizes = np.unique(partition, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[codes]


def better_merge(tables: np.ndarray) -> tuple[int, int] | None:
    sizes = tables[0].sum(axis=0)
    both, drawn = pairs_together(tables)
    best, highest = None, expected_ari(tables) + LEAST_GAIN
    for a, b in combinations(range(min(int(np.count_nonzero(sizes)), MERGED_CLUSTERS)), 2):
        joined = both + (tables[:, :, a] * tables[:, :, b]).sum(axis=1)
        score = rand_index(joined, drawn, pairs(sizes).sum() + sizes[a] * sizes[b], pairs(sizes.sum())).mean()
        if score > highest:
            best, highest = (a, b), score
    return best


def climb(labels: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray]:
    """Move single children and merge clusters until neither raises the expected ARI."""
    by_child, partition = np.ascontiguousarray(labels.T, dtype=np.int32), start
    while True:
        partition = numbered_by_size(partition)
        tables = cross_tables(labels, partition, SPARE_CLUSTERS)
        both, drawn = pairs_together(tables)
        if move_children(by_child, partition, tables, tables[0].sum(axis=0), both, drawn):
            continue
        if (merge := better_merge(tables)) is None:
            return expected_ari(tables), partition
        partition[partition == merge[1]] = merge[0]


@dataclass(frozen=True)
class Partition:
    cluster: np.ndarray  # of each child, from 0, largest first
    expected_ari: float
    certainty: np.ndarray  # of each child
    stability: np.ndarray  # of each cluster
    between: np.ndarray  # mean co-clustering probability of a pair of children from two clusters


def best_partition(labels: np.ndarray) -> Partition:
    """Climb from draws spread over the chains, and from a single cluster, and keep the best."""
    starts = [np.zeros(labels.shape[1], int), *labels[evenly_spaced(len(labels), SEARCH_STARTS)]]
    score, cluster = max((climb(labels, start) for start in starts), key=lambda climbed: climbed[0])

    tables = cross_tables(labels, cluster)
    sizes, drawn_sizes = tables[0].sum(axis=0), tables.sum(axis=2)
    companions, alone = np.zeros(len(cluster)), np.zeros(len(cluster))
    for draw, table, drawn in zip(labels, tables, drawn_sizes, strict=True):
        companions += table[draw, cluster] - 1
        alone += drawn[draw] == 1
    others = sizes[cluster] - 1
    certainty = np.where(others > 0, companions / np.maximum(others, 1), alone) / len(labels)
    jaccard = tables / (drawn_sizes[:, :, None] + sizes - tables)
    stacked = tables.reshape(-1, len(sizes))
    together = stacked.T @ stacked / len(labels) - np.diag(sizes)
    between = together / np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1)
    return Partition(cluster, score, certainty, jaccard.max(axis=1).mean(axis=0), between)
