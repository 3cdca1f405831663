"""Refusing rows from which the model cannot be estimated, before anything compiles."""

import numpy as np

from auxo.divergence.coding import Coding
from auxo.divergence.options import LINE, SMOOTH, Options
from auxo.errors import InputError
from auxo.visits import Visits

# Two segments with a free corner have four parameters; a straight line with noise needs three ages.
FEWEST_AGES = 4
FEWEST_AGES_WITHOUT_CORNER = 3
WITHOUT_CORNER = {LINE: "a straight line", SMOOTH: "a smooth curve"}
FEWEST_PEOPLE = 5
FEWEST_ROWS_PER_BAND = 10
LARGEST_OFFSET = 1e5  # of the outcome, in its own SDs: sums of squares keep their accuracy up to here


def check_visits(visits: Visits, coding: Coding, options: Options) -> None:
    source, outcome = visits.source, visits.columns[options.outcome]
    ages, what = visits.age.nunique(), WITHOUT_CORNER.get(str(options.model))
    if ages < (needed := FEWEST_AGES_WITHOUT_CORNER if what else FEWEST_AGES):
        remedy = " Try --model smooth." if ages >= FEWEST_AGES_WITHOUT_CORNER else ""
        raise InputError(
            f"{source} has {ages} distinct ages, and {what or 'a change point'} needs at least "
            f"{needed}.{remedy}"
        )
    if len(visits.ids) < FEWEST_PEOPLE:
        raise InputError(
            f"{source} has {len(visits.ids)} people, and the model needs at least {FEWEST_PEOPLE}."
        )
    if not ((np.diff(visits.person) == 0) & (np.diff(visits.age) > 0)).any():
        raise InputError(
            f"{source}: nobody has repeat visits at different ages. Does {visits.selection.id!r} name people?"
        )
    if outcome.nunique() == 1:
        raise InputError(f"{source}: {options.outcome!r} is {outcome.iloc[0]:g} in every row.")
    if (outcome.groupby(visits.person).nunique() == 1).all():
        raise InputError(f"{source}: {options.outcome!r} never changes within a person.")
    if abs(outcome.mean()) > LARGEST_OFFSET * outcome.std():
        raise InputError(f"{source}: {options.outcome!r} hardly varies beside its size; subtract a constant.")
    rows_per_band = np.bincount(
        np.searchsorted(options.variance_breaks, visits.age, side="right"),
        minlength=len(options.variance_breaks) + 1,
    )
    if options.variance_breaks and rows_per_band.min() < FEWEST_ROWS_PER_BAND:
        raise InputError(
            f"--variance-breaks leaves an age range with {rows_per_band.min()} rows, and each needs "
            f"{FEWEST_ROWS_PER_BAND}. The ages run from {coding.first_age:g} to {coding.last_age:g}."
        )
    if options.autocorrelation:
        check_for_autocorrelation(visits, options)


def check_for_autocorrelation(visits: Visits, options: Options) -> None:
    tied = np.flatnonzero((np.diff(visits.person) == 0) & (np.diff(visits.age) == 0))
    if len(tied):
        first, second = sorted(visits.id.index[tied[0] : tied[0] + 2])
        raise InputError(
            f"{visits.source}: rows {first} and {second} give id {visits.id[first]!r} the same age "
            f"({len(tied):,} such pairs in all). With --autocorrelation their noise would have to be equal: "
            "average such rows, or drop the flag."
        )
    for name in options.time_varying:
        if (missing := visits.columns[name].isna()).any():
            raise InputError(
                f"{visits.source}: {name!r} is missing in row {missing.idxmax()}, and --autocorrelation "
                "needs complete time-varying covariates."
            )
