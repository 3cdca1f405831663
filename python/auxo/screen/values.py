"""A column's values that cannot be measurements, judged by the person's other visits and the cohort."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from auxo.screen.codes import looks_like_code
from auxo.screen.cohort import Cohort, Forecast, Track, main_body
from auxo.screen.copies import copies_despite_growth, copies_out_of_line
from auxo.screen.findings import widened
from auxo.screen.habits import repeated_codes, repeated_slips
from auxo.screen.jumps import impossible_steps, on_steady_course, trusted_visits

# Reasons, with a place for the column's name.
SLIPPED, OTHER_UNIT = "{} looks like a slipped decimal", "{} looks like another unit"
CODE, COPY = "{} is a code for missing", "{} is carried forward"
CONFLICT, REMOTE = "impossible jump in {}", "{} is far from everyone's at that age"
UNUSUAL = "{} is unusual for the person or the age"

TENS = [10.0**power for power in (-3, -2, -1, 1, 2, 3)]
UNITS = [factor**power for factor in (2.54, 2.20462, 100 / 2.54) for power in (-1, 1)]  # inches and pounds
FEWEST_ROWS, FEWEST_PEOPLE, FEWEST_DISTINCT = 30, 5, 10
UNSURE_ROWS, UNSURE_PEOPLE = 40, 6  # a cohort this small needs twice the evidence
# In SDs. A value is set aside, is an error if a slip explains it, or is an error whatever the cause.
DOUBTFUL, EXPLAINED, UNEXPLAINED = 4.5, 5.5, 7.0
FITS = 3.5  # a slip explains a value if undoing it comes this close
# Levels that show a slip with no other visit to compare. A true extreme can be twice the cohort's value.
REMOTE_TENS, REMOTE_UNITS = 7.0, 14.0
TRACKING = 0.3  # with less noise than this, visits close in time correlate at over 0.74
MOSTLY_STILL = 0.5  # with this share of ties, a column changes in steps, like years of schooling
# A length grows, varies by under this share among people of one age, and never falls by this share.
LENGTH_SPREAD, LENGTH_FALL = 0.07, 0.03

type Faults = dict[str, np.ndarray]


def judge(track: Track, *, copies: bool) -> Faults:
    """Masks by reason. All but UNUSUAL are errors. With `copies`, a value carried forward is one too."""
    if ends := _floor_and_ceiling(track.value[track.sampled_rows()]):
        inside = ~np.isin(track.value, ends)
        return _widened(_judge(track[inside], copies), inside) if inside.any() else {}
    return _judge(track, copies)


def judge_traits(values: np.ndarray) -> Faults:
    """For a column with one value per person, in which only a slip is an error."""
    found = judge(Track(np.arange(len(values)), np.zeros(len(values)), values), copies=False)
    remote = found.pop(REMOTE, False) | found.pop(CODE, False)
    return found | {UNUSUAL: found[UNUSUAL] | remote} if UNUSUAL in found else found


def _floor_and_ceiling(values: np.ndarray) -> list[float]:
    """The ends of a scale, at which people pile up or to which they may jump. They are never errors."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    is_score = low >= 0 and high <= 100 and (values == np.round(values)).mean() > 0.98
    piled = [end for end in (low, high) if (values == end).sum() >= max(5, 0.02 * len(values))]
    ends = [end for end in piled if min((values < end).mean(), (values > end).mean()) < 0.015]
    return [*ends, *[0.0] * bool(is_score and values.min() <= 0)]


def _widened(faults: Faults, rows: np.ndarray) -> Faults:
    return {reason: widened(mask, rows) for reason, mask in faults.items()}


def _any(faults: Faults) -> np.ndarray:
    return np.logical_or.reduce(list(faults.values()))


def _first_reason(faults: Faults) -> Faults:
    taken = np.logical_or.accumulate(list(faults.values()))
    return {
        reason: mask & ~taken[at - 1] if at else mask.copy()
        for at, (reason, mask) in enumerate(faults.items())
    }


