"""Choosing the cheapest rule for the integral over change points that agrees with a fine grid."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from auxo.cmdstan.draws import Draws, flatten, take
from auxo.cmdstan.run import Data, Model
from auxo.progress import log

# The SD of the error in the log likelihood, over draws, bounds any estimate's shift in posterior SDs.
TOLERANCE = 0.1
WITH_MARGIN = 0.08  # for choosing a rule, which other draws will then judge
# A constant error moves no estimate but moves the fit criteria; this is a hundredth of their usual SE.
OFFSET_PER_ROOT_PERSON = 0.02
GRID_SIZES = (64, 128, 256, 512, 1024, 2048, 4096)
# Counts are even: a middle node, shared by all whose visits say nothing, would be a spike at a zero SD.
GAUSS_RULES = ((6, 1), (8, 4), (12, 6), (16, 8), (24, 12), (36, 16))  # nodes and pilots
GRID_POINT_COST = 2  # in Gauss nodes, whose sums are worked out only once
WITH_TOTAL = {"log_lik_size": 1}


@dataclass(frozen=True)
class Rule:
    """Each person's Gauss rule, made from the pilots on a grid; with no nodes, the grid itself."""

    nodes: int
    grid_size: int
    pilots: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def data(self) -> Data:
        return {"nodes": self.nodes, "grid_size": self.grid_size, "P": len(self.pilots), "pilot": self.pilots}

    def cost(self) -> int:
        return self.nodes or GRID_POINT_COST * self.grid_size

    def __str__(self) -> str:
        return f"{self.nodes} Gauss nodes per person" if self.nodes else f"a grid of {self.grid_size} points"


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    error: float
    passed: bool


class Check:
    """Compares rules, at some draws, with a grid that is finer and wider than their own."""

    def __init__(self, model: Model, people: int, draws: Draws, count: int) -> None:
        self._model, self._people = model, people
        # Rules fail first where the change points vary least, so the draws span that SD from end to end.
        order = np.argsort(draws["own_sd"][:, 3], kind="stable")
        self._order, self._all = order, draws
        self._draws = take(draws, self._spaced(count))
        self._on_grid: dict[int, np.ndarray] = {}

    def judge(self, rule: Rule, tolerance: float = TOLERANCE) -> Verdict:
        fine = self._log_lik(Rule(0, 2 * max(rule.grid_size, GRID_SIZES[0])))
        errors = np.nan_to_num(self._log_lik(rule) - fine, nan=1e100, posinf=1e100, neginf=-1e100)
        error, offset = float(errors.std(ddof=1)), abs(errors.mean())
        log.debug(f"  {rule} from {rule.grid_size}: error {error:.3f}, offset {offset:.3f}")
        allowed = OFFSET_PER_ROOT_PERSON * np.sqrt(self._people) + tolerance
        return Verdict(rule, error, error <= tolerance and offset <= allowed)

    def refine(self, failed: Rule, modes: np.ndarray, only_grids: bool = False) -> Verdict:
        """The first rule after `failed` that passes with a margin, or else the finest grid."""
        for rule in self._candidates(failed, modes):
            if only_grids and rule.nodes:
                continue
            verdict = self.judge(rule, WITH_MARGIN)
            if verdict.passed:
                return verdict
        return self.judge(Rule(0, GRID_SIZES[-1]))

    def _candidates(self, failed: Rule, modes: np.ndarray) -> Iterator[Rule]:
        for size in GRID_SIZES:
            if size < failed.grid_size:
                continue
            is_new = size > max(failed.grid_size, GRID_SIZES[0])
            # More nodes cannot mend a grid that is itself too coarse.
            if not self.judge(Rule(0, size), WITH_MARGIN).passed:
                continue
            rules = [Rule(0, points) for points in (size // 4, 3 * size // 8, size // 2, size)]
            rules += [Rule(nodes, size, self._pilots(count, modes)) for nodes, count in GAUSS_RULES]
            yield from (
                rule for rule in sorted(rules, key=Rule.cost) if is_new or rule.cost() > failed.cost()
            )

    def _pilots(self, count: int, modes: np.ndarray) -> np.ndarray:
        if count == 1:
            return modes
        return np.concatenate([modes, flatten(take(self._all, self._spaced(count + 1)[:count]))])

    def _spaced(self, count: int) -> np.ndarray:
        return self._order[((np.arange(count) + 0.25) / (count - 0.5) * (len(self._order) - 1)).astype(int)]

    def _log_lik(self, rule: Rule) -> np.ndarray:
        if rule.nodes or rule.grid_size not in self._on_grid:
            values = self._model.generate(self._draws, {**rule.data, **WITH_TOTAL})["log_lik"][:, 0]
            if rule.nodes:
                return values
            self._on_grid[rule.grid_size] = values
        return self._on_grid[rule.grid_size]
