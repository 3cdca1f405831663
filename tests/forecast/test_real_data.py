"""The continuous model against the paper's, on children left out of the fit."""

import pytest

from studies.forecast_held_out import held_out_scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def nghs():
    return [held_out_scores("nghs", model) for model in ("banded", "continuous")]


def test_nghs_forecasts_are_much_closer_and_calibrated(nghs):
    paper, ours = nghs
    assert ours["sound"]
    assert ours["rmse_height"] <= 0.5 * paper["rmse_height"]
    assert ours["rmse_weight"] <= 0.75 * paper["rmse_weight"]
    for size in ("height", "weight"):
        assert ours[f"wasserstein_{size}"] <= 0.5 * paper[f"wasserstein_{size}"]
    for outcome in ("height", "weight", "bmi"):
        assert 0.87 <= ours[f"cover_{outcome}"] <= 0.93


def test_nghs_population_has_the_observed_skewness(nghs):
    _, ours = nghs
    assert abs(ours["skewness_pred_p"] - ours["skewness_observed"]) <= 0.4


def test_berkeley_forecasts_are_closer():
    paper, ours = (held_out_scores("berkeley", model) for model in ("banded", "continuous"))
    assert ours["sound"]
    assert ours["rmse_height"] < paper["rmse_height"]
    assert ours["rmse_weight"] < paper["rmse_weight"]
