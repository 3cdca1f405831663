"""Running a fitted model's generated quantities on children and their targets."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Draws, concatenate, take
from auxo.cmdstan.processes import cores
from auxo.cmdstan.run import Model
from auxo.forecast.distribution import Predictive
from auxo.forecast.measurements import Children
from auxo.thinning import evenly_spaced

# A target's distribution mixes more and more draws, until its limits are this exact in predictive SDs.
MIRRORED_DRAWS, PLAIN_DRAWS = (6, 20, 64), (256, 1024)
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

    def predictive(self, children: Children, parameters: Draws, seed: int = 0) -> Predictive:
        rows = self.generate(children, parameters, seed, save_distribution=1)["distribution"]
        return Predictive.from_stan(rows, self.settings.get("height_power", 0))  # banded has none

    def distributions(self, children: Children) -> Iterator[tuple[np.ndarray, Predictive]]:
        """The positions of some targets with their distributions, until each target has come once.

        What a target gets depends on nothing but its own child, age and the fit.
        """
        pending = np.ones(len(children.target_child), dtype=bool)
        for count, draws, is_mirrored in self._ladder():
            positions = np.flatnonzero(pending)
            rest = replace(
                children,
                target_child=children.target_child[pending],
                target_years=children.target_years[pending],
            )
            is_last = not is_mirrored and count == min(PLAIN_DRAWS[-1], len(self))
            for targets, predictive in self._ahead(
                partial(self.predictive, parameters=draws), rest, BLOCK // count
            ):
                settled = is_last | (predictive.monte_carlo_error(is_mirrored) <= TOLERANCE)
                pending[positions[targets][settled]] = False
                if settled.any():
                    yield positions[targets][settled], predictive.take(settled)
            if not pending.any():
                return

    def simulate(self, children: Children, count: int, rng: np.random.Generator) -> np.ndarray:
        """Joint draws of all targets, each at its own draw of the parameters: draw, target, size."""
        drawn = np.empty((count, len(children.target_child), 2), dtype=np.float32)
        forecast = partial(
            self.generate, parameters=self.spread_draws(count), save_forecast=1, plug_in=int(self.plug_in)
        )
        for targets, output in self._ahead(forecast, children, 3 * BLOCK // count, int(rng.integers(2**30))):
            drawn[:, targets] = output["forecast"]
        return drawn

    def _ahead[Output](
        self, run: Callable[..., Output], children: Children, size: int, seed: int = 0
    ) -> Iterator[tuple[np.ndarray, Output]]:
        """`run` on each block with its own seed. Stan works on the next while Python is busy with one."""
        build(self.program)  # in this thread, where an interrupt can end the compiler
        running: deque[tuple[np.ndarray, Future[Output]]] = deque()
        with ThreadPoolExecutor(2) as threads:
            for number, (targets, block) in enumerate(_blocks(children, size)):
                running.append((targets, threads.submit(run, block, seed=seed + number)))
                if len(running) > min(cores() - 1, 1):
                    targets, future = running.popleft()
                    yield targets, future.result()
            yield from ((targets, future.result()) for targets, future in running)

    def _ladder(self) -> Iterator[tuple[int, Draws, bool]]:
        """Ever more draws: how many, the draws, and whether their second half mirrors their first."""
        for count in MIRRORED_DRAWS:
            if count < len(self) and _are_possible(draws := self._mirrored_draws(count)):
                yield count, draws, True
        for count in np.unique(np.minimum(PLAIN_DRAWS, len(self))).tolist():
            yield count, self.spread_draws(count), False

    def _mirrored_draws(self, count: int) -> Draws:
        """Draws and their reflections in the posterior mean, whose errors cancel to first order."""
        draws, means = self.spread_draws(count // 2), self.plugged_in().parameters
        return concatenate([draws, {name: 2 * means[name] - values for name, values in draws.items()}])


def _are_possible(draws: Draws) -> bool:
    """Of the two programs, only the banded one bounds its parameters."""
    if "correlation" not in draws:
        return True
    return (
        min(draws["spread"].min(), draws["noise"].min(), np.linalg.eigvalsh(draws["correlation"]).min())
        > 1e-12
    )


def _blocks(children: Children, size: int) -> Iterator[tuple[np.ndarray, Children]]:
    """Whole children with about `size` targets between them, and a mask of those targets."""
    counts = np.bincount(children.target_child, minlength=len(children))
    block = np.where(counts > 0, (counts.cumsum() - counts) // np.clip(size, 1, MOST_CHILDREN_AT_ONCE), -1)
    for number in np.unique(block[block >= 0]):
        yield block[children.target_child] == number, children.take(block == number)
