"""Ids that hold several people or measures: their values zigzag between series that some column names."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auxo.errors import InputError
from auxo.screen.cohort import Track
from auxo.tables import Table
from auxo.tables.header import name_key
from auxo.tables.table import MISSING_LABELS

MOST_ROWS = 6000
FEWEST_SWITCHES, FEW_LEVELS = 8, 10
CHEAP_TO_REREAD = 20_000  # rows


def check_one_series_each(
    table: Table, rows: pd.Index, track: Track, outcome: str, ids: list[str], used: Collection[str]
) -> None:
    """Stop where an id's values differ far more across the levels of an unused column than within them."""
    chosen = track.sampled_rows(MOST_ROWS)
    track, rows = track[chosen], rows[chosen]
    if track.follows.sum() < FEWEST_SWITCHES:
        return
    track = Track(track.person, track.age, np.log(track.value) if track.value.min() > 0 else track.value)
    # The file's order tells series apart too: one block after another, or by turns at each age.
    filed = pd.DataFrame({"person": track.person, "age": track.age}, rows).sort_index()
    blocks = (filed.groupby("person")["age"].diff() < 0).groupby(filed["person"]).cumsum()
    turns = filed.groupby(["person", "age"]).cumcount()
    unnamed = max(_mixed_people(track, order[rows].to_numpy()) for order in (blocks, turns))
    cells = (table.whole() if unnamed or len(table.cells) < CHEAP_TO_REREAD else table).cells.loc[rows]
    skipped, splits = {name_key(name) for name in used}, []
    for name, column in cells.items():
        if name_key(name) not in skipped:
            codes, levels = pd.factorize(column.astype("str") if column.dtype == object else column)
            known = (codes >= 0) & ~column.isin(MISSING_LABELS).to_numpy()
            if 1 < len(levels) < known.sum() / 2 and (people := _mixed_people(track[known], codes[known])):
                splits.append((people, len(levels), str(name).strip()))
    if not splits and not unnamed:
        return
    start = f"{table.source}: ids hold several separate series of {outcome!r}"
    end = "If they are one person's, give --keep-suspect."
    if not splits:
        raise InputError(
            f"{start}, as when ids restart at each site or one column holds several measures. Add the column "
            f"that tells them apart, and name it with a second --id or with --measure-column. {end}"
        )
    most = max(splits)[0]
    _, name = min((levels, name) for people, levels, name in splits if people >= 0.9 * most)
    as_ids = " ".join(f"--id {column}" for column in [name, *ids])
    raise InputError(
        f"{start}, one for each {name!r}. If these are different people, give {as_ids}. If they are "
        f"different measures, give --measure-column {name} --value-column {outcome}, and name the measure "
        f"where you named {outcome}. {end}"
    )


def _mixed_people(track: Track, levels: np.ndarray) -> int:
    """The number of people in whom these levels separate series that overlap in age, or 0."""
    switches = track.follows & (np.diff(levels, prepend=0) != 0)
    if switches.sum() < FEWEST_SWITCHES:
        return 0
    _, series, sizes = np.unique(
        track.person * (levels.max() + 1) + levels, return_inverse=True, return_counts=True
    )
    # A series of two visits counts only where most people have one.
    for least in (2, 3):
        long = sizes[series] >= np.maximum(least, np.bincount(track.person)[track.person] / 12)
        parts = np.bincount(track.person, long / sizes[series]).round()
        mixed = (parts > 1) & (np.bincount(track.person, switches) >= parts)
        mixed &= np.bincount(track.person, long) >= 0.75 * np.bincount(track.person)
        if mixed.sum() > (~track.follows).sum() / 2:
            break
    rows = mixed[track.person] & long
    track, levels, series = track[rows], levels[rows], series[rows]
    switches = track.follows & (np.diff(series, prepend=0) != 0)
    # Stages that follow one another, with a slip here and there, do not overlap.
    if switches.sum() < max(FEWEST_SWITCHES, 1.5 * (len(np.unique(series)) - mixed.sum())):
        return 0

    few = len(np.unique(levels)) <= FEW_LEVELS
    kinds = levels if few else np.zeros_like(levels)
    # A level's own effect, as of a treatment, is no mixture, unless both levels are seen at one age.
    together = (track.gap[switches] == 0).mean() > 0.5
    residuals = _detrended(track, np.zeros_like(levels) if together else kinds)
    order = np.argsort(series, kind="stable")
    inside = np.diff(series[order]) == 0
    steps = pd.Series(np.abs(np.diff(residuals[order]))[inside])
    within = steps.groupby(kinds[order][1:][inside]).agg(_usual_size).max()
    across = _usual_size(np.abs(np.diff(residuals, prepend=0))[switches])
    # A third more, and three standard errors on top.
    return int(mixed.sum()) if across > np.exp(0.3 + 3.3 / np.sqrt(switches.sum())) * within > 0 else 0


def _usual_size(steps: ArrayLike) -> float:
    sizes = np.asarray(steps)
    return float(np.minimum(sizes, np.quantile(sizes, 0.8)).mean())


def _detrended(track: Track, kinds: np.ndarray) -> np.ndarray:
    ranks = np.searchsorted(np.sort(track.age), track.age) / len(track) - 0.5
    residuals = track.value.copy()
    for kind in np.unique(kinds):
        own = kinds == kind
        powers = np.vander(ranks[own], int(np.clip(own.sum() // 8, 2, 5)))
        residuals[own] -= powers @ np.linalg.lstsq(powers, residuals[own])[0]
    return residuals
