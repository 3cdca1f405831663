"""Levels, centring and scaling: learned from the rows of a fit, saved with it, and reused for new people."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.divergence.options import Options
from auxo.errors import InputError
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits, in_natural_order, load_visits

MAX_LEVELS = 30
EVERYONE = "all"


@dataclass(frozen=True)
class Coding:
    centre: float
    first_age: float
    last_age: float
    groups: list[str]  # the reference first
    cohorts: list[str]  # likewise; empty without --cohort
    scaling: dict[str, list[float]]  # each covariate's mean and SD, after any log
    incomplete: list[str]  # time-varying covariates with missing values

    def standardised(self, name: str, values: pd.Series, options: Options) -> np.ndarray:
        mean, sd = self.scaling[name]
        return (_on_model_scale(name, values, options) - mean) / sd


def read_visits(
    table: TableLike, selection: Selection, options: Options, *, need_outcome: bool = True
) -> Visits:
    """The rows that the model can use. The others are excluded, each with its reason."""
    factors = [column for column in (options.group, options.cohort) if column]
    visits = load_visits(
        table,
        selection,
        numbers=[options.outcome] if need_outcome else [],
        optional_numbers=[options.outcome, *options.baseline, *options.time_varying],
        optional_labels=factors,
    )
    visits = visits.of_people_with([*factors, *options.baseline])
    for name in [*options.log_covariate, *([options.outcome] if options.log_outcome else [])]:
        values = visits.columns[name]
        if name in options.baseline:
            values = pd.Series(visits.per_person(name).to_numpy()[visits.person], values.index)
        visits = visits.exclude(values <= 0, f"{name} is not above zero, so it has no log")
    return visits


def learn_coding(visits: Visits, options: Options) -> Coding:
    covariates = {name: visits.per_person(name) for name in options.baseline}
    covariates |= {name: visits.columns[name] for name in options.time_varying}
    scaling = {}
    for name, column in covariates.items():
        values = _on_model_scale(name, column.dropna(), options)
        if len(values) < 3 or np.ptp(values) == 0:
            raise InputError(
                f"{visits.source}: covariate {name!r} does not vary, or has fewer than 3 values."
            )
        scaling[name] = [float(values.mean()), float(values.std(ddof=1))]
    return Coding(
        centre=float(visits.age.mean() if options.centre is None else options.centre),
        first_age=float(visits.age.min()),
        last_age=float(visits.age.max()),
        groups=_levels(visits, options.group, options.reference) if options.group else [EVERYONE],
        cohorts=_levels(visits, options.cohort, None) if options.cohort else [],
        scaling=scaling,
        incomplete=[name for name in options.time_varying if visits.columns[name].isna().any()],
    )


def level_codes(visits: Visits, column: str | None, levels: list[str]) -> np.ndarray:
    """Each person's position among the levels of the fit."""
    if column is None:
        return np.zeros(len(visits.ids), dtype=int)
    labels = visits.per_person(column).astype("str")
    codes = pd.Index(levels).get_indexer(pd.Index(labels))
    if (codes < 0).any():
        raise InputError(
            f"{visits.source}: {column} {labels[codes < 0].iloc[0]!r} was not in the fit, "
            f"which knows {', '.join(levels)}."
        )
    return codes


def _on_model_scale(name: str, values: pd.Series, options: Options) -> np.ndarray:
    numbers = values.to_numpy(dtype=float)
    return np.log(numbers) if name in options.log_covariate else numbers


def _levels(visits: Visits, column: str, reference: str | None) -> list[str]:
    sizes = visits.per_person(column).astype("str").value_counts()
    levels = list(in_natural_order(sizes.index))
    if len(levels) < 2:
        raise InputError(
            f"{visits.source}: column {column!r} has one level only ({levels[0]!r}); a comparison needs two."
        )
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{visits.source}: column {column!r} has {len(levels):,} levels, and the limit is {MAX_LEVELS}. "
            "Merge levels, or use --baseline for a continuous covariate."
        )
    first = max(levels, key=lambda level: sizes[level]) if reference is None else _match(reference, levels)
    if first is None:
        raise InputError(f"--reference {reference} is not a level of {column!r}: {', '.join(levels)}.")
    return [first, *(level for level in levels if level != first)]


def _match(reference: str, levels: list[str]) -> str | None:
    """The level as typed, or the only one that differs from it in case or as a number (1 and 1.0)."""
    if reference in levels:
        return reference
    numbers = pd.to_numeric(pd.Series([reference, *levels]), errors="coerce")
    alike = [
        level
        for level, number in zip(levels, numbers[1:], strict=True)
        if number == numbers[0] or level.casefold() == reference.strip().casefold()
    ]
    return alike[0] if len(alike) == 1 else None
