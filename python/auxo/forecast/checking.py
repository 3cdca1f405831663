"""auxo forecast check: forecasts of rows that the fit has not seen, beside their measured values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.arguments import check_seed
from auxo.errors import InputError
from auxo.forecast.banded import band_name, band_of
from auxo.forecast.check_result import ForecastCheck
from auxo.forecast.densities import joint_densities, marginal_densities
from auxo.forecast.distribution import Predictive
from auxo.forecast.measurements import OUTCOMES, SIZES
from auxo.forecast.population import outcomes_of
from auxo.forecast.prediction import (
    check_level,
    check_simulations,
    column_notes,
    extrapolation_notes,
    has_history,
    history_notes,
    simulate_targets,
    summarise_targets,
)
from auxo.forecast.scores import (
    ALL_AGES,
    MOST_TRANSPORTED,
    Comparison,
    Method,
    clinical_flags,
    euclidean,
    year_label,
)
from auxo.forecast.targets import Cases, Fit, is_among, match
from auxo.output.census import Census
from auxo.output.entry import writes_result
from auxo.progress import stage
from auxo.result import FitLike
from auxo.tables.read import TableLike


@writes_result("forecast check")
def check(
    fit: FitLike,
    target: TableLike,
    *,
    history: TableLike | None = None,
    plug_in: bool = False,
    level: float = 0.95,
    simulations: int = 100,
    seed: int = 1,
    **reading: Any,
) -> ForecastCheck:
    """Score a fit's forecasts of `target`, which has heights and weights. Arguments are as for `predict`."""
    check_level(level)
    check_seed(seed)
    with stage("Reading the tables"):
        opened = Fit.open(fit, reading)
        table, selection, measures = opened.read_targets(target, measured=True)
        visits = measures.load(table, selection)
        measured = measures.rows(visits).sort_index()
        added, added_visits = opened.read_history(history)
        _refuse_seen(opened, measured, added, table.source)
        targets, cases = match(opened, table, visits, added)
        check_simulations(simulations, 2 * len(targets))
    notes = history_notes(cases, added_visits) + extrapolation_notes(targets) + _order_notes(cases)
    notes += column_notes(visits)
    sizes, known = measured[SIZES].to_numpy(), has_history(cases)
    observed, rng = outcomes_of(sizes), np.random.default_rng(seed)

    def probabilities(positions: np.ndarray, predictive: Predictive) -> dict[str, np.ndarray]:
        return {f"{name}_pit": predictive.cdf(name, observed[name][positions]) for name in OUTCOMES}

    methods = {}
    with stage("Forecasting"):
        for name, own in (("C", cases), ("P", [case.forgetting() for case in cases])):
            populations = simulate_targets(own, plug_in, simulations, rng)
            predictive = (
                simulate_targets(own, plug_in, simulations, rng, noise=True) if plug_in else populations
            )
            forecasts = summarise_targets(own, plug_in, level, probabilities)
            methods[name] = Method(np.ones(len(sizes), dtype=bool), forecasts, populations, predictive)
        methods["I"] = replace(methods["C"], chosen=known)

    with stage("Comparing"):
        comparison = Comparison(targets["years"].to_numpy(), sizes, methods, selection.units_per_year)
        distributions = comparison.distributions()
        tables = {
            "scores": comparison.scores(),
            "histories": _history_counts(cases, selection.units_per_year),
            "fitted": opened.result.tables.get("fitted", pd.DataFrame()),
            "distributions": distributions,
            "flags": clinical_flags(distributions),
            "distances": comparison.distances(rng),
            "densities": marginal_densities(comparison),
            "joint_densities": joint_densities(comparison),
        }
    if np.bincount(comparison.years.astype(int)).max() > MOST_TRANSPORTED:
        notes.append(
            f"Joint Wasserstein distances use {MOST_TRANSPORTED} random children of each larger age group."
        )

    people = targets[["id", "age"]].reset_index(drop=True).assign(method=np.where(known, "I", "P"))
    people = people.assign(**{f"observed_{name}": values for name, values in observed.items()})
    people = people.join(methods["C"].forecasts).assign(
        **{f"population_{name}": drawn for name, drawn in outcomes_of(methods["P"].populations[0]).items()},
        euclidean=euclidean(sizes, methods["C"].populations).mean(axis=0),
        euclidean_p=euclidean(sizes, methods["P"].populations).mean(axis=0),
        extrapolated=targets["extrapolated"].to_numpy(),
    )
    result = ForecastCheck(
        info={
            "model": opened.first.info["model"],
            "plug_in": plug_in,
            "simulations": simulations,
            "seed": seed,
        },
        tables=tables,
        people={"predictions": people}
        | ({"history_excluded": added_visits.excluded} if added_visits else {}),
        problems=opened.problems,
        notes=notes,
    )
    # The fit's problems may name a rare level.
    levels = Census.merged([part.census for part in opened.parts.values()]).levels
    result.files |= replace(result.record_visits(visits).census, levels=levels).as_file()
    return result


def _refuse_seen(fit: Fit, measured: pd.DataFrame, added: pd.DataFrame | None, source: str) -> None:
    if any("history" not in part.people for part in fit.parts.values()):
        raise InputError("The fit's people/ folder is gone, so the check cannot tell which rows were fitted.")
    sources = [("the fit", part.people["history"]) for part in fit.parts.values()]
    for name, rows in [*sources, *([("--history", added)] if added is not None else [])]:
        if len(seen := measured.index[is_among(measured, rows)]):
            others = f" (and {len(seen) - 1:,} more)" if len(seen) > 1 else ""
            raise InputError(
                f"{source}, row {seen[0]}{others}: this visit of id {measured['id'][seen[0]]!r} "
                f"is in {name}, so forecasting it would prove nothing. Check later visits or other children."
            )


def _order_notes(cases: Sequence[Cases]) -> list[str]:
    count = 0
    for children in (case.children for case in cases):
        last_visit = np.zeros(len(children))
        np.maximum.at(last_visit, children.visit_child, children.visits[:, 0])
        count += int((children.target_years < last_visit[children.target_child]).sum())
    return [
        f"{count:,} targets come before a visit in their history, which is easier than a forecast."
    ] * bool(count)


def _history_counts(cases: Sequence[Cases], units_per_year: float) -> pd.DataFrame:
    """The paper's Table 1: the targets of each age, by the bands in which they have a history."""
    pieces = []
    for case in cases:
        children, bands = case.children, case.part.info.get("bands")
        band = band_of(children.visits[:, 0], bands) if bands else np.zeros(len(children.visits), dtype=int)
        kinds = pd.Series("", index=range(len(children)))
        for at, name in enumerate(map(band_name, bands) if bands else ["history"]):
            kinds[np.unique(children.visit_child[band == at])] += f"_{name}"
        kinds = ("with" + kinds).replace("with", "without_history")
        pieces.append(
            pd.DataFrame(
                {"age": children.target_years.astype(int), "kind": kinds.array[children.target_child]}
            )
        )
    targets = pd.concat(pieces, ignore_index=True)
    counts = pd.crosstab(targets["age"], targets["kind"]).rename(
        index=lambda year: year_label(year, units_per_year)
    )
    counts.loc[ALL_AGES] = counts.sum()
    counts.insert(0, "n", counts.sum(axis=1))
    return counts.rename_axis(columns=None).reset_index()
