"""The Stan programs and the mixture quantiles, against dense normals and plain simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import auxo
from auxo.cmdstan.build import build
from auxo.cmdstan.draws import point_at, stack
from auxo.cmdstan.run import Model
from auxo.forecast.distribution import Predictive
from auxo.forecast.measurements import OUTCOMES, Children
from auxo.forecast.population import population_table
from forecast.oracles import ORACLES, draw_from_family


def awkward_children(fit, seed=0):
    """One to nine visits, with missing values, repeated ages and shared schedules, and two targets each."""
    rng, growth = np.random.default_rng(seed), fit.tables["growth"].set_index("outcome")
    schedules = [np.sort(rng.uniform(2, last, rng.integers(1, 10))).round(1) for last in [5.9, 11.9] * 12]
    schedules += [np.array([3.0, 4.0, 4.0, 7.0, 8.0])] * 6 + [np.array([9.0, 10.0]), np.array([2.0])]
    child, years = np.repeat(np.arange(len(schedules)), list(map(len, schedules))), np.concatenate(schedules)
    sizes = np.column_stack(
        [np.interp(years, *growth.loc[size, ["age", "median"]].T.to_numpy()) for size in OUTCOMES[:2]]
    )
    sizes *= np.exp(rng.normal(0, [0.04, 0.2], (len(schedules), 2))[child] + rng.normal(0, 0.01, sizes.shape))
    lacking = np.flatnonzero(rng.random(len(years)) < 0.15)
    sizes[lacking, rng.integers(2, size=len(lacking))] = np.nan
    count = len(schedules) + 1  # the last has no visit
    covariates = rng.choice([-0.5, 0.5], (count, len(fit.info["covariates"])))
    targets = np.repeat(np.arange(count), 2), rng.uniform(2, 12, 2 * count)
    return Children(covariates, child, np.column_stack([years, sizes]), *targets)


def oracle_at(fit, draws, index=0):
    return ORACLES[fit.info["model"]](fit.info["settings"], point_at(draws, index))


def own(children, child):
    return children.visits[children.visit_child == child], children.covariates[child]


def test_each_childs_marginal_likelihood_is_the_dense_one(fit):
    children, draws = awkward_children(fit), fit.engine.spread_draws(3)
    found = fit.engine.generate(children, draws, use_likelihood=1, save_log_lik=1)["log_lik"]
    for index, row in enumerate(found):
        oracle = oracle_at(fit, draws, index)
        expected = [oracle.log_likelihood(*own(children, child)) for child in range(len(children) - 1)]
        np.testing.assert_allclose(row, [*expected, 0], rtol=1e-7, atol=1e-7)


def test_the_sampled_density_and_its_gradient_follow_the_dense_likelihood(fit):
    """Gradients take another path through Stan than generated quantities do."""
    children, point = awkward_children(fit), point_at(fit.engine.spread_draws(1), 0)
    # Stan labels the gradients of arrays in another order than it writes them, except at the ends.
    name, index = ("pull", (0, 0, 0)) if fit.info["model"] == "continuous" else ("mean_effects", (-1, -1))
    points = [point | {name: point[name].copy()} for _ in range(3)]
    for moved, shift in zip(points, (0, -1e-5, 1e-5), strict=True):
        moved[name][index] += shift
    data = children.stan_data() | fit.info["settings"] | {"pool_width": 0.001}
    with Model(*build(fit.info["program"]), data) as model:
        posterior, prior = (model.log_density(stack(points), {"use_likelihood": on}) for on in (1, 0))
    oracles = [oracle_at(fit, stack(points), at) for at in range(3)]
    dense = [sum(o.log_likelihood(*own(children, c)) for c in range(len(children) - 1)) for o in oracles]
    np.testing.assert_allclose(posterior["lp__"] - prior["lp__"], dense, rtol=1e-8)
    gradient = (posterior[f"g_{name}"] - prior[f"g_{name}"])[0][index]
    assert gradient == pytest.approx((dense[2] - dense[1]) / 2e-5, rel=1e-4)


def test_each_predictive_distribution_is_the_dense_one(fit):
    children, draws = awkward_children(fit), fit.engine.spread_draws(2)
    found = fit.engine.generate(children, draws, save_distribution=1)["distribution"]
    for index, rows in enumerate(found):
        oracle = oracle_at(fit, draws, index)
        targets = zip(children.target_child, children.target_years, strict=True)
        expected = [oracle.distribution(*own(children, child), years) for child, years in targets]
        np.testing.assert_allclose(rows, expected, rtol=1e-6, atol=1e-8)


def test_joint_draws_follow_that_distribution_and_tie_a_childs_ages_together(fit):
    children = awkward_children(fit)
    children = replace(children, target_years=np.tile([10.0, 11.0], len(children)))
    engine = replace(fit.engine.plugged_in(), plug_in=False)
    ((_, predictive),) = engine.distributions(children)
    drawn = engine.simulate(children, 300, np.random.default_rng(1)).astype(float)
    values = [drawn[..., 0], drawn[..., 1], drawn[..., 1] / (drawn[..., 0] / 100) ** 2]
    for outcome, draws in zip(OUTCOMES, values, strict=True):
        assert (
            kstest(np.ravel([predictive.cdf(outcome, draw)[::2] for draw in draws]), "uniform").pvalue > 0.001
        )
    assert np.corrcoef(drawn[:, -2:, 0].T)[0, 1] > 0.9


def test_a_forecast_is_the_dense_mixture_over_the_posterior(fit):
    history = pd.DataFrame(
        {"id": "new", "age": [3.0, 4.1, 5.0], "height": [101, np.nan, 117], "weight": [17, 20, 23.5]}
    )
    target = pd.DataFrame({"id": ["new"], "age": [7.2], "sex": ["male"]})
    found = auxo.forecast.predict(fit, target, history=history, level=0.9).table.iloc[0]
    covariates = [1 - covariate["centres"][0] for covariate in fit.info["covariates"]]
    visits, draws = history[["age", "height", "weight"]].to_numpy(dtype=float), fit.engine.spread_draws(400)
    rows = [oracle_at(fit, draws, at).distribution(visits, covariates, 7.2) for at in range(400)]
    power = fit.info["settings"].get("height_power", 0)
    for outcome, values in draw_from_family(rows, power, 400_000, np.random.default_rng(2)).items():
        limits = found[[f"{outcome}_lower", outcome, f"{outcome}_upper"]].to_numpy(dtype=float)
        np.testing.assert_allclose(
            np.log(limits), np.log(values.quantile([0.05, 0.5, 0.95])), atol=0.06 * np.log(values).std()
        )


def test_few_mirrored_draws_give_the_limits_of_all_the_draws(fit):
    children, shares = awkward_children(fit), [0.025, 0.5, 0.975]
    exact, errors, counts = fit.engine.predictive(children, fit.engine.parameters), [], []
    for positions, predictive in fit.engine.distributions(children):
        counts += [predictive.values.shape[1]] * len(positions)
        for outcome in OUTCOMES:
            wanted = np.log(exact.quantiles(outcome, shares)[:, positions])
            found = np.log(predictive.quantiles(outcome, shares))
            errors += list(((found - wanted) / (np.ptp(wanted, axis=0) / 3.92)).ravel())
    assert np.mean(np.array(counts) <= 20) > 0.3
    assert np.sqrt(np.mean(np.square(errors))) < 0.03
    assert np.abs(errors).max() < 0.1


@pytest.mark.parametrize("count", [5, 16, 60])
def test_population_intervals_cover_however_few_the_draws(count):
    rng, years, covered = np.random.default_rng(count), np.arange(200).repeat(30) + 0.5, []
    draws = rng.normal([120, 25], [5, 2], (count + 1, len(years), 2))
    table = population_table(years, years > 0, draws[1:], None, 0.9).query("statistic == 'mean'")
    for column, size in enumerate(["height", "weight"]):
        own, actual = table[table["outcome"] == size], draws[0, :, column].reshape(200, 30).mean(axis=1)
        covered += list((own["lower"] <= actual) & (actual <= own["upper"]))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.045)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("power", [0, 2])
def test_quantiles_probabilities_and_moments_match_simulation(seed, power):
    """The SDs range from a child weighed today but never measured, to the reverse."""
    rng = np.random.default_rng(seed)
    sds = [(0.045, 0.02), (0.004, 0.2), (0.045, 0.2), (0.01, 0.05)][seed % 4]
    typical = [4.9, rng.normal(0, 0.2), *sds, rng.uniform(-0.3, 0.85), 3.4, rng.uniform(-0.3, 0.6)]
    rows = typical + rng.normal(size=(5, 7)) * [
        sds[0] / 2,
        sds[1] / 2,
        sds[0] / 10,
        sds[1] / 10,
        0.03,
        0.005,
        0.05,
    ]
    predictive, shares = Predictive.from_stan(rows[:, None], power), [0.005, 0.1, 0.5, 0.975]
    for outcome, values in draw_from_family(rows, power, 500_000, rng).items():
        quantiles = predictive.quantiles(outcome, shares)
        for share, quantile in zip(shares, quantiles, strict=True):
            assert predictive.cdf(outcome, quantile) == pytest.approx(share, abs=2e-5)
            assert np.mean(values <= quantile[0]) == pytest.approx(
                share, abs=4 * np.sqrt(share * (1 - share) / len(values))
            )
        mean, variance = predictive.moments(outcome)
        assert mean == pytest.approx(values.mean(), rel=0.003)
        assert variance == pytest.approx(values.var(), rel=0.03)


def test_the_banded_population_is_the_papers_log_normal(banded):
    draws, growth = banded.engine.parameters, banded.tables["growth"].set_index(["outcome", "age"])
    weights = np.array([-2, 1, -2 * 2, 1 * 2])  # log BMI, two years into the older band
    between = draws["correlation"][:, 1] * np.einsum("di,dj->dij", *[draws["spread"][:, 1]] * 2)
    centre = draws["mean_effects"][:, 1] @ weights + np.log(1e4)
    variance = weights @ between @ weights + draws["noise"][:, 1] @ [4, 1]
    mean = np.exp(centre + variance / 2).mean()
    assert growth.loc[("bmi", 8.0), "mean"] == pytest.approx(mean, rel=0.003)
    assert growth.loc[("bmi", 8.0), "sd"] == pytest.approx(
        np.sqrt(np.exp(2 * centre + 2 * variance).mean() - mean**2), rel=0.02
    )


def test_metrics_match_arviz_and_the_definition_of_dic(banded):
    from arviz_base import from_dict
    from arviz_stats import loo

    history = banded.people["history"]
    children = Children.of(history, np.empty((history["id"].nunique(), 0)))
    log_lik, (at_mean,) = (
        banded.engine.generate(children, engine.parameters, use_likelihood=1, save_log_lik=1)["log_lik"]
        for engine in (banded.engine, banded.engine.plugged_in())
    )
    metrics = banded.tables["metrics"].set_index("metric")["value"]
    penalty = 2 * (at_mean.sum() - log_lik.sum(axis=1).mean())
    assert metrics["pd"] == pytest.approx(penalty, abs=1.5)
    assert metrics["dic"] == pytest.approx(-2 * at_mean.sum() + 2 * penalty, abs=3)
    tree = from_dict({"log_likelihood": {"child": log_lik[None, :, log_lik.any(axis=0)]}})
    assert metrics["elpd_loo"] == pytest.approx(loo(tree, reff=1).elpd, abs=2)
