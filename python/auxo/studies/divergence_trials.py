"""Ranks for the divergence programs: draw parameters from fixed priors, simulate a cohort, and fit it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point, flatten, parameters_of, stack
from auxo.cmdstan.run import Model
from auxo.divergence import inputs, people
from auxo.divergence.coding import read_visits
from auxo.divergence.estimate import Estimate, estimate
from auxo.divergence.options import EFFECTS, Options
from auxo.divergence.problem import CORRELATED, Problem, pose
from auxo.divergence.quadrature import WITH_TOTAL
from auxo.studies.ranks import log_likelihood_row, rank_rows, thinned
from auxo.studies.replicates import NoAnswer, Outcome, Row, fit_seed
from auxo.visits import Selection

PEOPLE, WAVES, ATTENDANCE, MISSING = 60, np.arange(1.0, 20, 2), 0.9, 0.17
CENTRE = 10.0
# Narrow enough that every cohort has a corner within its ages, and wide enough that the data matter.
PRIORS: dict[str, Any] = {
    "intercept": (20, 2),
    "slope": (1, 0.3),
    "slope_change": (-2.5, 0.3),
    "change_point": (10, 1),
    "intercept_diff": 1,
    "slope_diff": 0.15,
    "slope_change_diff": 0.3,
    "change_point_diff": 1,
    "sd_intercept": 2,
    "sd_slope": 0.3,
    "sd_slope_change": 0.4,
    "sd_change_point": 2,
    "correlation": 0,
    "sigma": 0.45,
    "effect": 0.7,
    "covariate": 1,
    "correlation_time": 2,
}
# Between them, these use every covariance structure and every kind of term.
MODELS: dict[str, dict[str, Any]] = {
    "type1": {"model": "I"},
    "type2": {"model": "II"},
    "type3": {"model": "III"},
    "cohort": {
        "model": "II",
        "cohort": "cohort",
        "cohort_on": ["intercept"],
        "baseline": ["baseline"],
        "baseline_on": ["slope"],
    },
    "covariate": {"model": "II", "time_varying": ["x"], "effect_by_group": True, "variance_breaks": [CENTRE]},
    "autocorrelated": {
        "model": "II",
        "time_varying": ["x"],
        "autocorrelation": True,
        "covariance": "independent",
    },
    "people": {"model": "II"},
    "unstructured": {"model": "II", "covariance": "unstructured"},  # type2 again, at its slowest
}


@dataclass(frozen=True)
class DivergenceRanks:
    program: str
    noise_factor: float = 1.0

    @property
    def programs(self) -> list[str]:
        return [inputs.program_for(self._options(0)), *["people"] * (self.program == "people")]

    def run(self, rng: np.random.Generator) -> Outcome:
        options = self._options(fit_seed(rng))
        table = blank_cohort(options, rng)
        blank = _pose(table, options)
        truth = _draw_parameters(blank, rng)
        effects = _draw_effects(blank, table, truth, rng)
        fitted = estimate(_pose(_measure(blank, table, truth, effects, self.noise_factor, rng), options))
        if not fitted.problem.has_corner:
            raise NoAnswer("The data showed no corner, so a straight line was fitted.")
        if self.program == "people":
            return Outcome(_person_rows(fitted, effects), fitted.posterior.problems)
        return Outcome(_population_rows(fitted, truth), fitted.posterior.problems)

    def _options(self, seed: int) -> Options:
        common: dict[str, Any] = {"group": "group", "reference": "control", "centre": CENTRE, "prior": PRIORS}
        return Options("outcome", seed=seed, **common, **MODELS[self.program])


def blank_cohort(options: Options, rng: np.random.Generator) -> pd.DataFrame:
    """The design, which depends on no parameter. Noise stands in for what is yet to be measured."""
    person, wave = np.nonzero(rng.random((PEOPLE, len(WAVES))) < ATTENDANCE)
    baseline = rng.normal(size=PEOPLE)
    table = pd.DataFrame(
        {
            "id": [f"{number:03}" for number in person],
            "person": person,
            "age": WAVES[wave] + rng.uniform(-0.8, 0.8, len(wave)),
            "group": np.where(person % 2, "case", "control"),
            "cohort": np.where(person % 3, "early", "late"),
            "baseline": ((baseline - baseline.mean()) / baseline.std(ddof=1))[person],
        }
    )
    table["outcome"], table["x"] = rng.normal(size=(2, len(table)))
    if not options.autocorrelation:
        table["x"] = table["x"].mask(rng.random(len(table)) < MISSING)
    return table


def _pose(table: pd.DataFrame, options: Options) -> Problem:
    """A scale learned from the simulated covariates would make the priors depend on the data."""
    problem = pose(read_visits(table, Selection(keep_suspect=True), options), options)
    coding = replace(problem.coding, scaling={name: [0.0, 1.0] for name in problem.coding.scaling})
    return replace(problem, coding=coding, rows=inputs.row_data(problem.visits, coding, options))


def _draw_parameters(blank: Problem, rng: np.random.Generator) -> Point:
    like = blank.general_layout
    truth: dict[str, Any] = {effect: rng.normal(*PRIORS[effect]) for effect in EFFECTS}
    truth["diff"] = rng.normal(0, [PRIORS[f"{column.effect}_diff"] for column in blank.differences])
    owners = [row for row, _ in CORRELATED[: len(like["shared_sd"])]]
    per_entry = [PRIORS[f"sd_{effect}"] for effect in EFFECTS] / np.sqrt(1 + np.bincount(owners, minlength=4))
    truth["own_sd"], truth["shared_sd"] = np.abs(rng.normal(0, per_entry)), rng.normal(0, per_entry[owners])
    for name in ("sigma", "effect", "covariate_mean", "covariate_sd", "correlation_time"):
        if name in like:
            values = rng.normal(0, PRIORS.get(name, PRIORS["covariate"]), like[name].shape)
            truth[name] = values if name in ("effect", "covariate_mean") else np.abs(values)
    return truth


def _spread(truth: Point) -> np.ndarray:
    spread = np.diag(truth["own_sd"])
    for place, value in zip(CORRELATED, truth["shared_sd"], strict=False):
        spread[place] = value
    return spread


def _draw_effects(blank: Problem, table: pd.DataFrame, truth: Point, rng: np.random.Generator) -> np.ndarray:
    persons = table.groupby("person").first()
    effects = [truth[effect] for effect in EFFECTS] + rng.normal(size=(PEOPLE, 4)) @ _spread(truth).T
    for column, size in zip(blank.differences, truth["diff"], strict=True):
        values = persons[column.column] if column.level is None else persons[column.column] == column.level
        effects[:, EFFECTS.index(column.effect)] += size * values.to_numpy()
    return effects


def _measure(
    blank: Problem,
    table: pd.DataFrame,
    truth: Point,
    effects: np.ndarray,
    noise_factor: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    options, age, person = blank.options, table["age"].to_numpy(), table["person"].to_numpy()
    intercept, slope, slope_change, change_point = effects[person].T
    outcome = intercept + slope * (age - CENTRE) + slope_change * np.maximum(age - change_point, 0)

    noise = rng.normal(size=len(age))
    if options.autocorrelation:
        for row in np.flatnonzero(np.diff(person) == 0) + 1:
            kept = np.exp((age[row - 1] - age[row]) / truth["correlation_time"])
            noise[row] = kept * noise[row - 1] + np.sqrt(1 - kept**2) * noise[row]
    band = np.searchsorted(options.variance_breaks, age, side="right")
    outcome += noise_factor * np.atleast_1d(truth["sigma"])[band] * noise

    x, is_case = table["x"].to_numpy(), (table["group"] == "case").to_numpy()
    if "covariate_mean" in truth:
        constant, trend, shift = truth["covariate_mean"][:, 0]
        mean = constant + trend * (age - CENTRE) / (np.ptp(age) / 2) + shift * is_case
        x = rng.normal(mean, truth["covariate_sd"][0])
    if options.time_varying:
        outcome += truth["effect"][(is_case & options.effect_by_group).astype(int), 0] * x
    return table.assign(outcome=outcome, x=np.where(table["x"].isna(), np.nan, x))


def _population_rows(fitted: Estimate, truth: Point) -> list[Row]:
    problem, draws = fitted.problem, thinned(fitted.posterior.pooled)
    point, covariance = problem.from_general(truth), _spread(truth) @ _spread(truth).T
    sds = np.sqrt(np.diag(covariance))
    correlations = np.array([(covariance / np.outer(sds, sds))[pair] for pair in CORRELATED])
    named = problem.named(stack([point | {"effect_sd": sds, "correlation": correlations}]))
    delay = named.get("change_point_diff[group=case]", 0)
    named["age_of_divergence"] = named["change_point"] + np.minimum(delay, 0)
    rows = rank_rows(named, problem.named(draws) | {"age_of_divergence": draws["parting_age"][:, 0]})
    with Model(build(problem.program)[0], {**problem.stan_data(), **fitted.quadrature.rule.data}) as model:
        return rows + log_likelihood_row(model, point, parameters_of(draws, problem.layout), WITH_TOTAL)


def _person_rows(fitted: Estimate, effects: np.ndarray) -> list[Row]:
    """The first person's effects. people.stan writes only summaries, so each run makes one draw."""
    problem = fitted.problem
    draws = flatten(parameters_of(thinned(fitted.posterior.pooled), problem.layout))
    request = people.Request(draws[:1], (WAVES[0], WAVES[-1]), fitted.quadrature.rule, autocorrelated=False)
    rows = inputs.for_program(inputs.only_people(problem.rows, np.array([0])), "people")
    data = rows | people.request_data(request) | {"cell": [1] * rows["R"], "T": 0, "repeats": 1}
    with Model(build("people")[0], data, problem.options.seed) as model:
        drawn = stack(model.fixed_param([{"effect_draw": [draw]} for draw in draws]))["effect_mean"][:, 0]
    names = [f"own_{effect}" for effect in EFFECTS]
    return rank_rows(dict(zip(names, effects[0], strict=True)), dict(zip(names, drawn.T, strict=False)))
