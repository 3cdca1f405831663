"""From a table to a result: read and check, sample, summarise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auxo.arguments import as_list, check_seed, check_whole_number
from auxo.clusters.outcome import (
    MAX_KNOTS,
    Outcome,
    Scale,
    check_reference_suits,
    check_variation,
    choose_knots,
)
from auxo.clusters.profiles import per_child, profile_table
from auxo.errors import InputError
from auxo.identity import check_same_spelling, read_ids
from auxo.lms import Reference, load_reference
from auxo.lms.measures import likest_measure
from auxo.output.entry import writes_result
from auxo.progress import log, stage
from auxo.result import Result, fit_strata
from auxo.screen.codes import coded_labels, missing_codes
from auxo.tables import Table, read_table
from auxo.tables.read import TableLike
from auxo.typical import measure_named
from auxo.visits import Selection, Visits, load_visits, without_summaries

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
    lms: TableLike | Sequence[TableLike] | None = None,
    lms_measure: str | None = None,
    lms_rule: str | None = None,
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
    if lms is None and (male is not None or lms_rule is not None):
        raise InputError("--male and --lms-rule say how to use an LMS table, and --lms gives none.")

    with stage("Reading the table"):
        selection = Selection(**reading)
        reference = None if lms is None else load_reference(lms, lms_measure, lms_rule)
        sex_column = [] if lms is None else [sex]
        read = selection.read(table, [outcome, *sex_column, *(describe if children is None else [])])
        visits = load_visits(
            read, selection, outcomes=[outcome], numbers=[outcome], optional_labels=sex_column
        )
        if lms is not None and reference is not None:
            likely = measure_named(outcome) or likest_measure(visits.columns[outcome], visits.years, np.inf)
            if lms_measure is None and likely and likely != reference.measure:
                reference = load_reference(lms, None, lms_rule, likely=likely)
            if not selection.keep_suspect:
                check_reference_suits(reference, visits, outcome, declared=lms_measure is not None)
        measure = measure_named(lms_measure or "") or ""
        if reference:
            measured = Outcome(outcome, True, sex, male)
        else:
            measured = Outcome(outcome, z_score, measure=measure, rule="who" if measure else "plain")
        values, unusable = measured.read(visits, reference)
        for reason, rows in unusable.items():
            visits = visits.exclude(rows, reason)
        described = _described(read, children, children_id, describe, visits)

    def prepare(rows: Visits) -> Study:
        own, count = values[rows.id.index], choose_knots(rows, knots)
        scale = Scale.learn(rows.age.to_numpy(), own.to_numpy(), count, measured.z_score)
        check_variation(rows, own, scale, outcome)
        return Study(rows, own, measured, scale, count, fixed_knots)

    def fit_one(rows: Visits) -> Result:
        return fit_study(prepare(rows), reference, described, max_sweeps, seed)

    return fit_strata(visits, fit_one, check=prepare)


def _described(
    table: Table, children: TableLike | None, children_id: str | None, names: list[str], visits: Visits
) -> list[pd.Series]:
    """Each child's values of these columns, from the table of children or else from that of the visits."""
    keys, check = visits.selection.id_columns, not visits.selection.keep_suspect
    if children is not None:
        keys = as_list(children_id or keys)
        table = read_table(children, [*keys, *names], if_present=())
    if not names:
        return []
    table = without_summaries(table, replace(visits.selection, id=keys))[0]
    owners, key = read_ids(table, keys, check=check), "/".join(keys)
    if check:
        check_same_spelling(pd.Index(owners.dropna().unique()), visits.ids, table.source, "the visits")
    table = replace(table, cells=table.cells.assign(**{key: owners})) if keys[1:] else table
    described = [per_child(table, key, name, visits.ids) for name in names]
    return [
        _without_codes(values, table.meanings(str(values.name))) if check else values for values in described
    ]


def _without_codes(values: pd.Series, meanings: dict[Any, str]) -> pd.Series:
    """A code for missing would move a cluster's mean. The child stays, since no model uses the column."""
    is_number = values.dtype == float
    codes = (
        missing_codes(values.dropna().to_numpy(), meanings) if is_number else coded_labels(values, meanings)
    )
    if (coded := values.isin(codes)).any():
        log.warning(
            f"Children whose {values.name} is a code for missing, and is not described: {coded.sum():,}."
        )
    return values.mask(coded)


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
            result.tables["sexes"] = study.outcome.count_sexes(study.visits)
        if study.outcome.z_score:
            flagged = not study.visits.selection.keep_suspect
            result.info["z_scores"] = study.outcome.in_words(reference, flagged=flagged)
    return result
