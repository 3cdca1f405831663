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
from auxo.divergence.priors import Priors, prior_data, rescaled
from auxo.divergence.problem import Problem
from auxo.sampling.importance import resample

FITTED = "as fitted"
FEWEST_EFFECTIVE = 0.25  # share of the draws that reweighting must keep
CORNER_PRIORS = ("slope_change", "change_point")


def prior_sets(problem: Problem) -> dict[str, Priors]:
    """Half as wide; and four times as wide, with a change point that owes nothing to the profile."""
    narrow, wide = rescaled(problem.priors, 0.5), rescaled(problem.priors, 4)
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
    table = pd.concat([_estimates(problem, draws).assign(priors=name) for name, draws in draws_under.items()])
    reference = table[table["priors"] == FITTED].set_index("parameter").reindex(table["parameter"])
    table["shift_in_sd"] = (table["mean"] - reference["mean"].to_numpy()) / reference["sd"].to_numpy()
    table = table.sort_index(kind="stable").reset_index(drop=True)
    columns = ["parameter", "priors", "mean", "sd", "lower", "upper", "shift_in_sd"]
    return table[columns], [name for name in sets if name not in draws_under]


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


def _estimates(problem: Problem, draws: Draws) -> pd.DataFrame:
    rows = [
        (name, values.mean(), values.std(ddof=1), *np.quantile(values, INTERVAL))
        for name, values in problem.named(draws).items()
    ]
    for group, probability, age, lower, upper in Answers(problem, draws).divergence().itertuples(index=False):
        label = f"[{problem.options.group}={group}]"
        rows += [(f"divergence_probability{label}", probability, np.nan, np.nan, np.nan)]
        rows += [(f"divergence_age{label}", age, np.nan, lower, upper)]
    return pd.DataFrame(rows, columns=["parameter", "mean", "sd", "lower", "upper"])
