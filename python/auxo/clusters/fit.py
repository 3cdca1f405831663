"""From a table to a result: read and check, sample, summarise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from auxo.arguments import as_list, check_seed, check_whole_number
from auxo.clusters.outcome import MAX_KNOTS, Outcome, Scale, check_variation, choose_knots
from auxo.clusters.profiles import per_child, profile_table
from auxo.errors import InputError
from auxo.identity import check_same_spelling, read_ids
from auxo.lms import Reference, load_reference
from auxo.output.entry import writes_result
from auxo.progress import stage
from auxo.result import Result, fit_strata
from auxo.tables import read_table
from auxo.tables.read import TableLike
from auxo.visits import Selection, Visits, load_visits

LEAST_SWEEPS = 100


@dataclass(frozen=True)
class Study:
    """Checked input for one fit."""

    visits: Visits
    values: pd.Series
    outcome: Outcome
    scale: Scale
    knots: int
    fixed_knots: bool


@writes_result("cluster")
def cluster(
    table: TableLike,
    *,
    outcome: str,
    z_score: bool = False,
    knots: int | None = None,
    fixed_knots: bool = False,
    lms: TableLike | None = None,
    lms_measure: str = "ht",
    sex: str = "sex",
    male: str | None = None,
    describe: str | Sequence[str] = (),
    children: TableLike | None = None,
    children_id: str | None = None,
    max_sweeps: int | None = None,
    seed: int = 1,
    **reading: Any,
) -> Result:
    """Find clusters of growth. The arguments are named like the flags of `auxo cluster`."""
    describe = as_list(describe)
    check_whole_number("--knots", knots, 0, MAX_KNOTS)
    check_whole_number("--max-sweeps", max_sweeps, LEAST_SWEEPS, 10**9)
    check_seed(seed)
    if children is not None and not describe:
        raise InputError("--children gives columns for --describe, which names none.")
    if male is not None and lms is None:
        raise InputError("--male says how to use an LMS table, and --lms gives none.")

    with stage("Reading the table"):
        selection = Selection(**reading)
        reference = None if lms is None else load_reference(lms, lms_measure)
        measured = Outcome(outcome, True, sex, male) if reference else Outcome(outcome, z_score)
        sex_column = [sex] if reference else []
        read = selection.read(table, [outcome, *sex_column, *(describe if children is None else [])])
        visits = load_visits(
            read, selection, outcomes=[outcome], numbers=[outcome], optional_labels=sex_column
        )
        values, unusable = measured.read(visits, reference)
        for reason, rows in unusable.items():
            visits = visits.exclude(rows, reason)
        keys = as_list(children_id) if children is not None and children_id else selection.id_columns
        source = read if children is None else read_table(children, [*keys, *describe], if_present=())
        owners, key = read_ids(source, keys, check=not selection.keep_suspect), "/".join(keys)
        if not selection.keep_suspect:
            check_same_spelling(pd.Index(owners.dropna().unique()), visits.ids, source.source, "the visits")
        source = replace(source, cells=source.cells.assign(**{key: owners})) if keys[1:] else source
        described = [per_child(source, key, name, visits.ids) for name in describe]

    def prepare(rows: Visits) -> Study:
        own, count = values[rows.id.index], choose_knots(rows, knots)
        scale = Scale.learn(rows.age.to_numpy(), own.to_numpy(), count, measured.z_score)
        check_variation(rows, own, scale, outcome)
        return Study(rows, own, measured, scale, count, fixed_knots)

    def fit_one(rows: Visits) -> Result:
        return fit_study(prepare(rows), reference, described, max_sweeps, seed)

    return fit_strata(visits, fit_one, check=prepare)


def fit_study(
    study: Study, reference: Reference | None, described: list[pd.Series], max_sweeps: int | None, seed: int
) -> Result:
    # numba is slow to import, and bad input should not wait for it.
    from auxo.clusters.gibbs.state import Cohort
    from auxo.clusters.sampling import Sampler, compile_sampler, default_sweeps
    from auxo.clusters.summaries import summarise_run

    compile_sampler()
    with stage("Sampling"):
        time = study.scale.time(study.visits.age.to_numpy())
        cohort = Cohort.from_rows(
            study.visits.person, time, study.scale.standardise(study.values.to_numpy(), time)
        )
        budget = int(max_sweeps or default_sweeps(len(study.visits.ids)))
        run = Sampler(cohort, study.knots, fixed_knots=study.fixed_knots, seed=seed, most_sweeps=budget).run()
    with stage("Summarising the clusters"):
        result = summarise_run(run, study, seed)
        if described:
            result.tables["profiles"] = profile_table(
                described, result.people["clusters"].set_index("id")["cluster"]
            )
        if reference:
            result.tables["reference"] = reference.table()
    return result
