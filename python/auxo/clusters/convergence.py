"""Whether the chains have converged, judged without the clusters' arbitrary labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auxo.clusters.chain import QUANTITIES, Record, Snapshot
from auxo.diagnostics import convergence_problems, smallest_ess, summarise

MIN_AGREEMENT, CLOSE_AGREEMENT = 0.95, 0.99
# Where nearly all pairs have one probability, a correlation measures only noise; this distance decides.
NEGLIGIBLE_DISTANCE = 0.02
# Rival partitions can make these far slower than the rest. A long run may end when they are roughly known.
PARTITION_QUANTITIES = QUANTITIES[:4]
ROUGH_ESS, ROUGH_RHAT = 100, 1.05


def co_clustering(labels: np.ndarray) -> np.ndarray:
    """The share of draws (rows) in which each pair of children (columns) has one label."""
    members = [draw == np.unique(draw)[:, None] for draw in labels]
    indicator = np.concatenate(members).astype(np.float32)
    return (indicator.T @ indicator).astype(float) / len(labels)


@dataclass
class Run:
    """The chains' records, of equal length."""

    records: list[list[Record]]
    watched: np.ndarray
    sweeps: int
    tempered: bool

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        values = np.array([[record.quantities for record in chain] for chain in self.records])
        return dict(zip(QUANTITIES, np.moveaxis(values, -1, 0), strict=True))

    @property
    def snapshots(self) -> list[Snapshot]:
        return [record.snapshot for chain in self.records for record in chain if record.snapshot]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summarise_counts(self.draws)

    @cached_property
    def co_clustering(self) -> np.ndarray:
        """(chain, watched child, watched child)."""
        return np.array(
            [co_clustering(np.array([record.watched for record in chain])) for chain in self.records]
        )

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """How each chain's co-clustering probabilities compare with those of the other chains together."""
        pairs = self.co_clustering[:, *np.triu_indices(len(self.watched), 1)]
        rows = []
        for chain, own in enumerate(pairs):
            others = np.delete(pairs, chain, axis=0).mean(axis=0)
            correlation = np.corrcoef(own, others)[0, 1] if np.ptp(own) and np.ptp(others) else np.nan
            rows.append((chain + 1, correlation, np.sqrt(np.mean((own - others) ** 2))))
        table = pd.DataFrame(rows, columns=["chain", "correlation", "distance"])
        return table.assign(
            agrees=(table["correlation"] >= MIN_AGREEMENT) | (table["distance"] <= NEGLIGIBLE_DISTANCE)
        )

    def is_precise(self) -> bool:
        """Whether every quantity meets the bar of the other models, and the chains agree."""
        return not convergence_problems(self.summary) and bool(self.agreement["agrees"].all())

    def agrees_closely(self) -> bool:
        close = self.agreement["correlation"] >= CLOSE_AGREEMENT
        return bool((close | (self.agreement["distance"] <= NEGLIGIBLE_DISTANCE)).all())

    def is_sound(self) -> bool:
        return not self.quantity_problems() and not self.problems()

    def quantity_problems(self) -> list[str]:
        of_partition = self.summary["parameter"].isin(PARTITION_QUANTITIES)
        problems = convergence_problems(self.summary[~of_partition])
        ess, rhat = smallest_ess(self.summary[of_partition]), self.summary[of_partition]["rhat"].max()
        if ess < ROUGH_ESS or rhat > ROUGH_RHAT:
            problems.append(
                "The number and sizes of the clusters have not converged: their smallest effective sample "
                f"size is {ess:.0f} (at least {ROUGH_ESS} is needed) and their largest R-hat is {rhat:.3f} "
                f"(at most {ROUGH_RHAT})."
            )
        return problems

    def problems(self) -> list[str]:
        problems = self.quantity_problems()
        if not self.agreement["agrees"].all():
            worst = self.agreement.query("not agrees").fillna(0)["correlation"].min()
            problems.append(
                "The chains disagree on who belongs together: one chain's co-clustering probabilities "
                f"correlate with the others' at {worst:.3f}, below {MIN_AGREEMENT}. Another run may give "
                "other clusters."
            )
        return problems


def summarise_counts(draws: dict[str, np.ndarray]) -> pd.DataFrame:
    """`summarise`, where a count that no chain ever changes from one value is known, and not undefined."""
    summary = summarise(draws)
    constant = np.array([np.ptp(values) == 0 for values in draws.values()])
    summary.loc[constant, ["ess_bulk", "ess_tail", "rhat"]] = [*[draws["clusters"].size] * 2, 1.0]
    return summary.fillna({"rhat": np.inf})
