"""From an estimate to everything that a fit reports."""

import json

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point
from auxo.divergence import criteria, description, people
from auxo.divergence.answers import Answers
from auxo.divergence.cautions import doubts_on_corner, notes_on, notes_on_priors
from auxo.divergence.estimate import Estimate
from auxo.divergence.inputs import only_people, person_groups
from auxo.divergence.recording import log_jacobians, record_fit, record_people, without_claims
from auxo.divergence.result import EFFECT_DRAWS_FILE, Divergence
from auxo.divergence.sensitivity import prior_sensitivity
from auxo.output.stan_files import stan_files
from auxo.progress import stage
from auxo.sampling.modes import mass_shares
from auxo.thinning import evenly_spaced


def summarise_fit(fitted: Estimate) -> Divergence:
    """The broken line's own account, which `checked` completes."""
    problem = fitted.problem
    answers = Answers(problem, fitted.posterior.pooled)
    files = stan_files(build(problem.program)[0], fitted.stan_json, fitted.modes[0])
    result = record_fit(problem, fitted.posterior, answers.typical, answers.claims(), files)
    result.info |= _info(fitted, answers)
    result.tables["gap"] = answers.gap_ages()
    result.tables["profile"] = pd.DataFrame(
        {"age": problem.profile.ages, "log_likelihood": problem.profile.log_likelihood}
    )
    if problem.options.prior_only:
        return without_claims(result)
    with stage("Estimating each person's effects"):
        _add_people(result, fitted, answers)
    result.notes = notes_on(result)
    (result.notes if result.sound else result.problems).extend(doubts_on_corner(result))
    return result


def add_sensitivity(result: Divergence, fitted: Estimate) -> Divergence:
    with stage("Trying other priors"):
        result.tables["sensitivity"], untried = prior_sensitivity(fitted)
    result.notes += notes_on_priors(result, untried)
    return result


def _info(fitted: Estimate, answers: Answers) -> dict[str, object]:
    problem, rule = fitted.problem, fitted.quadrature.rule
    shares = mass_shares(fitted.modes)
    return {
        "program": problem.program,
        "fitted_with_corner": problem.has_corner,
        "corner_gain": fitted.corner_gain,
        "corner_is_sure": answers.has_corner,
        "modes": [
            {"log_density": m.log_density, "share": float(s)}
            for m, s in zip(fitted.modes, shares, strict=True)
        ],
        "quadrature": {"nodes": rule.nodes, "grid_size": rule.grid_size, "error": fitted.quadrature.error},
    }


def _add_people(result: Divergence, fitted: Estimate, answers: Answers) -> None:
    problem, parameters = fitted.problem, fitted.parameters
    visits, rows, labels = problem.visits, problem.rows, problem.coding.groups
    groups = person_groups(rows)
    for_loo = evenly_spaced(len(parameters), people.LOO_DRAWS)
    request = people.Request(
        effect_draws=parameters[evenly_spaced(len(parameters), people.EFFECT_DRAWS)],
        window=_window(answers),
        rule=fitted.quadrature.rule,
        autocorrelated=problem.options.autocorrelation,
        loo_draws=parameters[for_loo],
        mean_draw=parameters.mean(axis=0),
        cells=(cells := criteria.residual_cells(rows["age"], rows["group"])),
        curve_ages=answers.ages,
    )
    output = people.describe_people(rows, request, problem.options.seed)
    log_jacobian = log_jacobians(problem)
    tracked = {name: draws.ravel()[for_loo] for name, draws in result.draws.items()}
    loo = criteria.cross_validate(visits.ids, output, tracked, log_jacobian)
    if len(unstable := loo.least_stable()):
        every_draw = people.Request(
            parameters[:1], request.window, request.rule, request.autocorrelated, parameters
        )
        again = people.describe_people(only_people(rows, unstable), every_draw, problem.options.seed)
        tracked = {name: draws.ravel() for name, draws in result.draws.items()}
        loo = loo.refined(
            criteria.cross_validate(visits.ids[unstable], again, tracked, log_jacobian[unstable])
        )
    effects = people.effects_table(
        visits.ids, np.array(labels)[groups], np.bincount(visits.person), output, problem.has_corner
    )
    result.people["effects"] = effects
    record_people(result, problem, loo, output["residual"])
    result.info["window"] = list(request.window)
    result.files[EFFECT_DRAWS_FILE] = json.dumps(request.effect_draws.tolist())

    tables = result.tables
    tables["metrics"] = criteria.metrics_table(
        fitted.log_lik,
        fitted.log_lik_at_mean,
        float(log_jacobian.sum()),
        loo,
        criteria.predictive_p_values(output["cell_residual"], cells),
        (float(output["mean_conditional_deviance"]), float(output["conditional_deviance_at_mean"])),
    )
    tables["curves"]["population_mean"] = answers.in_outcome_units(output["mean_curve"].ravel())
    tables["simulated"] = _simulated_curves(answers, output)
    slopes = effects["slope_between" if problem.has_corner else "slope"].to_numpy()
    boxes = description.box_statistics(slopes, np.arange(rows["N"]), {"group": groups + 1})
    tables["slopes"] = description.labelled(boxes, labels)


def _window(answers: Answers) -> tuple[float, float]:
    """From the earliest group's change point to the latest's; or on to the last age, if they coincide."""
    first, last = answers.ages[[0, -1]]
    corners, least = answers.draws["vertex"][:, 0, :, 1].mean(axis=0), (last - first) / 50
    if np.ptp(corners) > least:
        return float(corners.min()), float(corners.max())
    return float(corners.min() if corners.min() < last - least else first), float(last)


def _simulated_curves(answers: Answers, output: Point) -> pd.DataFrame:
    """Three vertices for each simulated person; on a log scale, straight lines join them."""
    ages, values = output["simulated_vertex"].transpose(1, 0, 2, 3)
    number, group, _ = np.indices(ages.shape).reshape(3, -1)
    labels = np.array(answers.problem.coding.groups)[group]
    return pd.DataFrame(
        {
            "group": labels,
            "curve": number + 1,
            "age": ages.ravel(),
            "outcome": answers.in_outcome_units(values.ravel()),
        }
    )
