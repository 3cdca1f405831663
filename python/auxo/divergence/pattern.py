"""What draws of the groups' curves say about their differences, whichever model they come from."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from auxo.diagnostics import INTERVAL
from auxo.divergence.ages import Span, within

PARTING, APART, TOGETHER, UNDECIDED = "parting", "apart", "together", "undecided"
CLAIM = 0.975
# A pattern is borderline if another follows from a bar this much lower or higher: for a claim, and for
# the share of draws in which the groups are apart at the youngest age.
OTHER_CLAIMS, OTHER_SHARES = (0.95, 0.99), (0.25, 0.75)
AGE_COLUMNS = ["age", "lower", "upper"]
DIVERGENCE_COLUMNS = ["group", "probability", *AGE_COLUMNS, "model", "pattern"]
PATTERN_TYPES = {
    **dict.fromkeys(["group", "model", "pattern", "borderline_with"], "str"),
    **dict.fromkeys(["probability", *AGE_COLUMNS, "closes_at"], "float"),
}
STRETCH_TYPES = {
    **dict.fromkeys(["group", "model", "direction"], "str"),
    **dict.fromkeys(["first_age", "last_age", "peak_age", "crossed_at"], "float"),
}


def table_of(rows: list[dict], types: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def simultaneous_band(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and half-width of a band that holds 95% of these curves at every age at once."""
    centre, sd = draws.mean(axis=0), draws.std(axis=0)
    scores = np.abs(draws - centre) / np.maximum(sd, 1e-300)
    return centre, np.quantile(scores.max(axis=1, initial=0), 0.95) * sd


def runs_of(values: np.ndarray) -> list[np.ndarray]:
    """The positions of each run of equal values other than zero."""
    runs = np.split(np.arange(len(values)), np.flatnonzero(np.diff(values)) + 1)
    return [run for run in runs if len(run) and values[run[0]]]


@dataclass(frozen=True, eq=False)
class Contrast:
    """One group minus the reference, at the ages where both are observed. There may be none."""

    ages: np.ndarray
    draws: np.ndarray  # by age
    gap: float

    @cached_property
    def beyond(self) -> np.ndarray:
        """At each age, the probability of being above the gap, and below minus the gap."""
        return np.array([(self.draws > self.gap).mean(axis=0), (self.draws < -self.gap).mean(axis=0)])

    @property
    def probability(self) -> float:
        return float(self.beyond.max()) if len(self.ages) else np.nan

    def onset(self, claim: float = CLAIM) -> np.ndarray:
        """In each draw, the age at which the first sure stretch beyond the gap began."""
        sure = int((self.beyond.max(axis=0) >= claim).argmax())
        excess = (1, -1)[self.beyond[:, sure].argmax()] * self.draws - self.gap
        inside, position = excess <= 0, np.arange(len(self.ages))
        # The few draws that are still inside the gap at that age leave it later, or never.
        end = np.where(~inside & (position >= sure), position, position[-1]).min(axis=1)
        before = np.where(inside & (position < end[:, None]), position, -1).max(axis=1)
        draw = np.arange(len(excess))
        low, high = excess[draw, before], excess[draw, before + 1]
        share = np.where(high > 0, -low / np.maximum(high - low, 1e-300), 1)
        return np.interp(np.where(before < 0, 0, before + share), position, self.ages)

    def pattern(self, claim: float = CLAIM, share: float = 0.5) -> str:
        if self.probability >= claim:
            return APART if (self.onset(claim) == self.ages[0]).mean() > share else PARTING
        return TOGETHER if self.probability <= 1 - claim else UNDECIDED

    def answer(self) -> dict:
        """A row of pattern.csv."""
        pattern = self.pattern()
        others = (self.pattern(*bars) for bars in product((CLAIM, *OTHER_CLAIMS), OTHER_SHARES))
        row = {
            "pattern": pattern,
            "borderline_with": next((other for other in others if other != pattern), None),
            "probability": self.probability,
        }
        if pattern in (PARTING, APART):
            row |= zip(AGE_COLUMNS, np.quantile(self.onset(), [0.5, *INTERVAL]), strict=True)
            row["closes_at"] = self.closes_at()
        return row

    def stretches(self) -> list[dict]:
        """Where the group is surely higher or lower. Between two stretches, the curves have crossed."""
        rows: list[dict] = []
        for sign, run in self._sure_runs:
            row = {
                "direction": "higher" if sign > 0 else "lower",
                "first_age": self.ages[run[0]],
                "last_age": self.ages[run[-1]],
                "peak_age": self.ages[self._peak(sign, run)],
            }
            if rows:
                row["crossed_at"] = self._crossing(np.flatnonzero(sign * self._median[: run[0]] <= 0)[-1])
            rows.append(row)
        return rows

    def closes_at(self) -> float:
        """The last age that is surely beyond the gap, if the difference then loses most of its size."""
        sign, run = self._sure_runs[-1]
        peak, sure = self._peak(sign, run), np.flatnonzero(self.beyond[int(sign < 0)] >= CLAIM)
        shrinks = (sign * (self.draws[:, peak] - self.draws[:, -1]) > 0).mean() >= CLAIM
        halves = sign * self._median[-1] < sign * self._median[peak] / 2
        ends = len(sure) and sure[-1] < len(self.ages) - 1
        return float(self.ages[sure[-1]]) if shrinks and halves and ends else np.nan

    @cached_property
    def _median(self) -> np.ndarray:
        return np.median(self.draws, axis=0)

    @cached_property
    def _sure_runs(self) -> list[tuple[int, np.ndarray]]:
        """Doubt between two runs on one side does not end a run."""
        centre, reach = simultaneous_band(self.draws)
        sure = np.flatnonzero((np.abs(centre) > reach + 1e-9 * self.gap) | (self.beyond.max(axis=0) >= CLAIM))
        signs = np.sign(self._median[sure])
        return [(int(signs[run[0]]), np.arange(sure[run[0]], sure[run[-1]] + 1)) for run in runs_of(signs)]

    def _peak(self, sign: int, run: np.ndarray) -> int:
        return int(run[np.argmax(sign * self._median[run])])

    def _crossing(self, before: int) -> float:
        """The age at which the median passes zero, between this position and the next."""
        pair = slice(before, before + 2)
        order = np.argsort(self._median[pair])
        return float(np.interp(0, self._median[pair][order], self.ages[pair][order]))


