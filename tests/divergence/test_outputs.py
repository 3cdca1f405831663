import dataclasses
import os
import signal
import subprocess
import time
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest

import auxo
from divergence.cases import assert_recovered, estimates, steep_cohort
from support import AUXO, DATA, run_auxo

GROUPS = {"outcome": "bmi", "group": "group"}
FLAGS = ["--outcome", "bmi", "--group", "group", "--figures", "none"]


@pytest.fixture(scope="module")
def ladder():
    return auxo.diverge(steep_cohort(), model="all", **GROUPS)


def test_folder_has_the_promised_files_and_reloads_whole(example_fit, tmp_path):
    example_fit.save(tmp_path / "fit")
    headers = {
        "summary": "parameter,mean,sd,lower,upper,ess_bulk,ess_tail,rhat",
        "metrics": "metric,value,se",
        "divergence": "group,probability,age,lower,upper,model,pattern",
        "people/excluded": "row,id,reason",
    }
    for name, header in headers.items():
        assert (tmp_path / "fit" / f"{name}.csv").read_text().splitlines()[0] == header
    figures = {"curves", "difference", "slopes", "profile", "residuals_by_age", "residuals_normal", "traces"}
    figures |= {"simulated"}
    assert {path.stem for path in (tmp_path / "fit" / "figures").iterdir()} == figures
    loaded = auxo.load(tmp_path / "fit")
    assert (str(loaded), loaded.methods()) == (str(example_fit), example_fit.methods())
    for name, table in example_fit.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table, check_dtype=False)
    rhat = arviz.rhat(loaded.datatree)["change_point"].item()
    assert rhat == pytest.approx(estimates(loaded, "rhat")["change_point"])


def test_gap_is_reached_where_the_difference_curve_says(example_fit):
    gap, curve = example_fit.tables["gap"].iloc[0], example_fit.tables["difference"]
    draws = example_fit.draws
    assert gap["age"] == pytest.approx(
        np.median(draws["change_point"] - gap["gap"] / draws["slope_change"]), abs=0.02
    )
    final = np.median(-draws["slope_change"] * draws["change_point_diff[group=case]"])
    assert curve["difference"].iloc[[0, -1]].tolist() == pytest.approx([0, final], abs=1e-9)


def test_visits_table_counts_each_group(example_fit):
    table = pd.read_csv(DATA / "type2.csv").groupby("group")["id"]
    visits = example_fit.tables["visits"].set_index("group")
    assert visits["people"].to_dict() == table.nunique().to_dict()
    assert visits["visits"].to_dict() == table.size().to_dict()


def test_reweighting_for_other_priors_agrees_with_fitting_again():
    options = {"model": "II", "prior": {"change_point_diff": 0.6}, **GROUPS}
    tables = [
        auxo.diverge(steep_cohort(), sensitivity=refit, **options).tables["sensitivity"]
        for refit in (False, True)
    ]
    reweighted, refitted = (table.set_index(["parameter", "priors"])["shift_in_sd"] for table in tables)
    assert set(refitted.index.get_level_values("priors")) == {"as fitted", "narrow", "wide"}
    assert refitted["change_point_diff[group=case]", "narrow"] < -1
    assert refitted["change_point_diff[group=case]", "wide"] > 0.5
    # Reweighting leaves out a set of priors that it cannot reach, rather than giving a wrong answer.
    assert (reweighted - refitted).abs().max() < 0.3


def test_new_people_are_scored_like_those_in_the_fit_and_without_visits_get_the_population(
    example_fit, tmp_path
):
    table = pd.read_csv(DATA / "type2.csv").query("id in [250, 251]")  # cases only
    extra = pd.DataFrame({"id": ["unseen", "once"], "age": 30, "bmi": [np.nan, 28], "group": "case"})
    pd.concat([table, extra]).to_csv(tmp_path / "new.csv", index=False)
    example_fit.save(tmp_path / "fit", figures=[])
    assert (
        run_auxo("score", tmp_path / "fit", tmp_path / "new.csv", "--out", tmp_path / "scores.csv").returncode
        == 0
    )
    scores = pd.read_csv(tmp_path / "scores.csv", index_col="id")
    known = example_fit.people["effects"].set_index("id").loc[["250", "251"]]
    np.testing.assert_allclose(scores.loc[known.index, "change_point"], known["change_point"], atol=0.7)
    assert scores.loc["unseen", ["visits", "basis"]].tolist() == [0, "population"]
    means = estimates(example_fit)
    assert scores.loc["unseen", "change_point"] == pytest.approx(
        means["change_point"] + means["change_point_diff[group=case]"], abs=0.7
    )
    widths = scores["intercept_upper"] - scores["intercept_lower"]
    assert widths["unseen"] > widths["once"] > widths["250"]
    with pytest.raises(auxo.InputError, match="'other' was not in the fit, which knows control, case"):
        example_fit.score(extra.assign(group="other"))


def test_people_with_one_visit_are_kept_counted_and_get_wide_intervals():
    table = steep_cohort(people=25)
    table = table[(table["id"] % 5 < 2) | ~table["id"].duplicated()]
    fit = auxo.diverge(table, model="II", **GROUPS)
    assert fit.tables["visits"]["people_with_one_visit"].sum() == 30
    effects = fit.people["effects"]
    widths = (
        (effects["change_point_upper"] - effects["change_point_lower"])
        .groupby(effects["visits"] == 1)
        .median()
    )
    assert widths[True] > 3 * widths[False]


