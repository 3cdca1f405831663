"""Fits to data from the models themselves, and the banded posterior beside the plain program's."""

import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.cmdstan.build import build
from auxo.forecast import BandedPriors, ContinuousPriors, banded, posterior, simulate_register
from auxo.forecast.continuous import design_continuous, sample_children
from auxo.forecast.measurements import Children, Measures
from auxo.studies.forecast_trials import ForecastRanks
from auxo.tables import read_table
from auxo.visits import Selection
from forecast.oracles import Banded, Continuous, regrow
from forecast.plain import sample_plain
from support import shared_file

CORRELATION = [[1, 0.65, 0.1, 0.2], [0.65, 1, 0.1, 0.4], [0.1, 0.1, 1, 0.5], [0.2, 0.4, 0.5, 1]]
LINES = {
    "mean_effects": np.array([[4.511, 2.605, 0.0719, 0.1325], [4.8045, 3.165, 0.041, 0.1159]]),
    "spread": np.array([[0.044, 0.11, 0.008, 0.025], [0.044, 0.16, 0.006, 0.025]]),
    "correlation": np.array([CORRELATION] * 2),
    "noise": np.square([[0.01, 0.03], [0.012, 0.05]]),
}


def straight_register(children, seed):
    visits = simulate_register(children, seed)[0]
    return regrow(visits, Banded({"band_start": [2, 6]}, LINES), np.random.default_rng(seed))


def z_scores(fit, truth):
    draws = fit.engine.parameters
    varying = {name: np.ptp(draws[name], axis=0) > 1e-9 for name in truth}
    return np.concatenate(
        [
            (draws[name].mean(axis=0) - truth[name])[keep] / draws[name].std(axis=0)[keep]
            for name, keep in varying.items()
        ]
    )


def test_banded_recovers_its_parameters_and_pools_harmlessly_at_2000_children():
    fit = auxo.forecast.fit(straight_register(2000, 3), model="banded", keep_suspect=True)
    assert fit.sound
    assert np.abs(z := z_scores(fit, LINES)).max() < 3.5
    assert 0.6 < z.std() < 1.4
    pooling = fit.info["sampler"]["pooling"]
    assert 0 < pooling["error"] <= 0.15
    assert pooling["pools"] < 1000


def test_importance_resampling_agrees_with_nuts(monkeypatch):
    visits = simulate_register(2000, 1)[0]
    fast = auxo.forecast.fit(visits, model="banded")
    assert "importance resampling" in fast.methods()
    monkeypatch.setattr(posterior, "sample", lambda *_: SimpleNamespace(problems=["skipped"]))
    nuts = auxo.forecast.fit(visits, model="banded").summary
    assert ((fast.summary["mean"] - nuts["mean"]) / nuts["sd"]).abs().max() < 0.2
    np.testing.assert_allclose(fast.summary["sd"], nuts["sd"], rtol=0.15)


def test_a_small_sd_does_not_collapse_to_a_false_mode():
    """In this calibration replicate, the first climb ends with an SD of zero, 27 log units too low."""
    rng = np.random.default_rng((1, zlib.crc32(b"forecast_banded"), 63))
    outcome = ForecastRanks("forecast_banded").run(rng)
    assert not outcome.problems
    assert pd.DataFrame(outcome.rows).eval("abs(mean - truth) / sd").max() < 4


def test_pools_that_are_too_wide_narrow_themselves(monkeypatch):
    monkeypatch.setattr(banded, "FIRST_POOL_WIDTH", 3.0)
    fit = auxo.forecast.fit(straight_register(500, 4), model="banded", bands="6-11")
    pooling = fit.info["sampler"]["pooling"]
    assert pooling["width"] < 1
    assert pooling["error"] <= 0.15


def test_scoring_a_sample_of_children_estimates_the_full_metrics(banded, monkeypatch):
    history = banded.people["history"]
    children = Children.of(history, np.empty((history["id"].nunique(), 0)))
    monkeypatch.setattr(posterior, "SCORED_CHILDREN", 400)
    sampled = posterior.score_children(banded.engine, children, np.random.default_rng(0))
    np.testing.assert_allclose(sampled["value"][:3], banded.tables["metrics"]["value"][:3], atol=12)


