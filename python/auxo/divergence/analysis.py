"""`auxo diverge`: one model or the whole ladder, for everyone or for each stratum."""

import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point
from auxo.divergence.coding import read_visits
from auxo.divergence.comparison import comparison_table, failures
from auxo.divergence.estimate import Estimate, estimate
from auxo.divergence.inputs import program_for
from auxo.divergence.options import LADDER, LINE, MODELS, Options
from auxo.divergence.problem import Problem, pose
from auxo.divergence.result import Divergence
from auxo.divergence.starts import carried_over, spread_out_starts
from auxo.divergence.summaries import add_sensitivity, summarise_fit
from auxo.executors import as_finished, check_executor, open_executor
from auxo.output.folder import check_output_folder
from auxo.progress import log
from auxo.result import Result, fit_strata
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits

# The fullest model and the plainest search for modes; the others start from what these found.
SCOUTS = ("H", "A")


def diverge(
    table: TableLike,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **arguments: Any,
) -> Result:
    """Fit the piecewise model with a change point per person, and say where the groups diverge.

    The keyword arguments are the flags of `auxo diverge`: the fields of `Options` and of `Selection`.
    Returns a `Divergence`, or with `by=` a result that holds one for each stratum in `parts`.
    """
    reading = {
        field.name: arguments.pop(field.name) for field in fields(Selection) if field.name in arguments
    }
    selection, options = Selection(**reading), Options(**arguments)
    check_output_folder(out)
    check_executor(scheduler, workers)
    visits = read_visits(table, selection, options)
    if options.centre is None:  # one centre for all strata
        options = replace(options, centre=float(visits.age.mean()))
    if options.group and options.reference is None and selection.by:  # and one reference
        options = replace(options, reference=str(visits.per_person(options.group).value_counts().idxmax()))
    # Every stratum is checked before anything compiles.
    fullest = replace(options, model="H") if options.model == LADDER else options
    strata = visits.strata().values() if selection.by else [visits]
    problems = {stratum.source: pose(stratum, fullest) for stratum in strata}

    with open_executor(scheduler, workers) if scheduler or workers else nullcontext() as executor:
        if options.model == LADDER:
            result = fit_strata(visits, lambda stratum: fit_ladder(stratum, options, executor))
        else:
            fits = _run(fit_model, {name: (problem,) for name, problem in problems.items()}, executor)
            result = fit_strata(visits, lambda stratum: fits[stratum.source])
    return result.save(out)


def fit_model(problem: Problem) -> Divergence:
    build(problem.program, *([] if problem.options.prior_only else ["people"]))  # side by side
    fitted = estimate(problem)
    return (
        summarise_fit(fitted)
        if problem.options.prior_only
        else add_sensitivity(summarise_fit(fitted), fitted)
    )


def fit_ladder(visits: Visits, options: Options, executor: Executor | None = None) -> Divergence:
    """Fit models A to H and a straight line, all with one program, and choose between them."""
    program = program_for(options, general=True)
    problems = {name: pose(visits, replace(options, model=name), program) for name in (*MODELS, LINE)}
    jobs: dict[str, tuple[Any, ...]] = {
        f"Model {name}": (problems[name], spread_out_starts(problems[name])) for name in SCOUTS
    }
    rungs = _run(_fit_rung, jobs, executor)
    scouts = [fitted for fitted, _ in rungs.values() if fitted.problem.has_corner]
    best = max((scout.modes[0].log_density for scout in scouts), default=-math.inf)
    jobs = {
        f"Model {name}": (problem, _starts(problem, scouts), best)
        for name, problem in problems.items()
        if name not in SCOUTS
    }
    rungs |= _run(_fit_rung, jobs, executor)

    fits = {name: rungs[f"Model {name}"][1] for name in problems}
    table = comparison_table(fits)
    fitted, chosen = rungs[f"Model {table.loc[table['chosen'], 'model'].iloc[0]}"]
    result = add_sensitivity(chosen, fitted).chosen_from(fits, table)
    result.problems, notes = failures(fits, table)
    result.notes += notes
    return result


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


def _run[Value](
    function: Callable[..., Value], jobs: Mapping[str, tuple[Any, ...]], executor: Executor | None
) -> dict[str, Value]:
    """Each job's result, in the order of the jobs."""
    if executor is not None:
        done = dict(as_finished(executor, function, jobs))
        return {name: done[name] for name in jobs}
    done = {}
    for name, job in jobs.items():
        if len(jobs) > 1:
            log.info(name)
        done[name] = function(*job)
    return done
