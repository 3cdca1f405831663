from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.cmdstan.build import build
from auxo.cmdstan.draws import parameters_of, take
from auxo.cmdstan.run import Model
from auxo.divergence import simulate_cohort
from auxo.divergence.estimate import estimate
from auxo.divergence.pilots import find_modes
from auxo.divergence.quadrature import Check
from auxo.divergence.simulate import Design, paper_truth, simulate_visits
from auxo.divergence.starts import spread_out_starts
from auxo.sampling.nuts import sample_nuts
from auxo.sampling.posterior import Budget
from divergence.cases import assert_recovered, estimates, problem_for, steep_cohort
from support import DATA

GROUPS = {"outcome": "bmi", "group": "group"}
PAPER = {"intercept": 26.5, "slope": 0.67, "slope_change": -0.49, "change_point": 16.02, "sigma": 1.33}
PAPER |= {"sd_intercept": 2.07, "sd_change_point": 3.1}


def test_type_two_example_is_recovered(example_fit):
    assert_recovered(example_fit, PAPER | {"change_point_diff[group=case]": 12.37})
    row = example_fit.divergence.iloc[0]
    assert (row["group"], row["probability"]) == ("case", 1)
    assert row["age"] == pytest.approx(estimates(example_fit)["change_point"])
    assert example_fit.metric("pd") == pytest.approx(10, abs=2)


@pytest.mark.parametrize(
    ("number", "differences"),
    [(1, {"slope_change": 0.25}), (3, {"slope_change": 0.15, "change_point": 6})],
)
def test_other_types_are_recovered(number, differences):
    fit = auxo.diverge(DATA / f"type{number}.csv", model="I" * number, centre=25, **GROUPS)
    assert fit.info["program"] == f"type{number}"
    assert_recovered(fit, PAPER | {f"{name}_diff[group=case]": size for name, size in differences.items()})


def test_covariate_with_missing_values_cohorts_and_the_delay_are_recovered():
    table = simulate_cohort(insulin=True, cohort_effect=0.1, seed=5)
    assert table["insulin"].isna().mean() == pytest.approx(0.17, abs=0.02)
    covariates = {"time_varying": "insulin", "log_covariate": "insulin", "cohort": "birth_cohort"}
    fit = auxo.diverge(table, model="II", centre=25, cohort_on="intercept", **covariates, **GROUPS)
    reference, *others = fit.coding.levels["birth_cohort"]
    cohorts = {f"intercept_diff[birth_cohort={age}]": 0.1 * (int(age) - int(reference)) for age in others}
    assert_recovered(fit, {"effect[insulin]": 1.01, "change_point_diff[group=case]": 12.37, **cohorts})
    assert fit.info["rows"]["used"] == len(table)


def test_correlated_noise_variance_by_age_and_a_baseline_covariate_are_recovered():
    table, rng = steep_cohort(people=60, sigma=0), np.random.default_rng(2)
    noise = []
    for _, ages in table.groupby("id")["age"]:
        correlation = np.exp(-np.abs(np.subtract.outer(ages.to_numpy(), ages.to_numpy())) / 1.2)
        noise.append(
            np.where(ages < 12, 0.7, 1.4) * rng.multivariate_normal(np.zeros(len(ages)), correlation)
        )
    score = rng.standard_normal(table["id"].max())
    table["birth_weight"] = ((score - score.mean()) / score.std(ddof=1))[table["id"] - 1]
    table["bmi"] += np.concatenate(noise) + 3 * table["birth_weight"]
    options = {
        "autocorrelation": True,
        "variance_breaks": [12],
        "baseline": "birth_weight",
        "baseline_on": "intercept",
    }
    fit = auxo.diverge(table, model="II", centre=12, **options, **GROUPS)
    truth = {
        "correlation_time": 1.2,
        "sigma[age<12]": 0.7,
        "sigma[age>=12]": 1.4,
        "intercept_diff[birth_weight]": 3,
    }
    assert_recovered(fit, truth | {"change_point_diff[group=case]": 2})


def test_change_points_that_hardly_vary_get_a_rule_that_follows_them():
    fit = auxo.diverge(steep_cohort(sds=(6, 0.6, 0.8, 0.001)), model="II", centre=12, **GROUPS)
    assert_recovered(fit, {"change_point": 12, "change_point_diff[group=case]": 2})
    assert estimates(fit, "upper")["sd_change_point"] < 0.2
    assert fit.info["quadrature"]["error"] <= 0.1


def test_a_climb_that_starts_where_change_points_hardly_vary_leaves_that_place():
    problem = problem_for(steep_cohort(), outcome="bmi", model="II", centre=12)
    start = spread_out_starts(problem)[0]
    collapsed = start | {"own_sd": start["own_sd"] * [1, 1, 1, 1e-3]}
    with Model(build("type2")[0], problem.stan_data()) as model:
        ((best, *_), _), ((found, *_), _) = (find_modes(problem, model, [s]) for s in (start, collapsed))
    assert found.log_density == pytest.approx(best.log_density, abs=0.2)


