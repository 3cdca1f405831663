"""How much the answer depends on the priors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Draws, parameters_of, take
from auxo.cmdstan.run import Model
from auxo.diagnostics import INTERVAL, MAX_PARETO_K, effective_size, pareto_k
from auxo.divergence.answers import Answers
from auxo.divergence.estimate import Estimate, estimate
from auxo.divergence.options import Options
from auxo.divergence.priors import Priors, prior_data, rescaled
from auxo.divergence.problem import Problem
from auxo.sampling.importance import resample

FITTED = "as fitted"
WIDTHS = {"narrow": 0.5, "wide": 4}
FEWEST_EFFECTIVE = 0.25  # share of the draws that reweighting must keep
CORNER_PRIORS = ("slope_change", "change_point")


def prior_sets(problem: Problem) -> dict[str, Priors]:
    """Half as wide; and four times as wide, with a change point that owes nothing to the profile."""
    narrow, wide = (rescaled(problem.priors, factor) for factor in WIDTHS.values())
    wide["change_point"] = [(problem.coding.first_age + problem.coding.last_age) / 2, wide["change_point"][1]]
    kept = {
        name: numbers
        for name, numbers in problem.priors.items()
        if not problem.has_corner and any(stem in name for stem in CORNER_PRIORS)
    }
    return {"narrow": narrow | kept, "wide": wide | kept}


def prior_sensitivity(fitted: Estimate) -> tuple[pd.DataFrame, list[str]]:
    """The estimates under three sets of priors, and the sets for which no sound estimate was found.

    With --sensitivity the model is fitted again. Otherwise its draws are reweighted, which costs
    nothing but works only where the priors matter little.
    """
    problem, sets = fitted.problem, prior_sets(fitted.problem)
    draws_under = {FITTED: fitted.posterior.pooled}
    if problem.options.sensitivity:
        for name, priors in sets.items():
            refit = estimate(replace(problem, priors=priors), [mode.point for mode in fitted.modes])
            if not refit.posterior.problems and refit.problem.has_corner == problem.has_corner:
                draws_under[name] = refit.posterior.pooled
    else:
        draws_under |= _reweighted(problem, fitted.posterior.pooled, sets)
    estimates = {
        name: estimates_table(problem.named(draws), Answers(problem, draws).claims(), problem.options)
        for name, draws in draws_under.items()
    }
    return side_by_side(estimates), [name for name in sets if name not in draws_under]


def side_by_side(estimates: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """sensitivity.csv, from the estimates under each set of priors."""
    table = pd.concat([own.assign(priors=name) for name, own in estimates.items()])
    reference = table[table["priors"] == FITTED].set_index("parameter").reindex(table["parameter"])
    table["shift_in_sd"] = (table["mean"] - reference["mean"].to_numpy()) / reference["sd"].to_numpy()
    table = table.sort_index(kind="stable").reset_index(drop=True)
    return table[["parameter", "priors", "mean", "sd", "lower", "upper", "shift_in_sd"]]


def answer_rows(options: Options, group: str) -> list[str]:
    return [f"divergence_{what}[{options.group}={group}]" for what in ("probability", "age")]


def _reweighted(problem: Problem, draws: Draws, sets: dict[str, Priors]) -> dict[str, Draws]:
    parameters, resampled = parameters_of(draws, problem.layout), {}
    # The rows cancel from a ratio of priors, so one person stands in for all.
    with Model(build(problem.program)[0], problem.stan_data(np.arange(1))) as model:
        as_fitted = model.generate(parameters)["log_density"]
        for name, priors in sets.items():
            log_weights = model.generate(parameters, prior_data(priors))["log_density"] - as_fitted
            effective = effective_size(log_weights) / len(log_weights)
            if effective > 0.95 or (effective > FEWEST_EFFECTIVE and pareto_k(log_weights) < MAX_PARETO_K):
                resampled[name] = take(draws, resample(log_weights, len(log_weights)))
    return resampled


def estimates_table(named: Draws, patterns: pd.DataFrame, options: Options) -> pd.DataFrame:
    rows = [
        (name, values.mean(), values.std(ddof=1), *np.quantile(values, INTERVAL))
        for name, values in named.items()
    ]
    for row in patterns.to_dict("records"):
        probability, age = answer_rows(options, row["group"])
        rows += [(probability, row["probability"], np.nan, np.nan, np.nan)]
        rows += [(age, row["age"], np.nan, row["lower"], row["upper"])]
    return pd.DataFrame(rows, columns=["parameter", "mean", "sd", "lower", "upper"])
