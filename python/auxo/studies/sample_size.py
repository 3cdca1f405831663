"""auxo study sample-size-bias: does the age of divergence drift later as the sample shrinks?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auxo.divergence.simulate import Design, paper_truth
from auxo.figures import Figure
from auxo.output.entry import writes_result
from auxo.studies import figures
from auxo.studies.cohorts import AGE, CohortFit, Size, Sizes, parse_sizes, parse_types, true_values
from auxo.studies.estimates import average, covers, proportion
from auxo.studies.least_squares import TUKEY, UNADJUSTED, contrasts, first_ages
from auxo.studies.replicates import Outcome, Run, fit_seed
from auxo.studies.result import Study

MODEL = "this model"
METHODS = [MODEL, UNADJUSTED, TUKEY]
COLUMNS = ["method", "truth", "mean", "lower", "upper"]
# Age must be a factor, so everyone is invited at the same ages.
DESIGN = Design(0, 0, first_ages=(0,), waves=tuple(range(6, 49, 3)), attendance=0.6)


@dataclass(frozen=True)
class BothAnalyses:
    """The age of divergence by each method, in one and the same cohort."""

    fit: CohortFit

    @property
    def programs(self) -> list[str]:
        return self.fit.programs

    def run(self, rng: np.random.Generator) -> Outcome:
        table = self.fit.simulate(rng)
        fitted = self.fit.analyse(table, fit_seed(rng))
        (own,) = [row for row in fitted.rows if row["parameter"] == AGE]
        rows = [{"method": MODEL} | {name: own[name] for name in COLUMNS[1:]}]
        found, converged = contrasts(table)
        for method, age in first_ages(found, table["id"].nunique()).items():
            rows.append({"method": method, "truth": own["truth"], "mean": age})
        return Outcome(rows, fitted.problems + ["The mixed model did not converge."] * (not converged))


@writes_result("study sample-size-bias", keeps_out=True)
def sample_size_bias(
    *,
    types: str | Sequence[str] = ("I", "II", "III"),
    sizes: Sizes = "100/100,50/100,30/100",
    sex: str = "female",
    replicates: int = 100,
    **running: Any,
) -> "SampleSizeBias":
    """Compare this model's age of divergence with the first age from which least-squares means differ.

    The arguments are the flags; `running` takes seed, scheduler, workers, restart and out.
    """
    run = Run(replicates, **running)
    grid = sorted(parse_sizes(sizes), key=sum, reverse=True)
    fits = {name: CohortFit(DESIGN, paper_truth(name, sex), name) for name in parse_types(types)}
    trials = {
        _scenario(name, size): BothAnalyses(fit.sized(size)) for name, fit in fits.items() for size in grid
    }
    result = SampleSizeBias.of(run, run.replicate(trials, COLUMNS), {"sex": sex})
    table = pd.DataFrame(
        {"type": name, "cases": size.cases, "controls": size.controls, "method": method}
        | {"truth": true_values(fit.truth)[AGE]}
        | _summary(result, _scenario(name, size), method)
        for name, fit in fits.items()
        for method in METHODS
        for size in grid
    )
    return result.with_tables(sample_size_bias=table, drift=_drift(table))


def _scenario(divergence: str, size: Size) -> str:
    return f"type {divergence}, {size}"


def _summary(result: Study, scenario: str, method: str) -> dict[str, float]:
    """The ages and their cover are those of the replicates in which the method gave an age."""
    rows, replicates = result.rows_of(scenario), result.info["replicates"]
    rows = rows[(rows["method"] == method) & rows["mean"].notna()]
    ages = rows["mean"].astype(float)
    found, age = proportion(len(rows), replicates), average(ages)
    cover = proportion(covers(rows).sum(), len(rows) if method == MODEL else 0)
    return (
        {"found": found.value, "found_se": found.se, "age": age.value, "age_se": age.se}
        | {f"age_q{share:02}": ages.quantile(share / 100) for share in (5, 25, 50, 75, 95)}
        | {"cover": cover.value, "cover_se": cover.se}
        | {"replicates": replicates, "failed": result.failed(scenario)}
    )


def _drift(table: pd.DataFrame) -> pd.DataFrame:
    """The mean age in the smallest sample minus that in the largest."""
    rows = [
        (name, method, own["age"].iloc[-1] - own["age"].iloc[0], np.hypot(*own["age_se"].take([0, -1])))
        for (name, method), own in table.groupby(["type", "method"], sort=False)
        if len(own) > 1
    ]
    return pd.DataFrame(rows, columns=["type", "method", "drift", "se"])


class SampleSizeBias(Study):
    kind = "sample-size-bias"

    @property
    def table(self) -> pd.DataFrame:
        return self.tables["sample_size_bias"]

    def title(self) -> str:
        return "The age of divergence as the sample shrinks"

    def findings(self) -> list[str]:
        sizes = [f"{row['cases']}/{row['controls']}" for row in self.table.to_dict("records")]
        findings = []
        for name, own in self.tables["drift"].groupby("type", sort=False):
            moves = [
                f"{row['method']}, {row['drift']:+.2f} (SE {row['se']:.2f})"
                if np.isfinite(row["se"])
                else f"{row['method']}, too few ages to tell"
                for row in own.to_dict("records")
            ]
            findings.append(
                f"Type {name}: from {sizes[0]} to {sizes[-1]} cases/controls, the mean age of divergence "
                f"moves by these years: {'; '.join(moves)}."
            )
        return [*findings, self.account()]

    def methods(self) -> str:
        return (
            f"For each type and size, {self.info['replicates']} cohorts were simulated from the "
            f"{self.info['sex']} estimates of Buscot et al. (2017). Everyone was invited every three years "
            f"from age {DESIGN.waves[0]} to {DESIGN.waves[-1]}, and attended with probability "
            f"{DESIGN.attendance}. Each cohort was fitted by the piecewise model of the true type, under "
            "the default priors, and by a mixed model with a mean for each group at each age and a random "
            "intercept (REML, statsmodels). The mixed model's age of divergence was the first from which "
            "the groups' means differed at every age at the 5% level, unadjusted or with the Tukey-Kramer "
            "adjustment for all pairs of means. Ages and cover are those of the cohorts in which a method "
            "gave an age."
        )

    def main_tables(self) -> dict[str, pd.DataFrame]:
        columns = [
            "type",
            "cases",
            "controls",
            "method",
            "found",
            "truth",
            "age",
            "age_se",
            "cover",
            "failed",
        ]
        return {"Ages of divergence": self.table[columns]}

    def figures(self) -> dict[str, Figure]:
        return {"sample_size_bias": figures.drift_figure(self.table)} if self.table["found"].any() else {}
