"""The sampler against oracles that share no code with it."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from auxo.clusters.gibbs.state import POPULATION, Cohort, Priors, State
from auxo.clusters.gibbs.sweep import Moves, advance, log_likelihoods
from auxo.clusters.gibbs.tempering import Ladder
from auxo.clusters.tuning import BINS, NO_LADDER, KnotHistory

LIGHT_TAILS = Priors(
    level_variance=0.5,
    sd_scale=1.0,
    sd_freedom=30.0,
    covariance_scale=16.0,
    extra_freedom=8.0,
    mean_weight=0.5,
    concentration_shape=4.0,
    concentration_rate=3.0,
)
LADDER = Ladder(np.array([1, 1.2, 1.5]), np.array([1.0, 2, 4]), np.array([0, -0.3, -0.8]))


def basis(age, knots):
    """The paper's hinge functions. The last axis of `knots` has the inner knots only."""
    edges = np.concatenate(
        [np.zeros((*knots.shape[:-1], 1)), knots, np.full((*knots.shape[:-1], 1), np.inf)], -1
    )
    hinges = np.maximum(age[..., None] - edges[..., None, :], 0)
    return hinges[..., :-1] - hinges[..., 1:]


def lopsided_guide(children, knots, rng):
    history = KnotHistory(children, knots)
    history.counts[:] = 50 * rng.random((children, knots, BINS, BINS)) ** 4 * np.linspace(0.2, 2, BINS)
    return history.guide()


def blank_state(children, segments):
    return State(
        np.array([(0, 1, 1, 1, 0)], POPULATION),
        np.zeros(children, int),
        np.tile(np.linspace(0, 1, segments + 1), (children, 1)),
        np.zeros(children),
        np.zeros((children, segments)),
        np.zeros((children, segments)),
        np.tile(np.eye(segments), (children, 1, 1)),
        np.zeros((2, 2)),
    )


def prior_draws(priors, draws, children, knots, fixed, rng):
    """What `observed` reads off a state, drawn straight from the model's definition."""
    segments, rows = knots + 1, np.arange(draws)
    sd_level, sigma = priors.sd_scale * np.abs(rng.standard_t(priors.sd_freedom, (2, draws)))
    level = rng.normal(0, np.sqrt(priors.level_variance), draws)
    concentration = rng.gamma(priors.concentration_shape, 1 / priors.concentration_rate, draws)
    label = np.zeros((draws, children), int)
    for child in range(1, children):
        opens = rng.random(draws) < concentration / (concentration + child)
        label[:, child] = np.where(opens, label.max(axis=1) + 1, label[rows, rng.integers(child, size=draws)])
    scale = priors.covariance_scale * np.eye(segments)
    covariance = (
        stats.invwishart(segments + priors.extra_freedom, scale).rvs(draws, rng).reshape(-1, *scale.shape)
    )
    mean, deviation = np.matvec(np.linalg.cholesky(covariance), rng.standard_normal((2, draws, segments)))
    mean /= np.sqrt(priors.mean_weight)
    edges = np.tile(np.linspace(0, 1, segments + 1), (draws, 1))
    if not fixed:
        candidates = np.tile(edges, (20, 1))
        candidates[:, 1:-1] = (np.arange(knots) + rng.random((len(candidates), knots))) / knots
        edges = candidates[
            rng.random(len(candidates)) < np.diff(candidates).prod(axis=1) * segments**segments
        ][:draws]
    own_level = rng.normal(level, sd_level)
    return (
        level,
        sd_level,
        sigma,
        concentration,
        label,
        mean,
        np.linalg.inv(covariance),
        mean + deviation,
        own_level,
        edges,
    )


def observed(state):
    """The population, the partition, and the first child with its cluster."""
    own = state.label[0]
    arrays = (
        state.label,
        state.mean[own],
        state.precision[own],
        state.slopes[0],
        state.level[0],
        state.knots[0],
    )
    return *state.population[0].tolist()[:4], *(array.copy() for array in arrays)


