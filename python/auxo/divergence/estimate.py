"""From a problem to checked posterior draws: pilots, a quadrature rule, sampling, and the rule's check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Draws, Point, concatenate, flatten, parameters_of, stack, take, unflatten
from auxo.cmdstan.run import Model
from auxo.divergence.coordinates import coordinates_for
from auxo.divergence.pilots import explore, find_modes
from auxo.divergence.priors import prior_data
from auxo.divergence.problem import POSITIVE, Problem
from auxo.divergence.quadrature import (
    GAUSS_RULES,
    GRID_SIZES,
    TOLERANCE,
    WITH_MARGIN,
    WITH_TOTAL,
    Check,
    Rule,
    Verdict,
)
from auxo.divergence.starts import spread_out_starts
from auxo.progress import log, stage
from auxo.sampling.importance import Target
from auxo.sampling.modes import Mode, mass_shares
from auxo.sampling.nuts import sample_nuts
from auxo.sampling.posterior import Budget, Posterior
from auxo.sampling.sample import sample

# The check before sampling spares a wasted run, and sees places that a poor rule would keep chains from.
FIRST_CHECK_DRAWS, CHECK_DRAWS = 8, 24
GAUSS_REFITS, MOST_REFITS, BRIEF_ROUNDS, ROUNDS_BEFORE_CHECK = 2, 5, 4, 2
OUT_OF_CONTENTION = 30  # in log density; a loss of elpd this large is about four standard errors
# A corner must raise the log likelihood by this much more than it adds parameters. On straight lines
# it rarely does, and there its location and size have no meaning.
CORNER_MARGIN = 3


@dataclass(frozen=True, eq=False)
class Estimate:
    problem: Problem
    modes: list[Mode]
    posterior: Posterior
    quadrature: Verdict
    stan_json: str
    log_lik: np.ndarray  # at each draw
    log_lik_at_mean: float
    corner_gain: float | None = None  # in log likelihood, over a straight line

    @property
    def parameters(self) -> np.ndarray:
        """One row per draw, in the order in which the program declares its parameters."""
        return flatten(parameters_of(self.posterior.pooled, self.problem.layout))


def estimate(
    problem: Problem,
    starts: Sequence[Point] | None = None,
    to_beat: float = -np.inf,
    at_mode: Callable[[Problem, Point], None] | None = None,
) -> Estimate:
    """The posterior of the model, or of its straight line if the data show no corner.

    A model whose mode lies far below the log density `to_beat` is not worth a long struggle.
    `at_mode` sees the mode before any sampling, and may end the fit by raising.
    """
    (program,) = build(problem.program)
    options, gain = problem.options, None
    rng = np.random.default_rng(options.seed)
    budget = Budget.for_rows(problem.rows["R"], options.max_seconds)
    with Model(program, problem.stan_data(), options.seed) as model:
        with stage("Finding pilot estimates"):
            places = explore(problem, program, starts or spread_out_starts(problem), rng)
            modes, grid_size = find_modes(problem, model, places)
            if problem.has_corner and not options.prior_only:
                gain = _corner_gain(problem, model, modes, grid_size)
        if gain is not None and gain < _corner_parameters(problem) + CORNER_MARGIN:
            log.info("  the data show no corner: fitting a straight line")
            return replace(estimate(problem.straightened(), at_mode=at_mode), corner_gain=gain)
        if at_mode:
            at_mode(problem, modes[0].point)
        if options.prior_only:
            with stage("Sampling"):
                posterior = sample_nuts(model, modes, problem.named, budget)
            unused = Verdict(Rule(0, GRID_SIZES[0]), 0, True)
            return Estimate(problem, modes, posterior, unused, model.data_json(), np.empty(0), np.nan)

        if modes[0].log_density <= to_beat - OUT_OF_CONTENTION:
            budget = replace(budget, rounds=BRIEF_ROUNDS)
        posterior, verdict = _sample_with_sound_rule(problem, model, modes, grid_size, budget, rng)
        parameters = parameters_of(posterior.pooled, problem.layout)
        log_lik = (
            posterior.pooled if "log_lik" in posterior.draws else model.generate(parameters, WITH_TOTAL)
        )["log_lik"]
        mean = unflatten(flatten(parameters).mean(axis=0, keepdims=True), problem.layout)
        at_mean = float(model.generate(mean, WITH_TOTAL)["log_lik"][0, 0])
        return Estimate(problem, modes, posterior, verdict, model.data_json(), log_lik[:, 0], at_mean, gain)


def _corner_gain(problem: Problem, model: Model, modes: Sequence[Mode], grid_size: int) -> float:
    line = problem.straightened()
    changes = {**prior_data(line.priors), "correlations": 0, **Rule(0, 1).data}
    (optimum,) = model.optimize(spread_out_starts(line), [changes])
    if optimum is None:
        return np.inf
    straight = model.generate(stack([optimum.point]), changes | WITH_TOTAL)["log_lik"]
    bent = model.generate(stack([mode.point for mode in modes]), {**Rule(0, grid_size).data, **WITH_TOTAL})
    return float(bent["log_lik"].max() - straight[0, 0])


def _corner_parameters(problem: Problem) -> int:
    return int(4 + problem.rows["correlations"] + (problem.rows["acts_on"] > 2).sum())


def _sample_with_sound_rule(
    problem: Problem,
    model: Model,
    modes: list[Mode],
    grid_size: int,
    budget: Budget,
    rng: np.random.Generator,
) -> tuple[Posterior, Verdict]:
    def draw(rule: Rule, allowed: Budget, earlier: Posterior | None = None) -> Posterior:
        model.update(rule.data)
        exact = {**Rule(0, rule.grid_size).data, **WITH_TOTAL} if rule.nodes else None
        # A ridge has no normal approximation, but an earlier run shows its shape. NUTS is slow on fine rules.
        known = parameters_of(earlier.pooled, problem.layout) if earlier else None
        shaped = [replace(mode, draws=mode.draws or known) for mode in modes]
        target = Target(model, shaped, problem.named, POSITIVE, coordinates_for(shaped[0]), WITH_TOTAL, exact)
        with stage("Sampling"):
            return sample(target, allowed, rng, earlier)

    if not problem.has_corner:  # no visit feels the change point, so one node is exact
        return draw(Rule(0, 1), budget), Verdict(Rule(0, 1), 0.0, True)
    people, points = problem.rows["N"], flatten(stack([mode.point for mode in modes]))
    with stage("Checking the quadrature"):
        rule = Rule(GAUSS_RULES[0][0], grid_size, points)
        if (rough := _rough_draws(modes)) is None:
            rule = Rule(GAUSS_RULES[2][0], grid_size, points)
        elif not (check := Check(model, people, rough, FIRST_CHECK_DRAWS)).judge(rule, WITH_MARGIN).passed:
            if (better := check.refine(rule, points)).passed:
                rule = better.rule
            else:  # not even the finest grid will do, so a long run would only put off saying so
                budget = replace(budget, rounds=BRIEF_ROUNDS)
    # An inexact rule makes false weights, so it is checked before the sampler struggles on with them.
    allowed = replace(budget, rounds=budget.rounds or ROUNDS_BEFORE_CHECK)
    posterior, refits = draw(rule, allowed), 0
    while True:
        with stage("Checking the quadrature"):
            check = Check(model, people, parameters_of(posterior.pooled, problem.layout), CHECK_DRAWS)
            verdict = check.judge(rule)
        if posterior.problems and allowed.rounds != budget.rounds and (verdict.passed or budget.is_spent):
            posterior = draw(rule, allowed := budget, posterior)
            continue
        if verdict.passed:
            return posterior, verdict
        with stage("Checking the quadrature"):
            hopeless = budget.is_spent or (posterior.problems and not budget.persistent)
            if refits == MOST_REFITS or hopeless:
                break
            # Gauss rules can keep passing at one run's draws and failing at the next's. A grid has no pilots.
            if not (better := check.refine(rule, points, only_grids=refits >= GAUSS_REFITS)).passed:
                break
        log.info(f"  {rule}: error {verdict.error:.2f}; fitting again with {better.rule}")
        rule, posterior, refits = better.rule, draw(better.rule, allowed, posterior), refits + 1
    problem_text = (
        f"The integral over change points is inexact (error {verdict.error:.2f}, limit {TOLERANCE}). "
        "The outcome may have almost no noise, or extreme values, which `auxo inspect` lists."
    )
    return replace(posterior, problems=[*posterior.problems, problem_text]), verdict


def _rough_draws(modes: Sequence[Mode]) -> Draws | None:
    """Draws from the modes' normal approximations, without their tails, which overshoot on a log scale."""
    blocks = []
    for mode, share in zip(modes, mass_shares(modes), strict=True):
        if mode.draws is None:
            return None
        values = flatten(mode.draws)
        low, high = np.quantile(values, [0.02, 0.98], axis=0)
        inside = np.flatnonzero(((values >= low) & (values <= high)).mean(axis=1) > 1 - 1 / 30)
        blocks.append(take(mode.draws, inside[: int(np.ceil(share * 100))]))
    return concatenate(blocks)
