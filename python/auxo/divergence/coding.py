"""Levels, centring and scaling: learned from the rows of a fit, saved with it, and reused for new people."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.divergence.options import Options
from auxo.errors import InputError
from auxo.output.disclosure import rounded_range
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
    levels: dict[str, list[str]]  # likewise, for each cohort column and each covariate that holds text
    scaling: dict[str, list[float]]  # each term's mean and SD, after any log; indicators stay 0 and 1
    incomplete: list[str]  # time-varying covariates with missing values

    def terms(self, name: str) -> list[str]:
        """A number is one term. A factor has one for each level after its first."""
        return [f"{name}={level}" for level in self.levels[name][1:]] if name in self.levels else [name]

    def standardised(self, name: str, values: pd.Series, options: Options, source: str) -> np.ndarray:
        """One column for each of the covariate's terms."""
        mean, sd = np.transpose([self.scaling[term] for term in self.terms(name)])
        return (_on_model_scale(name, values, options, self.levels, source) - mean) / sd


def read_visits(
    table: TableLike, selection: Selection, options: Options, fitted: Coding | None = None
) -> Visits:
    """The rows that the model can use. The others are excluded, each with its reason.

    New people are read by the coding of the `fitted` model, and may lack outcomes.
    """
    factors = [*([options.group] if options.group else []), *options.cohort]
    covariates = [*options.baseline, *options.time_varying]
    labels = [name for name in covariates if fitted and name in fitted.levels]
    numbers = [
        name for name in covariates if (name not in labels if fitted else name in options.log_covariate)
    ]
    visits = load_visits(
        table,
        selection,
        outcomes=[options.outcome],
        numbers=[] if fitted else [options.outcome],
        optional_numbers=numbers,
        optional_labels=[*factors, *labels],
        optional_covariates=[name for name in covariates if name not in (*numbers, *labels)],
    )
    visits = visits.of_people_with([*factors, *options.baseline])
    for name in [*options.log_covariate, *([options.outcome] if options.log_outcome else [])]:
        values = visits.columns[name]
        if name in options.baseline:
            values = pd.Series(visits.per_person(name).to_numpy()[visits.person], values.index)
        visits = visits.exclude(values <= 0, f"{name} is not above zero, so it has no log")
    return visits


def learn_coding(visits: Visits, options: Options) -> Coding:
    source = visits.source
    columns = {name: visits.per_person(name) for name in (*options.cohort, *options.baseline)}
    columns |= {name: visits.columns[name] for name in options.time_varying}
    levels = {
        name: _levels(column, name, None, source)
        for name, column in columns.items()
        if name in options.cohort or not pd.api.types.is_numeric_dtype(column)
    }
    first_age, last_age = rounded_range(visits.age)
    groups = [EVERYONE]
    if options.group:
        groups = _levels(visits.per_person(options.group), options.group, options.reference, source)
    coding = Coding(
        centre=float(visits.age.mean() if options.centre is None else options.centre),
        first_age=first_age,
        last_age=last_age,
        groups=groups,
        levels=levels,
        scaling={},
        incomplete=[name for name in options.time_varying if visits.columns[name].isna().any()],
    )
    for name, column in columns.items():
        values = _on_model_scale(name, column.dropna(), options, levels, source)
        if len(values) < 3 or np.ptp(values[:, 0]) == 0:
            raise InputError(f"{source}: covariate {name!r} does not vary, or has fewer than 3 values.")
        for term, own in zip(coding.terms(name), values.T, strict=True):
            coding.scaling[term] = (
                [0.0, 1.0] if name in levels else [float(own.mean()), float(own.std(ddof=1))]
            )
    return coding


def group_codes(visits: Visits, coding: Coding, options: Options) -> np.ndarray:
    """Each person's position among the groups of the fit."""
    if options.group is None:
        return np.zeros(len(visits.ids), dtype=int)
    return _codes(visits.per_person(options.group), options.group, coding.groups, visits.source)


def _codes(labels: pd.Series, column: str, levels: list[str], source: str) -> np.ndarray:
    codes = pd.Index(levels).get_indexer(pd.Index(labels.astype("str")))
    if (unknown := (codes < 0) & labels.notna()).any():
        raise InputError(
            f"{source}: {column} {labels[unknown].iloc[0]!r} was not in the fit, "
            f"which knows {', '.join(levels)}."
        )
    return codes


def _on_model_scale(
    name: str, values: pd.Series, options: Options, levels: dict[str, list[str]], source: str
) -> np.ndarray:
    if name in levels:
        codes = _codes(values, name, levels[name], source)[:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(1, len(levels[name])))
    numbers = values.to_numpy(dtype=float)[:, None]
    return np.log(numbers) if name in options.log_covariate else numbers


def _levels(labels: pd.Series, column: str, reference: str | None, source: str) -> list[str]:
    sizes = labels.dropna().astype("str").value_counts()
    levels = list(in_natural_order(sizes.index))
    if len(levels) < 2:
        raise InputError(
            f"{source}: column {column!r} has one level only ({levels[0]!r}); a comparison needs two."
        )
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{source}: column {column!r} has {len(levels):,} levels, and the limit is {MAX_LEVELS}. "
            "Merge levels, or give a continuous covariate as numbers with --baseline."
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
