"""A robust picture of how a cohort grows, which says how far a value is from what its neighbours predict.

A value's *level* is its distance from the cohort's curve, in SDs for its age. Its *surprise* is the distance
of that level from the one that the person's previous and next visits predict, in SDs of such distances.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

MOST_ROWS = 12_000  # that the picture is learned from
ROWS_PER_BIN, MOST_BINS, FEWEST_AT_AGE = 50, 24, 4
# Four fifths of a normal lie within 1.28 SDs. A median would be 0 where most values are ties.
SHARE, SHARE_IN_SDS = 0.8, 1.2816


@dataclass(frozen=True)
class Track:
    """The values of one column, in order of person and age."""

    person: np.ndarray
    age: np.ndarray
    value: np.ndarray

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, rows: np.ndarray) -> "Track":
        return Track(self.person[rows], self.age[rows], self.value[rows])

    @cached_property
    def follows(self) -> np.ndarray:
        """Whether the row before is the same person's."""
        return np.diff(self.person, prepend=-1) == 0

    @cached_property
    def gap(self) -> np.ndarray:
        """The time since the row before."""
        return np.diff(self.age, prepend=0)

    @cached_property
    def change(self) -> np.ndarray:
        return np.diff(self.value, prepend=0)

    @cached_property
    def tied(self) -> np.ndarray:
        """Whether the value is that of the person's visit before."""
        return self.follows & (self.change == 0) & (self.gap > 0)

    def people_with(self, rows: np.ndarray) -> np.ndarray:
        """Every row of the people who have one of these rows."""
        return np.bincount(self.person[rows], minlength=self.person[-1] + 1)[self.person] > 0

    def sampled_rows(self, most: int = MOST_ROWS) -> np.ndarray:
        """About `most` rows, of whole people."""
        chosen = np.random.default_rng(0).random(self.person[-1] + 1) < most / len(self)
        chosen[self.person[0]] = True
        return np.flatnonzero(chosen[self.person])


class Line(NamedTuple):
    """A function that is linear between points, and flat beyond them."""

    x: np.ndarray
    y: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.x, self.y)


ONE = Line(np.zeros(1), np.ones(1))