def test_very_precise_outcomes_get_a_finer_grid():
    fit = auxo.diverge(steep_cohort(people=20, sigma=0.05), model="II", centre=12, **GROUPS)
    assert_recovered(fit, {"sigma": 0.05, "change_point_diff[group=case]": 2})
    assert fit.info["quadrature"]["grid_size"] > 256


def test_a_corner_is_judged_on_the_grid_that_precise_outcomes_need():
    """On the first grid, this corner's likelihood is below a straight line's."""
    table = steep_cohort(people=20, sigma=0.02, sds=(6, 0.6, 0.8, 2))
    fitted = estimate(problem_for(table, outcome="bmi", model="II", centre=12))
    assert fitted.problem.has_corner
    assert not fitted.posterior.problems


def test_a_refit_on_a_ridge_takes_its_proposals_from_the_first_run(monkeypatch):
    def as_ridges(*arguments):
        modes, grid_size = find_modes(*arguments)
        return [replace(mode, draws=None) for mode in modes], grid_size

    problem = problem_for(steep_cohort(people=60), outcome="bmi", model="II", centre=12)
    plain = estimate(problem).posterior.summary
    monkeypatch.setattr("auxo.divergence.estimate.find_modes", as_ridges)
    judge, verdicts = Check.judge, iter([False])
    monkeypatch.setattr(
        Check, "judge", lambda *given: replace(real := judge(*given), passed=next(verdicts, real.passed))
    )
    refitted = estimate(problem).posterior
    assert refitted.sampler["name"] == "adaptive importance resampling"
    assert not refitted.problems
    assert ((refitted.summary["mean"] - plain["mean"]) / plain["sd"]).abs().max() < 0.25


def test_gauss_rules_that_keep_failing_after_sampling_give_way_to_a_grid(monkeypatch):
    judge = Check.judge

    def failing_after_sampling(check, rule, *margin):
        verdict = judge(check, rule, *margin)
        return verdict if margin or not rule.nodes else replace(verdict, passed=False)

    monkeypatch.setattr(Check, "judge", failing_after_sampling)
    fitted = estimate(problem_for(steep_cohort(people=60), outcome="bmi", model="II", centre=12))
    assert fitted.quadrature.rule.nodes == 0
    assert not fitted.posterior.problems


def test_change_points_mostly_beyond_the_last_visit_are_recovered():
    table = steep_cohort(people=150, means=(150, 6, -5, 20), sds=(6, 0.6, 0.8, 4), case_diff=(0, 0, 0, 0))
    fit = auxo.diverge(table, outcome="bmi", model="A", centre=12)
    assert_recovered(fit, {"change_point": 20, "sd_change_point": 4})
    assert any("outside the observed ages" in note for note in fit.notes)


def test_straight_lines_give_no_age_and_say_that_the_corner_is_not_identified():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"id": np.repeat(np.arange(80), 6), "age": rng.uniform(0, 10, 480)})
    table = table.assign(group=table["id"] % 2, bmi=2 + 0.5 * table["age"] + rng.normal(0, 1, 480))
    fit = auxo.diverge(table, model="III", **GROUPS)
    assert_recovered(fit, {"slope": 0.5, "sigma": 1})
    assert fit.divergence[["age", "lower", "upper"]].isna().all(axis=None)
    assert "not identified" in " ".join(fit.findings())


def test_most_rows_at_the_first_age_do_not_pin_the_corner_there():
    table = steep_cohort(people=30)
    once = steep_cohort(seed=2, people=1900).query("age == 6")
    table = pd.concat([table, once.assign(id=once["id"] + 1000)])
    assert (table["age"] == 6).mean() > 0.6
    fit = auxo.diverge(table, model="II", centre=12, reference="a control", **GROUPS)
    assert_recovered(fit, {"change_point": 12, "change_point_diff[group=case]": 2})


def test_groups_that_do_not_differ_give_no_age():
    fit = auxo.diverge(steep_cohort(case_diff=(0, 0, 0, 0)), **GROUPS)
    assert fit.sound
    assert fit.divergence["probability"].item() < 0.975
    assert fit.divergence[["age", "lower", "upper"]].isna().all(axis=None)


def test_groups_with_their_own_level_differ_from_the_start():
    table = steep_cohort(case_diff=(10, 0, 0, 2))
    fit = auxo.diverge(table, model="G", **GROUPS)
    assert fit.divergence["age"].item() == table["age"].min()
    assert "from the start" in fit.findings()[0]


