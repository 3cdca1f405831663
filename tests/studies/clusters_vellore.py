"""Do two default runs on the Vellore cohort agree, and how do they compare with the authors' partition?"""

import argparse
import sys
import time

import numpy as np
import pandas as pd

import auxo
from benchmarks.measure import shared, target
from clusters.agreement import adjusted_rand_index


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[1, 2])
    parser.add_argument("--out", help="keep each fit in a folder below this one")
    args = parser.parse_args()
    visits, children = shared("data/vellore.csv"), shared("data/vellore_children.csv")
    if not visits or not children:
        return 0
    authors = pd.read_csv(children, dtype=str).set_index("SUBJID")["cluster"].rename("authors")
    describing = {"children": children, "children_id": "SUBJID", "describe": ["SEX", "MEDUCYRS", "GENIQ"]}
    partitions, pairs, sound = [], [], True
    for seed in args.seeds:
        began = time.process_time()
        fit = auxo.cluster(visits, outcome="haz", z_score=True, knots=3, seed=seed, **describing)
        print(
            f"Seed {seed}: {fit.info['sweeps']:,} sweeps, {time.process_time() - began:.0f} s of CPU\n{fit}\n"
        )
        fit.save(args.out and f"{args.out}/{seed}")
        found, matrix = fit.people["clusters"].set_index("id")["cluster"], fit.people_arrays["co_clustering"]
        print(pd.crosstab(found.clip(upper=len(fit.shown_clusters) + 1), authors))
        print(f"ARI with the authors: {adjusted_rand_index(found, authors[found.index]):.2f}\n", flush=True)
        partitions.append(found)
        pairs.append(matrix[np.triu_indices(len(found), 1)])
        sound &= fit.sound
    print(f"ARI between the two runs: {adjusted_rand_index(*partitions):.2f}")
    correlation = np.corrcoef(pairs)[0, 1]
    met = target(
        f"correlation of co-clustering probabilities ({correlation:.4f})", correlation, at_least=0.95
    )
    return 0 if met and sound else 1


if __name__ == "__main__":
    sys.exit(main())
