"""How many people stand behind each level and age of a fit. It is kept in people/, for the rule to read."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from auxo.output.disclosure import Rule, rounded_outward
from auxo.visits import Visits

CENSUS_FILE = "people/census.json"
# Where fewer people go on for longer than a year, or than this share of the span, a curve is their own.
THIN_TAIL = 0.2

type Levels = dict[str, list[str]]


@dataclass(frozen=True)
class Census:
    fewest: int | None = None  # behind the result as a whole
    levels: dict[str, dict[str, int]] = field(default_factory=dict)
    # Rounded ages, from each end inward, with the people seen at or beyond each.
    youngest: list[list[float]] = field(default_factory=list)
    oldest: list[list[float]] = field(default_factory=list)
    units_per_year: float = 1

    @classmethod
    def of(cls, visits: Visits) -> Self:
        person, age = visits.person, visits.age.to_numpy(dtype=float)
        fewest, levels = len(visits.ids), {}
        for name, column in visits.columns.items():
            if not pd.api.types.is_float_dtype(column):
                levels[name] = people_by_level(column, person)
            elif len(known := (values := column.to_numpy())[~np.isnan(values)]):
                fewest = min(fewest, count_people(person[~np.isnan(values)]))
                # The effect of a number that nearly everyone shares is that of the few who differ.
                if 0 < 2 * (differs := np.abs(values - np.median(known)) > 0).sum() < len(known):
                    fewest = min(fewest, count_people(person[differs]))
        starts = np.flatnonzero(np.diff(person, prepend=-1))
        first, last = rounded_outward(np.minimum.reduceat(age, starts), np.maximum.reduceat(age, starts))
        return cls(fewest, levels, _inward(first, 1), _inward(last, -1), visits.selection.units_per_year)

    @classmethod
    def read(cls, files: dict[str, str]) -> Self:
        return cls(**json.loads(files.get(CENSUS_FILE, "{}")))

    @classmethod
    def merged(cls, others: Sequence[Self]) -> Self:
        """The levels of several fits, each with its smallest count."""
        levels: dict[str, dict[str, int]] = {}
        for name, counts in (pair for other in others for pair in other.levels.items()):
            known = levels.get(name, {})
            levels[name] = known | {label: min(n, known.get(label, n)) for label, n in counts.items()}
        return cls(levels=levels)

    def as_file(self) -> dict[str, str]:
        return {CENSUS_FILE: json.dumps(asdict(self))}

    def rare_levels(self, rule: Rule) -> Levels:
        rare = {
            name: [label for label, people in counts.items() if rule.too_few(people)]
            for name, counts in self.levels.items()
        }
        return {name: labels for name, labels in rare.items() if labels}

    def reached_ages(self, rule: Rule) -> tuple[float, float]:
        """The ages that enough people reach. An end that has no thin tail is infinite."""
        if not self.oldest:
            return -np.inf, np.inf
        ends = self.youngest[0][0], self.oldest[0][0]
        first, last = (
            next((age for age, people in steps if not rule.too_few(people)), steps[-1][0])
            for steps in (self.youngest, self.oldest)
        )
        tail = min(self.units_per_year, THIN_TAIL * (ends[1] - ends[0]))
        return first if first - ends[0] > tail else -np.inf, last if ends[1] - last > tail else np.inf


def people_by_level(column: pd.Series, person: np.ndarray) -> dict[str, int]:
    codes, labels = pd.factorize(column)
    pairs = (person * len(labels) + codes)[codes >= 0]
    distinct = np.unique(pairs[np.diff(pairs, prepend=-1) != 0])
    return dict(zip(map(str, labels), np.bincount(distinct % max(len(labels), 1)).tolist(), strict=True))


def count_people(person: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(person)))


def _inward(ages: np.ndarray, direction: int) -> list[list[float]]:
    steps, people = np.unique(ages, return_counts=True)
    return np.column_stack([steps[::direction], people[::direction].cumsum()]).tolist()
