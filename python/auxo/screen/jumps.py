"""Which of a person's visits disagree with the rest, and which form a steep but steady course."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from auxo.screen.cohort import Cohort, Track

MOST_ROUNDS = 30

type Rule = Callable[[Track], np.ndarray]


def trusted_visits(track: Track, scales: Sequence[Cohort], trusted: np.ndarray, limit: float) -> np.ndarray:
    """The trusted visits that are left once no surprise beside a jump passes `limit`."""

    def in_conflict(own: Track) -> np.ndarray:
        surprise = scales[0].surprise(own, scales[0].forecast(own, scales[0].level(own)))
        odd = (np.abs(surprise) > limit) & _beside_jump(own, scales)
        return odd | np.roll(odd, 1) & own.follows | np.roll(odd & own.follows, -1)

    return _settled(track, scales[0], trusted, in_conflict)


def impossible_steps(track: Track, cohort: Cohort, trusted: np.ndarray, impossible: Rule) -> np.ndarray:
    """The visits to blame for the steps that the rule marks by their later visit."""

    def in_conflict(own: Track) -> np.ndarray:
        later = impossible(own) & own.follows
        return later | np.roll(later, -1)

    # With little allowed for noise, the visit that would need the fastest growth takes the blame.
    return trusted & ~_settled(track, replace(cohort, noise=cohort.noise / 20), trusted, in_conflict)


def _settled(track: Track, cohort: Cohort, trusted: np.ndarray, in_conflict: Rule) -> np.ndarray:
    """Of each person's visits in conflict, set aside the least likely, again and again."""
    trusted, rows = trusted.copy(), np.flatnonzero(trusted)
    for _ in range(MOST_ROUNDS):
        own = track[rows]
        if not len(rows) or not (odd := in_conflict(own)).any():
            break
        involved = own.people_with(odd)
        own, rows, odd = own[involved], rows[involved], odd[involved]
        levels = cohort.level(own)
        mean, variance = cohort.forecast(own, levels)
        # Two gross errors in a row agree with each other, so distance from the person's median counts too.
        # The cohort's curve is one more visit in that median, which settles a tie.
        people = own.person[~own.follows]
        usual = pd.Series(np.append(levels, 0 * people)).groupby(np.append(own.person, people))
        apart = np.abs(levels - usual.transform("median").to_numpy()[: len(own)])
        oddness = np.abs(levels - mean) / np.sqrt(variance) * np.maximum(apart / 4, 1)
        trusted[pd.Series(oddness[odd], rows[odd]).groupby(own.person[odd]).idxmax()] = False
        rows = rows[trusted[rows]]
    return trusted


def on_steady_course(track: Track, scales: Sequence[Cohort]) -> np.ndarray:
    """The rows of people who leave the cohort by two large steps in a row, as no slip would make them."""
    steady = np.zeros(len(track), dtype=bool)
    for cohort in scales:
        sizes, continues, is_continued = _steps(track, cohort)
        steady |= (sizes > 3.5) & continues & np.roll((sizes > 3.5) & is_continued, 1)
    return track.people_with(steady)


def _beside_jump(track: Track, scales: Sequence[Cohort]) -> np.ndarray:
    steps = [_steps(track, cohort) for cohort in scales]
    jumps = (steps[0][0] > 2) & ~np.any([before | after for _, before, after in steps], axis=0)
    return jumps | np.roll(jumps, -1)


def _steps(track: Track, cohort: Cohort) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step's size in SDs, and whether the step before it, and the one after, go the same way as fast."""
    steps = np.diff(cohort.residual(track), prepend=0) * track.follows
    slopes = steps / np.maximum(track.gap, 1e-9)
    with np.errstate(divide="ignore", invalid="ignore"):
        before, after = (
            (np.roll(slopes, by) / slopes > 0.4) & (np.roll(steps, by) / steps > 0.15) for by in (1, -1)
        )
    return np.abs(steps) / cohort.step_sd(track), before, after
