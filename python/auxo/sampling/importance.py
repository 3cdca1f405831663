"""Adaptive importance resampling, for posteriors of a few dozen parameters that are not far from normal.

Stan evaluates thousands of proposals in one run, without gradients. The program must generate
`log_density`, and its parameters must be unbounded or positive. Each half of the proposals is resampled
in order into a chain, so that repeats lie side by side and lower the chain's ESS as they should.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from auxo.cmdstan.draws import (
    Draws,
    Point,
    concatenate,
    flatten,
    parameters_of,
    point_at,
    stack,
    take,
    unflatten,
)
from auxo.cmdstan.run import Data, Model
from auxo.diagnostics import (
    MAX_PARETO_K,
    MIN_ESS,
    effective_size,
    pareto_k,
    smallest_ess,
    summarise,
)
from auxo.progress import log
from auxo.sampling.coordinates import Coordinates
from auxo.sampling.modes import Mode, mass_shares
from auxo.sampling.posterior import Budget, Monitor, Posterior
from auxo.sampling.proposal import Proposal
from auxo.sampling.screening import Screened, screened

CHAINS, MOST_DRAWS_PER_CHAIN = 2, 1500
# Proposals in each round of adaptation, and the efficiency of their weights at which it can stop.
ROUNDS = (
    (700, 0.33),
    (1000, 0.33),
    (1500, 0.25),
    (2000, 0.2),
    (2500, 0.17),
    (4000, 0.1),
    (6000, 0.06),
    (9000, 0.04),
    (12_000, 0.03),
)
ATTEMPTS, PROPOSALS_PER_ESS = 3, 2.2
OUTSIZE = 3  # in log weight, above that of four in five proposals
WORTH_DRAWING_ON = 0.35  # of the ESS that is wanted; below it, a new proposal gets there sooner
MAX_PROPOSALS = 80_000
MAX_COMPONENTS = 8


@dataclass(frozen=True)
class Target:
    """A posterior to sample, and how its program reports the density."""

    model: Model
    modes: Sequence[Mode]
    monitor: Monitor
    positive: Collection[str]  # the parameters with a lower bound of zero
    coordinates: Coordinates = field(default_factory=Coordinates)
    changes: Data | None = None  # the data that switch `log_density` on
    exact: Data | None = None  # if that density is approximate: the data for confirming outsize weights
    nearly_normal: Collection[str] = ()  # the parameters whose proposals need only light tails

    @property
    def layout(self) -> Point:
        """The first mode, in the coordinates of the proposals."""
        return point_at(self.coordinates.of(stack([self.modes[0].point])), 0)


@dataclass(frozen=True)
class _Batch:
    source: Proposal | Screened
    proposed: int  # with those that fell out of bounds, which are not kept
    values: np.ndarray
    log_density: np.ndarray
    log_weights: np.ndarray
    outputs: Draws


def sample_by_importance(
    target: Target, budget: Budget, rng: np.random.Generator, earlier: Posterior | None = None
) -> Posterior:
    """Every mode must be a peak.

    An `earlier` posterior of nearly the same density gives the first proposal in place of the modes.
    """
    proposal = _first_proposal(target, earlier, rng)
    source: Proposal | Screened = proposal
    explored: list[_Batch] = []
    for count, efficiency_for_sound in ROUNDS[: budget.rounds]:
        wanted = efficiency_for_sound * min(1, budget.min_ess / MIN_ESS)
        if explored:
            values, log_density, log_weights = _pooled(explored)
            source = proposal = _adapted(proposal, values, log_weights, rng)
            if features := target.coordinates.features(target.layout):
                source = screened(proposal, features, values, log_density, log_weights, rng)
        batches = [_evaluate(target, source, int(count * max(1, proposal.positive.size / 16)), rng)]
        growth = 0.0
        for attempt in range(ATTEMPTS):
            log_weights = np.concatenate([batch.log_weights for batch in batches])
            efficiency = effective_size(log_weights) / len(log_weights)
            log.debug(f"  {len(log_weights)} proposals, efficiency {efficiency:.2f}")
            if efficiency < (wanted / 2 if attempt else wanted) or budget.is_spent:
                break
            # Chains from fewer proposals than this rarely pass.
            total = max(PROPOSALS_PER_ESS * budget.min_ess / efficiency, growth * len(log_weights))
            if total > len(log_weights):
                kept_share = len(batches[0].values) / batches[0].proposed
                more = max(100, int((total - len(log_weights)) / kept_share))
                batches.append(_evaluate(target, source, more, rng))
            if not (posterior := _run_chains(batches, target.monitor, budget, rng)).problems:
                return posterior
            if (reached := smallest_ess(posterior.summary) / budget.min_ess) < WORTH_DRAWING_ON:
                break  # a few heavy weights mark a place that the next proposal should cover
            growth = float(np.clip(1.1 / reached, 1.5, 2))
        explored += batches
        if budget.is_spent or sum(batch.proposed for batch in explored) > MAX_PROPOSALS:
            break
    return _run_chains(batches, target.monitor, budget, rng)


def _first_proposal(target: Target, earlier: Posterior | None, rng: np.random.Generator) -> Proposal:
    modes, coordinates = target.modes, target.coordinates

    def marked(names: Collection[str]) -> np.ndarray:
        return flatten(
            stack([{name: np.full(np.shape(like), name in names) for name, like in target.layout.items()}])
        )[0]

    proposal = Proposal.at_modes(
        mass_shares(modes),
        flatten(coordinates.of(stack([mode.point for mode in modes]))),
        np.array([coordinates.covariance(mode, target.positive) for mode in modes]),
        marked(target.positive),
        rng,
        marked(target.nearly_normal),
    )
    if earlier is None:
        return proposal
    draws = flatten(coordinates.of(parameters_of(earlier.pooled, modes[0].point)))
    components = _components(smallest_ess(earlier.summary), draws.shape[1])
    return proposal.refitted(draws, np.ones(len(draws)), components, rng)


def _evaluate(target: Target, source: Proposal | Screened, count: int, rng: np.random.Generator) -> _Batch:
    values = source.sample(count, rng)
    parameters, log_jacobian = target.coordinates.parameters(unflatten(values, target.layout))
    kept = np.isfinite(log_jacobian)
    values, parameters, log_jacobian = values[kept], take(parameters, kept), log_jacobian[kept]
    outputs, proposed = target.model.generate(parameters, target.changes), source.log_density(values)
    rough = np.nan_to_num(outputs["log_density"] + log_jacobian - proposed, nan=-np.inf)
    outsize = rough > np.quantile(rough, 0.8, method="lower") + OUTSIZE
    if target.exact is not None and outsize.any():
        for name, again in target.model.generate(take(parameters, outsize), target.exact).items():
            outputs[name][outsize] = again
    log_density = np.where(
        np.isfinite(outputs["log_density"]), outputs["log_density"] + log_jacobian, -np.inf
    )
    return _Batch(source, count, values, log_density, log_density - proposed, parameters | outputs)


def _components(effective_draws: float, parameters: int) -> int:
    return int(np.clip(effective_draws // (5 * parameters), 1, MAX_COMPONENTS))


def _pooled(batches: Sequence[_Batch]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All draws so far, their log density, and their log weights as one mixture's (Cornuet et al. 2012)."""
    values = np.concatenate([batch.values for batch in batches])
    log_density = np.concatenate([batch.log_density for batch in batches])
    values, log_density = values[np.isfinite(log_density)], log_density[np.isfinite(log_density)]
    mixture = [np.log(batch.proposed) + batch.source.log_density(values) for batch in batches]
    return values, log_density, log_density - np.logaddexp.reduce(mixture)


