from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import auxo
from auxo.cmdstan.build import program_names
from auxo.divergence.simulate import paper_truth, simulate_visits
from auxo.studies import calibrating, replicates
from auxo.studies.assumptions import from_fit, from_paper
from auxo.studies.cohorts import AGE, DIVERGENCE, CohortFit, true_values
from auxo.studies.divergence_trials import DivergenceRanks
from auxo.studies.estimates import average, proportion
from auxo.studies.forecast_trials import lkj_correlation
from auxo.studies.replicates import Outcome
from auxo.studies.sample_size import DESIGN
from study.trials import CLEAR
from support import run_auxo


@pytest.fixture
def no_stan(monkeypatch, in_process):
    monkeypatch.setattr(replicates, "build", lambda *_: None)


@pytest.mark.parametrize("program", [name for name in calibrating.PROGRAMS if name != "type2"])
def test_each_program_recovers_parameters_drawn_from_its_priors(program):
    outcome = calibrating.TRIALS[program](program, 1.0).run(np.random.default_rng(2))
    rows = pd.DataFrame(outcome.rows)
    errors = (rows["mean"] - rows["truth"]) / rows["sd"]
    assert not outcome.problems
    assert errors.abs().max() < 4.5
    assert ((rows["rank"] - 49.5) * errors)[errors.abs() > 1].lt(0).all()


def test_every_stan_program_is_calibrated():
    assert set(calibrating.PROGRAMS) >= set(program_names())


def test_lkj_correlations_have_their_beta_marginals():
    rng = np.random.default_rng(1)
    drawn = np.array([lkj_correlation(4, 2, rng)[1, 3] for _ in range(3000)])
    assert stats.kstest(drawn, stats.beta(3, 3, loc=-1, scale=2).cdf).pvalue > 0.01


def test_a_wrong_likelihood_fails(tmp_path, in_process):
    flags = ["--programs", "type2", "--wrong-likelihood", "--replicates", 3, "--seed", 2]
    done = run_auxo("study", "calibration", *flags, "--out", tmp_path)
    assert done.returncode == 3
    assert not auxo.load(tmp_path).tables["ranks"].set_index("parameter")["inside_band"]["sigma"]
    assert (tmp_path / "figures" / "ranks_type2.png").exists()


@pytest.mark.parametrize(("reach", "sound"), [(1.96, True), (1.3, False)])
def test_the_cover_check_tells_right_intervals_from_narrow_ones(tmp_path, monkeypatch, no_stan, reach, sound):
    def normal_mean(self, rng):
        mean = rng.normal()
        row = {"truth": 0.0, "mean": mean, "lower": mean - reach, "upper": mean + reach}
        return Outcome([row | {"parameter": "change_point_diff[group=case]"}])

    monkeypatch.setattr(CohortFit, "run", normal_mean)
    result = auxo.study.calibration(only="cover", types="II", replicates=400, out=tmp_path if sound else None)
    assert result.sound is sound
    assert result.tables["cover"]["cover"].item() == pytest.approx(2 * stats.norm.cdf(reach) - 1, abs=0.05)


def test_power_counts_every_replicate(tmp_path, monkeypatch, no_stan):
    script = iter([("E", 0.99, 16.0), ("F", 0.98, np.nan), ("A", 0.5, np.nan), None])

    def scripted(self, rng):
        model, probability, age = next(script)
        rows = [{"parameter": DIVERGENCE, "mean": probability}]
        rows += [{"parameter": AGE, "mean": age, "lower": age - 1, "upper": age + 2}]
        return Outcome([row | {"model": model} for row in rows])

    monkeypatch.setattr(CohortFit, "run", scripted)
    done = run_auxo("study", "power", "--sizes", "20/40", "--replicates", 4, "--out", tmp_path)
    table = auxo.load(tmp_path).table.set_index("quantity")
    assert table["value"].dropna().to_dict() == {
        "detected": 0.5,
        "age_given": 0.25,
        "right_type": 0.25,
        "age_width": 3,
    }
    assert table["se"]["detected"] == 0.25
    assert done.returncode == 3
    assert "1 gave no answer" in done.stdout
    assert "()" not in done.stdout  # one width has no standard error


def test_a_study_in_which_nothing_works_still_reports(tmp_path, monkeypatch, no_stan):
    for trial in (CohortFit, DivergenceRanks):
        monkeypatch.setattr(trial, "simulate" if trial is CohortFit else "run", lambda *_: 1 / 0)
    for study, flags in {"power": [], "calibration": ["--programs", "type1"], "sample-size-bias": []}.items():
        done = run_auxo("study", study, *flags, "--replicates", 2, "--out", tmp_path / study)
        assert done.returncode == 3
        assert "ZeroDivisionError" in (tmp_path / study / "report.html").read_text()