def _judge(track: Track, copies: bool) -> Faults:
    sample = track[track.sampled_rows()]
    plain = ~looks_like_code(sample.value)
    sample = sample[plain] if plain.any() else sample
    distinct = np.unique(sample.value)
    if len(sample) < FEWEST_ROWS or (~sample.follows).sum() < FEWEST_PEOPLE:
        return {SLIPPED: _slips_without_cohort(track)}
    if len(distinct) < FEWEST_DISTINCT:
        return {}
    screen = _Screen(sample, float(np.quantile(np.diff(distinct), 0.1)))
    cohort, none = screen.cohort, np.zeros(len(track), dtype=bool)
    copies = copies and sample.tied.sum() < MOSTLY_STILL * sample.follows.sum()
    copied = copies_despite_growth(track, sample, cohort) if copies else none
    levels = cohort.level(track)
    size = np.abs(cohort.surprise(track, cohort.forecast(track, levels), levels))
    rows = track.people_with((size > DOUBTFUL) | (np.abs(levels) > REMOTE_TENS) | screen.falls(track))
    found = _widened(screen.faults(track[rows], copied[rows]), rows) if rows.any() else {}
    unusual, found[COPY] = found.pop(UNUSUAL, none), copied
    if rows.any():
        found[CODE] |= repeated_codes(track, cohort, _any(found))
    for reason, factors in [(SLIPPED, TENS), (OTHER_UNIT, UNITS)] * screen.positive:
        if found.get(reason, none).any():
            found[reason] |= repeated_slips(track, cohort, _any(found), factors)
    if copies:
        tied_jumps = found.get(CONFLICT, none) & track.tied
        found[COPY] = (
            copied | tied_jumps | copies_out_of_line(track, sample, cohort, ~_any(found), screen.caution)
        )
        found[CONFLICT] = found.get(CONFLICT, none) & ~tied_jumps
    return found | {UNUSUAL: unusual & ~_any(found)}


def _slips_without_cohort(track: Track) -> np.ndarray:
    """A value a power of ten from the person's others, which agree with each other."""
    values = pd.Series(track.value).where(track.value > 0)
    people = values.groupby(track.person)
    ratio = values / people.transform("median")
    off, near = (ratio > 6) | (ratio < 1 / 6), ratio.between(2 / 3, 1.5)
    return (
        off & (off | near).groupby(track.person).transform("all") & (people.transform("count") > 2)
    ).to_numpy()


