"""The smooth model's fits: recovery, people's curves, scores and criteria."""

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.divergence.smooth.estimate import pilot_smooth
from auxo.sampling.nuts import sample_nuts
from auxo.sampling.posterior import Budget
from divergence.cases import assert_recovered, curved_cohort, estimates, steep_cohort
from divergence.test_smooth_likelihood import posed
from support import run_auxo

SMOOTH = {"outcome": "bmi", "group": "group", "model": "smooth"}


def rising(age):
    return 4 / (1 + np.exp(10 - age))


@pytest.fixture(scope="module")
def table():
    return curved_cohort(rising)


@pytest.fixture(scope="module")
def fit(table):
    return auxo.diverge(table, outcome_label="BMI", outcome_unit="kg/m²", **SMOOTH)


def test_the_difference_and_the_age_of_the_gap_are_recovered(fit):
    assert fit.sound, fit.problems
    band, answer = fit.tables["difference"], fit.divergence.iloc[0]
    assert ((band["difference"] - rising(band["age"])).abs() < 0.8 * (band["upper"] - band["lower"])).all()
    assert answer[["model", "pattern"]].tolist() == ["smooth", "parting"]
    assert answer["lower"] < 10 - np.log(4 / fit.info["gap"] - 1) < answer["upper"]
    assert estimates(fit).filter(like="sd_noise[").to_numpy() == pytest.approx(0.5, abs=0.08)
    assert fit.metric("pp_value_shape") > 0.01


def test_it_reloads_whole_with_its_labels_and_figures(fit, tmp_path):
    loaded = auxo.load(fit.save(tmp_path) and tmp_path)
    assert (str(loaded), loaded.methods()) == (str(fit), fit.methods())
    assert "the difference in BMI is" in fit.findings()[0]
    assert "kg/m²" in fit.findings()[0]
    assert fit.plot("curves").labels.y == "BMI (kg/m²)"
    names = {"curves", "difference", "residuals_by_age", "residuals_normal", "traces"}
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == names
    assert set(fit.tables["residuals_by_age"]["group"]) == {"case", "control"}
    assert auxo.export(tmp_path, out=tmp_path.with_name("exported")) == ["smooth"]


def test_peoples_curves_cover_their_true_values(fit, table):
    own = fit.people["curves"].merge(table.astype({"id": str}), on=["id", "age"])
    assert len(own) == len(table)
    assert own["at_visit"].all()
    assert own["true"].between(own["lower"], own["upper"]).mean() == pytest.approx(0.95, abs=0.03)


def test_new_people_are_scored_like_those_in_the_fit(fit, table, tmp_path):
    extra = pd.DataFrame(
        {"id": ["unseen", "too old"], "age": [9, 19.5], "bmi": [np.nan, 25], "group": "case"}
    )
    pd.concat([table[table["id"] < 3], extra]).to_csv(tmp_path / "new.csv", index=False)
    fit.save(tmp_path / "fit", figures=[])
    run = run_auxo("score", tmp_path / "fit", tmp_path / "new.csv", "--out", tmp_path / "scores.csv")
    assert run.returncode == 0, run.stderr
    scores = pd.read_csv(tmp_path / "scores.csv", dtype={"id": str})
    both = scores.merge(fit.people["curves"], on=["id", "age"])
    assert len(both) > 40
    np.testing.assert_allclose(both["curve_x"], both["curve_y"], atol=0.02)
    unseen, case = scores[scores["basis"] == "population"], fit.tables["curves"].query("group == 'case'")
    assert set(unseen["id"]) == {"unseen", "too old"}
    np.testing.assert_allclose(
        unseen["curve"], np.interp(unseen["age"], case["age"], case["population_mean"]), atol=0.03
    )


def test_compare_prefers_whichever_model_made_the_data(fit, table):
    line = auxo.diverge(table, outcome="bmi", group="group", model="line")
    compared = auxo.compare({"smooth": fit, "line": line})
    assert compared.tables["comparison"].query("chosen")["model"].item() == "smooth"
    assert compared.sound
    broken = {name: auxo.diverge(steep_cohort(), **SMOOTH | {"model": name}) for name in ("II", "smooth")}
    assert auxo.compare(broken).tables["comparison"].query("chosen")["model"].item() == "II"


