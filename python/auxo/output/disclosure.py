"""The disclosure rule: outside people/, no figure rests on too few people, or follows from those shown."""

import math
import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auxo.arguments import check_whole_number

MIN_PEOPLE = 5
RANGE_STEPS = 40


def check_min_people(min_people: int | None) -> None:
    check_whole_number("--min-people", min_people, MIN_PEOPLE, 10**9)


def rounded_range(values: ArrayLike) -> tuple[float, float]:
    """From the lowest value to the highest. An end that few share is someone's, so it is rounded outward."""
    values = np.asarray(values, dtype=float)
    ends = np.array([np.nanmin(values), np.nanmax(values)])
    rounded = np.concatenate(rounded_outward(ends[:1], ends[1:]))
    first, last = np.where([np.count_nonzero(values == end) >= MIN_PEOPLE for end in ends], ends, rounded)
    return float(first), float(last)


def rounded_outward(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """To multiples of 1, 2 or 5 times a power of ten, in at least RANGE_STEPS steps from end to end."""
    if not (most := float(highs.max() - lows.min()) / RANGE_STEPS) > 0:
        return lows, highs
    power = math.floor(math.log10(most))
    step = max(size * 10.0**power for size in (1, 2, 5) if size == 1 or size * 10.0**power <= most)
    # The slack keeps a round value from moving by a step; the last comparison keeps every value inside.
    down = (np.floor(lows / step + 1e-12) * step).round(max(0, -power))
    up = (np.ceil(highs / step - 1e-12) * step).round(max(0, -power))
    return np.minimum(down, lows), np.maximum(up, highs)


def behind_statistic(name: str, people: Any) -> Any:
    """How many people a statistic of these counts as resting on. A percentile rests on those near it."""
    if centile := re.fullmatch(r"[pq](\d\d)", name):
        return people * min(0.5, min(int(centile[1]), 100 - int(centile[1])) / 40)
    return people / 2 if name.startswith("median") or name in ("skewness", "kurtosis") else people


@dataclass(frozen=True)
class Rule:
    """Its methods say what to withhold. A figure that rests on nobody shows nobody."""

    min_people: int = MIN_PEOPLE

    def too_few(self, people: Any) -> Any:
        return (people > 0) & (people < self.min_people)

    def parts_of_total(self, people: pd.Series, *, disjoint: bool = False) -> pd.Series:
        """Of rows that add up to something known: the small ones, and enough more to hide their sum."""
        hidden = self.too_few(people)
        others = people[~hidden & (people > 0)]
        if self.too_few(people[hidden].agg("sum" if disjoint else "max")) and len(others):
            hidden[others.idxmin()] = True
        return hidden

    def covering[Key: Hashable](
        self, members: Mapping[Key, Collection[object]], hidden: Collection[Key] = ()
    ) -> set[Key]:
        """The same for parts whose members are known, and of which some are withheld already."""
        keys = {*hidden, *(key for key, own in members.items() if self.too_few(len(own)))}
        for key in sorted(members, key=lambda key: len(members[key])):
            if self.too_few(len(set().union(*(members.get(own, ()) for own in keys)))):
                keys.add(key)
        return keys

    def cells(self, table: pd.DataFrame) -> pd.DataFrame:
        """Of a table whose column `people` says what each row rests on.

        Percentiles need more people, but add up to nothing: a row that only hides another may keep them.
        """
        people = table["people"]
        small, hidden = self.too_few(people), self.parts_of_total(people)
        centiles = [name for name in table if behind_statistic(str(name), 1) < 1]
        keys = [name for name in table if centiles and (name == "age" or table[name].dtype.kind not in "iuf")]
        masks = {name: small if name in keys else hidden for name in table}
        return pd.DataFrame(masks | {c: self.too_few(behind_statistic(str(c), people)) for c in centiles})
