"""The choice of sampler: the fast one where it can show that it works, NUTS otherwise."""

import contextlib
from dataclasses import replace

import numpy as np

from auxo.progress import log
from auxo.sampling.importance import Target, sample_by_importance
from auxo.sampling.modes import mass_shares
from auxo.sampling.nuts import OutOfTime, sample_nuts
from auxo.sampling.posterior import Budget, Posterior

# NUTS cannot weigh modes that it cannot pass between, so a rival above this share fails its R-hat.
NUTS_SHARE = 0.02


def sample(
    target: Target, budget: Budget, rng: np.random.Generator, earlier: Posterior | None = None
) -> Posterior:
    first, modes = None, target.modes
    if all(mode.draws is not None for mode in modes):
        with contextlib.suppress(np.linalg.LinAlgError):
            first = sample_by_importance(target, budget, rng, earlier)
    if first is not None and not (first.problems and budget.persistent):
        return first
    log.info("  the posterior is far from normal: using NUTS, which is slower")
    try:
        weighty = [mode for mode, share in zip(modes, mass_shares(modes), strict=True) if share > NUTS_SHARE]
        posterior = sample_nuts(target.model, weighty, target.monitor, budget)
    except OutOfTime:
        if first is None:
            raise
        posterior = first
    if not posterior.problems:
        return posterior
    advice = (
        f"Sampling stopped at its budget of {budget.seconds:g} s; a larger one may help."
        if budget.is_spent
        else "The data do not pin this model down; a simpler model or narrower priors may help."
    )
    return replace(posterior, problems=[*posterior.problems, advice])
