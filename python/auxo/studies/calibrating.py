"""auxo study calibration: are the posteriors right, and do the intervals cover?"""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from scipy import stats

from auxo.divergence.simulate import PAPER, paper_truth
from auxo.errors import InputError
from auxo.figures import Figure
from auxo.output.entry import writes_result
from auxo.studies import figures
from auxo.studies.cohorts import (
    AGE,
    COHORT_COLUMNS,
    DIVERGENCE,
    CohortFit,
    Size,
    parse_names,
    parse_sizes,
    parse_types,
)
from auxo.studies.divergence_trials import MODELS, DivergenceRanks
from auxo.studies.estimates import average, covers, proportion
from auxo.studies.forecast_trials import BANDED, CONTINUOUS, ForecastRanks
from auxo.studies.ranks import RANK_COLUMNS, WRONG_NOISE
from auxo.studies.replicates import Run, Trial
from auxo.studies.result import Study, percent
from auxo.studies.smooth_trials import SmoothRanks
from auxo.studies.uniformity import DRAWS, p_value

TRIALS: dict[str, Callable[[str, float], Trial]] = {
    **dict.fromkeys(MODELS, DivergenceRanks),
    "smooth": SmoothRanks,
    **dict.fromkeys([BANDED, CONTINUOUS], ForecastRanks),
}
PROGRAMS = list(TRIALS)
CHECKS = ["ranks", "cover"]
LEVEL = 0.05  # the chance that right programs fail a check, over the whole study
COVER = 0.95


@writes_result("study calibration", keeps_out=True)
def calibration(
    *,
    only: str | None = None,
    programs: str | Sequence[str] = tuple(PROGRAMS),
    wrong_likelihood: bool = False,
    types: str | Sequence[str] = ("I", "II", "III"),
    sex: str = "female",
    size: str | tuple[int, int] | None = None,
    replicates: int = 200,
    **running: Any,
) -> "Calibration":
    """Check the programs' ranks under fixed priors, and the cover at the values of Buscot et al. (2017).

    The arguments are the flags; `running` takes seed, scheduler, workers, restart and out.
    """
    run = Run(replicates, **running)
    if only not in (None, *CHECKS) or (wrong_likelihood and only == "cover"):
        raise InputError("--only is ranks or cover, and --wrong-likelihood applies to ranks.")
    factor = WRONG_NOISE if wrong_likelihood else 1.0
    ranked: dict[str, Trial] = {
        name: TRIALS[name](name, factor)
        for name in parse_names(programs, PROGRAMS, "--programs")
        if only != "cover"
    }
    truths = {name: paper_truth(name, sex) for name in parse_types(types)}
    design = PAPER[sex][0]
    people = Size(design.cases, design.controls) if size is None else parse_sizes([size], "--size")[0]
    covered: dict[str, Trial] = {
        f"type {name}": CohortFit(design, truth, name).sized(people)
        for name, truth in truths.items()
        if only != "ranks" and not wrong_likelihood
    }
    found = run.replicate(ranked | covered, list(dict.fromkeys([*COHORT_COLUMNS, *RANK_COLUMNS])))
    info = {"programs": list(ranked), "wrong_likelihood": wrong_likelihood, "sex": sex, "size": str(people)}
    result = Calibration.of(run, found, info)
    if covered:
        result = result.with_tables(cover=_cover_table(result, list(covered)))
    if ranked:
        ranks = _rank_table(result)
        result = result.with_tables(calibration=_program_table(result, ranks), ranks=ranks)
    result.problems += result.misses()
    return result


def _rank_table(result: Study) -> pd.DataFrame:
    rows = [
        (
            program,
            parameter,
            len(own),
            1 - (own["sd"] ** 2).mean() / own["truth"].var(),
            p_value(own["rank"].to_numpy(dtype=int)),
        )
        for program in result.info["programs"]
        for parameter, own in result.rows_of(program).groupby("parameter", sort=False)
    ]
    table = pd.DataFrame(rows, columns=["program", "parameter", "replicates", "contraction", "p_value"])
    return table.assign(inside_band=table["p_value"] * len(table) > LEVEL)


