from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from auxo.divergence.simulate import paper_truth, simulate_visits
from auxo.studies.least_squares import TUKEY, UNADJUSTED, contrasts, critical_score, first_ages
from auxo.studies.sample_size import DESIGN


def test_a_complete_design_gives_the_closed_form():
    design = replace(DESIGN, cases=15, controls=25, attendance=1)
    table = simulate_visits(design, paper_truth(), np.random.default_rng(1))
    found, converged = contrasts(table)

    cells = table.groupby(["group", "age"])["bmi"]
    pooled = np.square(table["bmi"] - cells.transform("mean")).sum() / (len(table) - cells.ngroups)
    assert converged
    np.testing.assert_allclose(found["difference"], cells.mean()["case"] - cells.mean()["control"], atol=1e-8)
    np.testing.assert_allclose(found["se"], np.sqrt(pooled * (1 / 15 + 1 / 25)), rtol=2e-3)


def test_an_age_that_one_group_missed_is_left_out():
    table = simulate_visits(replace(DESIGN, cases=15, controls=15), paper_truth(), np.random.default_rng(2))
    found, _ = contrasts(table[(table["group"] == "control") | (table["age"] != 12)])
    assert found["age"].tolist() == [age for age in DESIGN.waves if age != 12]


def test_critical_values_are_those_of_the_tables():
    assert critical_score(2, 60) == pytest.approx(stats.t.ppf(0.975, 60), rel=1e-6)
    assert critical_score(10, 60) * np.sqrt(2) == pytest.approx(4.65, abs=0.005)


def test_the_age_is_the_first_of_an_unbroken_run():
    found = pd.DataFrame({"age": [3, 6, 9, 12, 15], "difference": [9, 0, 2.5, -4, 5], "se": 1.0})
    assert first_ages(found, 62) == {UNADJUSTED: 9, TUKEY: 12}
    assert np.isnan(list(first_ages(found.assign(difference=[9, 9, 9, 9, 0]), 62).values())).all()
