"""What a sampler is asked for, and what it returns."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Draws
from auxo.diagnostics import MAX_RHAT, MIN_ESS, convergence_problems, smallest_ess

ROUGH_ESS, ROUGH_RHAT = 50, 1.1

# Picks the scalar quantities to be judged, by their names in summary.csv, from (chain, draw, ...) arrays.
type Monitor = Callable[[Draws], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Budget:
    """Sampling stops at sound draws, or at the first of these limits."""

    min_ess: float = MIN_ESS
    max_rhat: float = MAX_RHAT
    max_draws: int = 20_000  # over all chains
    seconds: float = 1800
    rounds: int | None = None  # of adapting importance proposals; with a limit, NUTS does not take over
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def for_rows(cls, rows: int, seconds: float | None) -> "Budget":
        return cls(seconds=seconds or 600 + rows / 1000)

    def rough(self) -> "Budget":
        return replace(self, min_ess=ROUGH_ESS, max_rhat=ROUGH_RHAT)

    def problems(self, summary: pd.DataFrame) -> list[str]:
        return convergence_problems(summary, self.min_ess, self.max_rhat)

    @property
    def deadline(self) -> float:
        return self.began + self.seconds

    @property
    def persistent(self) -> bool:
        return self.rounds is None

    @property
    def is_spent(self) -> bool:
        return time.monotonic() > self.deadline

    def draws_to_add(self, summary: pd.DataFrame, draws: int) -> int:
        """How many more draws these chains should need, within the budget: none if they are sound."""
        if not self.problems(summary) or self.is_spent:
            return 0
        shortfall = 1.15 * self.min_ess / max(smallest_ess(summary), 1) - 1
        return max(0, min(int(draws * np.clip(shortfall, 0.4, 3)), self.max_draws - draws))


@dataclass(frozen=True)
class Posterior:
    draws: Draws  # every output of the program, as (chain, draw, ...)
    summary: pd.DataFrame
    problems: list[str]
    sampler: dict[str, object]  # its name and statistics, for run.json

    @property
    def sample_stats(self) -> Draws:
        """Under ArviZ's names."""
        if "divergent__" in self.draws:
            return {"lp": self.draws["lp__"], "diverging": self.draws["divergent__"] > 0}
        return {"lp": self.draws["log_density"]}

    @property
    def pooled(self) -> Draws:
        """The draws with the chains laid end to end."""
        return {
            name: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
            for name, values in self.draws.items()
        }
