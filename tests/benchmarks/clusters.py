"""`auxo cluster`: effective draws per second against a plain Gibbs sampler, and growth with the cohort."""

import argparse
import json
import os
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from auxo.clusters.gibbs.state import Cohort
from auxo.clusters.sampling import Sampler, compile_sampler
from auxo.clusters.simulate import simulate_clusters
from auxo.cmdstan.processes import cores
from benchmarks.measure import measure, measure_auxo, measure_both, shared, show, target
from support import DATA

SEEDS = [1, 2]


def one_chain(visits, knots, seed, most_sweeps):
    cohort = Cohort.from_rows(
        pd.factorize(visits["id"])[0], visits["age"].to_numpy(), visits["haz"].to_numpy()
    )
    return Sampler(cohort, knots, fixed_knots=False, seed=seed, most_sweeps=most_sweeps, starts=(10,))


def mixing(path, seconds, seed):
    """The baseline's measure: the ESS of the second half of one chain, over the time of the whole."""
    import arviz

    began = time.perf_counter()
    for run in one_chain(pd.read_csv(path), 3, int(seed), 10**9).rounds():
        if time.perf_counter() - began >= float(seconds):
            together = run.draws["chance_together"]
            spent = time.perf_counter() - began
            ess = float(arviz.ess(together[:, together.shape[1] // 2 :]))
            return {"seconds": spent, "ess": ess, "sweeps": run.sweeps}


def cost(children):
    visits = simulate_clusters(int(children))
    # Allocations, since at small sizes the process's peak is that of its imports.
    tracemalloc.start()
    (chain,) = one_chain(visits, 2, 1, 10**9).chains
    chain.explore(200, 200)
    allocated_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    began = time.perf_counter()
    chain.explore(200, 200)
    seconds = (time.perf_counter() - began) / 200
    return {"seconds": seconds, "clusters": int(chain.state.label.max() + 1), "allocated_mb": allocated_mb}


def in_own_process(job, *arguments):
    measured = measure([sys.executable, "-m", "benchmarks.clusters", "--job", job.__name__, *arguments])
    return json.loads(measured.stdout) | {"peak_mb": measured.peak_mb}


def against_baseline(iterations):
    baseline, vellore = shared("baselines/gibbs_clusters.py"), shared("data/vellore.csv")
    if not baseline or not vellore:
        return []

    def plain(seed):
        return json.loads(measure([sys.executable, baseline, vellore, 3, iterations, seed]).stdout)

    with ThreadPoolExecutor(cores()) as pool:
        theirs = list(pool.map(plain, SEEDS))
        ours = list(
            pool.map(lambda run, seed: in_own_process(mixing, vellore, run["seconds"], seed), theirs, SEEDS)
        )
    rates = []
    for name, runs in [("plain Gibbs", theirs), ("auxo", ours)]:
        for seed, run in zip(SEEDS, runs, strict=True):
            sweeps = run.get("sweeps", iterations)
            show(
                f"Vellore, {name}, seed {seed}",
                f"{sweeps:,} sweeps in {run['seconds']:.0f} s, ESS {run['ess']:.1f}",
            )
        rates.append(sum(run["ess"] for run in runs) / sum(run["seconds"] for run in runs))
    return [
        target(
            "times the baseline's ESS per second, on one core for equal time",
            rates[1] / rates[0],
            at_least=10,
        )
    ]


def growth(largest):
    """Costs as powers of the cohort's size, where 1 is linear and 2 quadratic."""
    sizes = [largest // 16, largest // 4, largest]
    runs = [in_own_process(cost, children) for children in sizes]
    for children, run in zip(sizes, runs, strict=True):
        figure = (
            f"{1e3 * run['seconds']:.2f} ms a sweep with {run['clusters']} clusters, "
            f"{run['peak_mb']:.0f} MB, of which the chain allocates {run['allocated_mb']:.1f}"
        )
        show(f"One chain, {children:,} children", figure)
    time_power = np.log(runs[2]["seconds"] / runs[0]["seconds"]) / np.log(16)
    memory_power = np.log(runs[2]["allocated_mb"] / runs[0]["allocated_mb"]) / np.log(16)
    return [
        target("power of the cohort's size in the time of a sweep", time_power, at_most=1.15),
        target("power of the cohort's size in memory", memory_power, at_most=1.15),
    ]


def whole_commands(folder, largest, quick):
    example, fit = DATA / "clusters.csv", folder / "fit"
    model = ["--outcome", "haz", "--z-score", "--knots", 2]
    sweeps = 100 if quick else None
    limit = ["--max-sweeps", sweeps] if quick else []
    call = f"auxo.cluster({str(example)!r}, outcome='haz', z_score=True, knots=2, max_sweeps={sweeps})"
    measure_both("cluster, 400 children", ["cluster", example, *model, *limit], call, fit)
    simulate_clusters(largest).to_csv(folder / "large.csv", index=False)
    for children, path in [(400, example), (largest, folder / "large.csv")]:
        call = f"auxo.classify({str(fit)!r}, {str(path)!r})"
        measure_both(f"classify, {children:,} children", ["classify", fit, path], call, folder / "new.csv")
    short = measure_auxo("cluster", folder / "large.csv", *model, "--max-sweeps", 200, out=folder / "large")
    show(f"cluster, {largest:,} children, stopped unconverged after 200 sweeps", short)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the benchmark runs")
    # The ESS of a chain that has not mixed stays near 5 however long it runs, so short runs flatter it.
    parser.add_argument("--iterations", type=int, default=6000, help="of the baseline")
    parser.add_argument("--commands-only", action="store_true", help="leave out the baseline and the growth")
    parser.add_argument("--job", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    compile_sampler()
    if args.job:
        name, *arguments = args.job
        print(json.dumps({"mixing": mixing, "cost": cost}[name](*arguments)))
        return 0
    iterations, largest = (40, 320) if args.quick else (args.iterations, 20_000)
    met = [] if args.commands_only else [*against_baseline(iterations), *growth(largest)]
    with tempfile.TemporaryDirectory() as folder:
        whole_commands(Path(folder), largest, args.quick)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
