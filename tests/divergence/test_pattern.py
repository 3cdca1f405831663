"""From draws of a difference to its pattern, and from rows to observed means."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from auxo.divergence.ages import observed_spans, round_ages
from auxo.divergence.observed import observed_tables
from auxo.divergence.pattern import Contrast, Curves, simultaneous_band

AGES = np.linspace(0, 20, 81)


def contrast(truth, sd=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return Contrast(AGES, truth + rng.normal(0, sd, (4000, 1)), gap=1)


@pytest.mark.parametrize(
    ("truth", "sd", "pattern", "other"),
    [
        (3 + 0 * AGES, 0.1, "apart", None),
        (np.maximum(AGES - 10, 0), 0.1, "parting", None),
        (0.3 + 0 * AGES, 0.1, "together", None),
        (0 * AGES, 2, "undecided", None),
        (1.05 + AGES / 4, 0.3, "apart", "parting"),
        (1.18 + 0 * AGES, 0.1, "undecided", "apart"),
        (0.79 + 0 * AGES, 0.1, "together", "undecided"),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_each_pattern_and_its_border(truth, sd, pattern, other, sign):
    answer = contrast(sign * truth, sd).answer()
    assert (answer["pattern"], answer["borderline_with"]) == (pattern, other)
    assert ("age" in answer) == (pattern in ("apart", "parting"))


@pytest.mark.parametrize("seed", range(5))
def test_the_age_is_where_the_stretch_beyond_the_gap_begins(seed):
    rng = np.random.default_rng(seed)
    corner, slope = rng.uniform(3, 12), rng.uniform(0.5, 2)
    answer = contrast(slope * np.maximum(AGES - corner, 0), 0.2, seed).answer()
    expected = corner + (1 + 0.2 * np.array([0, -1.96, 1.96])) / slope
    assert [answer[name] for name in ("age", "lower", "upper")] == pytest.approx(expected, abs=0.07)


def test_crossings_and_closings_are_dated():
    crossing, passing = contrast(0.4 * (AGES - 12)), contrast(4 - np.abs(AGES - 9).clip(max=4))
    assert [stretch["direction"] for stretch in crossing.stretches()] == ["lower", "higher"]
    assert crossing.stretches()[1]["crossed_at"] == pytest.approx(12, abs=0.05)
    assert np.isnan(crossing.answer()["closes_at"])
    assert len(passing.stretches()) == 1
    assert (passing.answer()["age"], passing.answer()["closes_at"]) == pytest.approx((6, 11.75), abs=0.05)


def test_a_simultaneous_band_holds_95_in_100_new_curves():
    draws = np.random.default_rng(1).normal(size=(8000, 30)).cumsum(axis=1)
    centre, reach = simultaneous_band(draws[:4000])
    assert (np.abs(draws[4000:] - centre) < reach).all(axis=1).mean() == pytest.approx(0.95, abs=0.015)


def test_groups_are_compared_only_where_both_are_observed():
    draws = np.random.default_rng(2).normal(0, 0.1, (500, 3, len(AGES)))
    draws[:, 1:] += 5 * (AGES > 12)
    curves = Curves("smooth", ["a", "b", "c"], AGES, draws, [(0, 15), (0, 12), (16, 20)], gap=1)
    assert curves.pattern_table()["pattern"].tolist() == ["together", "undecided"]
    assert curves.difference_table().groupby("group")["age"].max().to_dict() == {"b": 12}


def test_a_few_people_seen_far_beyond_the_others_do_not_extend_a_group():
    ages = np.r_[np.tile([5.0, 10.0], 20), 30, 31]
    rows = {"person": np.r_[np.repeat(np.arange(20), 2), 0, 1], "group": np.ones(42, dtype=int), "age": ages}
    assert observed_spans(rows) == [(5, 10)]


@pytest.mark.parametrize("seed", range(20))
def test_round_ages_lie_within_their_range(seed):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-2, 5)
    first, last = np.sort(rng.uniform(-3, 9, 2)) * unit
    ages = round_ages(first, last, 4)
    assert len(ages) == 4
    assert first <= ages[0] < ages[-1] <= last


def test_observed_means_and_differences_match_cluster_robust_regressions():
    rng = np.random.default_rng(3)
    visits = pd.DataFrame(
        {"person": np.repeat(np.arange(1, 61), 12), "age": np.tile(np.arange(6.0).repeat(2), 60)}
    )
    visits["group"] = 1 + (visits["person"] > 40)
    visits["outcome"] = (
        visits["age"] * visits["group"] + rng.normal(size=60).repeat(12) + rng.normal(size=720)
    )
    tables = observed_tables({name: column.to_numpy() for name, column in visits.items()}, ["a", "b"], False)

    def robust(formula, rows):
        fit = smf.ols(formula, rows).fit(cov_type="cluster", cov_kwds={"groups": rows["person"]})
        return [fit.params.iloc[-1], *fit.conf_int().iloc[-1]]

    last = visits[visits["age"] == 5]
    assert tables["observed"].iloc[-1].tolist() == pytest.approx(
        ["b", 5, 20, 40, *robust("outcome ~ 1", last[last["group"] == 2])]
    )
    assert tables["observed_difference"].iloc[-1, 3:].tolist() == pytest.approx(
        robust("outcome ~ group", last), abs=0.01
    )
