"""auxo forecast predict: each child's forecast, and that of the population."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auxo.arguments import check_seed
from auxo.errors import InputError
from auxo.forecast.distribution import Predictive
from auxo.forecast.engine import Engine
from auxo.forecast.measurements import OUTCOMES
from auxo.forecast.obesity import CONDITIONS, read_reference
from auxo.forecast.output import Forecast, claim_files
from auxo.forecast.population import outcomes_of, population_table
from auxo.forecast.targets import Cases, Fit, match
from auxo.identity import matched_ids
from auxo.output.destination import inputs_among
from auxo.progress import stage
from auxo.result import FitLike
from auxo.tables.read import TableLike
from auxo.visits import Visits, ordered_visits, without_summaries

METHODS = ["I", "P", "C"]
# Joint draws by default: as many as keep targets times draws within the budget.
DRAW_BUDGET, FEWEST_DRAWS, USUAL_DRAWS = 4_000_000, 16, 400
MOST_DRAWN = 200_000_000

type Extras = Callable[[np.ndarray, Predictive], dict[str, np.ndarray]]


def predict(
    fit: FitLike,
    target: TableLike,
    *,
    method: str = "C",
    history: TableLike | None = None,
    plug_in: bool = False,
    level: float = 0.95,
    simulations: int | None = None,
    bmi_reference: TableLike | Sequence[TableLike] | None = None,
    lms_rule: str | None = None,
    cutoffs: Sequence[float] | None = None,
    cutoffs_z: Sequence[float] | None = None,
    sex: str = "sex",
    male: str | None = None,
    seed: int = 1,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Forecast:
    """Forecast each row of `target` from a fit or its folder. Arguments are named like the flags.

    `reading` takes id, age, height, age_unit and so on, where the new tables differ from the fitted one.
    """
    if method not in METHODS:
        raise InputError(f"--method is {method!r}; choose from {', '.join(METHODS)}.")
    check_level(level)
    check_seed(seed)
    inputs = inputs_among({"fit": fit, "target": target, "history": history, "reference": bmi_reference})
    if out is not None:
        claim_files(out, inputs=inputs, overwrite=overwrite)
    with stage("Reading the tables"):
        opened = Fit.open(fit, reading)
        table, selection, _ = opened.read_targets(target)
        table, summaries = without_summaries(table, selection)
        visits = ordered_visits(table, selection, {}, summaries)
        if len(visits.excluded):
            row, _, reason = visits.excluded.iloc[0]
            raise InputError(f"{table.source}, row {row}: {reason}. Every target needs an id and an age.")
        added, added_visits = opened.read_history(history)
        targets, cases = match(opened, table, visits, added)
        reference = read_reference(bmi_reference, lms_rule, cutoffs, cutoffs_z, sex, male, table, targets)
        count = simulations or int(np.clip(DRAW_BUDGET // len(targets), FEWEST_DRAWS, USUAL_DRAWS))
        check_simulations(count, len(targets))
    where = "the fit" if added is None else "the fit or the history"
    notes = history_notes(cases, added_visits, needed=method != "P")
    notes.append(matched_ids(visits.ids, opened.known_ids(added), where))
    if method == "P":
        cases = [case.forgetting() for case in cases]
    known = has_history(cases)
    shown = known | (method != "I")

    def probabilities(positions: np.ndarray, predictive: Predictive) -> dict[str, np.ndarray]:
        limits = zip(CONDITIONS, reference.cutoffs, strict=True) if reference else ()
        return {f"p_{name}": 1 - predictive.cdf("bmi", cutoff[positions]) for name, cutoff in limits}

    with stage("Forecasting each child"):
        forecasts = summarise_targets(cases, plug_in, level, probabilities)
    with stage("Forecasting the population"):
        draws = simulate_targets(cases, plug_in, count, np.random.default_rng(seed))
        draws[:, ~shown] = np.nan
        years, groups = targets["years"].to_numpy(), {"": shown}
        if opened.by:
            groups |= {c.stratum: shown & np.isin(np.arange(len(shown)), c.positions) for c in cases}
        limits = reference.cutoffs if reference else None
        tables = {
            name: population_table(years, chosen, draws, limits, level) for name, chosen in groups.items()
        }
        population = pd.concat(tables, names=["stratum"]).reset_index("stratum").reset_index(drop=True)
        population = population.assign(age=population["age"] * selection.units_per_year)
    if reference:
        forecasts = forecasts.assign(
            **{f"bmi_z{end}": reference.z_score(forecasts[f"bmi{end}"]) for end in ("", "_lower", "_upper")}
        )
    if plug_in:
        forecasts = forecasts.assign(
            **{f"{name}_drawn": drawn for name, drawn in outcomes_of(draws[0]).items()}
        )
    forecasts.loc[~shown] = np.nan
    labels = pd.Series(np.where(known, "I", "P")).where(shown)
    front = targets[["id", "age"]].reset_index(drop=True).assign(method=labels)
    forecast = Forecast(
        table=front.join(forecasts).assign(extrapolated=targets["extrapolated"].to_numpy()),
        population=population if opened.by else population.drop(columns="stratum"),
        draws=draws,
        excluded=added_visits.excluded if added_visits is not None else visits.excluded,
        notes=notes + extrapolation_notes(targets) + (reference.notes if reference else []),
        problems=opened.problems,
        level=level,
        selection=selection,
        cases=cases,
        inputs=inputs,
        sexes=reference.sexes if reference else "",
        describe=lambda case: summarise_targets([case], plug_in, level),
    )
    if out is not None:
        forecast.write(out, overwrite=overwrite)
    return forecast


def check_level(level: float) -> None:
    if not 0.01 <= level <= 0.9999:
        raise InputError(f"--level is {level:g}; give a share from 0.01 to 0.9999, such as 0.95.")


def check_simulations(count: int, targets: int) -> None:
    most = min(10_000, MOST_DRAWN // targets)
    if not 2 <= count <= most:
        raise InputError(f"--simulations must be from 2 to {most:,} with {targets:,} targets.")


def history_notes(cases: Sequence[Cases], added: Visits | None, needed: bool = True) -> list[str]:
    if needed and added is None and any("history" not in case.part.people for case in cases):
        raise InputError(
            "The fit's people/ folder is gone, with the histories in it. Give --history, or --method P."
        )
    if added is None:
        return []
    reasons = "; ".join(
        f"{reason}: row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}"
        + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")
        for reason, rows in added.excluded.groupby("reason")["row"].agg(list).items()
    )
    return [f"Some rows of the history were not used ({reasons})."] * bool(reasons) + column_notes(added)


def column_notes(visits: Visits) -> list[str]:
    if len(visits.columns) > 1:
        return []
    return [f"{Path(visits.source).name} gives only {min(visits.columns)!r}; see --height and --weight."]


def extrapolation_notes(targets: pd.DataFrame) -> list[str]:
    count = int(targets["extrapolated"].sum())
    return [
        f"{count:,} targets are a little outside the fitted ages, and are marked as extrapolated."
    ] * bool(count)


def has_history(cases: Sequence[Cases]) -> np.ndarray:
    order = np.argsort(np.concatenate([case.positions for case in cases]))
    return np.concatenate([case.has_history for case in cases])[order]


def _engine(case: Cases, plug_in: bool) -> Engine:
    return case.part.engine.plugged_in() if plug_in else case.part.engine


def summarise_targets(
    cases: Sequence[Cases], plug_in: bool, level: float, extras: Extras | None = None
) -> pd.DataFrame:
    """Medians and intervals in the order of the targets, and whatever `extras` finds for given positions."""
    pieces = []
    for case in cases:
        for own, predictive in _engine(case, plug_in).distributions(case.children):
            columns: dict[str, np.ndarray] = {}
            for outcome in OUTCOMES:
                quantiles = predictive.quantiles(outcome, [0.5, (1 - level) / 2, (1 + level) / 2])
                columns |= dict(
                    zip([outcome, f"{outcome}_lower", f"{outcome}_upper"], quantiles, strict=True)
                )
            columns |= extras(case.positions[own], predictive) if extras else {}
            pieces.append(pd.DataFrame(columns, index=case.positions[own]))
    return pd.concat(pieces).sort_index()


def simulate_targets(
    cases: Sequence[Cases], plug_in: bool, count: int, rng: np.random.Generator, noise: bool = False
) -> np.ndarray:
    """Joint draws as draw, target, size. `noise` restores the spread that plugging in leaves out."""
    draws = np.empty((count, sum(len(case.positions) for case in cases), 2), dtype=np.float32)
    for case in cases:
        engine = replace(_engine(case, plug_in), plug_in=plug_in and not noise)
        draws[:, case.positions] = engine.simulate(case.children, count, rng)
    return draws
