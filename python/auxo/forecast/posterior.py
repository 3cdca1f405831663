"""Sampling a design's posterior, with the check on its pooling and its information criteria."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auxo.cmdstan.draws import Draws, Point, concatenate, parameters_of, take
from auxo.cmdstan.run import Model
from auxo.criteria import deviance_criterion, leave_each_out
from auxo.diagnostics import MAX_PARETO_K
from auxo.forecast.banded import EFFECTS
from auxo.forecast.design import Design
from auxo.forecast.engine import Engine
from auxo.forecast.measurements import Children
from auxo.output.stan_files import stan_files
from auxo.progress import log, stage
from auxo.sampling.coordinates import FreeCorrelations
from auxo.sampling.importance import Target
from auxo.sampling.modes import Mode, find_mode
from auxo.sampling.nuts import sample_nuts
from auxo.sampling.posterior import Budget, Posterior
from auxo.sampling.sample import sample
from auxo.sampling.shear import BARELY_FIXED
from auxo.thinning import evenly_spaced

# The SD over draws of the pooled minus the unpooled log likelihood bounds how far pooling moves any
# parameter, in posterior SDs. A larger register can afford fewer draws to estimate it.
POOLING_LIMIT, POOLING_BUDGET, POOLING_DRAWS = 0.15, 20_000_000, (100, 400)
NARROWEST_POOL = 0.002
SCORED_CHILDREN, SCORED_DRAWS = 2000, 400
# Importance weights whose logs span less than this have no tail to smooth.
EVEN_WEIGHTS = 1.0
COLLAPSED = 0.3  # an SD between children, over that of the noise
PROPOSAL_DRAWS = 4000  # fewer give too rough a covariance of 32 parameters


def sample_posterior(
    model: Model, design: Design, budget: Budget, rng: np.random.Generator, prior_only: bool = False
) -> tuple[Posterior, dict[str, str]]:
    """The posterior, and the inputs that reproduce it as files."""
    is_pooled = "pool_width" in design.settings and not prior_only
    with stage("Finding the mode"):
        mode = _banded_mode(model, design.start) if is_pooled else find_mode(model, design.start, 1)
    if is_pooled:
        mode, posterior = _sample_with_sound_pools(model, design, mode, budget, rng)
    else:
        with stage("Sampling"):
            posterior = sample_nuts(model, [mode], design.monitor, budget, nearly_normal=True)
    return posterior, stan_files(model.program, model.data_json(), mode)


def _banded_mode(model: Model, start: Point) -> Mode:
    """A small SD whose correlations start with the wrong sign can shrink to a false mode near zero."""
    mode = find_mode(model, start, PROPOSAL_DRAWS)
    spread, noise_sd = mode.point["spread"], np.tile(np.sqrt(mode.point["noise"]), 2)
    if (spread > COLLAPSED * noise_sd).all():
        return mode
    uncorrelated = np.tile(np.eye(len(EFFECTS)), (len(spread), 1, 1))
    fresh = mode.point | {"spread": np.maximum(spread, noise_sd), "correlation": uncorrelated}
    return max(mode, find_mode(model, fresh, PROPOSAL_DRAWS), key=lambda found: found.log_density)


def _sample_with_sound_pools(
    model: Model, design: Design, mode: Mode, budget: Budget, rng: np.random.Generator
) -> tuple[Mode, Posterior]:
    """Pools narrow until they do no harm."""
    width = design.settings["pool_width"]
    count = int(np.clip(POOLING_BUDGET // len(design.children.visits), *POOLING_DRAWS))
    aim = POOLING_LIMIT * (1 - 2 / np.sqrt(2 * count))  # two standard errors below the limit
    while True:
        with stage("Sampling"):
            posterior = _sample_banded(model, design, mode, budget, rng)
        with stage("Checking the pooling"):
            draws = parameters_of(posterior.pooled, design.start)
            checked = model.generate(
                take(draws, evenly_spaced(posterior.sample_stats["lp"].size, count)), {"check_pooling": 1}
            )
        error = float(checked["pooling_error"].std(ddof=1))
        posterior.sampler["pooling"] = {"width": width, "pools": int(checked["N_pools"][0]), "error": error}
        if error <= aim or width <= NARROWEST_POOL:
            if not error <= POOLING_LIMIT:
                posterior.problems.append(
                    f"Pooling children may move estimates by {error:.2f} posterior SDs."
                )
            return mode, posterior
        log.info(f"  pooling could move estimates by {error:.2f} posterior SDs: narrowing the pools")
        width = max(width * 0.7 * float(aim / error) ** 0.5, NARROWEST_POOL)
        model.update({"pool_width": width})
        with stage("Finding the mode"):
            mode = _banded_mode(model, mode.point)


def _sample_banded(
    model: Model, design: Design, mode: Mode, budget: Budget, rng: np.random.Generator
) -> Posterior:
    """Importance resampling soon succeeds in a large register; in a small one, HMC is faster."""
    free = FreeCorrelations("correlation", len(EFFECTS))
    target = Target(model, [mode], design.monitor, ("spread", "noise"), free)
    if mode.draws is None or np.log(mode.draws["spread"]).std(axis=0).max() > BARELY_FIXED:
        return sample(target, budget, rng)  # trajectories would crawl through this SD's funnel
    quick = sample(target, replace(budget, rounds=1), rng)
    return sample_nuts(model, [mode], design.monitor, budget, nearly_normal=True) if quick.problems else quick


def score_children(engine: Engine, children: Children, rng: np.random.Generator) -> pd.DataFrame:
    """metrics.csv, from each child's marginal likelihood.

    Every child is scored at the posterior mean. The small corrections for uncertain parameters take many
    draws, so in a large fit they come from a random sample of children (Magnusson et al. 2020).
    """

    def log_lik(scored: Children, parameters: Draws) -> np.ndarray:
        return engine.generate(scored, parameters, use_likelihood=1, save_log_lik=1)["log_lik"]

    draws = engine.spread_draws(min(SCORED_DRAWS, len(engine)))
    mean = replace(engine, parameters=draws).plugged_in().parameters
    chosen = rng.permutation(len(children)) < SCORED_CHILDREN
    own_at_mean, at_draws = np.split(
        log_lik(children.take(chosen), concatenate([mean, draws])).T, [1], axis=1
    )
    at_mean = own_at_mean[:, 0] if chosen.all() else log_lik(children, mean)[0]
    left_out = leave_each_out(at_draws, smoothed=np.ptp(at_draws, axis=1) > EVEN_WEIGHTS)

    def total(rough: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
        """From everyone's rough terms and the chosen children's exact ones."""
        correction = np.mean(exact - rough[chosen])
        return rough.sum() + len(rough) * correction, np.sqrt(len(rough)) * exact.std(ddof=1)

    dic, penalty = deviance_criterion(-2 * at_draws.mean(axis=1), -2 * at_mean[chosen])
    rows = {
        "dic": total(-2 * at_mean, dic),
        "pd": total(0 * at_mean, penalty),
        "elpd_loo": total(at_mean, left_out.elpd),
        "share_pareto_k_above_0.7": (np.mean(left_out.pareto_k > MAX_PARETO_K), np.nan),
    }
    return pd.DataFrame([(name, *row) for name, row in rows.items()], columns=["metric", "value", "se"])
