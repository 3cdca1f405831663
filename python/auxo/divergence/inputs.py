"""From visits to Stan data, and the choice of program."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from auxo.divergence.coding import Coding, level_codes
from auxo.divergence.options import CORRELATIONS, EFFECTS, LINE, TYPES, Options
from auxo.errors import InputError
from auxo.visits import Visits

type StanData = dict[str, Any]

MAX_DIFFERENCES = 150
_BY_ROW = ("age", "outcome", "group", "band", "covariate", "effect_group", "missing", "covariate_design")
_NOISE = ("B", "band", "V", "covariate", "E", "effect_group", "prior_effect_sd")
_GAPS = ("W", "missing", "M", "covariate_design", "prior_covariate_sd")
_DESIGN = ("D", "design", "acts_on", "group_design")
_AR = ("prior_correlation_time",)
# Inputs that a program does not declare. Leaving them out keeps its data small and plain.
_UNUSED = dict.fromkeys(("type1", "type2", "type3"), (*_DESIGN, *_NOISE, *_GAPS, *_AR)) | {
    "cohort": ("group", *_NOISE, *_GAPS, *_AR),
    "covariate": ("group", *_AR),
    "autocorrelated": ("group", *_GAPS),
    "people": ("group",),
}


@dataclass(frozen=True)
class Difference:
    """One column of the design."""

    effect: str
    column: str
    level: str | None  # None for a baseline covariate, whose difference is per SD

    @property
    def name(self) -> str:
        return f"{self.effect}_diff[{self.column}{'' if self.level is None else f'={self.level}'}]"


def differences(coding: Coding, options: Options) -> list[Difference]:
    """In the order of the type programs' parameters: by effect, then by level."""
    found = []
    for effect in EFFECTS[:2] if options.model == LINE else EFFECTS:
        if options.group and effect in options.group_effects:
            found += [Difference(effect, options.group, level) for level in coding.groups[1:]]
        if options.cohort and effect in options.cohort_on:
            found += [Difference(effect, options.cohort, level) for level in coding.cohorts[1:]]
        if effect in options.baseline_on:
            found += [Difference(effect, name, None) for name in options.baseline]
    return found


def program_for(options: Options, *, general: bool = False) -> str:
    """The simplest program that expresses the model; with `general`, one that serves models A to H."""
    if options.autocorrelation:
        return "autocorrelated"
    if options.time_varying or options.variance_breaks:
        return "covariate"
    if general or options.cohort or options.baseline or options.model not in TYPES.values():
        return "cohort"
    return f"type{list(TYPES.values()).index(str(options.model)) + 1}"


def row_data(visits: Visits, coding: Coding, options: Options) -> StanData:
    """Everything that any of the programs reads about the rows and the people."""
    group = level_codes(visits, options.group, coding.groups)
    age, outcome = visits.age.to_numpy(), visits.columns[options.outcome].to_numpy()
    data = {
        "N": len(visits.ids),
        "R": len(visits),
        "G": len(coding.groups),
        "person": visits.person + 1,
        "group": group[visits.person] + 1,
        "age": age,
        "outcome": np.log(outcome) if options.log_outcome else outcome,
        "centre": coding.centre,
        "correlations": CORRELATIONS[options.covariance],
        "B": len(options.variance_breaks) + 1,
        "band": np.searchsorted(options.variance_breaks, age, side="right") + 1,
    }
    return data | _design(visits, coding, options, group) | _covariates(visits, coding, options, group)


def covariate_names(coding: Coding, options: Options) -> list[str]:
    """The time-varying covariates in the programs' order: those with gaps first."""
    return [*coding.incomplete, *(name for name in options.time_varying if name not in coding.incomplete)]


def covariate_terms(coding: Coding, options: Options) -> list[str]:
    """The names of the columns that predict a covariate's mean."""
    if options.covariate_mean == "common" or not coding.incomplete:
        return ["constant"]
    return ["constant", "age", *(f"{options.group}={level}" for level in coding.groups[1:])]