def _adapted(
    proposal: Proposal, values: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
) -> Proposal:
    size = values.shape[1]
    # Flattening the weights moves the proposal only as far as the draws can support.
    for _ in range(50):
        if effective_size(log_weights) >= min(8 * size, len(values) / 4):
            break
        log_weights = 0.85 * log_weights
    components = _components(effective_size(log_weights), size)
    weights = np.exp(log_weights - log_weights.max())
    matter = weights > 1e-3 * weights.mean()
    return proposal.refitted(values[matter], weights[matter], components, rng)


def _run_chains(
    batches: Sequence[_Batch], monitor: Monitor, budget: Budget, rng: np.random.Generator
) -> Posterior:
    log_weights = np.concatenate([batch.log_weights for batch in batches])
    length = min(len(log_weights) // CHAINS, MOST_DRAWS_PER_CHAIN)
    shares = np.array_split(np.arange(len(log_weights)), CHAINS)
    states = np.array([share[resample(log_weights[share], length, rng.random())] for share in shares])
    outputs = concatenate([batch.outputs for batch in batches])
    draws = take(outputs, states)
    summary = summarise(monitor(draws))
    problems = budget.problems(summary)
    tail = pareto_k(log_weights[np.isfinite(log_weights)])
    if not tail < MAX_PARETO_K:
        problems.append(f"The proposals miss part of the posterior: Pareto k is {tail:.2f}.")
    log.debug(f"  Pareto k {tail:.2f} {problems}")
    sampler: dict[str, object] = {
        "name": "adaptive importance resampling",
        "chains": CHAINS,
        "draws": states.size,
        "proposals": len(log_weights),
        "efficiency": effective_size(log_weights) / len(log_weights),
        "pareto_k": tail,
    }
    return Posterior(draws, summary, problems, sampler)


def resample(log_weights: np.ndarray, count: int, offset: float = 0.5) -> np.ndarray:
    """Ascending positions, each repeated in proportion to its weight: systematic resampling."""
    totals = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(totals, (np.arange(count) + offset) / count * totals[-1])
