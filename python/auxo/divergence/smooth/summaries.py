"""From the smooth model's posterior to everything that its fit reports."""

import json
from dataclasses import asdict, replace

import numpy as np
from stanio.json import dump_stan_json

from auxo.cmdstan.draws import flatten, stack, take
from auxo.divergence import criteria, sensitivity
from auxo.divergence.cautions import notes_on, notes_on_dropout, notes_on_priors
from auxo.divergence.inputs import only_people
from auxo.divergence.options import SMOOTH
from auxo.divergence.pattern import gap_table
from auxo.divergence.priors import rescaled
from auxo.divergence.quadrature import WITH_TOTAL
from auxo.divergence.recording import log_jacobians, record_fit, record_people, without_claims
from auxo.divergence.result import SMOOTH_DRAWS_FILE, Divergence
from auxo.divergence.smooth import people
from auxo.divergence.smooth.estimate import SmoothEstimate, pilot_smooth
from auxo.divergence.smooth.model import PROGRAM
from auxo.output.stan_files import stan_files
from auxo.progress import stage
from auxo.thinning import evenly_spaced

# The more people there are, the less any one of them moves the draws.
FEWEST_LOO_DRAWS, MOST_LOO_DRAWS, LOO_DRAWS_BY_PEOPLE = 100, 600, 200_000
FINDINGS = ("mean", "level_diff", "effect")  # someone who moves only the SDs does not move the result


def summarise_smooth(fitted: SmoothEstimate) -> Divergence:
    model, curves = fitted.model, fitted.curves
    with fitted.program() as program:
        files = stan_files(program.program, program.data_json(), fitted.mode)
        mean = stack([{name: values.mean(axis=0) for name, values in fitted.parameters.items()}])
        log_lik_at_mean = float(program.generate(mean, WITH_TOTAL)["log_lik"][0, 0])
    result = record_fit(model, fitted.posterior, curves, curves.pattern_table(), files)
    result.info |= {"program": PROGRAM, "shape": asdict(model.shape), "parameters": flatten(mean).size}
    result.info["options"] |= {
        "model": SMOOTH,
        "covariance": "block",
        "variance_breaks": [],
        "autocorrelation": False,
    }
    result.tables["gap"] = gap_table(result.tables["pattern"], curves.gap)
    if model.options.prior_only:
        return without_claims(result)
    with stage("Estimating each person's curve"):
        _add_people(result, fitted, log_lik_at_mean)
    result.notes = notes_on(result) + notes_on_dropout(result)
    if model.options.sensitivity:
        with stage("Trying other priors"):
            _add_sensitivity(result, fitted)
    return result


def _add_people(result: Divergence, fitted: SmoothEstimate, log_lik_at_mean: float) -> None:
    model, parameters = fitted.model, fitted.parameters
    cells = criteria.residual_cells(model.rows["age"], model.rows["group"])
    rows, ids, log_jacobian = model.rows | {"cell": cells + 1}, model.visits.ids, log_jacobians(model)
    tracked = {name: draws.ravel() for name, draws in result.draws.items() if name.startswith(FINDINGS)}
    count = int(np.clip(LOO_DRAWS_BY_PEOPLE // len(ids), FEWEST_LOO_DRAWS, MOST_LOO_DRAWS))
    for_loo = evenly_spaced(len(parameters["log_rate"]), count)
    terms = people.predictive_terms(model, rows, fitted.pilot, take(parameters, for_loo))
    loo = criteria.cross_validate(ids, terms, take(tracked, for_loo), log_jacobian)
    if len(unstable := loo.least_stable()):
        again = people.predictive_terms(model, only_people(rows, unstable), fitted.pilot, parameters)
        loo = loo.refined(criteria.cross_validate(ids[unstable], again, tracked, log_jacobian[unstable]))
    p_values = criteria.predictive_p_values(terms["cell_residual"], cells)
    result.tables["metrics"] = criteria.metrics_table(
        fitted.posterior.pooled["log_lik"], log_lik_at_mean, float(log_jacobian.sum()), loo, p_values
    )
    few = people.draws_for_people(parameters, len(ids))
    result.people["curves"], residuals = people.own_curves(model, fitted.pilot, few)
    record_people(result, model, loo, residuals)
    for_new = people.draws_for_people(parameters, 1)
    kept = {"pilot": fitted.pilot, "draws": flatten(for_new)}
    result.files[SMOOTH_DRAWS_FILE] = json.dumps(json.loads(dump_stan_json(kept)))


def _add_sensitivity(result: Divergence, fitted: SmoothEstimate) -> None:
    model, fits, untried = fitted.model, {sensitivity.FITTED: fitted}, []
    for name, factor in sensitivity.WIDTHS.items():
        refit = pilot_smooth(replace(model, priors=rescaled(model.priors, factor))).sampled()
        if refit.posterior.problems:
            untried.append(name)
        else:
            fits[name] = refit
    estimates = {
        name: sensitivity.estimates_table(
            model.named(fit.posterior.pooled), fit.curves.pattern_table(), model.options
        )
        for name, fit in fits.items()
    }
    result.tables["sensitivity"] = sensitivity.side_by_side(estimates)
    result.notes += notes_on_priors(result, untried)
