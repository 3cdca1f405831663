"""The importance sampler, on densities whose moments are known in closed form."""

import numpy as np
import pytest
from scipy import stats

from auxo.cmdstan.draws import flatten, take, unflatten
from auxo.diagnostics import effective_size
from auxo.divergence.coordinates import CombinedEffects
from auxo.sampling.importance import Target, sample_by_importance
from auxo.sampling.modes import Mode
from auxo.sampling.posterior import Budget
from auxo.sampling.proposal import Proposal
from auxo.sampling.screening import Screened, screened
from auxo.sampling.shear import Shear


class Density:
    """Stands in for a Stan model with parameters x and a positive s."""

    def __init__(self, log_density):
        self.log_density = log_density

    def generate(self, draws, changes):
        return {"log_density": self.log_density(draws["x"], draws["s"])}


def mode_at(x, rng):
    draws = {"x": rng.normal(x, 1, 1000), "s": np.exp(rng.normal(0, 0.7, 1000))}
    return Mode(take(draws, 0) | {"x": np.array(x), "s": np.array(1.0)}, 0, np.eye(2), draws)


def sample(log_density, places, seed):
    rng = np.random.default_rng(seed)
    modes = [mode_at(x, rng) for x in places]
    monitor = lambda draws: {name: draws[name] for name in "xs"}  # noqa: E731
    return sample_by_importance(
        Target(Density(log_density), modes, monitor, ["s"]), Budget(min_ess=1000), rng
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_curved_density_with_a_cliff_at_zero(seed):
    posterior = sample(lambda x, s: stats.halfnorm.logpdf(s) + stats.norm.logpdf(x, s**2), [1.0], seed)
    assert not posterior.problems
    np.testing.assert_allclose(posterior.summary["mean"], [1, np.sqrt(2 / np.pi)], atol=0.15)
    np.testing.assert_allclose(posterior.summary["sd"], [np.sqrt(3), np.sqrt(1 - 2 / np.pi)], rtol=0.15)


def test_a_rival_mode_gets_its_true_share_whatever_laplace_says():
    def two_modes(x, s):
        return np.log(0.9 * stats.norm.pdf(x) + 0.1 * stats.norm.pdf(x, 12) + 1e-300) + stats.halfnorm.logpdf(
            s
        )

    posterior = sample(two_modes, [0.0, 12.0], seed=1)
    assert not posterior.problems
    assert (posterior.draws["x"] > 6).mean() == pytest.approx(0.1, abs=0.025)


def test_a_proposals_density_is_that_of_its_draws():
    factors = np.array([[[1, 0], [0.6, 0.5]], [[2, 0], [-0.3, 1]]])
    shear = Shear([1], np.ones(1), np.ones(1), np.array([[0.3, 0]]))
    proposal = Proposal(
        np.array([0.3, 0.7]), np.array([[0, 0.4], [2, 1.5]]), factors, np.array([False, True]), shear
    )
    draws = proposal.sample(200_000, np.random.default_rng(1))
    known = stats.norm.logpdf(draws[:, 0], 1) + stats.halfnorm.logpdf(draws[:, 1])
    assert np.exp(known - proposal.log_density(draws)).mean() == pytest.approx(1, abs=0.01)


def test_reported_ess_is_honest():
    """Over many runs, means scatter as their ESS says."""
    errors = []
    for seed in range(40):
        summary = sample(lambda x, s: stats.norm.logpdf(x, 1) + stats.halfnorm.logpdf(s), [0.5], seed).summary
        errors += list(
            (summary["mean"] - [1, np.sqrt(2 / np.pi)]) / summary["sd"] * np.sqrt(summary["ess_bulk"])
        )
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("mixed", "shared"), [([1, 2], 1), ([0, 1, 2, 3], 6)])
def test_combined_effects_map_back_with_the_jacobian_of_finite_differences(mixed, shared, seed):
    rng, combinations = np.random.default_rng(seed), np.eye(4)
    combinations[np.ix_(mixed, mixed)] = rng.normal(size=(len(mixed), len(mixed)))
    combined, like = CombinedEffects(combinations), {"own_sd": np.ones(4), "shared_sd": np.ones(shared)}
    own = {"own_sd": rng.uniform(0.1, 2, (3, 4)), "shared_sd": rng.normal(size=(3, shared))}
    back, log_jacobian = combined.parameters(coordinates := combined.of(own))
    np.testing.assert_allclose(flatten(back), flatten(own), atol=1e-9)

    def log_volume(point):
        up, down = (
            flatten(combined.parameters(unflatten(point + step * np.eye(len(point)), like))[0])
            for step in (1e-7, -1e-7)
        )
        return np.linalg.slogdet((up - down) / 2e-7)[1]

    assert np.ptp(list(map(log_volume, flatten(coordinates))) - log_jacobian) < 1e-4


WIDE = Proposal(np.ones(1), np.zeros((1, 2)), 4 * np.eye(2)[None], np.zeros(2, dtype=bool), Shear.none(2))
NARROW = stats.multivariate_normal([1, -1], [[1, 0.5], [0.5, 1]])


def test_a_screen_learns_a_normal_density_and_keeps_draws_of_even_weight():
    rng = np.random.default_rng(1)
    draws = WIDE.sample(500, rng)
    heights = NARROW.logpdf(draws)
    log_weights = heights - WIDE.log_density(draws)
    screen = screened(WIDE, lambda values: (values, values[:, :0]), draws, heights, log_weights, rng)
    kept = screen.sample(2000, rng)
    assert len(kept) == pytest.approx(2000, rel=0.2)
    assert effective_size(log_weights) / len(draws) < 0.1
    assert effective_size(NARROW.logpdf(kept) - screen.log_density(kept)) / len(kept) > 0.7


def test_a_wrong_screen_biases_nothing():
    screen = Screened(WIDE, stats.multivariate_normal([2, 0]).logpdf, always_kept=2.0)
    kept = screen.sample(20_000, np.random.default_rng(1))
    weights = np.exp(NARROW.logpdf(kept) - screen.log_density(kept)) / 20_000
    assert weights.sum() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(np.average(kept, axis=0, weights=weights), NARROW.mean, atol=0.07)