@dataclass(frozen=True)
class _Screen:
    sample: Track
    resolution: float

    @cached_property
    def positive(self) -> bool:
        return bool((self.sample.value > 0).mean() > 0.95)

    @cached_property
    def caution(self) -> float:
        return 1 + max(UNSURE_ROWS / len(self.sample), UNSURE_PEOPLE / int((~self.sample.follows).sum()))

    @cached_property
    def learned(self) -> Track:
        """The rows to learn from. Copies would pass for children who do not grow."""
        return main_body(self.sample[~self.sample.tied])

    @cached_property
    def plain(self) -> Cohort:
        return Cohort.learn(self.learned, False, self.resolution)

    @cached_property
    def cohort(self) -> Cohort:
        """On the log scale, unless that would give the values a long lower tail."""
        if self.positive:
            logged = Cohort.learn(self.learned, True, self.resolution)
            low, high = np.quantile(logged.level(self.learned), [0.1, 0.9])
            if -low < 1.4 * high:
                return logged
        return self.plain

    @property
    def scales(self) -> list[Cohort]:
        return [self.cohort, self.plain] if self.cohort.log else [self.plain]

    @cached_property
    def limit(self) -> float:
        """The surprise that no true value reaches, which is larger where the tails are long."""
        track, cohort = self.learned, self.cohort
        levels, trusted = cohort.level(track), np.ones(len(track), dtype=bool)
        rows = track.people_with(np.abs(cohort.surprise(track, cohort.forecast(track, levels))) > UNEXPLAINED)
        trusted[rows] = trusted_visits(track[rows], self.scales, trusted[rows], UNEXPLAINED)
        sizes = np.abs(cohort.surprise(track, cohort.forecast(track, levels, trusted)))[trusted]
        usual, rare = np.quantile(sizes, [0.8, 0.975])
        return max(UNEXPLAINED, rare * (rare / max(usual, 1)) ** 2.3)

    @cached_property
    def is_length(self) -> bool:
        ages, curve = self.plain.curve
        spread = self.plain.spread(ages)
        grows = curve[-1] - curve[0] > 3 * np.median(spread)
        return bool(self.positive and grows and np.median(spread / np.maximum(curve, 1e-12)) < LENGTH_SPREAD)

    def faults(self, track: Track, copied: np.ndarray) -> Faults:
        """For the rows of people who have a surprising value. Each row has one reason at most."""
        levels = self.cohort.level(track)
        tens, units = self._remote_slips(track, levels / self.caution)
        trusted = trusted_visits(track, self.scales, ~(tens | units | copied), DOUBTFUL)
        forecast = self.cohort.forecast(track, levels, trusted)
        compared, sizes = forecast.variance < 1, [self._size(scale, track, trusted) for scale in self.scales]
        # A value must stand out on both scales, so that neither tail of a skewed measure passes for an error.
        size, on_both = sizes[0], np.min(sizes, axis=0)
        doubted = (~trusted | ~compared) & (on_both > DOUBTFUL)
        likely = doubted & (
            size > np.maximum(EXPLAINED, np.where(np.abs(levels) > DOUBTFUL, 0.45, 0.55) * self.limit)
        )
        # Inches and pounds measure bodies, whose sizes track. A laboratory value can truly double.
        in_unit = likely & (self.cohort.noise < TRACKING or size > self.limit)
        errors = _first_reason(
            {
                COPY: copied,
                CODE: (likely | tens | units) & looks_like_code(track.value),
                SLIPPED: tens | likely & self._explained(track, forecast, TENS, 0.6),
                OTHER_UNIT: units | in_unit & self._explained(track, forecast, UNITS, 0.25),
            }
        )
        left = ~_any(errors)
        # Two visits in a row that agree with each other show a change in the person.
        pair = track.follows & left & ~trusted & np.roll(left & ~trusted, 1)
        pair &= np.abs(np.diff(levels, prepend=0)) < np.abs(levels - forecast.mean) / 2
        is_change = (pair | np.roll(pair, -1)) & (on_both < 4 * self.limit)
        errors[CONFLICT] = compared & doubted & (size > self.limit) & ~is_change
        kept = ~_any(errors)
        shrunk = impossible_steps(track, self.cohort, kept, self.falls)
        # Only a lone visit, since a lasting decline would show that this is no length.
        inner = track.follows & np.roll(track.follows, -1)
        lone = np.bincount(track.person, shrunk)[track.person] == 1
        errors[CONFLICT] |= (
            shrunk
            & lone
            & (
                inner
                | (size > EXPLAINED)
                | (np.roll(-track.change * track.follows, -1) > 3 * LENGTH_FALL * track.value)
            )
        )
        remote = np.min([np.abs(scale.level(track)) for scale in self.scales], axis=0) > REMOTE_TENS
        return _first_reason(
            errors
            | {
                REMOTE: ~compared & (on_both > 2 * self.limit) & ~on_steady_course(track, self.scales),
                UNUSUAL: doubted & (size > EXPLAINED) | remote,
            }
        )

    def _remote_slips(self, track: Track, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slips that the cohort alone shows, which may be all of a person's values."""
        factors = np.array([1, *TENS, *UNITS] if self.positive else [1])
        undone = np.abs([self.cohort.level(replace(track, value=track.value * f)) for f in factors])
        if self.positive:  # inches and pounds are alike, so a person gets the one that suits all their rows
            in_units = undone[1 + len(TENS) :]
            misfit = [np.bincount(track.person, np.minimum(row, REMOTE_TENS)) for row in in_units]
            others = np.arange(len(UNITS))[:, None] != np.argmin(misfit, axis=0)[track.person]
            in_units[others | (np.abs(levels) < REMOTE_UNITS)] = np.inf
        best = np.where((np.abs(levels) > REMOTE_TENS) & (track.value > 0), undone.argmin(axis=0), 0)
        # Undoing the slips must leave an ordinary person. Anyone else is extreme, and has not slipped.
        mended = replace(track, value=track.value * factors[best])
        after = self.cohort.level(mended)
        surprise = self.cohort.surprise(mended, self.cohort.forecast(mended, after), after)
        ordinary = np.maximum(np.abs(after), np.abs(surprise)) < DOUBTFUL
        slipped = (best > 0) & ordinary
        odd = np.bincount(track.person, ~ordinary)[track.person]
        mostly = np.bincount(track.person, slipped)[track.person] > 3 * odd
        throughout = ~track.people_with(best == 0)
        slipped &= (odd == 0) | mostly & (throughout | ~on_steady_course(track, self.scales))
        return slipped & (best <= len(TENS)), slipped & (best > len(TENS))

    def falls(self, track: Track) -> np.ndarray:
        """The visits at which a length is less than before, by more than error of measurement explains."""
        fall = -track.change
        large = track.follows & (fall > LENGTH_FALL * track.value)
        if not large.any() or not self.is_length:
            return np.zeros(len(track), dtype=bool)
        return large & (
            fall > DOUBTFUL * self.cohort.step_sd(track, 0) * (track.value if self.cohort.log else 1)
        )

    def _explained(self, track: Track, forecast: Forecast, factors: list[float], within: float) -> np.ndarray:
        """Whether a factor brings the value near what the person's other visits predict."""
        expected = self.cohort.curve(track.age) + self.cohort.spread(track.age) * forecast.mean
        undone = np.outer(factors, track.value)
        near = np.abs(self.cohort.scaled(undone) - expected) < within * (1 if self.cohort.log else expected)
        fits = [np.abs(self.cohort.surprise(replace(track, value=v), forecast)) < FITS for v in undone]
        return (near & fits).any(axis=0) & (forecast.variance < 1) & self.positive

    def _size(self, cohort: Cohort, track: Track, trusted: np.ndarray) -> np.ndarray:
        """Of each surprise, made smaller in a person whose other visits are erratic too."""
        forecast = cohort.forecast(track, cohort.level(track), trusted)
        surprise = cohort.surprise(track, forecast)
        counted = trusted & (forecast.variance < 1)
        squares = counted * np.minimum(surprise**2, 10**4)
        others = np.bincount(track.person, squares)[track.person] - squares
        count = np.bincount(track.person, counted)[track.person] - counted
        erratic = np.sqrt(np.maximum((3 + others) / (3 + count), 1))
        return np.abs(surprise) / erratic / self.caution
