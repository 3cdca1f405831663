import numpy as np
import pytest
from scipy import stats

from auxo.cmdstan.draws import flatten, stack
from auxo.diagnostics import pareto_k
from auxo.divergence import criteria, people
from auxo.divergence.quadrature import Rule
from divergence import oracle
from divergence.cases import awkward_table, generated, problem_for, values_for
from divergence.test_likelihood import case


def describe(problem, draws, repeats=150, **extra):
    vectors = flatten(stack([problem.from_general(values) for values in draws]))
    request = people.Request(
        np.repeat(vectors[:1], repeats, axis=0),
        (5, 11),
        Rule(0, 128),
        problem.options.autocorrelation,
        vectors,
        **extra,
    )
    return people.describe_people(problem.rows, request, seed=1)


@pytest.mark.parametrize(
    ("program", "covariance"),
    [("type2", "block"), ("covariate", "unstructured"), ("autocorrelated", "block")],
)
def test_peoples_effects_and_likelihoods_match_the_dense_oracle(program, covariance):
    problem, values = case(program, covariance)
    draws = [values, values | {"slope": np.array(0.75)}, values | {"change_point": np.array(9.0)}]
    output = describe(problem, draws)
    mean, sd = np.array(
        [person.effect_moments() for person in oracle.people(problem.rows, values)]
    ).transpose(1, 0, 2)
    mean[:, 3] += problem.coding.centre
    assert np.abs((output["effect_mean"][:, :4] - mean) / sd).max() < 4 / np.sqrt(1500)
    widths = np.diff(output["effect_interval"][:, :4])[..., 0] / (2 * 1.96 * sd)
    assert np.median(widths) == pytest.approx(1, abs=0.03)

    log_lik = np.array([generated(problem, at, grid_size=128)["log_lik"] for at in draws])
    np.testing.assert_allclose(output["elpd_loo"], -np.log(np.exp(-log_lik).mean(axis=0)), atol=1e-8)
    np.testing.assert_allclose(output["least_stable_log_lik"], log_lik[:, output["least_stable"]], atol=1e-8)


def test_conditional_deviance_at_the_mean_is_the_dense_normal():
    problem, values = case("autocorrelated")
    output = describe(problem, [values], repeats=2)
    expected = 0
    for person, effects in zip(oracle.people(problem.rows, values), output["effect_mean"], strict=True):
        design = person.given(effects[3] - problem.coding.centre)[0]
        expected -= 2 * stats.multivariate_normal.logpdf(person.outcomes, design @ effects[:3], person.noise)
    assert output["conditional_deviance_at_mean"] == pytest.approx(expected, rel=1e-8)


def test_population_mean_curve_is_the_average_of_simulated_people():
    problem = problem_for(awkward_table(), model="A", covariance="unstructured")
    values, ages = values_for(problem, shared_sd=[0.1, 0.2, 0, 0.3, 0.05, 0.3]), np.array([0, 6, 8, 10, 16.0])
    covariance = oracle.effect_covariance(values["own_sd"], values["shared_sd"])
    level, slope, bend, corner = (
        np.random.default_rng(1).multivariate_normal([20, 0.8, -0.6, 8], covariance, 400_000).T
    )
    expected = [(level + slope * (age - 8) + bend * np.maximum(age - corner, 0)).mean() for age in ages]
    np.testing.assert_allclose(
        describe(problem, [values], repeats=2, curve_ages=ages)["mean_curve"][0], expected, atol=0.02
    )


def test_pd_is_the_plug_in_quantity_not_half_the_variance():
    deviances = np.array([10.0, 12.0, 20.0])  # mean 14, half the variance 14
    assert criteria.deviance_criterion(deviances.mean(), 11.0) == (17.0, 3.0)


def test_shape_p_value_sees_a_pattern_that_the_sum_of_residuals_cannot():
    cells, rng = np.repeat(np.arange(10), 100), np.random.default_rng(1)
    noise = rng.normal(0, 10, (400, 10))
    assert criteria.predictive_p_values(noise, cells) == pytest.approx((0.5, 0.5), abs=0.05)
    p_sum, p_shape = criteria.predictive_p_values(noise + np.tile([30, -30], 5), cells)
    assert p_sum == pytest.approx(0.5, abs=0.05)
    assert p_shape < 0.001


def test_weights_from_a_stuck_chain_are_flagged_rather_than_raising():
    assert pareto_k(np.repeat([0.0, 1.0], 200)) > 0.7
