"""Fits that earlier releases saved, from rows of the example tables, open whole and give the same answers.

Each archive was written by its release, without figures. To keep it small, the draws of format 2's forecasts,
strata and ladder were thinned before that release saved them.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import auxo
from auxo.cmdstan.build import build
from auxo.cmdstan.run import Model
from support import DATA, run_auxo
from toy import assert_same, contents

FAMILIES = ["divergence", "forecast", "clusters"]
SAVED = [
    *(f"format_1/{name}" for name in FAMILIES),
    *(f"format_2/{name}" for name in [*FAMILIES, "banded", "strata", "ladder"]),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for name in ("format_1", "format_2"):
        with tarfile.open(Path(__file__).parent / "saved" / f"{name}.tar.xz") as archive:
            archive.extractall(folder / name, filter="data")
    return folder


@pytest.mark.parametrize("name", SAVED)
def test_a_fit_opens_whole_and_is_saved_again_in_its_place(saved, name, tmp_path):
    fit, stored = auxo.load(saved / name), json.loads((saved / name / "run.json").read_text())["contents"]
    for field in ("tables", "people", "people_arrays", "files", "parts"):
        assert set(getattr(fit, field)) >= set(stored[field])
    assert list(fit.draws) == stored["draws"].get("posterior", [])
    assert fit.findings()[0].split()[0] in repr(fit)
    folder = shutil.copytree(saved / name, tmp_path / "fit")
    fit.save(folder, figures=[])
    assert_same(auxo.load(folder), fit)
    shutil.rmtree(folder / "people")
    pd.testing.assert_frame_equal(auxo.load(folder).summary, fit.summary)


@pytest.mark.parametrize("name", [name for name in SAVED if name.endswith(tuple(FAMILIES))])
def test_its_figures_are_drawn(saved, name):
    fit = auxo.load(saved / name)
    assert len(fit.plot(next(iter(fit.figures()))).draw().axes) > 0


def test_it_is_safe_from_other_commands_and_once_edited(saved, tmp_path):
    folder = shutil.copytree(saved / "format_2/strata", tmp_path / "fit")
    fit = auxo.load(folder)
    with pytest.raises(auxo.InputError, match="holds the output of `auxo diverge`"):
        auxo.export(out=folder)
    (folder / "people/site=north/effects.csv").write_text("mine")
    with pytest.raises(auxo.InputError, match=r"effects\.csv, which has changed"):
        fit.save(folder, figures=[])


@pytest.mark.parametrize(
    ("name", "forecasts"),
    [
        ("format_1/forecast", "predicted.csv"),
        ("format_2/forecast", "predicted.csv"),
        ("format_2/banded", "predicted_banded.csv"),
    ],
)
def test_a_forecast_predicts_as_it_did(saved, name, forecasts):
    """To within the Monte Carlo error of the limits."""
    then = pd.read_csv((saved / name).with_name(forecasts))
    now = auxo.forecast.predict(saved / name, then[["id", "age"]]).table
    pd.testing.assert_frame_equal(now.select_dtypes(float), then.select_dtypes(float), rtol=0.015)
    assert ("log weight was skewed" in auxo.load(saved / name).methods()) == name.startswith("format_1")


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_clusters_classify_as_they_did(saved, release):
    then = pd.read_csv(saved / release / "classified.csv", dtype={"id": str})
    visits = pd.read_csv(DATA / "clusters.csv", dtype={"id": str})
    now = auxo.classify(saved / release / "clusters", visits[visits["id"].isin(then["id"])])
    pd.testing.assert_frame_equal(now.filter(like="probability"), then.filter(like="probability"), atol=0.01)


def test_the_export_of_a_format_1_forecast_runs(saved, tmp_path):
    format_1 = saved / "format_1"
    auxo.export(format_1 / "forecast", out=tmp_path)
    data, fit = json.loads((tmp_path / "people/data.json").read_text()), auxo.load(format_1 / "forecast")
    with Model(*build("forecast_continuous"), data) as model:
        log_likelihood = model.generate(fit.engine.plugged_in().parameters, {"save_log_lik": 1})["log_lik"]
    metrics = fit.tables["metrics"].set_index("metric")["value"]
    assert -2 * log_likelihood.sum() == pytest.approx(metrics["dic"] - 2 * metrics["pd"], abs=1)


@pytest.mark.parametrize(
    "name", ["format_1/divergence", "format_2/divergence", "format_2/ladder", "format_2/strata/site=south"]
)
def test_a_divergence_fit_scores_people(saved, name):
    fit = auxo.load(saved / name)
    effects = fit.people["effects"].set_index("id")
    visits = pd.read_csv(DATA / "type2.csv", dtype={"id": str})
    scores = fit.score(visits[visits["id"].isin(effects.index)]).set_index("id")
    assert scores["change_point"].corr(effects["change_point"]) > 0.99


def test_the_models_of_a_ladder_are_compared_again(saved):
    ladder = saved / "format_2/ladder"
    then = auxo.load(ladder).tables["comparison"].set_index("model")["elpd_loo"]
    now = auxo.compare(ladder / "A", ladder / "H").tables["comparison"].set_index("model")["elpd_loo"]
    assert now.to_dict() == pytest.approx(then[["A", "H"]].to_dict())


def test_a_ladder_survives_being_the_out_of_its_own_models(saved):
    ladder, before = saved / "format_2/ladder", contents(saved / "format_2/ladder")
    for command in (["compare", ladder / "A", ladder / "F"], ["export", ladder / "F"]):
        for insist in ([], ["--overwrite"]):
            run = run_auxo(*command, "--out", ladder, *insist)
            assert (run.returncode, "also an input" in run.stderr) == (2, True)
    assert contents(ladder) == before
