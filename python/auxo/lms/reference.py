"""A growth reference.

L is the Box-Cox power, M the median and S the coefficient of variation, each linear in age between rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auxo.lms.tails import Plain, beyond_in_words, formula_of, limits_of, rule_in_words

# Half a day, so that an age is inside the table whichever unit it was rounded in.
AGE_TOLERANCE = 0.5 / 365.25


@dataclass(frozen=True)
class Reference:
    """One measure's reference. Ages are in years, sexes are BOY or GIRL, and arguments broadcast."""

    source: str
    curves: dict[int, np.ndarray]  # per sex, rows of (years, L, M, S) in order of age
    measure: str  # height, weight, bmi, or anything else
    rules: dict[float, str]  # for the tails, each from that age on; the first holds before it too

    @property
    def first_age(self) -> float:
        return min(curve[0, 0] for curve in self.curves.values())

    def rule_at(self, years: ArrayLike) -> np.ndarray:
        at = np.searchsorted(list(self.rules)[1:], np.asarray(years, dtype=float) + 1e-9, side="right")
        return np.array(list(self.rules.values()))[at]

    def parameters(self, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        """L, M and S along the first axis; NaN where the table does not cover the age and sex."""
        years, sex = np.broadcast_arrays(np.asarray(years, dtype=float), sex)
        found = np.full((*years.shape, 3), np.nan)
        for code, curve in self.curves.items():
            ages, values = curve[:, 0], curve[:, 1:]
            inside = (sex == code) & (years >= ages[0] - AGE_TOLERANCE) & (years <= ages[-1] + AGE_TOLERANCE)
            age = years[inside]
            # An age listed twice is a step (lying length, then standing height): the later row starts there.
            row = np.clip(np.searchsorted(ages, age + 1e-9, side="right") - 1, 0, len(ages) - 2)
            gap = ages[row + 1] - ages[row]
            share = np.clip(np.divide(age - ages[row], gap, out=np.ones_like(age), where=gap > 0), 0, 1)
            found[inside] = values[row] + share[:, None] * (values[row + 1] - values[row])
        return np.moveaxis(found, -1, 0)

    def covers(self, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        return ~np.isnan(self.parameters(years, sex)[0])

    def z_score(self, value: ArrayLike, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        """NaN outside the table and for values that are not positive."""
        return self._by_rule(lambda _, formula, value: formula.z_score(value), _positive(value), years, sex)

    def value(self, z: ArrayLike, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        """The measurement at a z-score; NaN outside the table."""
        return self._by_rule(lambda _, formula, z: formula.value(z), z, years, sex)

    def implausible(self, value: ArrayLike, years: ArrayLike, sex: ArrayLike) -> dict[str, np.ndarray]:
        """The values that the reference's makers would flag, by reason."""

        def is_beyond(rule: str, formula: Plain, value: np.ndarray) -> np.ndarray:
            z = formula.modified_z(value) if rule == "cdc" else formula.z_score(value)
            low, high = limits_of(rule, self.measure)
            return (z < low) | (z > high)

        flagged = self._by_rule(is_beyond, _positive(value), years, sex) > 0
        reasons: dict[str, np.ndarray] = {}
        for rule in dict.fromkeys(self.rules.values()):
            reason = beyond_in_words(rule, self.measure)
            reasons[reason] = reasons.get(reason, False) | flagged & (self.rule_at(years) == rule)
        return reasons

    def in_words(self, *, flagged: bool) -> str:
        """Which rule holds at which ages, and with `flagged` what it excludes."""
        starts = [next(run) for _, run in groupby(self.rules.items(), key=lambda item: item[1])]
        parts = [
            rule_in_words(rule, self.measure)
            + (f" from {age:.3g} years" if at else "")
            + (f", excluding any {beyond_in_words(rule, self.measure)}" if flagged else "")
            for at, (age, rule) in enumerate(starts)
        ]
        return f"Z-scores come from an LMS reference by {'; and by '.join(parts)}."

    def table(self) -> pd.DataFrame:
        """The reference in a form that `load_reference` reads."""
        columns = ["years", "L", "M", "S"]
        by_sex = [pd.DataFrame(curve, columns=columns).assign(sex=sex) for sex, curve in self.curves.items()]
        rows = pd.concat(by_sex, ignore_index=True)
        return rows.assign(measure=self.measure, rule=self.rule_at(rows["years"]))

    def _by_rule(
        self,
        function: Callable[[str, Plain, np.ndarray], np.ndarray],
        x: ArrayLike,
        years: ArrayLike,
        sex: ArrayLike,
    ) -> np.ndarray:
        x, years, sex = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(years, dtype=float), sex)
        result, rules = np.full(x.shape, np.nan), self.rule_at(years)
        for rule in set(self.rules.values()):
            own = rules == rule
            power, median, spread = self.parameters(years[own], sex[own])
            formula = formula_of(rule, self.measure)(power, median, spread, years[own], sex[own])
            result[own] = function(rule, formula, x[own])
        return result


def _positive(value: ArrayLike) -> np.ndarray:
    return np.where(np.asarray(value, dtype=float) > 0, value, np.nan)
