"""Cluster probabilities for new children, from a saved fit."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from auxo.clusters.outcome import Outcome
from auxo.clusters.result import ClusterResult
from auxo.errors import InputError
from auxo.identity import matched_ids
from auxo.lms import load_reference
from auxo.output.entry import writes_table
from auxo.progress import log, stage
from auxo.result import FitLike, open_strata
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits, in_natural_order, load_visits

MARGIN = 0.05  # of the fitted span: how far the first and last segments are extended


@writes_table("classify")
def classify(
    fit: FitLike,
    table: TableLike,
    **reading: Any,
) -> pd.DataFrame:
    """One row for each child in `table`: the visits used, the likeliest cluster, and each one's probability.

    The table is read like the fit's own; `reading` overrides that (`id`, `age`, `age_unit` and so on).
    """
    result, parts = open_strata(fit, ClusterResult, "cluster")
    first = next(iter(parts.values()))
    if not first.people_arrays:
        raise InputError("The fit lacks its people/ folder, which holds the draws that classifying needs.")
    if not result.sound:
        log.warning("The fit failed its diagnostics, so do not rely on these probabilities.")

    fitted = Selection(**result.info["selection"])
    selection = fitted.for_new_table(**reading)
    outcome = Outcome(**first.info["outcome"])
    sex = [outcome.sex] if outcome.sex else []
    visits = load_visits(table, selection, outcomes=[outcome.column], optional_labels=sex)
    fitted_ids = pd.concat([part.people["clusters"]["id"] for part in parts.values()])
    log.info(matched_ids(visits.ids, pd.Index(fitted_ids), "the fit"))
    strata = visits.strata() if selection.by else {"": visits}
    if unknown := sorted(set(strata) - set(parts)):
        raise InputError(
            f"{visits.source}: {selection.by} {unknown[0]!r} was not fitted; only {', '.join(parts)}."
        )

    with stage("Classifying"):
        found = {level: classify_visits(parts[level], rows, fitted) for level, rows in strata.items()}
    children = found.get("") if selection.by is None else None
    if children is None:
        children = pd.concat(found, names=["stratum"]).reset_index("stratum").reset_index(drop=True)
    return children


def classify_visits(fit: ClusterResult, visits: Visits, fitted: Selection) -> pd.DataFrame:
    from auxo.clusters.mixtures import Mixtures  # numba is slow to import, and bad input should not wait

    mixtures = Mixtures(*(fit.people_arrays[f"mixture_{name}"] for name in Mixtures._fields))
    scale = fit.scale
    saved = fit.tables.get("reference")
    # A table that names no rule was fitted by the plain one.
    reference = None if saved is None else load_reference(saved, None, None if "rule" in saved else "plain")
    values, unusable = Outcome(**fit.info["outcome"]).read(visits, reference, as_fitted=True)
    time = scale.time(visits.years.to_numpy() * fitted.units_per_year)
    outside = f"age outside the fitted {scale.first_age:g} to {scale.last_age:g} {fitted.age_unit}"
    unusable[outside] = pd.Series(np.abs(time - 0.5) > 0.5 + MARGIN)
    used = np.ones(len(visits), dtype=bool)
    left_out = Counter(visits.excluded["reason"])
    for reason, rows in unusable.items():
        left_out[reason] += int((used & rows.to_numpy()).sum())
        used &= ~rows.to_numpy()
    for reason, count in left_out.items():
        if count:
            log.warning("Left out %s rows: %s.", f"{count:,}", reason)

    ids = in_natural_order(visits.ids.union(pd.Index(visits.excluded["id"].dropna().unique())))
    owner = ids.get_indexer(pd.Index(visits.id[used]))
    probabilities = np.tile(mixtures.shares(), (len(ids), 1))
    if used.any():
        measured, child = np.unique(owner, return_inverse=True)
        standard = scale.standardise(values.to_numpy()[used], time[used])
        probabilities[measured] = mixtures.probabilities(child, time[used], standard, fit.info["fixed_knots"])
    counts, unsettled = np.bincount(owner, minlength=len(ids)), np.isnan(probabilities[:, 0])
    likeliest = probabilities.argmax(axis=1) + 1
    is_new = likeliest == probabilities.shape[1]
    notes = {
        "no usable visit: these are the cohort's shares": counts == 0,
        "the knots could not be integrated accurately": unsettled,
        "unlike every cluster": is_new,
    }
    names = [*map(str, range(1, probabilities.shape[1])), "new"]
    return pd.DataFrame(
        {
            "id": ids,
            "visits": counts,
            "cluster": pd.Series(likeliest, dtype="Int64").mask(unsettled | is_new),
            **{f"probability_{name}": column for name, column in zip(names, probabilities.T, strict=True)},
            "note": np.select(list(notes.values()), list(notes), ""),
        }
    )
