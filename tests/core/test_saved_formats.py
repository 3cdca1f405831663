"""Fits that earlier releases saved, from rows of the example tables, open whole and give the same answers."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import auxo
from auxo.cmdstan.build import build
from auxo.cmdstan.run import Model
from support import DATA


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(Path(__file__).parent / "saved" / "format_1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_a_continuous_forecast_predicts_as_it_did(format_1):
    """To within the Monte Carlo error of the limits."""
    then = pd.read_csv(format_1 / "predicted.csv")
    now = auxo.forecast.predict(format_1 / "forecast", then[["id", "age"]]).table
    pd.testing.assert_frame_equal(now.select_dtypes(float), then.select_dtypes(float), rtol=0.015)
    assert "log weight was skewed" in auxo.load(format_1 / "forecast").methods()


def test_its_export_runs(format_1, tmp_path):
    auxo.export(format_1 / "forecast", out=tmp_path)
    data, fit = json.loads((tmp_path / "people/data.json").read_text()), auxo.load(format_1 / "forecast")
    with Model(*build("forecast_continuous"), data) as model:
        log_likelihood = model.generate(fit.engine.plugged_in().parameters, {"save_log_lik": 1})["log_lik"]
    metrics = fit.tables["metrics"].set_index("metric")["value"]
    assert -2 * log_likelihood.sum() == pytest.approx(metrics["dic"] - 2 * metrics["pd"], abs=1)


def test_a_divergence_fit_scores_people_and_is_saved_again(format_1, tmp_path):
    fit = auxo.load(format_1 / "divergence")
    effects = fit.people["effects"].set_index("id")
    visits = pd.read_csv(DATA / "type2.csv", dtype={"id": str})
    scores = fit.score(visits[visits["id"].isin(effects.index)]).set_index("id")
    assert scores["change_point"].corr(effects["change_point"]) > 0.99
    fit.save(tmp_path, figures=[])
    pd.testing.assert_frame_equal(auxo.load(tmp_path).summary, fit.summary)
