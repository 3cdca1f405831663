"""The effects of people who were not in a fit, from their own visits and the fit's draws."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.divergence import inputs, people
from auxo.divergence.checks import check_for_autocorrelation
from auxo.divergence.coding import read_visits
from auxo.divergence.quadrature import Rule
from auxo.divergence.result import EFFECT_DRAWS_FILE, Divergence
from auxo.errors import InputError
from auxo.progress import log
from auxo.tables import write_csv
from auxo.tables.read import TableLike
from auxo.visits import Selection

NO_INFORMATION = 1e6  # times sigma: a row with this much noise leaves the population's distribution as it is


def score(
    fit: Divergence, table: TableLike, *, out: str | os.PathLike[str] | None = None, **reading: Any
) -> pd.DataFrame:
    """One row per person. Someone without a usable outcome gets the population's values, marked as such."""
    if EFFECT_DRAWS_FILE not in fit.files:
        raise InputError("This fit was drawn from the priors alone, so it cannot score people.")
    if not fit.sound:
        log.warning("The fit failed its diagnostics, so do not rely on these effects.")
    options, coding = fit.options, fit.coding
    columns = {
        name: value for name, value in fit.info["selection"].items() if name not in ("encoding", "sheet")
    }
    visits = read_visits(table, Selection(**columns | reading), options, need_outcome=False)
    # Only the covariates that had gaps in the fit have a model for their missing values.
    needed = [options.outcome, *(name for name in options.time_varying if name not in coding.incomplete)]
    usable = np.logical_and.reduce([visits.columns[name].notna().to_numpy() for name in needed])
    counts = np.bincount(visits.person, usable).astype(int)
    stands_in = (counts == 0)[visits.person] & (np.diff(visits.person, prepend=-1) > 0)
    visits, stands_in = (
        visits.exclude(~usable & ~stands_in, f"missing {' or '.join(needed)}"),
        stands_in[usable | stands_in],
    )
    for reason, count in visits.excluded["reason"].value_counts().items():
        log.warning(f"Rows left out ({reason}): {count:,}")
    if options.autocorrelation:
        check_for_autocorrelation(
            visits, replace(options, time_varying=(), log_covariate=(), effect_by_group=False)
        )

    rows, draws = inputs.row_data(visits, coding, options), np.array(json.loads(fit.files[EFFECT_DRAWS_FILE]))
    after_sigma = 8 + rows["D"] + rows["correlations"] + rows["B"]
    draws = np.insert(draws, after_sigma, NO_INFORMATION * draws[:, after_sigma - 1], axis=1)
    rows |= {"B": rows["B"] + 1, "band": np.where(stands_in, rows["B"] + 1, rows["band"])}
    rows["outcome"] = np.where(stands_in, draws[0, 0], rows["outcome"])
    corner = fit.info["fitted_with_corner"]
    # New people may have more visits than those for whom the fit's grid was checked.
    rule = Rule(0, max(256, 2 * fit.info["quadrature"]["grid_size"]) if corner else 1)
    request = people.Request(draws, fit.info["window"], rule, options.autocorrelation)
    output = people.describe_people(rows, request, options.seed)
    groups = np.array(coding.groups)[inputs.person_groups(rows)]
    effects = people.effects_table(visits.ids, groups, counts, output, corner)
    effects.insert(3, "basis", np.where(counts > 0, "own visits", "population"))
    if out is not None:
        write_csv(effects, out)
    return effects