class Forecast(NamedTuple):
    """Of a level, from the person's other visits."""

    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Cohort:
    log: bool
    resolution: float
    curve: Line
    spread: Line
    noise: float = 0.5  # levels a time t apart have the correlation exp(-noise - drift t)
    drift: float = 0.0
    reach: float = np.inf  # past the usual gaps, nothing is known of it, and it is taken as 0
    by_age: Line = ONE  # these two bring the surprises to an SD of 1
    by_variance: Line = ONE

    @classmethod
    def learn(cls, track: Track, log: bool, resolution: float) -> Self:
        cohort = cls(log, resolution, ONE, ONE)
        scaled = cohort.scaled(track.value)
        cohort = replace(cohort, curve=_medians(track.age, scaled))
        basis = _hats(track.age, cohort.curve.x)
        for _ in range(2):
            cohort = cohort._with_spread(track, scaled)._with_better_curve(track, scaled, basis)
        cohort = cohort._with_spread(track, scaled)
        levels = cohort.level(track)
        cohort = cohort._with_correlation(track, levels)
        mean, variance = cohort.forecast(track, levels)
        judged = variance < 1
        if judged.sum() < ROWS_PER_BIN / 2:
            return cohort
        age, variance, errors = track.age[judged], variance[judged], (levels - mean)[judged]
        errors /= np.sqrt(variance)
        by_age = _spreads(age, errors, least=0.3)
        return replace(
            cohort,
            by_age=_wary_at_ends(by_age, age),
            by_variance=_spreads(variance, errors / by_age(age), 0.7, 6),
        )

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, self.resolution / 2)) if self.log else values

    def residual(self, track: Track) -> np.ndarray:
        return self.scaled(track.value) - self.curve(track.age)

    def level(self, track: Track) -> np.ndarray:
        return self.residual(track) / self.spread(track.age)

    def forecast(self, track: Track, levels: np.ndarray, trusted: np.ndarray | None = None) -> Forecast:
        """From the person's nearest trusted visit on each side, by kriging."""
        rows = np.arange(len(track))
        marks = rows if trusted is None else np.where(trusted, rows, -1)
        before = np.append(-1, np.maximum.accumulate(marks)[:-1])
        after = np.append(
            np.minimum.accumulate(np.where(marks < 0, len(rows), marks)[::-1])[-2::-1], len(rows)
        )
        sides = []
        for other in (before, after):
            at = other.clip(0, len(rows) - 1)
            own = (at == other) & (track.person[at] == track.person)
            sides.append((own * self._correlation(track.age[at] - track.age), levels[at]))
        (left, on_left), (right, on_right) = sides
        across = left * right * np.exp(self.noise)
        to_left, to_right = ((a - across * b) / (1 - across**2) for a, b in ((left, right), (right, left)))
        return Forecast(to_left * on_left + to_right * on_right, 1 - to_left * left - to_right * right)

    def surprise(self, track: Track, forecast: Forecast, levels: np.ndarray | None = None) -> np.ndarray:
        factor = np.where(
            forecast.variance < 1, self.by_age(track.age) * self.by_variance(forecast.variance), 1
        )
        levels = self.level(track) if levels is None else levels
        return (levels - forecast.mean) / (np.sqrt(forecast.variance) * factor)

    def step_sd(self, track: Track, gap: float | None = None) -> np.ndarray:
        """Of the change in the residual since the row before, or over a given time."""
        variance = 1 - self._correlation(track.gap if gap is None else np.array(gap))
        return np.sqrt(2 * variance) * self.spread(track.age) * self.by_age(track.age)

    def rounding(self, values: np.ndarray) -> np.ndarray:
        """The size of one step of the last digit, on this scale."""
        return self.resolution / (np.maximum(values, self.resolution) if self.log else np.ones_like(values))

    def _correlation(self, gap: np.ndarray) -> np.ndarray:
        return np.exp(-self.noise - self.drift * np.abs(gap)) * (np.abs(gap) <= self.reach)

    def _with_spread(self, track: Track, scaled: np.ndarray) -> Self:
        residuals = np.maximum(np.abs(scaled - self.curve(track.age)), self.rounding(track.value) / 2)
        ages, spreads = _spreads(track.age, residuals, least=0.1)
        # A ripple in the spread would look like a step in the level of a large child.
        ranks = np.linspace(-1, 1, len(ages))
        smooth = np.polyval(np.polyfit(ranks, np.log(spreads), min(4, len(ages) - 1)), ranks)
        return replace(self, spread=Line(ages, np.exp(smooth)))

    def _with_better_curve(self, track: Track, scaled: np.ndarray, basis: np.ndarray) -> Self:
        """One step of robust regression. People's own changes fix the curve far better than medians do."""
        knots, later = self.curve.x, np.flatnonzero(track.follows)
        residuals, spread = scaled - self.curve(track.age), self.spread(track.age)
        parts = [(basis, residuals, 2 * spread)]
        if len(later) >= ROWS_PER_BIN / 2:
            steps = residuals[later] - residuals[later - 1]
            noise = _spreads(track.age[later], np.maximum(abs(steps), 0.01 * spread[later]), least=0.1)
            parts.append((basis[later] - basis[later - 1], steps, 1.5 * noise(track.age[later])))
        bends = np.diff(np.eye(len(knots)), axis=0) / self.spread(knots[1:])[:, None]
        precision, pull = bends.T @ bends + np.diag(1e-3 / self.spread(knots) ** 2), np.zeros(len(knots))
        for design, errors, sd in parts:
            weighted = design.T / (sd**2 * (1 + (errors / (2 * sd)) ** 2) ** 2)
            precision, pull = precision + weighted @ design, pull + weighted @ errors
        return replace(self, curve=Line(knots, self.curve.y + np.linalg.solve(precision, pull)))

    def _with_correlation(self, track: Track, levels: np.ndarray) -> Self:
        pairs = [(lag, np.flatnonzero(track.person[lag:] == track.person[:-lag])) for lag in (1, 2)]
        gaps = np.concatenate([track.age[at + lag] - track.age[at] for lag, at in pairs])
        if len(gaps) < ROWS_PER_BIN / 2:
            return self
        steps = np.concatenate([levels[at + lag] - levels[at] for lag, at in pairs])
        rounding = np.median(self.rounding(track.value) / self.spread(track.age))
        gaps, sds = _spreads(gaps, np.maximum(np.abs(steps), rounding), least=0.1, most=6)
        decay = -np.log1p(-np.clip(sds**2 / 2, 1e-6, 0.95))
        drift = max(np.polyfit(gaps, decay, 1, w=1 / decay)[0], 0) if len(gaps) > 1 else 0
        noise = max(decay[0] - drift * gaps[0], decay[0] / 3)
        return replace(self, noise=noise, drift=drift, reach=4 * gaps[-1] or np.inf)