def _program_table(result: Study, ranks: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for program in result.info["programs"]:
        own = ranks[ranks["program"] == program].sort_values("p_value", kind="stable")
        row = {"program": program, "replicates": result.info["replicates"], "failed": result.failed(program)}
        row |= {"quantities": len(own), "uniform": bool(len(own) and own["inside_band"].all())}
        if len(own):
            row |= {
                "worst": own["parameter"].iloc[0],
                "adjusted_p": min(1.0, own["p_value"].min() * len(own)),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _cover_table(result: Study, scenarios: list[str]) -> pd.DataFrame:
    """A replicate without an interval counts as a miss."""
    rows, replicates = [], result.info["replicates"]
    for scenario in scenarios:
        for parameter, own in result.rows_of(scenario).groupby("parameter", sort=False):
            if parameter != DIVERGENCE:
                hits = int(covers(own).sum())
                cover, bias = proportion(hits, replicates), average(own["mean"] - own["truth"])
                numbers = [own["truth"].iloc[0], *cover[:4], bias.value, bias.se]
                chance = stats.binomtest(hits, replicates, COVER).pvalue
                rows.append((scenario, parameter, *numbers, replicates, result.failed(scenario), chance))
    columns = ["scenario", "parameter", "truth", "cover", "se", "lower", "upper", "bias", "bias_se"]
    return pd.DataFrame(rows, columns=[*columns, "replicates", "failed", "p_value"])


class Calibration(Study):
    kind = "calibration"

    def differences(self) -> pd.DataFrame:
        """The cover of the group differences, and whether each is within binomial error of 95%."""
        cover = self.tables["cover"]
        own = cover[cover["parameter"].astype("str").str.contains("_diff")]
        return own.assign(within_error=own["p_value"] * len(own) > LEVEL)

    def misses(self) -> list[str]:
        misses = []
        if "ranks" in self.tables:
            ranks = self.tables["ranks"]
            for program, own in ranks[~ranks["inside_band"]].groupby("program", sort=False):
                misses.append(f"{program}: the ranks are not uniform for {', '.join(own['parameter'])}.")
        if "cover" in self.tables:
            for row in self.differences().query("not within_error").to_dict("records"):
                misses.append(
                    f"{row['scenario']}: the cover of {row['parameter']} is {row['cover']:.1%}, not 95%."
                )
        return misses

    def findings(self) -> list[str]:
        findings = []
        if self.info["wrong_likelihood"]:
            findings.append("The likelihood is wrong on purpose, so the ranks should fail.")
        if "ranks" in self.tables:
            uniform, inside = self.tables["calibration"]["uniform"], self.tables["ranks"]["inside_band"]
            findings.append(
                f"Ranks are uniform for {uniform.sum()} of {len(uniform)} programs: {inside.sum()} of "
                f"{len(inside)} quantities stay inside their simultaneous bands."
            )
        if "cover" in self.tables and len(differences := self.differences()):
            span = " to ".join(dict.fromkeys(map(percent, differences["cover"].agg(["min", "max"]))))
            findings.append(
                "At the paper's values and under the default priors, the group differences' 95% intervals "
                f"cover the truth in {span} of cohorts; {differences['within_error'].sum()} of "
                f"{len(differences)} are within binomial error of 95%."
            )
        return [*findings, self.account()]

    def methods(self) -> str:
        ranks = (
            "For simulation-based calibration (Talts et al. 2018), parameters were drawn from priors fixed "
            "in advance, and data simulated from them were fitted under the same priors. Each true value, "
            f"and its log likelihood (Modrák et al. 2023), was ranked among {DRAWS} thinned posterior "
            "draws. Ranks were judged by simultaneous bands for their distribution function (Säilynoja et "
            "al. 2022), at the 5% level with Bonferroni's correction for all quantities in the study."
        )
        cover = (
            f"Cohorts of {self.info['size']} cases/controls were simulated with the visits and the "
            f"{self.info['sex']} estimates of Buscot et al. (2017), and fitted under the default priors. The "
            "cover of each group difference was compared with 95% by an exact binomial test, with "
            "Bonferroni's correction. A replicate that gave no interval counted as a miss."
        )
        return "\n\n".join(
            text for name, text in zip(CHECKS, [ranks, cover], strict=True) if name in self.tables
        )

    def main_tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Ranks": self.tables["calibration"]} if "ranks" in self.tables else {}
        if "cover" in self.tables:
            cover = self.tables["cover"]
            shown = cover["parameter"].isin([AGE, *self.differences()["parameter"]])
            tables["Cover"] = cover.loc[
                shown, ["scenario", "parameter", "truth", "cover", "se", "bias", "failed"]
            ]
        return tables

    def figures(self) -> dict[str, Figure]:
        shown = {}
        for program in self.info["programs"]:
            if len(rows := self.rows_of(program)):
                shown[f"ranks_{program}"] = figures.rank_figure(
                    program, rows, LEVEL / len(self.tables["ranks"])
                )
        if len(self.tables.get("cover", ())):
            shown["cover"] = figures.cover_figure(self.tables["cover"], COVER)
        return shown
