"""What `check` reports, and its scores against other implementations."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import auxo
from auxo.forecast import check, scores
from auxo.forecast.population import statistics
from support import DATA, run_auxo


def test_the_command_gives_the_papers_tables_and_figures(folders, register, next_year, tmp_path):
    run = run_auxo(
        "forecast", "check", folders("banded"), DATA / "register_target.csv", "--plug-in", "--out", tmp_path
    )
    assert run.returncode == 0, run.stderr
    result = auxo.load(tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*.png")} == {
        *("density_height", "density_weight", "density_bmi", "density_joint"),
        *("distances", "distances_with_history", "fitted"),
    }
    assert (tmp_path / "people/figures/children.png").exists()

    ages = register[register["id"].isin(next_year["id"])].groupby("id")["age"].agg(["min", "max"])
    counts = result.tables["histories"].set_index("age").loc["all"]
    assert counts["without_history"] == len(next_year) - len(ages)
    assert counts["with_2-5"] == (ages["max"] < 6).sum()
    assert counts["with_6-11"] == (ages["min"] >= 6).sum()

    table = result.tables["distributions"].set_index(["outcome", "age", "statistic"])
    assert table.loc[("weight", "8", "q95"), "observed"] == pytest.approx(
        next_year.query("8 <= age < 9")["weight"].quantile(0.95)
    )
    assert (table["pred_c_sd"] < table["pred_p_sd"]).mean() > 0.8
    distances = (
        result.tables["distances"].set_index(["distance", "age", "group", "method"])["mean"].sort_index()
    )
    assert (
        distances["euclidean", "all", "with history", "I"]
        < 0.5 * distances["euclidean", "all", "with history", "P"]
    )
    marginal = distances["wasserstein_height"] + distances["wasserstein_weight"]
    assert (distances["wasserstein_joint"] >= marginal.drop("all") - 1e-9).all()


def test_scores_describe_the_forecasts_that_predict_gives(continuous, next_year):
    result = check(continuous, next_year)
    forecast = auxo.forecast.predict(continuous, next_year, level=0.9, simulations=2).table
    overall = result.overall.set_index(["method", "outcome"])
    row = overall.loc["C", "weight"]
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean((forecast["weight"] - next_year["weight"]) ** 2)))
    assert row["cover_90"] == pytest.approx(
        next_year["weight"].between(forecast["weight_lower"], forecast["weight_upper"]).mean()
    )
    assert overall["cover_90"].between(0.83, 0.97).all()
    assert (overall.loc["I", "crps"] < 0.6 * overall.loc["P", "crps"]).all()
    fitted = result.tables["fitted"]
    assert ((fitted["model_mean"] - fitted["observed_mean"]).abs() < 0.2 * fitted["observed_sd"]).all()
    np.testing.assert_allclose(fitted["model_sd"], fitted["observed_sd"], rtol=0.2)


def test_small_age_groups_are_not_shown_outside_people(banded, next_year, tmp_path):
    result = check(
        banded, next_year.groupby(next_year["age"].astype(int)).head(2), simulations=3, out=tmp_path
    )
    assert set(result.tables["distributions"]["age"]) == set(result.tables["scores"]["age"]) == {"all"}
    assert len(result.people["predictions"]) == 16


def test_a_shifted_population_is_flagged(banded, next_year):
    heavier = next_year.assign(weight=next_year["weight"] * np.where(next_year["age"] >= 11, 1.2, 1))
    flags = check(banded, heavier, simulations=10).tables["flags"].set_index(["method", "outcome", "age"])
    assert flags.loc[("C", "weight", "11"), "flagged"]
    assert not flags.loc[("C", "height", "8"), "flagged"]


@pytest.mark.parametrize("age_shift", [0, 0.02])
def test_rows_that_were_fitted_or_given_as_history_are_refused(fit, register, next_year, age_shift):
    seen = register[100:101].assign(age=lambda row: row["age"] + age_shift)
    with pytest.raises(auxo.InputError, match=rf"row {len(next_year) + 1}: this visit .* is in the fit"):
        check(fit, pd.concat([next_year, seen]))
    with pytest.raises(auxo.InputError, match="is in --history"):
        check(fit, next_year, history=next_year[:3])


def test_a_check_never_replaces_a_fit(folders, banded, next_year):
    with pytest.raises(auxo.InputError, match="holds the output of `auxo forecast fit`"):
        check(banded, next_year, out=folders("banded"))


@pytest.mark.parametrize("seed", range(3))
def test_distances_and_statistics_match_other_libraries(seed):
    ot = pytest.importorskip("ot")
    observed, predicted = np.random.default_rng(seed).lognormal(size=(2, 40, 2))
    assert scores.joint_wasserstein(observed, predicted) == pytest.approx(
        ot.emd2([], [], ot.dist(observed, predicted, "cityblock"))
    )
    first, second = observed[:, 0], predicted[:, 0]
    assert scores.wasserstein(first, second) == pytest.approx(stats.wasserstein_distance(first, second))
    found = statistics(first)
    expected = [first.std(ddof=1), stats.skew(first), stats.kurtosis(first, fisher=False)]
    np.testing.assert_allclose([found["sd"], found["skewness"], found["kurtosis"]], expected)


@pytest.mark.parametrize(
    ("children", "shift_sd", "is_cut_short"), [(250, 0, True), (250, 3, False), (50, 0, False)]
)
def test_joint_distances_stop_early_only_for_a_large_group_whose_mean_is_settled(
    children, shift_sd, is_cut_short
):
    rng = np.random.default_rng(1)
    observed = rng.normal(size=(children, 2))
    populations = rng.normal(rng.normal(0, shift_sd, (70, 1, 2)), size=(70, children, 2))
    whole = [scores.joint_wasserstein(observed, population) for population in populations]
    with ThreadPoolExecutor(2) as threads:
        found = scores.joint_distances(observed, populations, threads)
    assert (len(found) < len(whole)) == is_cut_short
    assert list(found) == whole[: len(found)]
    assert found.mean() == pytest.approx(np.mean(whole), rel=2 * scores.JOINT_ERROR)


def test_crps_is_unbiased_with_few_draws():
    drawn, z = np.random.default_rng(0).normal(size=(4, 200_000)), 0.7
    exact = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert scores.crps(np.full(200_000, z), drawn).mean() == pytest.approx(exact, abs=0.003)


def test_a_check_of_three_children_stays_in_people(banded, next_year, tmp_path):
    check(banded, next_year[:3], simulations=3).save(tmp_path, figures=[])
    assert pd.read_csv(tmp_path / "distributions.csv").empty
    assert auxo.load(tmp_path).overall["n"].max() == 3


def test_the_example_check_withholds_no_finding(banded, next_year, tmp_path):
    result = check(banded, next_year, simulations=3).save(tmp_path, figures=[])
    shutil.rmtree(tmp_path / "people")
    pd.testing.assert_frame_equal(
        auxo.load(tmp_path).overall.reset_index(drop=True), result.overall.reset_index(drop=True)
    )
    assert auxo.load(tmp_path).findings() == result.findings()