@pytest.mark.parametrize("model", ["smooth", "II"])
def test_several_factors_and_text_covariates_are_adjusted_for(model):
    table, rng = steep_cohort(people=60), np.random.default_rng(1)
    person, is_case = table["id"] - 1, table["group"] == "case"
    table["site"] = np.where(rng.random(120)[person] < 0.15 + 0.5 * is_case, "south", "north")
    table["wave"] = (rng.random(120) < 0.3).astype(int)[person]
    table["mother"] = rng.choice(["none", "school", "college"], 120, p=[0.6, 0.2, 0.2])[person]
    table["ill"] = rng.choice(["no", "yes"], len(table), p=[0.8, 0.2])
    table["bmi"] += 12 * (table["site"] == "south") + 8 * table["wave"] + 6 * (table["mother"] == "college")
    table["bmi"] -= 2 * (table["ill"] == "yes")
    table.loc[rng.random(len(table)) < 0.1, "ill"] = None
    columns = {"cohort": ["site", "wave"], "baseline": "mother", "time_varying": "ill"}
    on = {"cohort_on": "intercept", "baseline_on": "intercept"}
    fit = auxo.diverge(table, **SMOOTH | {"model": model}, **columns, **on)
    name = "level_diff" if model == "smooth" else "intercept_diff"
    truth = {"site=south": 12, "wave=1": 8, "mother=college": 6, "mother=school": 0}
    assert_recovered(fit, {f"{name}[{term}]": size for term, size in truth.items()} | {"effect[ill=yes]": -2})
    assert (fit.divergence["pattern"].item(), fit.info["rows"]["used"]) == ("parting", len(table))
    assert fit.score(table[table["id"] < 3])["id"].nunique() == 2


def test_four_groups_on_a_log_scale_in_strata():
    shifts = {"a": 0, "b": 0.3, "c": -0.3, "d": 0}
    tables = [curved_cohort(people=80, seed=seed).assign(sex=sex) for seed, sex in enumerate("FM")]
    table = pd.concat([tables[0], tables[1].assign(id=tables[1]["id"] + 100)])
    table["group"] = np.array(list(shifts))[table["id"] % 4]
    table["bmi"] *= np.exp(table["group"].map(shifts))
    fit = auxo.diverge(table, log_outcome=True, by="sex", reference="a", **SMOOTH)
    assert fit.sound, fit.problems
    claimed = fit.tables["divergence"].dropna().groupby(["group", "pattern"]).size()
    assert claimed.to_dict() == {("b", "apart"): 2, ("c", "apart"): 2}
    middle = fit.tables["curves"].groupby("group")["population_mean"].median()
    assert middle["b"] / middle["a"] == pytest.approx(np.exp(0.3), rel=0.06)


def test_units_do_not_change_the_answer_and_days_are_written_out(fit, table):
    days = auxo.diverge(
        table.assign(age=table["age"] * 365.25, bmi=table["bmi"] / 1e3), age_unit="days", **SMOOTH
    )
    width = (fit.divergence["upper"] - fit.divergence["lower"]).item()
    assert days.divergence["age"].item() / 365.25 == pytest.approx(
        fit.divergence["age"].item(), abs=width / 15
    )
    assert "e+0" not in str(days) + days.methods()


def test_priors_are_used_and_can_be_varied(table):
    alone = auxo.diverge(
        table, prior={"ratio": 0.2, "level": (100, 1), "bend": 0.01}, prior_only=True, **SMOOTH
    )
    assert np.log(alone.draws["sd_noise_ratio[group=case]"]).std() == pytest.approx(0.2, rel=0.1)
    assert estimates(alone).filter(like="mean[").to_numpy() == pytest.approx(100, abs=0.2)
    assert alone.divergence["age"].isna().all()
    varied = auxo.diverge(table[table["id"] < 60], sensitivity=True, **SMOOTH).tables["sensitivity"]
    assert set(varied["priors"]) == {"as fitted", "narrow", "wide"}


def test_importance_sampling_agrees_with_nuts_on_a_small_cohort():
    piloted = pilot_smooth(posed(curved_cohort(rising, people=24), outcome="bmi"))
    fast = piloted.sampled().posterior
    assert fast.sampler["name"] == "adaptive importance resampling"
    with piloted.program() as program:
        nuts = sample_nuts(program, [piloted.mode], piloted.model.named, Budget(min_ess=600)).summary
    assert ((fast.summary["mean"] - nuts["mean"]) / nuts["sd"]).abs().max() < 0.2
    means = nuts["parameter"].str.startswith("mean")
    np.testing.assert_allclose(fast.summary["sd"][means], nuts["sd"][means], rtol=0.15)
