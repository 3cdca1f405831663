"""Stan's no-U-turn sampler, started from the modes and continued until its draws are sound."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from auxo.cmdstan.draws import Draws, Point, concatenate, parameters_of, point_at, stack
from auxo.cmdstan.run import Chain, Model
from auxo.diagnostics import smallest_ess, summarise
from auxo.errors import AuxoError
from auxo.progress import log
from auxo.sampling.modes import Mode
from auxo.sampling.posterior import Budget, Monitor, Posterior

MAX_DIVERGENT_SHARE = 0.005
# A normal's draws are independent after a quarter turn, pi / 2; whole steps fall short of this length.
QUARTER_TURN = 2.0
# Warm-up, whether it may learn the metric, and the target acceptance. The first trusts the curvature.
TUNINGS = ((60, False, 0.8), (300, True, 0.9), (500, True, 0.98))
# Below this ESS per draw, tuning again is cheaper than drawing on.
POOR_EFFICIENCY = 0.1
# With more, a dense metric from a short warm-up is worse than the curvature's.
MOST_PARAMETERS_TO_LEARN = 40


class OutOfTime(AuxoError):
    """The budget was spent before there were any draws."""


def sample_nuts(
    model: Model, modes: Sequence[Mode], monitor: Monitor, budget: Budget, nearly_normal: bool = False
) -> Posterior:
    """Chains start in each of the modes in turn, so R-hat fails if they cannot pass between them.

    If the posterior should be `nearly_normal`, the first tuning tries fixed trajectories, at half the cost.
    """
    count = max(2, len(modes))  # not the number of cores, on which no result may depend
    homes = [modes[chain % len(modes)] for chain in range(count)]
    starts, metrics = [mode.point for mode in homes], [mode.covariance for mode in homes]
    steps, like = [0.5] * count, modes[0].point
    first_draws = int(np.ceil(2.25 * budget.min_ess / count))
    posterior = None
    try:
        for tuning in TUNINGS:
            warmup, is_retuning, acceptance = tuning
            path_length = QUARTER_TURN if nearly_normal and not is_retuning else None
            if not (adapt_metric := is_retuning and len(metrics[0]) <= MOST_PARAMETERS_TO_LEARN):
                warmup = TUNINGS[0][0]
            tuned = model.nuts(
                starts,
                metrics,
                steps,
                warmup=warmup,
                draws=1,
                adapt_metric=adapt_metric,
                acceptance=acceptance,
                path_length=path_length,
                deadline=budget.deadline,
            )
            metrics, steps = [chain.inverse_metric for chain in tuned], [chain.step_size for chain in tuned]
            # A run of its own, since after a warm-up Stan keeps the last trial's number of fixed steps.
            draw = partial(
                model.nuts,
                inverse_metrics=metrics,
                step_sizes=steps,
                path_length=path_length,
                deadline=budget.deadline,
            )
            chains = draw(_ends(tuned, like), draws=first_draws)
            while True:
                posterior, starts = _judge(chains, like, monitor, budget), _ends(chains, like)
                drawn = posterior.draws["lp__"].size
                struggling = _divergent_share(posterior.draws) > MAX_DIVERGENT_SHARE or (
                    smallest_ess(posterior.summary) < POOR_EFFICIENCY * drawn and not is_retuning
                )
                if struggling and tuning != TUNINGS[-1]:
                    log.info("  the posterior is far from normal: tuning the sampler further")
                    break
                more = budget.draws_to_add(posterior.summary, drawn) // count
                if not more:
                    return posterior
                log.info(
                    f"  smallest ESS {smallest_ess(posterior.summary):.0f} from {drawn} draws: drawing on"
                )
                added = draw(starts, draws=more)
                chains = [
                    Chain(concatenate([old.draws, new.draws]), old.step_size, old.inverse_metric)
                    for old, new in zip(chains, added, strict=True)
                ]
    except TimeoutError:
        log.info(f"  the budget of {budget.seconds:.0f} s is spent")
    if posterior is None:
        raise OutOfTime(f"No chain finished within the budget of {budget.seconds:.0f} s.")
    return posterior


def _ends(chains: Sequence[Chain], like: Point) -> list[Point]:
    return [point_at(parameters_of(chain.draws, like), -1) for chain in chains]


def _divergent_share(draws: Draws) -> float:
    return float(draws["divergent__"].mean())


def _judge(chains: Sequence[Chain], like: Point, monitor: Monitor, budget: Budget) -> Posterior:
    draws = stack([chain.draws | parameters_of(chain.draws, like) for chain in chains])
    summary = summarise(monitor(draws))
    problems = budget.problems(summary)
    if (share := _divergent_share(draws)) > MAX_DIVERGENT_SHARE:
        problems.append(
            f"{share:.1%} of the sampler's steps diverged, so part of the posterior may be missed."
        )
    sampler: dict[str, object] = {
        "name": "NUTS" if "treedepth__" in draws else "Hamiltonian Monte Carlo",
        "chains": len(chains),
        "draws": draws["lp__"].size,
        "divergent": int(draws["divergent__"].sum()),
        "steps_per_draw": float(draws["n_leapfrog__"].mean()),
    }
    return Posterior(draws, summary, problems, sampler)
