"""The simulation table of Chin et al. (2019): median ARI with the true groups, at 400 children."""

import argparse
import sys

import numpy as np

import auxo
from auxo.clusters.simulate import simulate_clusters
from clusters.agreement import adjusted_rand_index

# (fixed knots in the data, fixed knots in the model): the paper's median
PAPER = {(True, True): 0.97, (True, False): 0.96, (False, True): 0.62, (False, False): 0.78}


def recovery(seed, fixed_data, fixed_model, sweeps):
    visits = simulate_clusters(400, fixed_knots=fixed_data, seed=seed)
    fit = auxo.cluster(
        visits, outcome="haz", z_score=True, knots=2, fixed_knots=fixed_model, seed=seed, max_sweeps=sweeps
    )
    found = fit.people["clusters"]
    truth = visits.groupby("id")["group"].first()[found["id"].astype(int)]
    return adjusted_rand_index(found["cluster"].to_numpy(), truth.to_numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--max-sweeps", type=int, default=1200)
    args = parser.parse_args()
    all_met = True
    for (fixed_data, fixed_model), published in PAPER.items():
        scores = [recovery(seed + 1, fixed_data, fixed_model, args.max_sweeps) for seed in range(args.seeds)]
        error = np.median(np.random.default_rng(0).choice(scores, (4000, len(scores))), axis=1).std()
        met = np.median(scores) >= published - 2 * error
        all_met &= met
        data, model = ("fixed" if fixed else "random" for fixed in (fixed_data, fixed_model))
        print(
            f"{'MET   ' if met else 'MISSED'} {data} data, {model} model: median ARI {np.median(scores):.3f} "
            f"(Monte Carlo error {error:.3f}; {min(scores):.2f} to {max(scores):.2f}); paper {published}",
            flush=True,
        )
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
