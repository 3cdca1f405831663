"""People who were not in a fit, from their own visits and the fit's draws."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import unflatten
from auxo.divergence import inputs, people
from auxo.divergence.checks import check_for_autocorrelation
from auxo.divergence.coding import read_visits
from auxo.divergence.quadrature import Rule
from auxo.divergence.result import EFFECT_DRAWS_FILE, SMOOTH_DRAWS_FILE, Divergence
from auxo.divergence.smooth.model import Shape, SmoothModel
from auxo.divergence.smooth.people import own_curves
from auxo.errors import InputError
from auxo.identity import matched_ids
from auxo.output.entry import writes_table
from auxo.progress import log
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits

NO_INFORMATION = 1e6  # times sigma: a row with this much noise leaves the population's distribution as it is
OWN, POPULATION = "own visits", "population"


@writes_table("score")
def score(fit: Divergence, table: TableLike, **reading: Any) -> pd.DataFrame:
    """Each person's effects or curve. Those without a usable outcome get the population's, marked as such."""
    if (draws_file := SMOOTH_DRAWS_FILE if fit.is_smooth else EFFECT_DRAWS_FILE) not in fit.files:
        reason = (
            "was drawn from the priors alone" if fit.options.prior_only else "has lost its people/ folder"
        )
        raise InputError(f"This fit {reason}, so it cannot score people.")
    if not fit.sound:
        fault = "failed its diagnostics" if fit.failed_diagnostics else "is contradicted by its data"
        log.warning(f"The fit {fault}, so do not rely on these scores.")
    selection = Selection(**fit.info["selection"]).for_new_table(**reading)
    visits, stands_in = _usable(read_visits(table, selection, fit.options, fit.coding), fit)
    if "fit" in fit.people:
        log.warning(matched_ids(visits.ids, pd.Index(fit.people["fit"]["id"]), "the fit"))
    for why, count in visits.excluded["reason"].value_counts().items():
        log.warning(f"Rows left out ({why}): {count:,}")
    return (_curves if fit.is_smooth else _effects)(fit, visits, stands_in, json.loads(fit.files[draws_file]))


def _usable(visits: Visits, fit: Divergence) -> tuple[Visits, np.ndarray]:
    """The rows that can be used, and one that stands in for each person who has none."""
    options, coding = fit.options, fit.coding
    # Only the covariates that had gaps in the fit have a model for their missing values.
    needed = [options.outcome, *(name for name in options.time_varying if name not in coding.incomplete)]
    missing = pd.concat([visits.columns[name].isna() for name in needed], axis=1).any(axis=1)
    # A spline says nothing beyond its knots.
    beyond = ~visits.age.between(coding.first_age, coding.last_age) & fit.is_smooth
    counts = np.bincount(visits.person, ~(missing | beyond))
    stands_in = pd.Series(
        (counts == 0)[visits.person] & (np.diff(visits.person, prepend=-1) > 0), missing.index
    )
    visits = visits.exclude(missing & ~stands_in, f"missing {' or '.join(needed)}")
    visits = visits.exclude(beyond & ~stands_in, "outside the ages of the fit")
    return visits, stands_in[visits.id.index].to_numpy()


def _curves(fit: Divergence, visits: Visits, stands_in: np.ndarray, saved: dict) -> pd.DataFrame:
    options, tables = fit.options, []
    outcome = visits.columns[options.outcome].mask(stands_in, 1.0)
    visits = replace(visits, columns={**visits.columns, options.outcome: outcome})
    for basis, own in [(OWN, ~stands_in), (POPULATION, stands_in)]:
        if own.any():
            model = SmoothModel(
                visits.exclude(~own, ""), options, fit.coding, Shape(**fit.info["shape"]), fit.info["priors"]
            )
            draws = unflatten(
                np.array(saved["draws"]), model.start() | {"score": np.zeros(model.coefficients)}
            )
            curves, _ = own_curves(model, np.array(saved["pilot"]), draws, measured=basis == OWN)
            tables.append(curves.assign(basis=basis))
    table = pd.concat(tables)
    return table.iloc[np.argsort(visits.ids.get_indexer(pd.Index(table["id"])), kind="stable")].reset_index(
        drop=True
    )


def _effects(fit: Divergence, visits: Visits, stands_in: np.ndarray, saved: list) -> pd.DataFrame:
    options, coding = fit.options, fit.coding
    if options.autocorrelation:
        check_for_autocorrelation(
            visits, replace(options, time_varying=(), log_covariate=(), effect_by_group=False)
        )

    rows, draws = inputs.row_data(visits, coding, options), np.array(saved)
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
    counts = np.bincount(visits.person, ~stands_in).astype(int)
    effects = people.effects_table(visits.ids, groups, counts, output, corner)
    effects.insert(3, "basis", np.where(counts > 0, OWN, POPULATION))
    return effects
