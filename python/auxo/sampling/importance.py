"""Adaptive importance resampling, for posteriors of a few dozen parameters that are not far from normal.

Stan evaluates thousands of proposals in one run, without gradients. The program must generate
`log_density`, and its parameters must be unbounded or positive. Each half of the proposals is resampled
in order into a chain, so that repeats lie side by side and lower the chain's ESS as they should.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from auxo.cmdstan.run import Data, Draws, concatenate, flatten, parameters_of, stack, take, unflatten
from auxo.diagnostics import (
    MAX_PARETO_K,
    convergence_problems,
    effective_size,
    pareto_k,
    smallest_ess,
    summarise,
)
from auxo.progress import log
from auxo.sampling.modes import Mode
from auxo.sampling.posterior import Budget, Monitor, Posterior
from auxo.sampling.proposal import Proposal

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
NEARLY = 0.65
MAX_PROPOSALS = 80_000
MAX_COMPONENTS = 8


class Generating(Protocol):
    def generate(self, parameters: Draws, changes: Data | None = None) -> Draws: ...


@dataclass(frozen=True)
class Target[Program: Generating]:
    """A posterior to sample, and how its program reports the density."""

    model: Program
    modes: Sequence[Mode]
    monitor: Monitor
    positive: Collection[str]  # the parameters with a lower bound of zero
    changes: Data | None = None  # the data that switch `log_density` on
    exact: Data | None = None  # if that density is approximate: the data for confirming outsize weights


@dataclass(frozen=True)
class _Batch:
    proposal: Proposal
    proposed: int  # with those that fell below a bound, which are not kept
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
    model, like, exact = target.model, target.modes[0].point, target.exact
    (is_positive,) = flatten(
        stack([{name: np.full(np.shape(like[name]), name in target.positive) for name in like}])
    )

    def evaluate(proposal: Proposal, count: int) -> _Batch:
        values = proposal.sample(count, rng)
        parameters = unflatten(values, like)
        outputs, proposed = model.generate(parameters, target.changes), proposal.log_density(values)
        rough = np.nan_to_num(outputs["log_density"] - proposed, nan=-np.inf)
        if exact is not None and (outsize := rough > np.quantile(rough, 0.8, method="lower") + OUTSIZE).any():
            for name, again in model.generate(take(parameters, outsize), exact).items():
                outputs[name][outsize] = again
        log_density = np.where(np.isfinite(outputs["log_density"]), outputs["log_density"], -np.inf)
        return _Batch(proposal, count, values, log_density, log_density - proposed, parameters | outputs)

    proposal = Proposal.at_modes(target.modes, is_positive, rng)
    if earlier is not None:
        draws = flatten(parameters_of(earlier.pooled, like))
        components = _components(smallest_ess(earlier.summary), is_positive.size)
        proposal = proposal.refitted(draws, np.ones(len(draws)), components, rng)
    explored: list[_Batch] = []
    for count, wanted in ROUNDS[: budget.rounds]:
        proposal = _adapted(explored, rng) if explored else proposal
        batches = [evaluate(proposal, int(count * max(1, is_positive.size / 16)))]
        for attempt in range(ATTEMPTS):
            log_weights = np.concatenate([batch.log_weights for batch in batches])
            efficiency = effective_size(log_weights) / len(log_weights)
            log.debug(f"  {len(log_weights)} proposals, efficiency {efficiency:.2f}")
            if efficiency < (wanted / 2 if attempt else wanted) or budget.is_spent:
                break
            # Chains from fewer proposals than this rarely pass.
            total = max(
                PROPOSALS_PER_ESS * budget.min_ess / efficiency, 1.5 * len(log_weights) * (attempt > 0)
            )
            if total > len(log_weights):
                kept_share = len(batches[0].values) / batches[0].proposed
                batches.append(evaluate(proposal, max(100, int((total - len(log_weights)) / kept_share))))
            if not (posterior := _run_chains(batches, target.monitor, budget, rng)).problems:
                return posterior
            if smallest_ess(posterior.summary) < NEARLY * budget.min_ess:
                break  # a few heavy weights mark a place that the next proposal should cover
        explored += batches
        if budget.is_spent or sum(batch.proposed for batch in explored) > MAX_PROPOSALS:
            break
    return _run_chains(batches, target.monitor, budget, rng)


def _components(effective_draws: float, parameters: int) -> int:
    return int(np.clip(effective_draws // (5 * parameters), 1, MAX_COMPONENTS))


def _adapted(batches: Sequence[_Batch], rng: np.random.Generator) -> Proposal:
    """A better proposal from all draws so far, weighted as one mixture (Cornuet et al. 2012)."""
    values = np.concatenate([batch.values for batch in batches])
    mixture = [np.log(batch.proposed) + batch.proposal.log_density(values) for batch in batches]
    log_weights = np.concatenate([batch.log_density for batch in batches]) - np.logaddexp.reduce(mixture)
    size = values.shape[1]
    # Flattening the weights moves the proposal only as far as the draws can support.
    for _ in range(50):
        if effective_size(log_weights) >= min(8 * size, len(values) / 4):
            break
        log_weights *= 0.85
    components = _components(effective_size(log_weights), size)
    weights = np.exp(log_weights - log_weights.max())
    matter = weights > 1e-3 * weights.mean()
    return batches[-1].proposal.refitted(values[matter], weights[matter], components, rng)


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
    problems = convergence_problems(summary, budget.min_ess)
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