@dataclass(frozen=True, eq=False)
class Curves:
    """Draws of every group's curve, the reference first, in the outcome's units."""

    model: str
    groups: list[str]
    ages: np.ndarray
    draws: np.ndarray  # by group and age
    spans: list[Span]  # at which each group is observed
    gap: float

    @cached_property
    def contrasts(self) -> dict[str, Contrast]:
        contrasts = {}
        for index, group in enumerate(self.groups[1:], start=1):
            both = within(self.ages, self.spans[0], self.spans[index])
            difference = self.draws[:, index, both] - self.draws[:, 0, both]
            contrasts[group] = Contrast(self.ages[both], difference, self.gap)
        return contrasts

    def curve_table(self) -> pd.DataFrame:
        """Every group at every age; `observed` is false where its curve is only carried on."""
        return pd.concat(
            [
                _band(group, self.ages, self.draws[:, index], "typical").assign(
                    population_mean=self.draws[:, index].mean(axis=0), observed=within(self.ages, span)
                )
                for index, (group, span) in enumerate(zip(self.groups, self.spans, strict=True))
            ],
            ignore_index=True,
        )

    def difference_table(self) -> pd.DataFrame:
        empty = _band("", self.ages[:0], self.draws[:, 0, :0], "difference")
        bands = [_band(group, one.ages, one.draws, "difference") for group, one in self.contrasts.items()]
        return pd.concat([empty, *bands], ignore_index=True)

    def pattern_table(self) -> pd.DataFrame:
        rows = [{"group": group, "model": self.model} | one.answer() for group, one in self.contrasts.items()]
        return table_of(rows, PATTERN_TYPES)

    def stretch_table(self) -> pd.DataFrame:
        rows = [
            {"group": group, "model": self.model} | stretch
            for group, one in self.contrasts.items()
            for stretch in one.stretches()
        ]
        return table_of(rows, STRETCH_TYPES)


def gap_table(patterns: pd.DataFrame, gap: float) -> pd.DataFrame:
    """For the smooth model, the age of divergence is the age at which the gap is reached."""
    table = patterns.assign(gap=gap).rename(columns={"probability": "probability_reached"})
    return table[["group", "gap", "probability_reached", *AGE_COLUMNS]]


def _band(group: str, ages: np.ndarray, draws: np.ndarray, name: str) -> pd.DataFrame:
    median, lower, upper = np.quantile(draws, [0.5, *INTERVAL], axis=0)
    band = pd.DataFrame({"group": group, "age": ages, name: median, "lower": lower, "upper": upper})
    return band.astype({"group": "str"})
