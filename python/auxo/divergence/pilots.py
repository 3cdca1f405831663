"""Pilot estimates: climbing from several starts to every mode that matters."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from auxo.cmdstan.build import Program
from auxo.cmdstan.draws import Point, concatenate, flatten, point_at, stack, take
from auxo.cmdstan.run import Model, Optimum
from auxo.divergence.inputs import person_groups
from auxo.divergence.problem import POSITIVE, Problem
from auxo.divergence.quadrature import GRID_SIZES, WITH_TOTAL, Rule
from auxo.errors import AuxoError
from auxo.progress import log
from auxo.sampling.modes import Mode, describe_modes, distance, mass_shares

EXPLORED_PEOPLE = 240  # the search for modes uses about this many; everyone then refines what it finds
NODES, MOST_ROUNDS = 6, 15
# A rule made where change points hardly vary cannot see a larger SD, so slow climbs also try a grid.
ROUNDS_ON_GRID = (10, 5)  # counted by the rounds left
GRID_ERROR = 0.05  # in a person's log likelihood; the rule for sampling has a stricter check
SETTLED = 0.05  # gain in log density
STOPS = np.array([0, 0.15, 0.3, 0.5, 0.75, 1])  # where along the optimiser's path the grid is consulted
# Optima this far below the best, in log density, are followed no further.
HOPELESS, MOST_RIVALS = 15, 4
SMALLEST_SHARE = 0.002  # of the posterior mass; Laplace's estimate is rough, so this is well below 5%


def explore(
    problem: Problem, program: Program, starts: Sequence[Point], rng: np.random.Generator
) -> list[Point]:
    """The distinct optima of a sample of the people, in which small groups are kept whole."""
    if problem.rows["N"] <= 1.5 * EXPLORED_PEOPLE or len(starts) == 1:
        return list(starts)
    groups = person_groups(problem.rows)
    # At random, except that people with too few visits to show a corner come last.
    order = np.lexsort([rng.random(len(groups)), -np.minimum(np.bincount(problem.visits.person), 3)])
    quota = max(EXPLORED_PEOPLE // problem.rows["G"], 40, 10 * problem.rows["D"] // problem.rows["G"])
    chosen = [order[groups[order] == group][:quota] for group in range(problem.rows["G"])]
    with Model(program, problem.stan_data(np.sort(np.concatenate(chosen)))) as model:
        return [optimum.point for optimum in _climb(problem, model, starts, 4 * SETTLED, GRID_SIZES[0])]


def find_modes(problem: Problem, model: Model, starts: Sequence[Point]) -> tuple[list[Mode], int]:
    """The modes that hold any mass to speak of, the largest first, and the size of grid that they needed."""
    if not problem.has_corner or problem.options.prior_only:
        return describe_modes(model, _finite(model.optimize(starts))), 1
    grid_size = GRID_SIZES[0]
    optima = _climb(problem, model, starts, SETTLED, grid_size)
    while (finer := _sufficient_grid(problem, model, optima[0].point, grid_size)) > grid_size:
        grid_size = finer
        optima = _climb(problem, model, [optimum.point for optimum in optima], SETTLED, grid_size)
    described = describe_modes(model, optima, [_rule_at(one.point, grid_size).data for one in optima])
    log.debug(f"  modes: {[(m.log_density, m.log_mass, m.draws is not None) for m in described]}")
    # A climb that ends on a ridge or a saddle below a real peak has found no mode of its own.
    peak = max((mode.log_density for mode in described if mode.draws is not None), default=-np.inf)
    modes: list[Mode] = []
    for mode in described:
        is_mode = mode.draws is not None or mode.log_density > peak + 1
        if is_mode and all(distance(kept, mode.point) > 1 for kept in modes):
            modes.append(mode)
    shares = zip(modes, mass_shares(modes), strict=True)
    return [mode for mode, share in shares if share > SMALLEST_SHARE], grid_size


def _climb(
    problem: Problem, model: Model, starts: Sequence[Point], settled: float, grid_size: int
) -> list[Optimum]:
    """Optimise under a rule made at the estimate, remake the rule, and repeat until nothing is gained."""
    points = list(starts)
    found: list[Optimum] = []
    for rounds_left in reversed(range(MOST_ROUNDS)):
        on_grid = rounds_left in ROUNDS_ON_GRID and grid_size == GRID_SIZES[0]
        rules = [Rule(0, grid_size // 2) if on_grid else _rule_at(point, grid_size) for point in points]
        tried = model.optimize(points, [rule.data for rule in rules], iterations=20 if on_grid else 200)
        steps = [step for step in tried if step] if found else _finite(tried)
        ends = [step for step in steps if step.gain < settled]
        ends += _held_back(model, [step for step in steps if step.gain >= settled], grid_size)
        log.debug(f"  pilots: {[(round(end.log_density, 1), round(end.gain, 1)) for end in ends]}")
        best = max(optimum.log_density for optimum in found + ends)
        points, leaders = [], list(found)
        for end in sorted(ends, key=lambda end: -end.log_density):
            # At its present pace, could this climb still come near the best?
            has_hope = end.log_density + rounds_left * end.gain > best - HOPELESS
            if has_hope and not any(_coincide(problem, end, leader) for leader in leaders):
                leaders.append(end)
                if (end.gain < settled and not on_grid) or not rounds_left:
                    found.append(end)
                else:
                    points.append(end.point)
        if not points:
            break
    found.sort(key=lambda optimum: -optimum.log_density)
    return [optimum for optimum in found if optimum.log_density > found[0].log_density - HOPELESS][
        :MOST_RIVALS
    ]


def _held_back(model: Model, steps: Sequence[Optimum], grid_size: int) -> list[Optimum]:
    """The best point on each path by the grid, since far from its pilot a rule can lead anywhere."""
    if not steps:
        return []
    stops = [take(step.path, np.ceil(STOPS * (len(step.path["slope"]) - 1)).astype(int)) for step in steps]
    points = concatenate(stops)
    heights = model.generate(points, {"grid_size": grid_size} | WITH_TOTAL)["log_density"]
    with np.errstate(divide="ignore"):  # the optimiser works on the log scale of the positive parameters
        heights += np.log(flatten({name: points[name] for name in POSITIVE if name in points})).sum(axis=1)
    held = []
    for step, own, height in zip(
        steps, stops, np.split(np.nan_to_num(heights, nan=-1e300), len(steps)), strict=True
    ):
        best = int(height.argmax())
        gain = float(height[best] - height[0])
        held.append(Optimum(point_at(own, best), step.log_density - step.gain + gain, own, gain))
    return held


def _sufficient_grid(problem: Problem, model: Model, point: Point, grid_size: int) -> int:
    """The first size from this one that a doubling confirms. Very precise outcomes need a fine grid."""

    @cache
    def log_lik(size: int) -> np.ndarray:
        return model.generate(stack([point]), {"grid_size": size, "log_lik_size": problem.rows["N"]})[
            "log_lik"
        ]

    while grid_size < GRID_SIZES[-1] and np.std(log_lik(grid_size) - log_lik(2 * grid_size)) > GRID_ERROR:
        grid_size *= 2
    return grid_size


def _rule_at(point: Point, grid_size: int) -> Rule:
    return Rule(NODES, grid_size, flatten(stack([point])))


def _coincide(problem: Problem, one: Optimum, other: Optimum) -> bool:
    """Whether two optima have about the same height, and about the same change points."""

    def corners(optimum: Optimum) -> np.ndarray:
        point = problem.to_general(optimum.point)
        return np.array(
            [point["change_point"], point["own_sd"][3], *point["diff"][problem.rows["acts_on"] == 4]]
        )

    span = problem.coding.last_age - problem.coding.first_age
    apart = np.abs(corners(one) - corners(other)).max()
    return bool(abs(one.log_density - other.log_density) < 1 and apart < 0.02 * span)


def _finite(optima: Sequence[Optimum | None]) -> list[Optimum]:
    if not any(optima):
        raise AuxoError(
            "The model has no finite likelihood at any start. Look for extreme values with `auxo inspect`."
        )
    return [optimum for optimum in optima if optimum]
