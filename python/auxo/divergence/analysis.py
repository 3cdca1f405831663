"""`auxo diverge`: the default, one model or the whole ladder, for everyone or for each stratum."""

from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any

from auxo.cmdstan.build import build
from auxo.cmdstan.processes import beside
from auxo.divergence.coding import read_visits
from auxo.divergence.default import fit_default
from auxo.divergence.estimate import estimate
from auxo.divergence.ladder import fit_ladder
from auxo.divergence.options import DEFAULT, LADDER, SMOOTH, Options
from auxo.divergence.problem import Problem, pose
from auxo.divergence.result import Divergence
from auxo.divergence.smooth.estimate import pilot_smooth
from auxo.divergence.smooth.model import SmoothModel, pose_smooth
from auxo.divergence.smooth.summaries import summarise_smooth
from auxo.divergence.summaries import add_sensitivity, summarise_fit
from auxo.divergence.verdict import checked, is_plainly_borne_out
from auxo.executors import check_executor, open_executor, run_jobs
from auxo.output.entry import writes_result
from auxo.result import Result, fit_strata
from auxo.tables.read import TableLike
from auxo.visits import Selection


@writes_result("diverge")
def diverge(
    table: TableLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    **arguments: Any,
) -> Result:
    """Say whether, when and how the groups diverge, by a model that the data bear out.

    The keyword arguments are the flags of `auxo diverge`: the fields of `Options` and of `Selection`.
    Returns a `Divergence`, or with `by=` a result that holds one for each stratum in `parts`.
    """
    reading = {
        field.name: arguments.pop(field.name) for field in fields(Selection) if field.name in arguments
    }
    selection, options = Selection(**reading), Options(**arguments)
    check_executor(scheduler, workers)
    visits = read_visits(table, selection, options)
    if options.centre is None:  # one centre for all strata
        options = replace(options, centre=float(visits.age.mean()))
    if options.group and options.reference is None and selection.by:  # and one reference
        options = replace(options, reference=str(visits.per_person(options.group).value_counts().idxmax()))
    # Every stratum is checked before anything compiles.
    strata = {stratum.source: stratum for stratum in (visits.strata().values() if selection.by else [visits])}
    fullest = replace(options, model="H") if options.model == LADDER else options
    lines = {name: None if options.model == SMOOTH else pose(one, fullest) for name, one in strata.items()}
    smooth = {name: pose_smooth(stratum, options) for name, stratum in strata.items()}

    with open_executor(scheduler, workers) if scheduler or workers else nullcontext() as executor:
        if options.model == LADDER:
            return fit_strata(visits, lambda stratum: fit_ladder(smooth[stratum.source], executor))
        fits = run_jobs(fit_model, {name: (smooth[name], lines[name]) for name in strata}, executor)
        return fit_strata(visits, lambda stratum: fits[stratum.source])


def fit_model(smooth: SmoothModel, line: Problem | None) -> Divergence:
    if line is None:
        return summarise_smooth(pilot_smooth(smooth).sampled())
    if smooth.options.model == DEFAULT:
        return fit_default(smooth, line)
    if line.options.prior_only:
        return summarise_fit(estimate(line))
    build(line.program, "people", "smooth")  # side by side
    with beside(lambda: pilot_smooth(smooth).sampled(rough=True)) as checking:
        fitted = estimate(line)
        result, check = add_sensitivity(summarise_fit(fitted), fitted), checking.result()
    return checked(result, check if is_plainly_borne_out(result, check) else check.sampled())
