"""Running a fitted model's generated quantities on children and their targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auxo.cmdstan.build import build
from auxo.cmdstan.run import Draws, Model, take
from auxo.forecast.distribution import Predictive
from auxo.forecast.measurements import Children
from auxo.thinning import evenly_spaced

# A target's distribution mixes more and more draws, until its limits are this exact in predictive SDs.
DRAW_LADDER = (16, 64, 256, 1024)
TOLERANCE = 0.03  # as exact as 8,000 plain predictive draws
# Targets times draws in one run of Stan, which bounds the memory.
BLOCK = 400_000
MOST_CHILDREN_AT_ONCE = 25_000


@dataclass(frozen=True)
class Engine:
    program: str
    settings: dict[str, Any]
    parameters: Draws
    plug_in: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.parameters.values())))

    def plugged_in(self) -> "Engine":
        """The paper's shortcut: posterior means for the parameters, and forecasts without noise."""
        means = {name: values.mean(axis=0, keepdims=True) for name, values in self.parameters.items()}
        return replace(self, parameters=means, plug_in=True)

    def spread_draws(self, count: int) -> Draws:
        """Draws from all along the chains, repeated if there are too few."""
        return take(self.parameters, evenly_spaced(len(self), count, repeat=True))

    def generate(self, children: Children, parameters: Draws, seed: int = 0, **switches: int) -> Draws:
        (program,) = build(self.program)
        with Model(program, children.stan_data() | self.settings | switches, seed) as model:
            return model.generate(parameters, significant_digits=10)

    def predictive(self, children: Children, parameters: Draws) -> Predictive:
        rows = self.generate(children, parameters, save_distribution=1)["distribution"]
        return Predictive.from_stan(rows, self.settings.get("height_power", 0))  # banded has none

    def distributions(self, children: Children) -> Iterator[tuple[np.ndarray, Predictive]]:
        """The positions of some targets with their distributions, until each target has come once.

        What a target gets depends on nothing but its own child, age and the fit.
        """
        pending = np.ones(len(children.target_child), dtype=bool)
        for count in DRAW_LADDER:
            positions = np.flatnonzero(pending)
            rest = replace(
                children,
                target_child=children.target_child[pending],
                target_years=children.target_years[pending],
            )
            is_last = count >= len(self) or count == DRAW_LADDER[-1]
            draws = self.spread_draws(min(count, len(self)))
            for targets, block in _blocks(rest, BLOCK // count):
                predictive = self.predictive(block, draws)
                settled = is_last | (predictive.monte_carlo_error() <= TOLERANCE)
                pending[positions[targets][settled]] = False
                if settled.any():
                    yield positions[targets][settled], predictive.take(settled)
            if not pending.any():
                return

    def simulate(self, children: Children, count: int, rng: np.random.Generator) -> np.ndarray:
        """Joint draws of all targets, each at its own draw of the parameters: draw, target, size."""
        drawn = np.empty((count, len(children.target_child), 2), dtype=np.float32)
        switches = {"save_forecast": 1, "plug_in": int(self.plug_in)}
        for targets, block in _blocks(children, 3 * BLOCK // count):
            seed = int(rng.integers(2**31))
            drawn[:, targets] = self.generate(block, self.spread_draws(count), seed, **switches)["forecast"]
        return drawn


def _blocks(children: Children, size: int) -> Iterator[tuple[np.ndarray, Children]]:
    """Whole children with about `size` targets between them, and a mask of those targets."""
    counts = np.bincount(children.target_child, minlength=len(children))
    block = np.where(counts > 0, (counts.cumsum() - counts) // np.clip(size, 1, MOST_CHILDREN_AT_ONCE), -1)
    for number in np.unique(block[block >= 0]):
        yield block[children.target_child] == number, children.take(block == number)
