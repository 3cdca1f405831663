import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.divergence.coding import read_visits
from auxo.divergence.estimate import estimate
from auxo.divergence.options import Options
from auxo.divergence.problem import pose
from auxo.visits import Selection
from divergence.cases import estimates
from support import shared_file

NAMES = ["change_point", "difference", "slope", "slope_change", "sd_change_point", "sigma"]


def assert_reference(fits, means, sds):
    """Posterior means and SDs on which two independent samplers agree."""
    assert not [problem for fit in fits for problem in fit.failed_diagnostics]
    found = sum(map(estimates, fits)) / len(fits)
    found = found.rename(lambda name: "difference" if "_diff" in name else name)[NAMES]
    assert ((found - means) / sds).abs().max() < 0.25, found


def berkeley_bmi():
    table = pd.read_csv(shared_file("data/berkeley.csv"))
    return table.assign(bmi=table["weight"] / (table["height"] / 100) ** 2).query("2 <= age <= 14")


def test_indiana_heights():
    table = pd.read_csv(shared_file("data/growth_indiana.csv")).query("age > 8")
    fit = auxo.diverge(table, id="idnum", outcome="height", group="male", reference=0, model="II")
    assert_reference([fit], [13.28, 2.22, 6.50, -6.00, 0.99, 1.207], [0.10, 0.14, 0.06, 0.07, 0.05, 0.016])


def test_nghs_heights():
    """slope_change is -6.226, which leaves little of the tolerance for one seed's Monte Carlo error.

    The reference is for every row, three that the screen excludes among them.
    """
    table = shared_file("data/nghs.csv")
    columns = {"id": "ID", "age": "AGE", "outcome": "HEIGHT", "group": "RACE", "reference": 1}
    fits = [auxo.diverge(table, model="II", seed=seed, keep_suspect=True, **columns) for seed in (1, 2, 3)]
    assert_reference(fits, [13.60, -0.76, 6.66, -6.22, 0.90, 0.893], [0.04, 0.055, 0.03, 0.03, 0.02, 0.009])


def test_reference_cohort(tmp_path):
    command = [sys.executable, shared_file("baselines/cohort.py"), "female", "1"]
    (tmp_path / "cohort.csv").write_bytes(subprocess.check_output(command))
    fit = auxo.diverge(tmp_path / "cohort.csv", outcome="bmi", group="group", model="II")
    assert_reference(
        [fit], [15.75, 11.7, 0.686, -0.509, 3.29, 1.328], [0.25, 0.77, 0.013, 0.013, 0.17, 0.015]
    )


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_berkeley_bmi_reaches_the_best_mode(seed):
    options = Options("bmi", group="sex", model="II", seed=seed)
    posterior = estimate(pose(read_visits(berkeley_bmi(), Selection(), options), options)).posterior
    assert not posterior.problems
    assert posterior.draws["sigma"].mean() == pytest.approx(0.509, abs=0.004)


def test_berkeley_names_the_child_who_moves_the_result_but_not_in_the_report(tmp_path):
    fit = auxo.diverge(berkeley_bmi(), outcome="bmi", group="sex", model="II")
    assert "332" in fit.people["influential"]["id"].tolist()[:2]
    assert "332" in str(fit).split()
    assert not any("332" in line for line in [*fit.findings(), *fit.notes])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nlsy79_bmi", {"id": "ID", "age": "AGE", "outcome": "BMI", "group": "SEX", "model": "II"}),
        ("tbc", {"outcome": "bmi.z", "group": "ao"}),
    ],
)
def test_messy_studies_give_sound_fits(name, options):
    table = pd.read_csv(shared_file(f"data/{name}.csv"))
    fit = auxo.diverge(table, keep_suspect=True, **options)
    assert not fit.failed_diagnostics
    assert fit.info["rows"]["used"] + len(fit.people["excluded"]) == len(table)
    assert fit.info["rows"]["used"] == table[[options["outcome"], options["group"]]].notna().all(axis=1).sum()


def test_a_trial_that_hardly_locates_the_corner_keeps_its_rows_and_says_why_it_stopped():
    table = pd.read_csv(shared_file("data/pbcseq.csv"))
    columns = {"age": "day", "age_unit": "days", "outcome": "bili", "log_outcome": True, "group": "trt"}
    fit = auxo.diverge(
        table, time_varying="chol", log_covariate="chol", model="I", max_seconds=1e-3, **columns
    )
    assert fit.info["rows"]["used"] == len(table)
    assert "budget" in " ".join(fit.problems)
    assert "the data locate it poorly" in " ".join(fit.problems)
    assert fit.divergence["age"].isna().all()


@pytest.mark.parametrize(
    ("name", "columns", "patterns"),
    [
        (
            "berkeley",
            {"outcome": "height", "group": "sex", "reference": 2, "max_age": 18},
            ("parting", "apart"),
        ),
        ("smocc_200", {"outcome": "hgt", "group": "sex", "reference": "female"}, ("apart",)),
    ],
)
def test_the_default_follows_the_observed_differences(name, columns, patterns):
    fit = auxo.diverge(shared_file(f"data/{name}.csv"), **columns)
    assert fit.sound, fit.problems
    assert fit.divergence["pattern"].item() in patterns
    observed, fitted = fit.tables["observed_difference"], fit.tables["difference"]
    misses = np.interp(observed["age"], fitted["age"], fitted["difference"]) - observed["difference"]
    assert (misses.abs() / (observed["upper"] - observed["lower"]) * 3.92).max() < 3
