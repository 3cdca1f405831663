"""Whether and when the groups diverge, read from the draws of their typical curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Draws
from auxo.diagnostics import INTERVAL
from auxo.divergence.criteria import age_classes
from auxo.divergence.problem import Problem

CLAIM = 0.975
AGES = 121
GAP_SHARE = 0.2  # of the outcome's SD among people of the same age


def default_gap(ages: np.ndarray, outcomes: np.ndarray) -> float:
    classes = age_classes(ages, int(np.clip(len(ages) // 20, 1, 30)))
    frame = pd.DataFrame({"age": ages, "outcome": outcomes})
    age, outcome = (frame - frame.groupby(classes).transform("mean")).to_numpy().T
    spread = np.bincount(classes, age * age)
    varies = spread > 1e-12 * ages.var()
    trend = np.divide(np.bincount(classes, age * outcome), spread, out=np.zeros(len(spread)), where=varies)
    squares = np.square(outcome - trend[classes] * age).sum()
    return GAP_SHARE * float(np.sqrt(squares / max(1, len(ages) - len(spread) - varies.sum())))


def along_vertices(vertex: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Curves given as (draw, age or outcome, group, vertex), at these ages: (draw, group, age)."""
    corner_age, corner_value = vertex[:, 0], vertex[:, 1]
    values = corner_value[..., :1] + np.zeros(len(ages))
    for segment in range(2):
        width = np.diff(corner_age)[..., segment, None]
        covered = np.clip((ages - corner_age[..., segment, None]) / np.maximum(width, 1e-300), 0, 1)
        values += covered * np.diff(corner_value)[..., segment, None]
    return values


@dataclass(frozen=True)
class Answers:
    problem: Problem
    draws: Draws  # pooled over chains

    @cached_property
    def ages(self) -> np.ndarray:
        return np.linspace(self.problem.coding.first_age, self.problem.coding.last_age, AGES)

    @cached_property
    def gap(self) -> float:
        visits, options = self.problem.visits, self.problem.options
        return options.gap or default_gap(visits.age.to_numpy(), visits.columns[options.outcome].to_numpy())

    @cached_property
    def typical(self) -> np.ndarray:
        """Draws by groups by ages, in the outcome's units."""
        return self.in_outcome_units(along_vertices(self.draws["vertex"], self.ages))

    @cached_property
    def differences(self) -> np.ndarray:
        return self.typical[:, 1:] - self.typical[:, :1]

    @cached_property
    def has_corner(self) -> bool:
        """Whether some group's typical curve surely turns, one way or the other, within the ages."""
        ages, values = self.draws["vertex"][:, 0], self.draws["vertex"][:, 1]
        widths, rises = np.diff(ages), np.diff(values)
        turn = rises[..., 1] * widths[..., 0] - rises[..., 0] * widths[..., 1]
        turn = np.where((widths > 0).all(axis=-1), np.sign(turn), 0)
        return bool(max((turn > 0).mean(axis=0).max(), (turn < 0).mean(axis=0).max()) >= CLAIM)

    def in_outcome_units(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self.problem.options.log_outcome else values

    def differs_from_start(self, index: int) -> bool:
        """Whether the group at this position after the reference has a first segment of its own."""
        options, named = self.problem.options, self.problem.named(self.draws)
        level = self.problem.coding.groups[index + 1]
        early = [
            named[column.name]
            for column in self.problem.differences
            if (column.column, column.level) == (options.group, level)
            and column.effect in ("intercept", "slope")
        ]
        sure = any(max((draws > 0).mean(), (draws < 0).mean()) >= CLAIM for draws in early)
        return sure or (bool(early) and len(early) == len(options.group_effects))

    def divergence(self) -> pd.DataFrame:
        rows = []
        for index, group in enumerate(self.problem.coding.groups[1:]):
            above = (self.differences[:, index] > self.gap).mean(axis=0).max()
            below = (self.differences[:, index] < -self.gap).mean(axis=0).max()
            probability, age = max(above, below), [np.nan] * 3
            if probability >= CLAIM and self.has_corner:
                parting = self.draws["parting_age"][:, index]
                age = (
                    [self.ages[0]] * 3
                    if self.differs_from_start(index)
                    else [parting.mean(), *np.quantile(parting, INTERVAL)]
                )
            rows.append((group, probability, *age))
        table = pd.DataFrame(rows, columns=["group", "probability", "age", "lower", "upper"])
        return table.astype(dict.fromkeys(table.columns[1:], float))

    def gap_ages(self) -> pd.DataFrame:
        """The first age at which the curves are a gap apart. It is empty where too few draws get there."""
        rows = []
        for index, group in enumerate(self.problem.coding.groups[1:]):
            size = np.abs(self.differences[:, index])
            after = (size >= self.gap).argmax(axis=1)
            before, draw = np.maximum(after - 1, 0), np.arange(len(size))
            rise = np.maximum(size[draw, after] - size[draw, before], 1e-300)
            share = np.clip(self.gap - size[draw, before], 0, rise) / rise
            age = self.ages[before] + share * (self.ages[after] - self.ages[before])
            reached = size.max(axis=1) >= self.gap
            quantiles = np.quantile(np.where(reached, age, np.inf), [0.5, *INTERVAL], method="inverted_cdf")
            rows.append(
                (group, self.gap, reached.mean(), *np.where(np.isfinite(quantiles), quantiles, np.nan))
            )
        return pd.DataFrame(rows, columns=["group", "gap", "probability_reached", "age", "lower", "upper"])

    def curves(self) -> pd.DataFrame:
        return self._bands(self.typical, self.problem.coding.groups, "typical")

    def difference(self) -> pd.DataFrame:
        return self._bands(self.differences, self.problem.coding.groups[1:], "difference")

    def _bands(self, values: np.ndarray, groups: list[str], name: str) -> pd.DataFrame:
        median, lower, upper = np.quantile(values, [0.5, *INTERVAL], axis=0).reshape(3, -1)
        places = {"group": np.repeat(groups, AGES), "age": np.tile(self.ages, len(groups))}
        return pd.DataFrame(places | {name: median, "lower": lower, "upper": upper})