def main_body(track: Track) -> Track:
    """Without a large minority far from the rest, such as one site's inches, which would widen every SD."""
    logs = np.log(np.where(track.value > 0, track.value, np.nan))
    if (known := ~np.isnan(logs)).mean() < 0.95:
        return track
    distance = np.abs(logs - _medians(track.age[known], logs[known])(track.age))
    far = distance > max(0.55, 8 * np.nanmedian(distance))
    return track[~far] if far.mean() > 0.03 else track


def bins_of(x: np.ndarray, least_rows: int = ROWS_PER_BIN, most: int = MOST_BINS) -> np.ndarray:
    """Runs of `x` with similar numbers of rows. Equal values share a bin."""
    count = int(np.clip(len(x) // least_rows, 1, most))
    edges = np.unique(np.sort(x)[np.arange(1, count) * len(x) // count])
    return np.searchsorted(edges, x, side="left")


def _hats(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The weight of each knot in a line through them."""
    place = np.interp(x, knots, np.arange(len(knots)))
    return np.maximum(1 - np.abs(place[:, None] - np.arange(len(knots))), 0)


def _quantiles(x: np.ndarray, y: np.ndarray, share: float, least_rows: int, most: int) -> Line:
    bins = bins_of(x, least_rows, most).astype(np.uint8)
    counts = np.bincount(bins)
    if counts[-1] < least_rows / 2 and len(counts) > 1:
        counts = np.append(counts[:-2], counts[-2:].sum())
    groups = np.split(np.argsort(bins, kind="stable"), np.cumsum(counts[counts > 0])[:-1])
    points = [
        (np.sort(x[at])[len(at) // 2], np.sort(y[at])[int(share * (len(at) - 1) + 0.5)]) for at in groups
    ]
    return Line(*np.array(points).T)


def _spreads(x: np.ndarray, errors: np.ndarray, least: float, most: int = 12) -> Line:
    """Robust SDs along `x`, of at least `least` times the overall one."""
    points, sizes = _quantiles(x, np.abs(errors), SHARE, 2 * ROWS_PER_BIN, most)
    return Line(points, np.maximum(sizes, max(least * np.median(sizes), 1e-12)) / SHARE_IN_SDS)


def _medians(age: np.ndarray, values: np.ndarray) -> Line:
    """Through the medians of bins, on to the first and last ages, with more knots where visits are few."""
    ages, medians = _quantiles(age, values, 0.5, int(np.clip(len(age) // 8, 5, ROWS_PER_BIN)), MOST_BINS)
    even = np.linspace(age.min(), age.max(), 9)
    apart = np.abs(even[:, None] - ages).min(axis=1) > np.ptp(age) / 16
    knots = np.unique([even[0], *ages, *even[apart], even[-1]])
    curve = np.interp(knots, ages, medians)
    for end, inner, beyond in [(0, 1, knots < ages[0]), (-1, -2, knots > ages[-1])] * (len(ages) > 1):
        reach = np.clip((knots[beyond] - ages[end]) / (ages[end] - ages[inner]), 0, 1.5)
        curve[beyond] += reach * (medians[end] - medians[inner])
    for at in np.flatnonzero(np.isin(knots, even[apart])):
        if (near := np.abs(age - knots[at]) <= np.ptp(age) / 16).sum() >= FEWEST_AT_AGE:
            curve[at] = np.median(values[near])
    return Line(knots, curve)


def _wary_at_ends(scale: Line, age: np.ndarray) -> Line:
    """Past the last few visits at either end, the curve is a guess, so surprises count for less."""
    first, last = np.sort(age)[[FEWEST_AT_AGE, -1 - FEWEST_AT_AGE]]
    ages = np.unique([age.min(), first, *scale.x, last, age.max()])
    beyond = np.maximum(first - ages, ages - last).clip(0) / (last - first or np.inf)
    return Line(ages, scale(ages) * (1 + 10 * beyond))
