"""Running people.stan, a share of the people at a time, so that memory stays small at any size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point, flatten, stack
from auxo.cmdstan.run import Model
from auxo.divergence.inputs import StanData, for_program, only_people
from auxo.divergence.options import EFFECTS
from auxo.divergence.problem import Problem
from auxo.divergence.quadrature import Rule

PEOPLE_PER_RUN = 3000
LOO_DRAWS = 500
# A person's effects vary far more than the parameters do, so few draws of the parameters serve.
EFFECT_DRAWS, REPEATS = 40, 10
# Instabilities sum to about the number of parameters, so beyond these few they are too small to smooth.
SMOOTHED_PER_RUN = 50
SIMULATED_PEOPLE = 100
OWN_EFFECTS = (*EFFECTS, "slope_after", "slope_between")
_BY_PERSON = ("log_predictive", "elpd_loo", "effect_mean", "effect_interval", "residual")
_SUMMED = ("cell_residual", "mean_conditional_deviance", "conditional_deviance_at_mean")


@dataclass(frozen=True)
class Request:
    effect_draws: np.ndarray
    window: tuple[float, float]
    rule: Rule
    autocorrelated: bool
    # The rest is for the people of the fit only.
    loo_draws: np.ndarray | None = None
    mean_draw: np.ndarray | None = None
    cells: np.ndarray | None = None
    curve_ages: np.ndarray | None = None


def request_data(request: Request) -> StanData:
    """The inputs of people.stan that are the same for every share of the people."""
    draws = request.effect_draws
    loo_draws = draws[:0] if request.loo_draws is None else request.loo_draws
    return {
        **request.rule.data,
        "autocorrelated": int(request.autocorrelated),
        "K": draws.shape[1],
        "S": len(loo_draws),
        "draw": loo_draws,
        "U": len(draws),
        "effect_draw": draws,
        "repeats": REPEATS,
        "mean_draw": draws.mean(axis=0) if request.mean_draw is None else request.mean_draw,
        "window": list(request.window),
        "C": 1 if request.cells is None else request.cells.max() + 1,
        "A": 0,
        "curve_age": [],
        "simulated_people": 0,
    }


def describe_people(rows: StanData, request: Request, seed: int) -> Point:
    """The outputs of people.stan, joined over its runs. The rows must be sorted by person."""
    common = request_data(request)
    rows = rows | {"cell": np.ones(rows["R"], dtype=int) if request.cells is None else request.cells + 1}
    # The split does not depend on the cores, so neither do the random draws.
    shares = np.array_split(np.arange(rows["N"]), min(rows["N"], 2 * -(-rows["N"] // (2 * PEOPLE_PER_RUN))))
    runs = [
        for_program(only_people(rows, share), "people")
        | {"T": min(len(share), SMOOTHED_PER_RUN, common["S"])}
        for share in shares
    ]
    if request.curve_ages is not None:
        runs[0] |= {"A": len(request.curve_ages), "curve_age": request.curve_ages}
        runs[0] |= {"simulated_people": SIMULATED_PEOPLE}
    with Model(build("people")[0], common, seed) as model:
        outputs = model.fixed_param(runs, significant_digits=12)

    joined = outputs[0] | {name: np.sum([output[name] for output in outputs], axis=0) for name in _SUMMED}
    joined |= {
        name: np.concatenate([output[name] for output in outputs]) for name in _BY_PERSON if name in joined
    }
    if common["S"]:
        pairs = zip(shares, outputs, strict=True)
        joined["least_stable"] = np.concatenate(
            [share[output["least_stable"].astype(int) - 1] for share, output in pairs]
        )
        joined["least_stable_log_lik"] = np.hstack([output["least_stable_log_lik"] for output in outputs])
    return joined


def population_means(problem: Problem, point: Point, ages: np.ndarray) -> np.ndarray:
    """By group and age, at one value of the parameters. No one's rows matter, so one person stands in."""
    window, rule = (ages[0], ages[-1]), Rule(0, 1)
    request = Request(flatten(stack([point])), window, rule, problem.options.autocorrelation, curve_ages=ages)
    means = describe_people(only_people(problem.rows, np.arange(1)), request, problem.options.seed)[
        "mean_curve"
    ]
    return np.exp(means) if problem.options.log_outcome else means


def effects_table(
    ids: pd.Index, groups: np.ndarray, visits: np.ndarray, output: Point, corner: bool
) -> pd.DataFrame:
    """Each person's effects, with 95% intervals."""
    table = {"id": ids, "group": groups, "visits": visits}
    for index, name in enumerate(OWN_EFFECTS if corner else EFFECTS[:2]):
        lower, upper = output["effect_interval"][:, index].T
        table |= {name: output["effect_mean"][:, index], f"{name}_lower": lower, f"{name}_upper": upper}
    return pd.DataFrame(table)
