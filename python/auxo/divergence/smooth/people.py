"""What the smooth model says of each person, a share of them at a time so that memory stays small."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Draws, Point, take
from auxo.cmdstan.run import Model
from auxo.divergence.ages import regular_ages
from auxo.divergence.criteria import MOST_SMOOTHED
from auxo.divergence.inputs import StanData, only_people, person_groups
from auxo.divergence.observed import REACH
from auxo.divergence.smooth.model import PROGRAM, SmoothModel
from auxo.thinning import evenly_spaced

PEOPLE_PER_RUN = 5000
FEWEST_COMMON_AGES = 8
# People's curves vary far more than the parameters do, and the more so the more people there are.
FEWEST_DRAWS, MOST_DRAWS, DRAWS_BY_PEOPLE = 4, 24, 5000


def draws_for_people(parameters: Draws, people: int) -> Draws:
    """A few draws, moved so that their mean is that of all."""
    count = int(np.clip(DRAWS_BY_PEOPLE // people, FEWEST_DRAWS, MOST_DRAWS))
    few = take(parameters, evenly_spaced(len(parameters["log_rate"]), count))
    return {
        name: values + (parameters[name].mean(axis=0) - values.mean(axis=0)) for name, values in few.items()
    }


def predictive_terms(model: SmoothModel, rows: StanData, pilot: np.ndarray, parameters: Draws) -> Point:
    """What `cross_validate` takes, and the sums of the residuals by the rows' `cell`."""
    pieces, cells = [], {"C": rows["cell"].max(), **model.shape.at_ages(np.empty(0))}
    for share, program in _programs(model, rows, pilot):
        output = program.generate(parameters, cells | {"log_lik_size": len(share)}, significant_digits=8)
        log_lik, draws = output["log_lik"], np.log(len(output["log_lik"]))
        given_all = np.logaddexp.reduce(log_lik, axis=0) - draws
        given_others = draws - np.logaddexp.reduce(-log_lik, axis=0)
        least_stable = np.argsort(given_others - given_all)[:MOST_SMOOTHED]
        own = {"log_predictive": given_all, "elpd_loo": given_others, "least_stable": share[least_stable]}
        pieces.append((own | {"least_stable_log_lik": log_lik[:, least_stable]}, output["cell_residual"]))
    joined = {name: np.hstack([own[name] for own, _ in pieces]) for name in pieces[0][0]}
    return joined | {"cell_residual": np.sum([sums for _, sums in pieces], axis=0)}


def own_curves(
    model: SmoothModel, pilot: np.ndarray, parameters: Draws, *, measured: bool = True
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each person's curve at round ages and at their visits, and each row's residual at one draw.

    People who were not `measured` get their group's curve, and its spread between people.
    """
    rows, common = model.rows, regular_ages(model.coding.first_age, model.coding.last_age, FEWEST_COMMON_AGES)
    request = {"save_people": 1, "prior_only": int(not measured), **model.shape.at_ages(common)}
    at_common, at_visits, residuals = [], [], []
    for _, program in _programs(model, rows, pilot):
        output = program.generate(parameters, request, significant_digits=8)
        at_common.append(_pooled(output["own_curve"]))
        at_visits.append(_pooled(output["own_visit"]))
        residuals.append(output["residual"][0])
    person = np.concatenate([model.visits.person, np.repeat(np.arange(rows["N"]), len(common))])
    values = np.concatenate([*at_visits, *at_common])
    table = pd.DataFrame(
        np.exp(values) if model.options.log_outcome else values, columns=["curve", "lower", "upper"]
    )
    table.insert(0, "age", np.concatenate([rows["age"], np.tile(common, rows["N"])]))
    table = table.assign(person=person, at_visit=np.arange(len(person)) < rows["R"])
    table = table if measured else table[~table["at_visit"]]
    table = table.drop_duplicates(["person", "age"]).sort_values(["person", "age"], ignore_index=True)
    person = table.pop("person").to_numpy()
    table.insert(0, "group", pd.Index(model.coding.groups).take(person_groups(rows)[person]))
    table.insert(0, "id", model.visits.ids.take(person))
    return table, np.concatenate(residuals)


def _pooled(moments: np.ndarray) -> np.ndarray:
    """Means and 95% limits, from each draw's means and SDs."""
    means, sds = moments.reshape(len(moments), 2, -1).transpose(1, 0, 2)
    sd = np.sqrt(np.square(sds).mean(axis=0) + means.var(axis=0, ddof=1))
    return means.mean(axis=0)[:, None] + np.outer(sd, REACH)


def _programs(model: SmoothModel, rows: StanData, pilot: np.ndarray) -> Iterator[tuple[np.ndarray, Model]]:
    for share in np.array_split(np.arange(rows["N"]), -(-rows["N"] // PEOPLE_PER_RUN)):
        with Model(
            build(PROGRAM)[0], model.stan_data(only_people(rows, share)) | {"pilot": pilot}
        ) as program:
            yield share, program
