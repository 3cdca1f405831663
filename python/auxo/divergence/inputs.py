"""From visits to Stan data, and the choice of program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from auxo.cmdstan.draws import Draws
from auxo.divergence.coding import Coding, group_codes
from auxo.divergence.options import CORRELATIONS, EFFECTS, LINE, TYPES, Options
from auxo.errors import InputError
from auxo.visits import Visits

type StanData = dict[str, Any]

MAX_DIFFERENCES = 150
_BY_ROW = (
    "age",
    "clock",
    "cell",
    "outcome",
    "group",
    "band",
    "covariate",
    "effect_group",
    "missing",
    "covariate_design",
)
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
    def term(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"

    @property
    def name(self) -> str:
        return f"{self.effect}_diff[{self.term}]"


def differences(coding: Coding, options: Options) -> list[Difference]:
    """In the order of the type programs' parameters: by effect, then by level."""
    found = []
    for effect in EFFECTS[:2] if options.model == LINE else EFFECTS:
        if options.group and effect in options.group_effects:
            found += [Difference(effect, options.group, level) for level in coding.groups[1:]]
        for name, effects in adjustments(options).items():
            if effect in effects:
                found += [Difference(effect, name, level) for level in _levels_of(name, coding)]
    return found


def adjustments(options: Options) -> dict[str, Sequence[str]]:
    """The columns that belong to a person, each with the effects that it shifts."""
    cohorts = dict.fromkeys(options.cohort, options.cohort_on)
    return cohorts | dict.fromkeys(options.baseline, options.baseline_on)


def _levels_of(name: str, coding: Coding) -> Sequence[str | None]:
    return coding.levels[name][1:] if name in coding.levels else [None]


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
    """Everything that any broken line's program reads about the rows and the people."""
    data = visit_data(visits, coding, options)
    columns = differences(coding, options)
    return data | {
        **design_data(visits, coding, options, [column.term for column in columns]),
        "acts_on": np.array([EFFECTS.index(column.effect) + 1 for column in columns], dtype=int),
        "centre": coding.centre,
        "correlations": CORRELATIONS[options.covariance],
        "B": len(options.variance_breaks) + 1,
        "band": np.searchsorted(options.variance_breaks, data["age"], side="right") + 1,
    }


def visit_data(visits: Visits, coding: Coding, options: Options) -> StanData:
    """The rows, as every model takes them."""
    group, outcome = group_codes(visits, coding, options), visits.columns[options.outcome].to_numpy()
    data = {
        "N": len(visits.ids),
        "R": len(visits),
        "G": len(coding.groups),
        "person": visits.person + 1,
        "group": group[visits.person] + 1,
        "age": visits.age.to_numpy(),
        "outcome": np.log(outcome) if options.log_outcome else outcome,
    }
    return data | _covariates(visits, coding, options, group)


def group_terms(coding: Coding, options: Options) -> list[str]:
    return [f"{options.group}={level}" for level in coding.groups[1:]]


def design_data(visits: Visits, coding: Coding, options: Options, terms: Sequence[str | None]) -> StanData:
    """These terms' values for each person, and for each group's typical one. None is a constant."""
    group, groups = group_codes(visits, coding, options), len(coding.groups)
    typical: dict[str | None, np.ndarray] = {None: np.ones(groups)}
    typical |= zip(group_terms(coding, options), np.eye(groups)[1:], strict=True)
    own = {term: values[group] for term, values in typical.items()}
    for name in adjustments(options):
        values = coding.standardised(name, visits.per_person(name), options, visits.source)
        own |= zip(coding.terms(name), values.T, strict=True)
    return {
        "D": len(terms),
        "design": np.reshape([own[term] for term in terms], (len(terms), len(group))).T,
        "group_design": np.reshape([typical.get(term, np.zeros(groups)) for term in terms], (-1, groups)).T,
    }


def covariate_names(coding: Coding, options: Options) -> list[str]:
    """The time-varying covariates' terms in the programs' order: those with gaps first."""
    return [term for name in _gaps_first(coding, options) for term in coding.terms(name)]


def gappy_names(coding: Coding) -> list[str]:
    return [term for name in coding.incomplete for term in coding.terms(name)]


def covariate_parameters(draws: Draws, effect: np.ndarray, coding: Coding, options: Options) -> Draws:
    """The time-varying covariates' parameters, by their names in summary.csv."""
    named = {}
    groups = [f",{options.group}={level}" for level in coding.groups]
    for v, name in enumerate(covariate_names(coding, options)):
        for e, group in enumerate(groups if options.effect_by_group else [""]):
            named[f"effect[{name}{group}]"] = effect[..., e, v]
    for w, name in enumerate(gappy_names(coding)):
        for m, term in enumerate(covariate_terms(coding, options)):
            named[f"covariate_mean[{name},{term}]"] = draws["covariate_mean"][..., m, w]
        named[f"covariate_sd[{name}]"] = draws["covariate_sd"][..., w]
    return named


def _gaps_first(coding: Coding, options: Options) -> list[str]:
    return sorted(options.time_varying, key=lambda name: name not in coding.incomplete)


def covariate_terms(coding: Coding, options: Options) -> list[str]:
    """The names of the columns that predict a covariate's mean."""
    if options.covariate_mean == "common" or not coding.incomplete:
        return ["constant"]
    return ["constant", "age", *group_terms(coding, options)]


def for_program(data: StanData, program: str) -> StanData:
    return {name: value for name, value in data.items() if name not in _UNUSED[program]}


def only_people(data: StanData, chosen: np.ndarray) -> StanData:
    """The data of the people at these ascending positions."""
    position = np.full(data["N"], -1)
    position[chosen] = np.arange(len(chosen))
    person = position[data["person"] - 1]
    rows = np.flatnonzero(person >= 0)
    kept = {name: data[name][rows] for name in _BY_ROW if name in data}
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
        check_rank(data["design"][:, own], [columns[index].column for index in own], source)


def check_rank(design: np.ndarray, columns: Sequence[str], source: str) -> None:
    """Refuse a column that a constant and the columns before it make up."""
    design = np.column_stack([np.ones(len(design)), design])
    products = design.T @ design
    for count, column in enumerate(columns, start=2):
        if np.linalg.matrix_rank(products[:count, :count], rtol=1e-10) < count:
            raise InputError(
                f"{source}: column {column!r} repeats what the other groups, cohorts or covariates say, so "
                "their effects cannot be told apart. Drop one of them."
            )


def _covariates(visits: Visits, coding: Coding, options: Options, group: np.ndarray) -> StanData:
    row_group, gappy = group[visits.person], len(gappy_names(coding))
    columns = [
        coding.standardised(name, visits.columns[name], options, visits.source)
        for name in _gaps_first(coding, options)
    ]
    values = np.hstack([np.empty((len(visits), 0)), *columns])
    half_span = (coding.last_age - coding.first_age) / 2
    predictors = [np.ones(len(visits), dtype=int), (visits.age.to_numpy() - coding.centre) / half_span]
    predictors += [row_group == level for level in range(1, len(coding.groups))]
    terms = len(covariate_terms(coding, options))
    return {
        "V": values.shape[1],
        "covariate": np.nan_to_num(values),
        "E": len(coding.groups) if options.effect_by_group else 1,
        "effect_group": row_group * options.effect_by_group + 1,
        "W": gappy,
        "missing": np.isnan(values[:, :gappy]).astype(int),
        "M": terms,
        "covariate_design": np.column_stack(predictors[:terms]),
    }