def test_ladder_chooses_the_true_type_and_writes_every_model(ladder, tmp_path):
    ladder.save(tmp_path / "all", figures=[])
    table = pd.read_csv(tmp_path / "all" / "comparison.csv")
    assert ",".join(table.columns[:8]) == "model,chosen,dic,pd,elpd_loo,elpd_diff,elpd_diff_se,pp_value"
    assert sorted(table["model"]) == [*"ABCDEFGH", "line"]
    assert table["elpd_loo"].is_monotonic_decreasing
    assert table.loc[table["chosen"], "model"].tolist() == ["E"]
    assert table.set_index("model").loc["line", "pp_value_shape"] < 0.001
    assert (tmp_path / "all" / "summary.csv").read_bytes() == (
        tmp_path / "all" / "E" / "summary.csv"
    ).read_bytes()
    text = " ".join(auxo.load(tmp_path / "all").findings())
    assert "Model E (divergence type II) is chosen" in text
    assert "There is a corner" in text
    assert "disagree" not in text
    assert table.set_index("model").loc[["A", "E"], "contradicted"].tolist() == [True, False]
    ladder.plot("comparison").draw()


def test_compare_takes_saved_fits_and_refuses_other_rows(ladder, example_fit, tmp_path):
    options = {"model": "II", "covariance": "unstructured", **GROUPS}
    auxo.diverge(steep_cohort(), **options).save(tmp_path / "unstructured", figures=[])
    ladder.parts["E"].save(tmp_path / "block", figures=[])
    run = run_auxo("compare", tmp_path / "unstructured", tmp_path / "block")
    assert run.returncode == 0
    assert "Model block (divergence type II) is chosen" in run.stdout
    with pytest.raises(auxo.InputError, match="different rows"):
        auxo.compare(ladder, example_fit)


def test_types_that_predict_alike_are_said_to(ladder):
    twin = auxo.divergence.Divergence(
        **vars(ladder.parts["E"]) | {"info": ladder.parts["E"].info | {"model": "D"}}
    )
    assert "Types I and II cannot be told apart" in str(auxo.compare(ladder.parts["E"], twin))


def test_strata_share_a_centre_and_do_not_depend_on_the_executor():
    women, men = steep_cohort(1), steep_cohort(2, case_diff=(0, 0, 0, -1.5))
    table = pd.concat([women.assign(sex="F"), men.assign(sex="M", id=men["id"] + 100).query("age > 7")])
    fit = auxo.diverge(table, model="II", by="sex", **GROUPS)
    assert [part.coding.centre for part in fit.parts.values()] == pytest.approx([table["age"].mean()] * 2)
    assert_recovered(fit.parts["F"], {"change_point_diff[group=case]": 2})
    assert_recovered(fit.parts["M"], {"change_point_diff[group=case]": -1.5})
    pd.testing.assert_frame_equal(
        auxo.diverge(table, model="II", by="sex", workers=2, **GROUPS).summary, fit.summary
    )


def test_a_spent_budget_exits_3_with_the_results_and_the_reason(tmp_path):
    run = run_auxo(
        "diverge",
        DATA / "type2.csv",
        *FLAGS,
        "--model",
        "II",
        "--max-seconds",
        "0.001",
        "--out",
        tmp_path / "fit",
    )
    assert run.returncode == 3
    assert "too few effective draws" in run.stdout
    assert "budget of 0.001 s" in " ".join(run.stdout.split())
    assert not auxo.load(tmp_path / "fit").sound


def stan_processes(scratch):
    def uses_scratch(process):
        try:
            return str(scratch).encode() in (process / "cmdline").read_bytes()
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if uses_scratch(process)]


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="finds processes through /proc")
@pytest.mark.parametrize("victim", ["driver", "chain"])
def test_an_interrupt_or_a_killed_chain_leaves_no_process_and_no_result(victim, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    auxo.divergence.simulate_cohort(people=4000).to_csv(tmp_path / "big.csv", index=False)
    command = [*AUXO, "diverge", tmp_path / "big.csv", *FLAGS, "--model", "II", "--out", tmp_path / "fit"]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE, text=True
    ) as driver:
        assert any(line.startswith("Sampling") for line in driver.stderr)
        while not (chains := stan_processes(scratch)):
            assert driver.poll() is None
            time.sleep(0.005)
        os.kill(*((driver.pid, signal.SIGINT) if victim == "driver" else (chains[0], signal.SIGKILL)))
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == (130 if victim == "driver" else 1)
    assert not stan_processes(scratch)
    assert not list(scratch.iterdir())
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize("name", ["type1", "type2", "type3", "covariate"])
def test_examples_are_what_their_commands_make(name, tmp_path):
    (line,) = [
        line for line in (DATA / "README.md").read_text().splitlines() if f"--out data/{name}.csv" in line
    ]
    assert run_auxo(*line.split()[1:-1], tmp_path / "made.csv").returncode == 0
    assert (tmp_path / "made.csv").read_bytes() == (DATA / f"{name}.csv").read_bytes()


def test_scores_from_a_failed_fit_are_written_with_a_warning_and_status_3(example_fit, tmp_path):
    dataclasses.replace(example_fit, problems=["The chains disagree."]).save(tmp_path / "fit", figures=[])
    pd.read_csv(DATA / "type2.csv").head(20).to_csv(tmp_path / "new.csv", index=False)
    run = run_auxo("score", tmp_path / "fit", tmp_path / "new.csv", "--out", tmp_path / "scores.csv")
    assert run.returncode == 3
    assert "failed its diagnostics" in run.stderr
    assert pd.read_csv(tmp_path / "scores.csv")["change_point"].notna().all()