@pytest.mark.parametrize(("delay", "detected"), [(8, 1), (0, 0)])
def test_power_finds_a_large_divergence_and_not_an_absent_one(in_process, delay, detected):
    values = CLEAR | {"change_point_diff": delay}
    result = auxo.study.power(sizes=[(30, 30)], ages=DESIGN.waves, set=values, model="II", replicates=2)
    assert result.sound
    assert result.table.set_index("quantity")["value"]["detected"] == detected


def test_a_saved_fit_gives_its_values_and_visits(tmp_path):
    assumed = from_paper("II", "female").with_values(CLEAR)
    table = simulate_visits(
        replace(DESIGN, cases=30, controls=40, attendance=1), assumed.truth, np.random.default_rng(1)
    )
    fit = auxo.diverge(table, outcome="bmi", group="group", model="II", centre=25).save(tmp_path, figures=[])
    saved = from_fit(tmp_path, None)
    assert saved.ages.tolist() == list(DESIGN.waves)
    for name, mean in fit.summary.set_index("parameter")["mean"].items():
        assert saved.values[name.split("[")[0]] == mean
    assert (saved.values["slope_change_diff"], saved.values["centre"]) == (0, 25)
    with pytest.raises(auxo.InputError, match="--level control"):
        from_fit(tmp_path, "control")


def test_the_design_flags_shape_the_visits():
    assumed = from_paper("II", "female").with_visits([10, 14, 18, 22], [0, 1], 0.5, 0.2)
    table = simulate_visits(replace(assumed.design, controls=20_000), assumed.truth, np.random.default_rng(1))
    seen = table["age"].value_counts().sort_index() / 10_000
    assert seen.index.tolist() == [10, 11, 14, 15, 18, 19, 22, 23]
    np.testing.assert_allclose(seen, 0.5 * 0.8 ** np.repeat(range(4), 2), atol=0.025)


def test_the_true_age_is_the_earlier_change_point():
    truth = paper_truth("II")
    assert true_values(truth)[AGE] == 16.02
    assert true_values(replace(truth, case_diff=(0, 0, 0, -2)))[AGE] == pytest.approx(14.02)
    assert np.isnan(true_values(replace(truth, case_diff=(1, 0, 0, 2)))[AGE])


def test_sample_size_bias_compares_the_methods_on_the_same_cohorts(tmp_path, in_process):
    flags = ["--types", "II", "--sizes", "30/60", "--replicates", 2]
    assert run_auxo("study", "sample-size-bias", *flags, "--out", tmp_path).returncode == 0
    table = auxo.load(tmp_path).table
    model, unadjusted, tukey = table["age"]
    assert (table["found"] == 1).all()
    assert model == pytest.approx(16.02, abs=2)
    assert model < unadjusted <= tukey


def test_monte_carlo_errors_match_published_examples():
    assert proportion(81, 263)[2:4] == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe (1998)
    assert average(pd.Series([1, 2, 3, np.nan])) == pytest.approx(
        (2, 0.57735, -0.48414, 4.48414, 3), abs=1e-4
    )


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("power --sizes 100", "--sizes"),
        ("power --sizes 1/100", "--sizes"),
        ("power --ages 1,2,3", "--ages"),
        ("power --ages 1,2,3,4", "change_point"),
        ("power --set sigma=0", "sigma"),
        ("power --set delay=1", "delay"),
        ("power --set correlation=2", "correlation"),
        ("power --dropout 1", "--dropout"),
        ("power --attendance 0", "--attendance"),
        ("power --model Z", "--model"),
        ("power --level x", "--level"),
        ("power --fit nowhere", "nowhere"),
        ("power --fit nowhere --type I", "--type"),
        ("power --replicates 1", "--replicates"),
        ("power --replicates 1000000", "limit"),
        ("power --workers 2 --scheduler x", "--workers"),
        ("calibration --programs type9", "--programs"),
        ("calibration --only cover --wrong-likelihood", "--wrong-likelihood"),
        ("sample-size-bias --types IV", "--types"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, arguments, named):
    done = run_auxo("study", *arguments.split(), "--out", tmp_path / "out")
    assert done.returncode == 2
    assert named in done.stderr
    assert not (tmp_path / "out").exists()
