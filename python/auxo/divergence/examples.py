"""Small simulated inputs for each divergence program, for `auxo export`."""

import numpy as np

from auxo.cmdstan.draws import flatten, stack
from auxo.divergence import people
from auxo.divergence.coding import read_visits
from auxo.divergence.inputs import StanData, for_program
from auxo.divergence.options import SMOOTH, Options
from auxo.divergence.problem import Problem, pose
from auxo.divergence.quadrature import Rule
from auxo.divergence.simulate import simulate_cohort
from auxo.divergence.smooth.model import PROGRAM, pose_smooth
from auxo.divergence.starts import spread_out_starts
from auxo.visits import Selection


def example_data() -> dict[str, StanData]:
    problems = [
        *(_example(roman, Options("bmi", group="group", model=roman)) for roman in ("I", "II", "III")),
        _example("II", Options("bmi", group="group", model="G")),
        _example(
            "II",
            Options("bmi", group="group", model="II", time_varying=["insulin"], log_covariate=["insulin"]),
        ),
        _example("II", Options("bmi", group="group", model="II", autocorrelation=True)),
    ]
    data = {problem.program: problem.stan_data() | {"grid_size": 32} for problem in problems}
    draws = flatten(stack(spread_out_starts(problems[1])))
    request = people.Request(draws, (16, 28), Rule(0, 64), autocorrelated=False)
    cells = np.ones(problems[1].rows["R"], dtype=int)
    data["people"] = (
        for_program(problems[1].rows, "people") | people.request_data(request) | {"cell": cells, "T": 0}
    )
    options = Options("bmi", group="group", model=SMOOTH)
    data[PROGRAM] = pose_smooth(
        read_visits(simulate_cohort(people=60, cases=30), Selection(), options), options
    ).stan_data()
    return data


def _example(divergence: str, options: Options) -> Problem:
    table = simulate_cohort(divergence, people=60, cases=30, insulin=bool(options.time_varying))
    return pose(read_visits(table, Selection(), options), options)