def test_continuous_recovers_its_parameters():
    visits = simulate_register(900, 5)[0].query("age >= 7")
    design = design_continuous(Measures().load(read_table(visits, []), Selection()), Measures())
    truth = design.start | {"skew": design.start["skew"] + 0.2, "momentum": np.array([0.45, 0.1])}
    truth["log_shock_sd"] = truth["log_shock_sd"] + [-0.3, 0.3]
    truth["pull"] = truth["pull"] + np.array([[-0.05, 0.01], [0.1, 0.04]])[..., None]
    regrown = regrow(visits, Continuous(design.settings, truth), np.random.default_rng(5))
    fit = auxo.forecast.fit(regrown, keep_suspect=True)
    assert fit.sound
    assert np.abs(z := z_scores(fit, truth)).max() < 3.5
    assert 0.4 < z.std() < 1.4


def test_without_the_likelihood_the_draws_are_the_priors(register):
    few = register.query("age >= 9")
    fit = auxo.forecast.fit(few, priors=ContinuousPriors(momentum=((0.6, 0.1), (-0.2, 0.3))), prior_only=True)
    np.testing.assert_allclose(fit.engine.parameters["momentum"].mean(axis=0), [0.6, -0.2], atol=0.04)
    np.testing.assert_allclose(fit.engine.parameters["momentum"].std(axis=0), [0.1, 0.3], rtol=0.12)
    priors = BandedPriors(
        mean_centre=[[4, 3, 0.1, 0.2]], mean_sd=[0.1] * 4, noise_shape=5, noise_scale=[4e-4, 4e-3]
    )
    draws = auxo.forecast.fit(
        few, model="banded", bands="9-11", priors=priors, prior_only=True
    ).engine.parameters
    np.testing.assert_allclose(draws["mean_effects"].mean(axis=0), priors.mean_centre, atol=0.015)
    np.testing.assert_allclose(draws["noise"].mean(axis=0), [[1e-4, 1e-3]], rtol=0.12)


@pytest.mark.slow
def test_banded_agrees_with_the_program_that_samples_every_child():
    (program,) = build(shared_file("baselines/plain_height_weight.stan"))
    visits = straight_register(400, 6).query("age >= 6")
    visits = visits[visits.duplicated("id", keep=False)]
    ours = auxo.forecast.fit(visits, model="banded", bands="6-11", keep_suspect=True).summary.set_index(
        "parameter"
    )
    theirs = sample_plain(program, visits, (6, 11), warmup=300, draws=1200).summary
    theirs = theirs.set_index("parameter").loc[ours.index]
    error = np.sqrt(ours["sd"] ** 2 / ours["ess_bulk"] + theirs["sd"] ** 2 / theirs["ess_bulk"])
    assert theirs["ess_bulk"].min() > 100
    assert ((ours["mean"] - theirs["mean"]).abs() < 4 * error).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.2)


def test_a_large_register_is_sampled_without_losing_rare_groups():
    visits = simulate_register(5000, 7)[0].rename(columns={"age": "years"})
    visits = pd.concat(
        [visits, pd.DataFrame({"id": [10**6], "years": [15.0], "height": [170], "weight": [60]})]
    )
    rare = np.arange(5001) % 250 == 0
    children = Children.of(visits, (rare - rare.mean())[:, None])
    chosen = sample_children(children, 3000, seed=1)
    assert 2980 < len(children.take(chosen).visits) <= 3000
    assert chosen[rare].all() and chosen[-1]
    assert (chosen != sample_children(children, 3000, seed=2)).any()


def test_row_order_and_units_do_not_change_the_fit(register, banded):
    other = register.sample(frac=1, random_state=0).assign(
        age=lambda d: d["age"] * 12, height=lambda d: d["height"] / 100
    )
    fit = auxo.forecast.fit(other, model="banded", age_unit="months", height_unit="m")
    assert fit.info["rows"]["reasons"] == banded.info["rows"]["reasons"]
    assert ((fit.summary["mean"] - banded.summary["mean"]).abs() < 0.25 * banded.summary["sd"]).all()
    target = pd.DataFrame({"id": ["nobody"], "age": [8.0]})
    in_months = auxo.forecast.predict(fit, target.assign(age=96.0))
    assert in_months.population["age"].iloc[0] == 96
    assert in_months.table["height"][0] == pytest.approx(
        auxo.forecast.predict(banded, target).table["height"][0], abs=0.3
    )
