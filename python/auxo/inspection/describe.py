"""From a table to counts of its people, visits, missing values and suspect values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.arguments import as_list
from auxo.inspection.columns import describe_columns, percentiles_by_age
from auxo.inspection.result import Inspection
from auxo.inspection.review import Review, review
from auxo.output.disclosure import rounded_range
from auxo.output.entry import writes_result
from auxo.result import Result, fit_strata
from auxo.screen.cohort import bins_of
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits

MOST_DRAWN_PEOPLE = 100


@writes_result("inspect")
def inspect(
    table: TableLike,
    *,
    outcome: str | Sequence[str] | None = None,
    height: str | None = None,
    weight: str | None = None,
    height_unit: str | None = None,
    weight_unit: str | None = None,
    **table_options: Any,
) -> Result:
    """Describe a table, as a fit of `outcome`, or a forecast of `height` and `weight`, would screen it.

    The other options are `Selection`'s.
    """
    selection = Selection(**table_options)
    flags = {"height": height, "weight": weight, "height_unit": height_unit, "weight_unit": weight_unit}
    sizes = {flag: value for flag, value in flags.items() if value is not None}
    outcomes = as_list([*as_list(outcome or []), *filter(None, [height, weight])])
    read = selection.read(table, outcomes, others=True)
    if sizes:
        outcomes += [size for size in ("height", "weight") if size not in sizes and read.has(size)]
    reviewed = review(read, selection, as_list(outcomes), sizes)
    result = fit_strata(reviewed.visits, lambda stratum: _describe(stratum, reviewed))
    result.notes += reviewed.notes
    return result


def _describe(visits: Visits, reviewed: Review) -> Inspection:
    suspect, drawn = reviewed.suspect, reviewed.outcomes
    if visits is not reviewed.visits:
        suspect = suspect[suspect["row"].isin(visits.id.index) | suspect["row"].isin(visits.excluded["row"])]
    columns, behind_columns = describe_columns(visits, reviewed.text_cells)
    visit_counts = pd.Series(np.bincount(visits.person)).value_counts().sort_index()
    sample = np.random.default_rng(0).permutation(len(visits.ids))[:MOST_DRAWN_PEOPLE]
    in_sample = np.isin(visits.person, sample)
    long = pd.DataFrame({"id": visits.id[in_sample], "age": visits.age[in_sample]})

    tables = {
        "columns": columns,
        "suspect_counts": suspect.groupby(["verdict", "column", "reason"]).size().reset_index(name="rows"),
        "visits_per_person": pd.DataFrame({"visits": visit_counts.index, "people": visit_counts.to_numpy()}),
    }
    people = {"suspect": suspect, "behind_columns": behind_columns}
    if drawn:
        tables["percentiles"] = pd.concat([_percentiles(visits, name) for name in drawn], ignore_index=True)
        lines = [long.assign(column=name, value=visits.columns[name][in_sample]) for name in drawn]
        people["trajectories"] = pd.concat(lines).dropna().reset_index(drop=True)
    each = np.bincount(visits.person)
    visits_each = {"median": float(np.median(each)), "once": int((each == 1).sum())}
    youngest, oldest = rounded_range(visits.age)
    ages = {"youngest": youngest, "oldest": oldest, "distinct": visits.age.nunique()}
    info = {"ages": ages, "visits": visits_each, "screened": drawn, "as_sizes": reviewed.as_sizes}
    # No model uses the columns, so their levels need no census.
    return Inspection(info=info, tables=tables, people=people).record_visits(replace(visits, columns={}))


def _percentiles(visits: Visits, name: str) -> pd.DataFrame:
    age = visits.age[visits.columns[name].notna()]
    bins = bins_of(age.to_numpy(), most=40) if len(age) else np.empty(0)
    return percentiles_by_age(visits, name, pd.Series(bins, age.index, int))
