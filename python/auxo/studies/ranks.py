"""The rank of a true value among its posterior draws (Talts et al. 2018)."""

from collections.abc import Mapping

import numpy as np

from auxo.cmdstan.draws import Draws, Point, concatenate, stack, take
from auxo.cmdstan.run import Data, Model
from auxo.studies.replicates import Row
from auxo.studies.uniformity import DRAWS
from auxo.thinning import evenly_spaced

RANK_COLUMNS = ["parameter", "truth", "mean", "sd", "rank"]
# The wrong likelihood takes the residual SD to be sigma, in data where it is this many times sigma.
WRONG_NOISE = 1.15


def thinned(pooled: Draws) -> Draws:
    """Draws so far apart that they are nearly independent: a sound fit has four times as many."""
    count = len(next(iter(pooled.values())))
    return take(pooled, evenly_spaced(count, DRAWS))


def rank_rows(truth: Mapping[str, np.ndarray], draws: Mapping[str, np.ndarray]) -> list[Row]:
    rows = []
    for name, values in draws.items():
        true = np.asarray(truth[name]).item()
        numbers = [name, true, values.mean(), values.std(ddof=1), (values < true).sum()]
        rows.append(dict(zip(RANK_COLUMNS, numbers, strict=True)))
    return rows


def log_likelihood_row(model: Model, truth: Point, draws: Draws, switches: Data) -> list[Row]:
    """This rank fails for a posterior that ignores some of the data, as no parameter's does.

    See Modrák et al. (2023).
    """
    totals = model.generate(concatenate([stack([truth]), draws]), switches)["log_lik"].sum(axis=1)
    return rank_rows({"log_likelihood": totals[0]}, {"log_likelihood": totals[1:]})