def for_program(data: StanData, program: str) -> StanData:
    return {name: value for name, value in data.items() if name not in _UNUSED[program]}


def only_people(data: StanData, chosen: np.ndarray) -> StanData:
    """The data of the people at these ascending positions."""
    position = np.full(data["N"], -1)
    position[chosen] = np.arange(len(chosen))
    person = position[data["person"] - 1]
    rows = np.flatnonzero(person >= 0)
    kept = {name: data[name][rows] for name in (*_BY_ROW, "cell") if name in data}
    return (
        data
        | kept
        | {"N": len(chosen), "R": len(rows), "person": person[rows] + 1, "design": data["design"][chosen]}
    )


def person_groups(data: StanData) -> np.ndarray:
    """Each person's group, from 0."""
    groups = np.empty(data["N"], dtype=int)
    groups[data["person"] - 1] = data["group"] - 1
    return groups


def check_design(data: StanData, columns: list[Difference], source: str) -> None:
    if len(columns) > MAX_DIFFERENCES:
        raise InputError(
            f"The model has {len(columns)} differences, and the limit is {MAX_DIFFERENCES}. "
            "Merge levels, or narrow --cohort-on and --baseline-on."
        )
    for effect in range(1, 5):
        own = np.flatnonzero(data["acts_on"] == effect)
        design = np.column_stack([np.ones(data["N"]), data["design"][:, own]])
        products = design.T @ design
        for count, index in enumerate(own, start=2):
            if np.linalg.matrix_rank(products[:count, :count], rtol=1e-10) < count:
                raise InputError(
                    f"{source}: column {columns[index].column!r} repeats what the other groups, cohorts or "
                    "covariates say, so their effects cannot be told apart. Drop one of them."
                )


def _design(visits: Visits, coding: Coding, options: Options, group: np.ndarray) -> StanData:
    labels = {options.group: np.array(coding.groups)[group]}
    if options.cohort:
        labels[options.cohort] = np.array(coding.cohorts)[level_codes(visits, options.cohort, coding.cohorts)]
    baseline = {
        name: coding.standardised(name, visits.per_person(name), options) for name in options.baseline
    }
    columns = differences(coding, options)
    design, group_design = np.zeros((len(group), len(columns))), np.zeros((len(coding.groups), len(columns)))
    for index, column in enumerate(columns):
        design[:, index] = (
            baseline[column.column] if column.level is None else labels[column.column] == column.level
        )
        if column.column == options.group:
            group_design[:, index] = np.array(coding.groups) == column.level
    acts_on = np.array([EFFECTS.index(column.effect) + 1 for column in columns], dtype=int)
    return {"D": len(columns), "design": design, "acts_on": acts_on, "group_design": group_design}


def _covariates(visits: Visits, coding: Coding, options: Options, group: np.ndarray) -> StanData:
    names, row_group = covariate_names(coding, options), group[visits.person]
    values = np.zeros((len(visits), len(names)))
    for index, name in enumerate(names):
        values[:, index] = coding.standardised(name, visits.columns[name], options)
    half_span = (coding.last_age - coding.first_age) / 2
    predictors = [np.ones(len(visits), dtype=int), (visits.age.to_numpy() - coding.centre) / half_span]
    predictors += [row_group == level for level in range(1, len(coding.groups))]
    terms = len(covariate_terms(coding, options))
    return {
        "V": len(names),
        "covariate": np.nan_to_num(values),
        "E": len(coding.groups) if options.effect_by_group else 1,
        "effect_group": row_group * options.effect_by_group + 1,
        "W": len(coding.incomplete),
        "missing": np.isnan(values[:, : len(coding.incomplete)]).astype(int),
        "M": terms,
        "covariate_design": np.column_stack(predictors[:terms]),
    }
