"""auxo study power: can this design find the divergence, name its type and date it?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from auxo.display import number
from auxo.divergence.options import DEFAULT, EFFECTS, LADDER, LINE, MODELS, SMOOTH, Options, type_of
from auxo.divergence.pattern import CLAIM
from auxo.errors import InputError
from auxo.figures import Figure
from auxo.output.census import Census
from auxo.output.entry import writes_result
from auxo.output.manifest import PEOPLE
from auxo.result import FitLike
from auxo.studies import figures
from auxo.studies.assumptions import from_fit, from_paper
from auxo.studies.cohorts import (
    AGE,
    COHORT_COLUMNS,
    DIVERGENCE,
    CohortFit,
    Sizes,
    difference_name,
    parse_sizes,
)
from auxo.studies.estimates import Estimate, average, proportion
from auxo.studies.replicates import Run
from auxo.studies.result import Study, percent

ENOUGH = 0.8
DETECTED, DATED, RIGHT_TYPE, AGE_WIDTH = "detected", "age_given", "right_type", "age_width"


@writes_result("study power", keeps_out=True)
def power(
    *,
    sizes: Sizes = "25/25,50/50,100/100",
    fit: FitLike | None = None,
    level: str | None = None,
    type: str | None = None,
    sex: str | None = None,
    set: Mapping[str, float] | None = None,
    ages: Sequence[float] | None = None,
    offsets: Sequence[float] = (0,),
    attendance: float | None = None,
    dropout: float = 0,
    model: str = LADDER,
    gap: float | None = None,
    replicates: int = 100,
    **running: Any,
) -> "Power":
    """Simulate cohorts of each size, and analyse them as `auxo diverge --model MODEL` would.

    The arguments are the flags; `running` takes seed, scheduler, workers, restart and out.
    """
    run = Run(replicates, **running)
    if fit is None and level is not None:
        raise InputError("--level names a group of a saved fit, so it needs --fit.")
    if fit is not None and (type or sex):
        raise InputError(
            "--type and --sex choose the paper's values, so they do not go with --fit. Use --set."
        )
    assumed = from_paper(type or "II", sex or "female") if fit is None else from_fit(fit, level)
    assumed = assumed.with_values(set or {}).with_visits(ages, offsets, attendance, dropout)
    options = Options("outcome", group="group", model=model, gap=assumed.gap if gap is None else gap)
    if options.model in (SMOOTH, DEFAULT):
        raise InputError(
            f"--model {model}: a power study analyses its cohorts by broken lines. Name one, or all."
        )
    trial = CohortFit(assumed.design, assumed.truth, options.label, options.gap, assumed.log_outcome)
    grid = sorted(parse_sizes(sizes), key=sum)
    if assumed.people and run.out is not None:  # the replicates hold the values of what may be a small group
        run = replace(run, out=Path(run.out, PEOPLE))
    found = run.replicate({str(size): trial.sized(size) for size in grid}, COHORT_COLUMNS)

    differing = [effect for effect in EFFECTS if assumed.values[f"{effect}_diff"]]
    info = {
        "source": assumed.source,
        "values": assumed.values,
        "ages": assumed.ages.tolist(),
        "visits": len(assumed.design.waves),
        "attendance": assumed.design.attendance,
        "dropout": dropout,
        "model": options.label,
        "gap": options.gap,
        "true_model": _simplest_model(differing),
    }
    result = Power.of(run, found, info)
    result.notes += assumed.notes
    result.files = Census(fewest=assumed.people).as_file() if assumed.people else {}
    rows = [
        {"cases": size.cases, "controls": size.controls, "quantity": quantity}
        | estimate._asdict()
        | {"failed": result.failed(str(size))}
        for size in grid
        for quantity, estimate in _estimates(result, result.rows_of(str(size)), differing).items()
    ]
    values = pd.DataFrame(assumed.values.items(), columns=["parameter", "value"])
    return result.with_tables(power=pd.DataFrame(rows), assumed=values)


def _simplest_model(differing: Sequence[str]) -> str:
    able = [name for name, effects in MODELS.items() if all(effect in effects for effect in differing)]
    return min(able, key=lambda name: len(MODELS[name]))


def _estimates(result: Study, rows: pd.DataFrame, differing: Sequence[str]) -> dict[str, Estimate]:
    """A replicate that gave no answer detected nothing."""
    replicates = result.info["replicates"]
    verdicts, ages = (rows[rows["parameter"] == name] for name in (DIVERGENCE, AGE))
    estimates = {
        DETECTED: proportion((verdicts["mean"] >= CLAIM).sum(), replicates),
        DATED: proportion(ages["mean"].notna().sum(), replicates),
    }
    if result.info["model"] == LADDER:
        estimates[RIGHT_TYPE] = proportion((verdicts["model"] == result.info["true_model"]).sum(), replicates)
    widths = {AGE_WIDTH: AGE} | {f"{effect}_diff_width": difference_name(effect) for effect in differing}
    for quantity, parameter in widths.items():
        own = rows[rows["parameter"] == parameter]
        estimates[quantity] = average(own["upper"] - own["lower"])
    return estimates


def _model_name(model: str) -> str:
    if roman := type_of(model):
        return f"type {roman}"
    return "a straight line" if model == LINE else f"model {model}"


class Power(Study):
    kind = "power"

    @property
    def table(self) -> pd.DataFrame:
        return self.tables["power"]

    def title(self) -> str:
        return "Power to find a divergence"

    def findings(self) -> list[str]:
        detected = self.table[self.table["quantity"] == DETECTED]
        if self.info["true_model"] == "A":
            highest = percent(detected["value"].max())
            return [
                f"The groups do not differ; a divergence is wrongly found in up to {highest}.",
                self.account(),
            ]
        enough = detected[detected["value"] >= ENOUGH]
        row = enough.iloc[0] if len(enough) else detected.iloc[-1]
        opening = (
            f"The smallest of these sizes with {percent(ENOUGH)} power is"
            if len(enough)
            else f"None of these sizes has {percent(ENOUGH)} power. The largest is"
        )
        findings = [
            f"{opening} {row['cases']:,} cases and {row['controls']:,} controls, with "
            f"{percent(row['value'])} (95% Monte Carlo interval {percent(row['lower'])} to "
            f"{percent(row['upper'])})."
        ]
        at_size = self.table[
            (self.table["cases"] == row["cases"]) & (self.table["controls"] == row["controls"])
        ]
        value = at_size.set_index("quantity")["value"]
        if RIGHT_TYPE in value:
            right = _model_name(self.info["true_model"])
            findings.append(
                f"At that size, {right} is rightly chosen in {percent(value[RIGHT_TYPE])} of studies."
            )
        if value[DATED]:
            findings.append(
                f"An age of divergence is given in {percent(value[DATED])}, and its 95% interval is on "
                f"average {number(value[AGE_WIDTH])} wide."
            )
        return [*findings, self.account()]

    def methods(self) -> str:
        info = self.info
        analysis = (
            "by models A to H and a straight line, of which the simplest that predicted about as well as the "
            "best was chosen"
            if info["model"] == LADDER
            else f"as {_model_name(info['model'])}"
        )
        gap = f"{info['gap']:g}" if info["gap"] else "a fifth of the outcome's SD at one age"
        return (
            f"For each size, {info['replicates']} cohorts were simulated from the piecewise model of Buscot "
            f"et al. (2017), with the tabulated values, which are based on {info['source']}. Each person "
            f"was invited to up to {info['visits']} visits between ages {info['ages'][0]:g} and "
            f"{info['ages'][-1]:g}, attended each with probability {info['attendance']:g}, and left before "
            f"each later one with probability {info['dropout']:g}. Each cohort was analysed under the "
            f"default priors {analysis}. A divergence was detected where the typical curves differed by "
            f"more than {gap} with posterior probability {CLAIM} or more. A replicate that gave no answer "
            "counted as a miss."
        )

    def main_tables(self) -> dict[str, pd.DataFrame]:
        table = self.table
        cells = [
            number(value, se or 0.1) + ("" if pd.isna(se) else f" ({number(se, se or 0.1)})")
            for value, se in zip(table["value"], table["se"], strict=True)
        ]
        wide = table.assign(cell=cells).groupby(["cases", "controls", "failed", "quantity"], sort=False)[
            "cell"
        ]
        shown = wide.first().unstack()[table["quantity"].unique()].rename_axis(columns=None).reset_index()
        return {"Power and interval widths, with Monte Carlo standard errors": shown}

    def report_tables(self) -> dict[str, pd.DataFrame]:
        return super().report_tables() | {"Values taken as true": self.tables["assumed"]}

    def figures(self) -> dict[str, Figure]:
        return {"power": figures.power_figure(self.table, ENOUGH)}