def statistics(level, sd_level, sigma, concentration, label, mean, precision, slopes, own_level, edges):
    clusters, deviation = label.max(axis=1) + 1, slopes - mean
    columns = [
        level,
        level**2,
        sd_level,
        sd_level**2,
        sigma,
        sigma**2,
        concentration,
        clusters,
        clusters == 1,
    ]
    columns += [concentration * clusters, label[:, 0] == label[:, 1], label[:, -1] == label[:, -2]]
    columns += [
        np.vecdot(mean, np.matvec(precision, mean)),
        np.vecdot(deviation, np.matvec(precision, deviation)),
    ]
    columns += [
        ((own_level - level) / sd_level) ** 2,
        np.linalg.slogdet(precision)[1],
        np.diff(edges).prod(axis=1),
    ]
    triangle = precision[:, *np.tril_indices(mean.shape[1])]
    return np.column_stack([*columns, mean, mean**2, slopes**2, triangle, triangle**2, edges, edges**2])


def batch_error(values, batches=50):
    return values.reshape(batches, -1, values.shape[1]).mean(axis=1).std(axis=0, ddof=1) / np.sqrt(batches)


@pytest.mark.parametrize(
    ("knots", "fixed", "moves", "ladder"),
    [
        pytest.param(3, False, Moves(), LADDER, id="everything, tempered"),
        pytest.param(2, False, Moves(nudge=0.5, split_merge=0.0), NO_LADDER, id="one child at a time"),
        pytest.param(1, True, Moves(children=0.0, split_merge=1.0), NO_LADDER, id="only split and merge"),
    ],
)
def test_updating_and_resimulating_the_data_keeps_the_prior(knots, fixed, moves, ladder):
    rng = np.random.default_rng(knots)
    # With fewer visits than coefficients, data simulated at a tiny noise SD do not pin the chain there.
    children, visits, draws = 5, knots + 1, 30_000
    age = np.sort(rng.random((children, visits)))
    cohort = Cohort.from_rows(np.repeat(np.arange(children), visits), age.ravel(), np.zeros(age.size))
    state, guide = blank_state(children, knots + 1), lopsided_guide(0 if fixed else children, knots, rng)
    chain = []
    for _ in range(draws + 200):
        curve = state.level[:, None] + np.matvec(basis(age, state.knots[:, 1:-1]), state.slopes)
        y = rng.normal(curve, state.population["sigma"])
        cohort = cohort._replace(outcome=y.ravel(), total=y.sum(axis=1), squares=(y**2).sum(axis=1))
        assert advance(cohort, LIGHT_TAILS, moves, guide, ladder, state, 2, 10**6, rng)[0] == 2
        chain.append(observed(state))

    sampled = statistics(*map(np.array, zip(*chain[200:], strict=True)))
    direct = statistics(*prior_draws(LIGHT_TAILS, draws, children, knots, fixed, rng))
    error = np.hypot(batch_error(sampled), batch_error(direct)) + 1e-12
    assert np.abs((sampled.mean(axis=0) - direct.mean(axis=0)) / error).max() < 4
    assert np.all(error < 0.06 * direct.std(axis=0) + 1e-9), "the comparison is too noisy to find a fault"


def all_partitions(children):
    """Each partition once, with clusters numbered in order of appearance."""
    labels = product(range(children), repeat=children)
    return [
        label for label in labels if all(label[i] <= max(label[:i], default=-1) + 1 for i in range(children))
    ]


