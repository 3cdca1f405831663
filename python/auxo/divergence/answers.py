"""What a broken line itself says of whether and when the groups diverge, before it is checked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Draws
from auxo.diagnostics import INTERVAL
from auxo.divergence.ages import gap_for, observed_spans
from auxo.divergence.pattern import AGE_COLUMNS, APART, CLAIM, PARTING, PATTERN_TYPES, Curves, table_of
from auxo.divergence.problem import Problem

AGES = 121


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
    def typical(self) -> Curves:
        problem, options = self.problem, self.problem.options
        draws = self.in_outcome_units(along_vertices(self.draws["vertex"], self.ages))
        spans, gap = observed_spans(problem.rows), gap_for(problem.visits, options)
        return Curves(options.label, problem.coding.groups, self.ages, draws, spans, gap)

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

    def claims(self) -> pd.DataFrame:
        """Rows of pattern.csv. The pattern and the ages are empty where the line claims no age."""
        rows = []
        for index, (group, contrast) in enumerate(self.typical.contrasts.items()):
            row = {"group": group, "model": self.typical.model, "probability": contrast.probability}
            if contrast.probability >= CLAIM and self.has_corner:
                parting, first = self.draws["parting_age"][:, index], contrast.ages[0]
                is_apart = self.differs_from_start(index) or parting.mean() <= first
                ages = [first] * 3 if is_apart else [parting.mean(), *np.quantile(parting, INTERVAL)]
                row |= {"pattern": APART if is_apart else PARTING, "closes_at": contrast.closes_at()}
                row |= zip(AGE_COLUMNS, ages, strict=True)
            rows.append(row)
        return table_of(rows, PATTERN_TYPES)

    def gap_ages(self) -> pd.DataFrame:
        """The first age at which the curves are a gap apart. It is empty where too few draws get there."""
        rows, gap = [], self.typical.gap
        for group, contrast in self.typical.contrasts.items():
            if not len(ages := contrast.ages):
                continue
            size = np.abs(contrast.draws)
            after = (size >= gap).argmax(axis=1)
            before, draw = np.maximum(after - 1, 0), np.arange(len(size))
            rise = np.maximum(size[draw, after] - size[draw, before], 1e-300)
            share = np.clip(gap - size[draw, before], 0, rise) / rise
            age = ages[before] + share * (ages[after] - ages[before])
            reached = size.max(axis=1) >= gap
            quantiles = np.quantile(np.where(reached, age, np.inf), [0.5, *INTERVAL], method="inverted_cdf")
            rows.append((group, gap, reached.mean(), *np.where(np.isfinite(quantiles), quantiles, np.nan)))
        return pd.DataFrame(rows, columns=["group", "gap", "probability_reached", *AGE_COLUMNS])