@pytest.mark.parametrize(
    ("shift", "age_unit", "size"),
    [(2000, 1, 1), (0, 365.25, 1), (0, 1, 1e-3), (0, 12, 1e4)],
)
def test_units_and_row_order_do_not_change_the_answer(example_fit, shift, age_unit, size):
    table = pd.read_csv(DATA / "type2.csv").sample(frac=1, random_state=1)
    table = table.assign(age=table["age"] * age_unit + shift, bmi=table["bmi"] * size)
    fit = auxo.diverge(table, model="II", centre=25 * age_unit + shift, **GROUPS)
    units = pd.Series({"intercept": size, "slope": size / age_unit, "change_point": age_unit, "sigma": size})
    units["change_point_diff[group=case]"] = units["sd_change_point"] = age_unit
    back = (estimates(fit) - shift * (estimates(fit).index == "change_point")) / units
    assert ((back - estimates(example_fit)) / estimates(example_fit, "sd")).abs().max() < 0.15
    assert fit.info["gap"] / size == pytest.approx(example_fit.info["gap"])
    assert (fit.divergence["age"].item() - shift) / age_unit == pytest.approx(
        example_fit.divergence["age"].item(), abs=0.1
    )


def test_shuffled_rows_give_the_same_draws_and_row_outputs_line_up(example_fit):
    table = pd.read_csv(DATA / "type2.csv").sample(frac=1, random_state=2)
    fit = auxo.diverge(table, model="II", centre=25, **GROUPS)
    pd.testing.assert_frame_equal(fit.summary, example_fit.summary)
    np.testing.assert_array_equal(fit.people["residuals"]["age"], table["age"])


def test_log_outcome_is_the_fit_of_the_logs_with_criteria_in_the_outcomes_units():
    table = steep_cohort().assign(bmi=lambda rows: np.exp(rows["bmi"] / 100))
    logged = auxo.diverge(table, model="II", log_outcome=True, **GROUPS)
    by_hand = auxo.diverge(table.assign(bmi=np.log(table["bmi"])), model="II", **GROUPS)
    np.testing.assert_allclose(estimates(logged), estimates(by_hand), rtol=1e-6)
    assert logged.metric("elpd_loo") == pytest.approx(by_hand.metric("elpd_loo") - np.log(table["bmi"]).sum())
    np.testing.assert_allclose(
        np.log(logged.tables["curves"]["typical"]), by_hand.tables["curves"]["typical"], rtol=1e-5
    )


def test_priors_alone_are_the_stated_distributions():
    prior = {"change_point": (13, 2), "change_point_diff": 3, "sigma": 4, "sd_slope": 0.5, "correlation": 0.5}
    fit = auxo.diverge(steep_cohort(), model="II", prior=prior, prior_only=True, **GROUPS)
    assert fit.draws["change_point"].mean() == pytest.approx(13, abs=0.3)
    assert fit.draws["change_point_diff[group=case]"].std() == pytest.approx(3, rel=0.12)
    assert fit.draws["sigma"].mean() == pytest.approx(4 * np.sqrt(2 / np.pi), rel=0.12)
    assert np.sqrt(np.mean(fit.draws["sd_slope"] ** 2)) == pytest.approx(0.5, rel=0.12)
    assert fit.draws["correlation"].std() == pytest.approx(np.sqrt(1 / 3), rel=0.1)  # uniform
    assert fit.divergence["age"].isna().all()


def test_both_samplers_agree_where_the_posterior_is_far_from_normal():
    table = simulate_visits(
        Design(40, 40), replace(paper_truth(), sds=(2, 0.02, 0.07, 4)), np.random.default_rng(4)
    )
    problem = problem_for(table, outcome="bmi", model="II", centre=25)
    fitted = estimate(problem)
    assert fitted.posterior.sampler["name"] == "adaptive importance resampling"
    with Model(build("type2")[0], problem.stan_data() | fitted.quadrature.rule.data, seed=1) as model:
        nuts = sample_nuts(model, fitted.modes, problem.named, Budget(min_ess=600)).summary
    fast = fitted.posterior.summary
    assert ((fast["mean"] - nuts["mean"]) / nuts["sd"]).abs().max() < 0.2
    np.testing.assert_allclose(fast["sd"], nuts["sd"], rtol=0.15)


def test_leave_one_out_agrees_with_real_refits():
    table, options = (
        steep_cohort(people=15),
        {"outcome": "bmi", "model": "II", "centre": 12, "reference": "a control"},
    )
    fit = auxo.diverge(table, group="group", **options)
    whole = problem_for(table, **options)
    loo = fit.people["fit"].set_index("id").sort_values("p_loo")
    differences = []
    for person in [*loo.index[-2:], *loo.index[::10]]:
        refit = estimate(problem_for(table[table["id"] != int(person)], prior=fit.info["priors"], **options))
        draws = take(parameters_of(refit.posterior.pooled, whole.layout), slice(None, None, 2))
        alone = whole.stan_data(np.array([whole.visits.ids.get_loc(person)]))
        with Model(build("type2")[0], alone | {"log_lik_size": 1, "grid_size": 256}) as model:
            exact = np.log(np.exp(model.generate(draws)["log_lik"]).mean())
        differences.append(loo.loc[person, "elpd_loo"] - exact)
    assert loo["p_loo"].max() > 0.5  # so agreement is no matter of course
    assert np.abs(differences).max() < 0.35
