"""From the chains' draws to the tables of a result."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from auxo.clusters.convergence import PARTITION_QUANTITIES, Run, summarise_counts
from auxo.clusters.curves import summarise_curves
from auxo.clusters.fit import Study
from auxo.clusters.gibbs.state import Priors
from auxo.clusters.mixtures import Mixtures
from auxo.clusters.partition import Partition, best_partition
from auxo.clusters.result import FIRM, SCALE_FILE, ClusterResult
from auxo.diagnostics import MAX_RHAT, MIN_ESS, smallest_ess
from auxo.output.disclosure import MIN_PEOPLE, rounded_range

EXAMPLES_PER_CLUSTER = 12
SUSPECT_SHARE_BEYOND_LIMIT = 0.05


def summarise_run(run: Run, study: Study, seed: int) -> ClusterResult:
    rng = np.random.default_rng([seed, 1])
    snapshots, ids, scale = run.snapshots, study.visits.ids, study.scale
    partition = best_partition(np.array([snapshot.label for snapshot in snapshots]))
    children = pd.DataFrame({"id": ids, "cluster": partition.cluster + 1, "certainty": partition.certainty})
    clusters = cluster_table(partition)
    shown = clusters["cluster"][clusters["children"] >= MIN_PEOPLE]
    first, last = rounded_range(study.visits.age)
    of_children, of_clusters = summarise_curves(snapshots, partition.cluster, ids, scale, (first, last), rng)
    if study.fixed_knots:  # in full, they would give the youngest and oldest ages away
        decimals = 2 - int(np.floor(np.log10(last - first)))
        of_clusters["knots"] = of_clusters["knots"].round(decimals)

    draws = run.draws | {
        "level": scale.outcome(run.draws["level"], 0.0),
        "sd_level": scale.unit * run.draws["sd_level"],
        "sigma": scale.unit * run.draws["sigma"],
    }
    counts = pd.Series(draws["clusters"].ravel().astype(int), name="clusters").value_counts(normalize=True)
    pairs = pd.MultiIndex.from_product([shown, shown], names=["cluster", "other"])
    between = pd.Series(partition.between[: len(shown), : len(shown)].ravel(), pairs, name="probability")
    tables = {
        "summary": summarise_counts(draws),
        "cluster_summary": clusters,
        "cluster_count": counts.rename("probability").sort_index().reset_index(),
        "co_clustering": between.reset_index(),
        "chain_agreement": run.agreement,
    }
    people = {
        "clusters": children,
        **of_children,
        "examples": example_visits(study, children, rng),
        "co_clustering_order": children.iloc[run.watched].reset_index(drop=True),
    }
    for name, table in of_clusters.items():
        large = table["cluster"].isin(shown)
        tables[f"cluster_{name}"] = table[large].reset_index(drop=True)
        people[f"small_cluster_{name}"] = table[~large].reset_index(drop=True)

    mixtures = Mixtures.collect(snapshots, partition.cluster, rng)
    arrays = {f"mixture_{name}": values for name, values in mixtures._asdict().items()}
    advice = f" The chains stopped after {run.sweeps:,} sweeps: raise --max-sweeps, or try fewer --knots."
    return ClusterResult(
        info={
            "outcome": asdict(study.outcome),
            "scale": asdict(replace(scale, first_age=first, last_age=last)),
            "knots": int(study.knots),
            "fixed_knots": bool(study.fixed_knots),
            "priors": Priors()._asdict(),
            "seed": int(seed),
            "chains": len(run.records),
            "sweeps": run.sweeps,
            "tempered": run.tempered,
            "expected_ari": partition.expected_ari,
        },
        tables=tables,
        people=people,
        people_arrays={"co_clustering": run.co_clustering.mean(axis=0), **arrays},
        draws=draws,
        files={SCALE_FILE: json.dumps(asdict(scale))},
        problems=[problem + advice for problem in run.problems()],
        notes=notes(run, study),
    )


def cluster_table(partition: Partition) -> pd.DataFrame:
    sizes = np.bincount(partition.cluster)
    return pd.DataFrame(
        {
            "cluster": np.arange(1, len(sizes) + 1),
            "children": sizes,
            "share": sizes / sizes.sum(),
            "certainty": np.bincount(partition.cluster, partition.certainty) / sizes,
            "stability": partition.stability,
            "firm": partition.stability >= FIRM,
        }
    )


def example_visits(study: Study, children: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The visits of a few random children of each cluster, for the figures."""
    chosen = children.sample(frac=1, random_state=rng).groupby("cluster").head(EXAMPLES_PER_CLUSTER)
    visits = pd.DataFrame({"id": study.visits.id, "age": study.visits.age, "outcome": study.values})
    return chosen[["id", "cluster"]].merge(visits, on="id")


def notes(run: Run, study: Study) -> list[str]:
    found = []
    if run.is_sound() and not run.is_precise():
        rough = run.summary[run.summary["parameter"].isin(PARTITION_QUANTITIES)]
        found.append(
            "The chains agree on who belongs together, but pass slowly between rival partitions, so the "
            "posterior of the number and sizes of clusters is rough (effective sample size "
            f"{smallest_ess(rough):.0f} and R-hat {rough['rhat'].max():.3f}, where the other parameters meet "
            f"{MIN_ESS} and {MAX_RHAT})."
        )
    visits = np.bincount(study.visits.person)
    if sparse := int((visits < study.knots + 2).sum()):
        found.append(
            f"{sparse:,} children have fewer visits than their curve has coefficients ({study.knots + 2}), "
            f"and {int((visits == 1).sum()):,} have only one. They are kept, with wide intervals."
        )
    beyond = study.visits.excluded["reason"].str.startswith("z-score").sum()
    if beyond > SUSPECT_SHARE_BEYOND_LIMIT * (len(study.visits) + beyond):
        found.append(
            f"{beyond:,} rows have an implausible z-score. Check the units of the outcome and of age."
        )
    return found
