"""`--model all`: models A to H and a straight line, each checked, and the choice between them."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point
from auxo.cmdstan.processes import beside
from auxo.divergence.comparison import comparison_tables, failures
from auxo.divergence.estimate import Estimate, estimate
from auxo.divergence.inputs import program_for
from auxo.divergence.options import LINE, MODELS
from auxo.divergence.problem import Problem, pose
from auxo.divergence.result import Divergence
from auxo.divergence.smooth.estimate import pilot_smooth
from auxo.divergence.smooth.model import SmoothModel
from auxo.divergence.starts import carried_over, spread_out_starts
from auxo.divergence.summaries import add_sensitivity, summarise_fit
from auxo.divergence.verdict import checked
from auxo.executors import run_jobs

# The fullest model and the plainest search for modes; the others start from what these found.
SCOUTS = ("H", "A")


def fit_ladder(smooth: SmoothModel, executor: Executor | None = None) -> Divergence:
    visits, options = smooth.visits, smooth.options
    program = program_for(options, general=True)
    problems = {name: pose(visits, replace(options, model=name), program) for name in (*MODELS, LINE)}
    build(program, "people", "smooth")  # side by side
    with beside(lambda: pilot_smooth(smooth).sampled()) as checking:
        rungs = _fit_rungs(problems, executor)
        check = checking.result()
    fits = {name: checked(result, check) for name, (_, result) in rungs.items()}
    tables = comparison_tables(fits)
    name = tables["comparison"].query("chosen")["model"].iloc[0]
    fits[name] = checked(add_sensitivity(rungs[name][1], rungs[name][0]), check)
    result = fits[name].chosen_from(fits, tables)
    result.problems, notes = failures(fits, tables["comparison"])
    result.notes += notes
    return result


def _fit_rungs(
    problems: dict[str, Problem], executor: Executor | None
) -> dict[str, tuple[Estimate, Divergence]]:
    jobs: dict[str, tuple[Any, ...]] = {
        f"Model {name}": (problems[name], spread_out_starts(problems[name])) for name in SCOUTS
    }
    rungs = run_jobs(_fit_rung, jobs, executor)
    scouts = [fitted for fitted, _ in rungs.values() if fitted.problem.has_corner]
    best = max((scout.modes[0].log_density for scout in scouts), default=-math.inf)
    jobs = {
        f"Model {name}": (problem, _starts(problem, scouts), best)
        for name, problem in problems.items()
        if name not in SCOUTS
    }
    rungs |= run_jobs(_fit_rung, jobs, executor)
    return {name: rungs[f"Model {name}"] for name in problems}


def _starts(problem: Problem, scouts: list[Estimate]) -> list[Point]:
    own = spread_out_starts(problem)
    if not (scouts and problem.has_corner):
        return own
    found = [carried_over(problem, scout.problem, mode.point) for scout in scouts for mode in scout.modes]
    return [*found, own[0]]


def _fit_rung(
    problem: Problem, starts: list[Point], to_beat: float = -math.inf
) -> tuple[Estimate, Divergence]:
    build(problem.program, "people")
    fitted = estimate(problem, starts, to_beat)
    return fitted, summarise_fit(fitted)
