"""`auxo diverge`: one model or the whole ladder, for everyone or for each stratum."""

import os
from dataclasses import fields, replace
from typing import Any

from auxo.cmdstan.build import build
from auxo.divergence.coding import read_visits
from auxo.divergence.comparison import comparison_table, failures
from auxo.divergence.estimate import Estimate, estimate
from auxo.divergence.inputs import program_for
from auxo.divergence.options import LADDER, LINE, MODELS, Options
from auxo.divergence.problem import Problem, pose
from auxo.divergence.result import Divergence
from auxo.divergence.starts import carried_over, spread_out_starts
from auxo.divergence.summaries import summarise_fit
from auxo.progress import log
from auxo.result import Result, check_output_folder, fit_strata
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits

# The fullest model and the plainest search for modes; the others start from what these found.
SCOUTS = ("H", "A")


def diverge(table: TableLike, *, out: str | os.PathLike[str] | None = None, **arguments: Any) -> Result:
    """Fit the piecewise model with a change point per person, and say where the groups diverge.

    The keyword arguments are the flags of `auxo diverge`: the fields of `Options` and of `Selection`.
    Returns a `Divergence`, or with `by=` a result that holds one for each stratum in `parts`.
    """
    selection = Selection(
        **{field.name: arguments.pop(field.name) for field in fields(Selection) if field.name in arguments}
    )
    options = Options(**arguments)
    check_output_folder(out)
    visits = read_visits(table, selection, options)
    if options.centre is None:  # one value for all strata
        options = replace(options, centre=float(visits.age.mean()))
    if options.group and options.reference is None and selection.by:  # and one reference
        options = replace(options, reference=str(visits.per_person(options.group).value_counts().idxmax()))
    fullest = replace(options, model="H") if options.model == LADDER else options

    def fit_one(stratum: Visits) -> Result:
        return fit_ladder(stratum, options) if options.model == LADDER else fit_model(pose(stratum, options))

    return fit_strata(
        visits, fit_one, check=(lambda stratum: pose(stratum, fullest)) if selection.by else None
    ).save(out)


def fit_model(problem: Problem) -> Divergence:
    build(problem.program, *([] if problem.options.prior_only else ["people"]))
    return summarise_fit(estimate(problem))


def fit_ladder(visits: Visits, options: Options) -> Divergence:
    """Fit models A to H and a straight line, all with one program, and choose between them."""
    program = program_for(options, general=True)
    names = [*SCOUTS, *(name for name in MODELS if name not in SCOUTS), LINE]
    problems = {
        name: pose(visits, replace(options, model=name, sensitivity=False), program) for name in names
    }
    build(program, "people")
    estimates: dict[str, Estimate] = {}
    for name, problem in problems.items():
        log.info(f"Model {name}")
        starts = spread_out_starts(problem)
        scouts = [
            estimates[scout] for scout in SCOUTS if scout in estimates and estimates[scout].problem.has_corner
        ]
        if name != LINE and scouts:
            found = [
                start
                for scout in scouts
                for start in carried_over(problem, scout.problem, [mode.point for mode in scout.modes])
            ]
            starts = found + (starts if name in SCOUTS else starts[:1])
        estimates[name] = estimate(problem, starts)
    fits = {name: summarise_fit(estimates[name]) for name in (*MODELS, LINE)}
    table = comparison_table(fits)
    chosen = table.loc[table["chosen"], "model"].iloc[0]
    if options.sensitivity:
        problem = estimates[chosen].problem
        again = replace(problem, options=replace(problem.options, sensitivity=True))
        fits[chosen] = summarise_fit(replace(estimates[chosen], problem=again))
    result = fits[chosen].chosen_from(fits, table)
    result.problems, notes = failures(fits, table)
    result.notes += notes
    return result
