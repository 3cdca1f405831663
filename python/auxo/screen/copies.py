"""Values carried forward: the same as at the visit before, where chance would hardly give that."""

import numpy as np
import pandas as pd

from auxo.screen.cohort import Cohort, Line, Track, bins_of

# The cohort's growth between two visits, in SDs of a person's.
LITTLE_GROWTH, SOME_GROWTH, CLEAR_GROWTH = 0.5, 1.5, 3.0
NEGLIGIBLE_CHANCE = 5e-4
HABIT = 0.03  # a share of ties this far above chance shows that the source carries values forward
# Where more steps than this are ties, that is how the thing is measured, as when adults report their weight.
COMMON = 0.07
AMONG_COPIES, BY_CHANCE, WHERE_COMMON = 1.7, 4.0, 1.5  # surprises, and the factor on them at such ages


def copies_despite_growth(track: Track, sample: Track, cohort: Cohort) -> np.ndarray:
    """The ties at ages when everyone grows. Where the source makes a habit of copies, less growth will do."""
    copied = track.tied.copy()
    if not copied.any():
        return copied
    later = np.flatnonzero(sample.follows)
    growth, chance = _chance_of_tie(sample, later, cohort)
    growing = growth > SOME_GROWTH
    excess = (sample.tied[later] - 2 * chance)[growing].sum() / (growing.sum() + 100)
    growth, chance = _chance_of_tie(track, np.flatnonzero(copied), cohort)
    by_habit = (excess > HABIT) & (growth > SOME_GROWTH) & (chance < excess / 4)
    clear = (growth > CLEAR_GROWTH) & (chance < NEGLIGIBLE_CHANCE)
    copied[track.tied] = by_habit | clear & _goes_on(track, np.flatnonzero(track.tied), cohort)
    return copied


def copies_out_of_line(
    track: Track, sample: Track, cohort: Cohort, sound: np.ndarray, caution: float
) -> np.ndarray:
    """The ties among the `sound` rows that the person's other sound visits would not lead one to expect."""
    candidates = track.tied & sound
    if not candidates.any():
        return candidates
    rows = sound & track.people_with(candidates)
    own, tied = track[rows], candidates[rows]
    ties = np.flatnonzero(tied)
    surprise = np.abs(cohort.surprise(own, cohort.forecast(own, cohort.level(own), ~tied)))[ties]
    limit = caution * _surprise_of_copies(sample, cohort.resolution)(own.age[ties])
    may_have_stopped = (_chance_of_tie(own, ties, cohort)[0] > LITTLE_GROWTH) & ~_goes_on(own, ties, cohort)
    candidates[candidates] = (surprise > limit) & ~may_have_stopped
    return candidates


def _surprise_of_copies(sample: Track, resolution: float) -> Line:
    """By age, the surprise past which a tie is a copy. It is lower if ties outnumber near ties."""
    ages, tied = sample.age[sample.follows], sample.tied[sample.follows]
    if not tied.any():
        return Line(np.zeros(1), np.array([BY_CHANCE]))
    digits = np.abs(sample.change[sample.follows]) / resolution
    by_chance = max(((digits > 0.5) & (digits < 5.5)).sum() / 10, 0.65 * (np.round(digits) == 1).sum())
    limit = AMONG_COPIES if tied.sum() > by_chance + 4 * np.sqrt(by_chance + 1) else BY_CHANCE
    bins = pd.DataFrame({"age": ages, "tied": tied}).groupby(bins_of(ages, 200, 8)).mean()
    return Line(bins["age"].to_numpy(), limit * np.where(bins["tied"] > COMMON, WHERE_COMMON, 1))


def _goes_on(track: Track, ties: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Whether the person catches up after each tie, unlike one who has stopped growing.

    At the end of a record, or of a run of ties, it is enough that they grew before it.
    """
    rows = np.clip(ties[:, None] + [-2, -1, 0, 1], 0, len(track) - 1)
    expected = np.diff(cohort.curve(track.age[rows]), axis=1)
    own = np.diff(cohort.scaled(track.value[rows]), axis=1)
    known = (np.diff(track.person[rows], axis=1) == 0) & (own != 0)
    direction = np.sign(expected[:, 1:2])
    ahead = direction * (own - [0.7, 0, 1] * expected) > 0
    return np.where(known[:, 2], ahead[:, 2], known[:, 0] & ahead[:, 0])


def _chance_of_tie(track: Track, later: np.ndarray, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """The cohort's growth since the visit before, and the chance that a person's rounds to none."""
    pairs = track[np.column_stack([later - 1, later]).ravel()]
    sd = cohort.step_sd(pairs)[1::2]
    growth = np.abs(np.diff(cohort.curve(pairs.age))[::2]) / sd
    density = np.exp(-(growth**2) / 2) / (np.sqrt(2 * np.pi) * sd)
    return growth, np.minimum(density * cohort.rounding(pairs.value[::2]), 1)