def enumerated_posterior(age, y, priors):
    """Every partition's probability for one knot, by quadrature over all the continuous parameters."""

    def nodes(count):
        points, weights = special.roots_legendre(count)
        return (points + 1) / 2, weights / 2

    uniform = stats.qmc.Sobol(5, seed=1).random(4096)
    root = np.zeros((len(uniform), 2, 2))
    root[:, [0, 1], [0, 1]] = np.sqrt(stats.chi2.ppf(uniform[:, :2], priors.extra_freedom + np.array([2, 1])))
    root[:, 1, 0] = stats.norm.ppf(uniform[:, 2])
    covariance = priors.covariance_scale * np.linalg.inv(root @ root.mT)
    mean = np.matvec(np.linalg.cholesky(covariance / priors.mean_weight), stats.norm.ppf(uniform[:, 3:]))

    (knot, knot_weight), (tau, tau_weight), (sigma, sigma_weight) = nodes(10), nodes(5), nodes(14)
    tau, sigma = (priors.sd_scale * stats.t.ppf((1 + u) / 2, priors.sd_freedom) for u in (tau, sigma))
    likelihood = np.empty((len(y), len(tau), len(sigma), len(mean)))
    for child, (t, level_sd) in product(range(len(y)), enumerate(tau)):
        design = basis(age[child], knot[:, None])[:, None]
        values, vectors = np.linalg.eigh(design @ covariance @ design.mT + level_sd**2)
        variance = values + sigma[:, None, None, None] ** 2
        turned = np.vecmat(y[child] - np.matvec(design, mean), vectors)
        density = np.exp(-(turned**2 / variance).sum(axis=-1) / 2) / np.sqrt(variance.prod(axis=-1))
        likelihood[child, t] = (knot_weight * knot * (1 - knot)) @ density

    concentration = stats.gamma(priors.concentration_shape, scale=1 / priors.concentration_rate)
    evidence = [
        concentration.expect(lambda a, k=k: a**k / special.poch(a, len(y))) for k in range(len(y) + 1)
    ]
    posterior = {}
    for label in all_partitions(len(y)):
        sizes = np.bincount(label)
        prior = evidence[len(sizes)] * special.gamma(sizes).prod()
        clusters = [likelihood[np.equal(label, c)].prod(axis=0).mean(axis=-1) for c in range(len(sizes))]
        posterior[label] = prior * tau_weight @ np.prod(clusters, axis=0) @ sigma_weight
    return {label: weight / sum(posterior.values()) for label, weight in posterior.items()}


def test_partitions_of_five_children_match_exact_enumeration():
    rng = np.random.default_rng(5)
    priors = LIGHT_TAILS._replace(level_variance=1e-10, sd_scale=0.6, covariance_scale=8.0, mean_weight=0.25)
    age = np.array([0.1, 0.5, 0.9]) + rng.uniform(-0.1, 0.1, (5, 3))
    y = np.array([[0.2, 1.4, 2.6], [0.5, 0.9, 2.0], [-0.3, 0.4, -0.5], [0.3, -1.0, -1.6], [-0.4, -1.3, -0.2]])
    exact = enumerated_posterior(age, y, priors)
    assert len(exact) == 52

    cohort = Cohort.from_rows(np.repeat(np.arange(5), 3), age.ravel(), y.ravel())
    state, guide, draws = blank_state(5, 2), lopsided_guide(5, 1, rng), 40_000
    sampled = dict.fromkeys(exact, 0.0)
    for _ in range(draws):
        advance(cohort, priors, Moves(split_merge=0.5), guide, LADDER, state, 2, 10**6, rng)
        order = {}
        sampled[tuple(order.setdefault(label, len(order)) for label in state.label.tolist())] += 1 / draws
    difference = np.array([sampled[label] - exact[label] for label in exact])
    assert np.abs(difference).max() < 0.008
    assert np.abs(difference).sum() / 2 < 0.02


@pytest.mark.parametrize("knots", [0, 1, 2, 3, 4, 8])
def test_likelihood_matches_a_dense_normal(knots):
    """Compared between clusters and between two sets of knots, since the sampler drops a child's constant."""
    rng = np.random.default_rng(knots)
    child = np.repeat(np.arange(6), [1, 2, 3, 7, 12, 30])
    age, y = rng.random(len(child)).round(1), rng.normal(0, 2, len(child))
    cohort, population = Cohort.from_rows(child, age, y), np.array([(0.7, 1.3, 0.4, 1, 0)], POPULATION)
    mean = rng.normal(0, 3, (2, knots + 1))
    covariance = stats.wishart(knots + 3, np.eye(knots + 1)).rvs(2, rng).reshape(2, knots + 1, knots + 1)
    differences = []
    for _ in range(2):
        inner = (np.arange(knots) + rng.random((6, knots))) / knots
        found = log_likelihoods(
            cohort, np.c_[np.zeros(6), inner, np.ones(6)], population, mean, np.linalg.inv(covariance)
        )
        for cluster, i in np.ndindex(2, 6):
            design = basis(age[child == i], inner[i])
            dense = design @ covariance[cluster] @ design.T + 1.3**2 + 0.4**2 * np.eye(len(design))
            found[cluster, i] -= stats.multivariate_normal(0.7 + design @ mean[cluster], dense).logpdf(
                y[child == i]
            )
        differences.extend(found)
    assert np.ptp(differences, axis=0).max() < 1e-8
