"""Small cohorts and parameter values for the tests of the Stan programs."""

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import stack
from auxo.cmdstan.run import Model
from auxo.divergence.coding import read_visits
from auxo.divergence.options import Options
from auxo.divergence.problem import pose
from auxo.divergence.simulate import Design, Truth, simulate_visits
from auxo.visits import Selection

AGES = [[1, 2, 2, 3, 9], [12.0], [3.0], [0, 0.1, 0.2, 5, 10], [14, 15, 16], [0.5, 1.5], [4, 4], *[None] * 5]


def awkward_table(seed=0, ties=True):
    """One-visit people, repeated and uneven ages, and people seen only before or after the corner."""
    rng = np.random.default_rng(seed)
    pieces = []
    for person, ages in enumerate(AGES):
        ages = (
            np.sort(rng.uniform(0, 16, rng.integers(4, 9))) if ages is None else np.array(ages, dtype=float)
        )
        ages = ages if ties else np.unique(ages)
        y = 20 + rng.normal(0, 1.5) + 0.8 * (ages - 8) - 0.6 * np.maximum(ages - rng.normal(8, 2), 0)
        piece = {
            "id": person,
            "age": ages,
            "y": y + rng.normal(0, 0.5, len(ages)),
            "group": "abc"[person % 3],
        }
        piece |= {"born": person % 2, "weight": rng.normal(), "x": rng.normal(size=len(ages))}
        pieces.append(pd.DataFrame(piece))
    table = pd.concat(pieces, ignore_index=True)
    return table.assign(gappy=np.where(rng.random(len(table)) < 0.3, np.nan, rng.normal(size=len(table))))


def problem_for(table, program=None, **options):
    options = Options(**{"outcome": "y", "group": "group", "centre": 8} | options)
    return pose(read_visits(table, Selection(keep_suspect=True), options), options, program)


def values_for(problem, seed=0, **chosen):
    """Plausible parameters, named as in the most general program."""
    rng = np.random.default_rng(seed)
    values = {name: rng.normal(0, 0.25, like.shape) for name, like in problem.general_layout.items()}
    for name in {"sigma", "covariate_sd", "correlation_time"} & set(values):
        values[name] = np.exp(values[name]) * 0.6
    values |= {
        "intercept": 20,
        "slope": 0.8,
        "slope_change": -0.6,
        "change_point": 8,
        "own_sd": [1.5, 0.1, 0.2, 2],
    }
    values["shared_sd"] = values["shared_sd"] / 3
    return {name: np.array(value, dtype=float) for name, value in (values | chosen).items()}


def generated(problem, values, **changes):
    """The program's generated quantities at these values, with one log likelihood per person."""
    with Model(build(problem.program)[0], problem.stan_data() | {"log_lik_size": problem.rows["N"]}) as model:
        output = model.generate(stack([problem.from_general(values)]), changes)
    return {name: draws[0] for name, draws in output.items()}


def steep_cohort(seed=1, people=40, **truth):
    """Few people with many precise visits, whose posterior is nearly normal and so quick to sample."""
    design = Design(people, people, first_ages=(6, 6.4, 6.8), waves=range(13), attendance=0.9)
    values = {"means": (150, 6, -5, 12), "sds": (6, 0.6, 0.8, 1), "correlation": -0.5, "sigma": 1.2}
    values |= {"case_diff": (0, 0, 0, 2), "centre": 12} | truth
    table = simulate_visits(design, Truth(**values), np.random.default_rng(seed))
    return table.assign(group=table["group"].replace("control", "a control"))  # so that a tie picks it


def curved_cohort(difference=np.zeros_like, people=240, case_spread=1, seed=1):
    """Growth along an S that no broken line follows. A third are cases, and `true` is free of noise."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), 8)
    age = (np.tile(np.arange(2, 18, 2), people) + rng.uniform(0, 2, len(person))).round(2)
    is_case = person % 3 == 0
    level, gain = rng.normal(0, [1.2, 1.5], (people, 2))[person].T * np.where(is_case, case_spread, 1)
    true = (
        16
        + 4 * np.exp(-age / 3)
        + level
        + (8 + gain) / (1 + np.exp((11 - age) / 1.8))
        + is_case * difference(age)
    )
    group = np.where(is_case, "case", "control")
    return pd.DataFrame(
        {"id": person, "age": age, "bmi": rng.normal(true, 0.5), "group": group, "true": true}
    )


def estimates(fit, column="mean"):
    return fit.summary.set_index("parameter")[column]


def assert_recovered(fit, truth, sds=3):
    """Each true value lies within this many posterior SDs of its estimate."""
    assert fit.sound, fit.problems
    errors = ((estimates(fit) - pd.Series(truth)) / estimates(fit, "sd"))[list(truth)]
    assert errors.abs().max(skipna=False) < sds, errors
