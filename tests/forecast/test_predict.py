"""What `predict` returns and writes."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import auxo
from auxo.forecast import engine, predict
from support import DATA, run_auxo, shared_file

LIMITS = [f"{outcome}{end}" for outcome in ("height", "weight", "bmi") for end in ("", "_lower", "_upper")]
# The same curve for both sexes, with no skew: the z-score is (BMI / 17 - 1) / 0.1 at every age.
FLAT_REFERENCE = pd.DataFrame({"years": [5, 18] * 2, "sex": [1, 1, 2, 2], "L": 1, "M": 17, "S": 0.1})


def targets(ids, ages, sex="male"):
    return pd.DataFrame({"id": ids, "age": ages, "sex": sex})


def width(table, outcome="height"):
    return (table[f"{outcome}_upper"] - table[f"{outcome}_lower"]).to_numpy()


def test_the_command_writes_the_targets_in_their_order(folders, register, next_year, tmp_path):
    shuffled = next_year.sample(frac=1, random_state=1)
    shuffled.to_csv(tmp_path / "target.csv", index=False)
    child = register["id"][register["id"].isin(next_year["id"])].iloc[0]
    extras = ["--draws", tmp_path / "draws.csv", "--simulations", 50, "--chart", child]
    run = run_auxo(
        "forecast",
        "predict",
        folders("continuous"),
        tmp_path / "target.csv",
        *extras,
        "--out",
        tmp_path / "p.csv",
    )
    assert run.returncode == 0, run.stderr
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table)[:12] == ["id", "age", "method", *LIMITS]
    np.testing.assert_array_equal(table[["id", "age"]], shuffled[["id", "age"]])
    np.testing.assert_array_equal(table["method"], np.where(shuffled["id"].isin(register["id"]), "I", "P"))
    for size in ("height", "weight"):
        covered = (
            shuffled[size].reset_index(drop=True).between(table[f"{size}_lower"], table[f"{size}_upper"])
        )
        assert 0.9 < covered.mean() < 0.995
    assert (tmp_path / f"p_chart_{child}.png").stat().st_size > 10_000

    draws, population = pd.read_csv(tmp_path / "draws.csv"), pd.read_csv(tmp_path / "p_population.csv")
    assert len(draws) == 50 * len(table)
    means = population.query("outcome == 'weight' and statistic == 'mean'").set_index("age")["estimate"]
    np.testing.assert_allclose(means, draws.groupby(draws["age"].astype(int))["weight"].mean(), rtol=1e-5)


def test_population_intervals_hold_the_next_years_statistics(continuous, next_year):
    population = predict(continuous, next_year, level=0.9).population.query(
        "statistic in ('mean', 'sd', 'median')"
    )
    observed = next_year.groupby(next_year["age"].astype(int))[["height", "weight"]].agg(
        ["mean", "std", "median"]
    )
    inside = [
        row.lower <= observed.loc[row.age, (row.outcome, row.statistic.replace("sd", "std"))] <= row.upper
        for row in population.query("outcome != 'bmi'").itertuples()
    ]
    assert 0.75 < np.mean(inside) < 1


def test_the_three_methods(fit, register, next_year):
    own, population, combined = (predict(fit, next_year, method=m, simulations=5).table for m in "IPC")
    known = next_year["id"].isin(register["id"])
    assert own.loc[~known, ["method", *LIMITS]].isna().all(axis=None)
    assert (population["method"] == "P").all()
    np.testing.assert_allclose(combined[LIMITS], own[LIMITS].fillna(population), rtol=1e-9)
    assert width(own[known]).mean() < 0.5 * width(population[known]).mean()


def test_a_new_child_is_forecast_from_whatever_is_given(fit):
    history = pd.DataFrame(
        {
            "id": ["007", "7", "7", "7", "unweighed"],
            "age": [6.2, 6.2, 7.2, 8.2, 8.2],
            "height": [128, 128, 135, 141, 141],
            "weight": [28, 28, 32, 36, np.nan],
        }
    )
    table = predict(fit, targets(["none", "007", "7", "unweighed"], 9.0), history=history).table
    assert table["id"].tolist() == ["none", "007", "7", "unweighed"]
    assert table["method"].tolist() == ["P", "I", "I", "I"]
    assert (np.diff(width(table)[:3]) < 0).all()
    assert table["weight"][3] > table["weight"][0] + 2  # a tall child is heavier
    assert width(table, "weight")[3] > 1.5 * width(table, "weight")[2]
    without_column = predict(fit, targets(["unweighed"], 9.0), history=history.drop(columns="weight")).table
    np.testing.assert_allclose(without_column[LIMITS], table[LIMITS][3:], rtol=1e-9)


def test_a_missing_measurement_column_is_never_passed_over_in_silence(banded):
    history = pd.DataFrame({"id": ["a"], "age": [7.0], "height": [124], "kg": [25]})
    assert (
        "gives only 'height'" in predict(banded, targets(["a"], 8.0), history=history, simulations=2).notes[0]
    )
    with pytest.raises(auxo.InputError, match="mass"):
        predict(banded, targets(["a"], 8.0), history=history, weight="mass")


def test_history_that_repeats_the_fit_counts_once(fit, register, next_year):
    alone, twice = (predict(fit, next_year[:40], history=h, simulations=2).table for h in (None, register))
    np.testing.assert_allclose(alone[LIMITS], twice[LIMITS], rtol=1e-9)


def test_an_answer_does_not_depend_on_the_other_targets(fit, register, tmp_path, monkeypatch):
    child = register["id"].iloc[0]
    alone = predict(fit, targets([child, "new"], 5.0), simulations=2).table
    fit.save(tmp_path, figures=[])
    monkeypatch.setattr(engine, "MOST_CHILDREN_AT_ONCE", 1)
    grid = targets([child, "new"] * 10, np.repeat(np.arange(2.0, 12.0), 2))
    among = predict(tmp_path, grid, seed=9, simulations=2).table
    np.testing.assert_allclose(among.query("age == 5")[LIMITS], alone[LIMITS], rtol=1e-9)


def test_factor_levels_keep_the_fits_coding(continuous):
    both = predict(continuous, targets(["a", "b"], 8.0, ["male", "female"]), simulations=2).table
    alone = predict(continuous, targets(["b"], 8.0, "female"), simulations=2).table
    np.testing.assert_allclose(alone[LIMITS], both[LIMITS][1:], rtol=1e-9)
    assert both["height"][0] != both["height"][1]
    with pytest.raises(auxo.InputError, match=r"row 2.*'other' was not in the fit, which had female, male"):
        predict(continuous, targets(["a", "b"], 8.0, ["male", "other"]))


def test_short_extrapolations_are_marked_and_long_ones_refused(fit):
    forecast = predict(fit, targets(list("abc"), [1.8, 7, 12.2]), simulations=2)
    assert forecast.table["extrapolated"].tolist() == [True, False, True]
    assert forecast.table["height"].is_monotonic_increasing
    with pytest.raises(auxo.InputError, match=r"row 2: age 13 is outside the fitted ages, 2 to 12"):
        predict(fit, targets(["a", "b"], [7, 13]))


def test_plugging_in_gives_the_papers_narrow_population(banded, next_year):
    full, paper = (predict(banded, next_year, plug_in=on, simulations=100) for on in (False, True))
    known = (paper.table["method"] == "I").to_numpy()
    assert np.ptp(paper.draws[:, known], axis=0).max() == 0
    np.testing.assert_allclose(paper.table["height_drawn"][known], paper.table["height"][known], rtol=1e-6)
    assert paper.draws[:, ~known, 0].std(axis=0).min() > 3
    assert width(paper.table).mean() < width(full.table).mean()
    spreads = [
        f.population.query("outcome == 'bmi' and statistic == 'sd'")["estimate"].mean() for f in (paper, full)
    ]
    assert spreads[0] < 0.97 * spreads[1]


def test_obesity_probabilities_agree_with_the_interval_and_the_prevalence(continuous, next_year):
    forecast = predict(continuous, next_year, bmi_reference=FLAT_REFERENCE, cutoffs_z=[1, 2])
    table, covered = forecast.table, next_year["age"] >= 5
    assert table.loc[~covered, ["bmi_z", "p_obesity"]].isna().all(axis=None)
    np.testing.assert_allclose(table["bmi_z"][covered], (table["bmi"][covered] / 17 - 1) / 0.1)
    bmi = forecast.draws[..., 1] / (forecast.draws[..., 0] / 100) ** 2
    np.testing.assert_allclose(table["p_overweight"][covered], (bmi > 18.7).mean(axis=0)[covered], atol=0.09)
    prevalence = forecast.population.query("statistic == 'obesity'").set_index("age")
    expected = table[covered].groupby(table["age"].astype(int))["p_obesity"].mean()
    np.testing.assert_allclose(prevalence["estimate"], expected, atol=0.015)
    assert (prevalence["lower"] <= prevalence["estimate"]).all() and (
        prevalence["upper"] > prevalence["estimate"]
    ).all()
    by_bmi = predict(
        continuous, next_year, bmi_reference=FLAT_REFERENCE, cutoffs=[18.7, 20.4], simulations=2
    ).table
    np.testing.assert_allclose(by_bmi["p_obesity"], table["p_obesity"], atol=1e-9)


def test_iotf_cutoffs_are_the_published_ones(banded):
    """Cole and Lobstein (2012): overweight starts at 19.80 for boys and 19.78 for girls of ten."""
    options = {"bmi_reference": shared_file("data/ref/iotf.csv"), "plug_in": True, "simulations": 2}
    table = predict(banded, targets(["a", "b"], 10.0, ["male", "female"]), **options).table
    spread = np.log(table["bmi_upper"] / table["bmi"]) / norm.ppf(0.975)
    np.testing.assert_allclose(
        table["bmi"] * np.exp(spread * norm.isf(table["p_overweight"])), [19.80, 19.78], atol=0.015
    )


def test_strata_forecast_their_own_children(register, next_year, tmp_path):
    taller = register.assign(height=register["height"] * np.where(register["sex"] == "male", 1.1, 1))
    fit = auxo.forecast.fit(taller, model="banded", bands="6-11", by="sex").save(tmp_path, figures=[])
    forecast = predict(tmp_path, targets(list("abc"), 8.0, ["male", "female", "male"]))
    assert forecast.table["height"][0] == forecast.table["height"][2] > 1.08 * forecast.table["height"][1]
    assert forecast.population.groupby("stratum")["n"].max().to_dict() == {"": 3, "female": 1, "male": 2}
    assert auxo.forecast.check(fit, next_year, min_age=6, simulations=3).overall["n"].max() > 100


def test_a_fit_without_its_people_folder_says_what_it_needs(folders, tmp_path):
    shutil.copytree(folders("banded"), tmp_path / "fit", ignore=shutil.ignore_patterns("people"))
    command = [
        "forecast",
        "predict",
        tmp_path / "fit",
        DATA / "register_target.csv",
        "--out",
        tmp_path / "p.csv",
    ]
    assert "Give --history" in run_auxo(*command).stderr
    assert run_auxo(*command, "--history", DATA / "register.csv").returncode == 0


def test_a_failed_fit_fails_its_forecasts(folders, tmp_path):
    fit = auxo.load(folders("banded"))
    fit.problems.append("The chains disagree.")
    fit.save(tmp_path / "fit", figures=[])
    run = run_auxo(
        "forecast", "predict", tmp_path / "fit", DATA / "register_target.csv", "--out", tmp_path / "p.csv"
    )
    assert run.returncode == 3 and "The chains disagree" in run.stdout
