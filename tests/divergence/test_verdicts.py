"""The default and the check of every broken line, on cohorts that are not broken lines."""

import re

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.divergence import simulate_cohort
from auxo.divergence.words.choice import disagreements
from divergence.cases import curved_cohort, steep_cohort
from support import DATA, run_auxo

GROUPS = {"outcome": "bmi", "group": "group"}


def assert_fit_for_a_paper(fit):
    words = " ".join([*fit.findings(), *fit.notes, *(figure.caption for figure in fit.figures().values())])
    assert not re.search(r"group=|0\.000\b|or before|\de[+-]\d|[Nn]o divergence|nan", words), words


def test_the_default_reports_a_true_broken_line_with_the_numbers_of_type_three():
    default, named = (auxo.diverge(DATA / "type3.csv", model=model, **GROUPS) for model in (None, "III"))
    pd.testing.assert_frame_equal(default.summary, named.summary)
    pd.testing.assert_frame_equal(default.divergence, named.divergence)
    assert default.divergence[["model", "pattern"]].iloc[0].tolist() == ["F", "parting"]
    assert "bears out the broken line of type III" in default.findings()[-1]
    assert_fit_for_a_paper(default)


def test_a_true_corner_that_the_smooth_model_rounds_is_not_contradicted():
    """With few cases, the smooth difference carries the later rise back to below zero at the first age."""
    fit = auxo.diverge(simulate_cohort("III", seed=3006), model="III", seed=6, **GROUPS)
    assert fit.tables["smooth_difference"]["upper"].iloc[0] < -0.3
    assert fit.sound


def test_groups_that_are_apart_throughout_are_said_to_be():
    fit = auxo.diverge(steep_cohort(people=60, case_diff=(-10, 0, 0, 0)), **GROUPS)
    assert fit.sound
    assert fit.divergence[["age", "model", "pattern"]].iloc[0].tolist() == [6, "smooth", "apart"]
    assert fit.tables["difference"]["difference"].mean() == pytest.approx(-10, abs=3)
    assert "are apart from the start" in fit.findings()[0]
    assert fit.findings()[1].startswith("The smooth model is reported because")
    assert_fit_for_a_paper(fit)


def test_a_difference_that_passes_is_not_forced_into_a_broken_line():
    fit = auxo.diverge(curved_cohort(lambda age: 4 * np.exp(-(((age - 10) / 2.5) ** 2))), **GROUPS)
    assert (fit.sound, fit.info["model"]) == (True, "smooth")
    assert "closes again" in fit.findings()[0]


@pytest.mark.parametrize("model", [None, "III"])
@pytest.mark.parametrize("trap", ["other ages", "more varied"])
def test_equal_means_are_not_claimed_to_diverge(trap, model):
    table = curved_cohort(case_spread=3 if trap == "more varied" else 1)
    if trap == "other ages":
        table = table[(table["group"] == "control") | (table["age"] < 11)]
    fit = auxo.diverge(table, model=model, **GROUPS)
    assert fit.divergence["age"].isna().all()
    assert fit.divergence["pattern"].item() in ("undecided", "together")
    assert fit.tables["difference"]["age"].max() <= table.groupby("group")["age"].max().min()
    assert_fit_for_a_paper(fit)


def test_a_contradicted_line_keeps_its_estimates_claims_no_age_and_exits_3(tmp_path):
    steep_cohort(people=60, case_diff=(-10, 0, 0, 2)).to_csv(tmp_path / "visits.csv", index=False)
    flags = [
        "--outcome",
        "bmi",
        "--group",
        "group",
        "--model",
        "II",
        "--outcome-unit",
        "cm",
        "--figures",
        "none",
    ]
    run = run_auxo("diverge", tmp_path / "visits.csv", *flags, "--out", tmp_path / "fit")
    fit = auxo.load(tmp_path / "fit")
    assert (run.returncode, fit.contradicted, fit.failed_diagnostics) == (3, True, [])
    assert "change_point_diff[group=case]" in fit.draws
    assert fit.divergence[["age", "lower", "upper"]].isna().all(axis=None)
    assert fit.tables["gap"]["age"].isna().all()
    assert not fit.tables["sensitivity"]["parameter"].str.startswith("divergence").any()
    miss = fit.tables["misses"].query("quantity == 'difference'").iloc[0]
    assert (miss["first_age"], miss["line"] - miss["smooth"]) == (6, pytest.approx(10, abs=3))
    assert re.search(r"misses the difference in bmi from age 6 to [\d.]+, by [\d.]+ cm", fit.findings()[0])
    assert "apart from the start" in fit.findings()[1]
    assert run.stdout.split("\n\n")[0].strip().startswith("This model does not fit the data")
    box = (tmp_path / "fit" / "report.html").read_text().split('<section id="findings">')[1]
    assert box.startswith('<p class="warning">This model does not fit the data')


def test_a_model_with_one_curve_does_not_give_its_assumption_as_a_probability():
    fit = auxo.diverge(steep_cohort(case_diff=(0, 0, 0, 0)), model="A", **GROUPS)
    assert fit.sound
    assert fit.divergence["model"].item() == "smooth"
    assert 0.025 < fit.divergence["probability"].item() < 0.975
    assert "undecided" in fit.findings()[0]


def test_without_groups_the_curve_itself_is_checked():
    bent, curved = steep_cohort(case_diff=(0, 0, 0, 0)), curved_cohort()
    assert auxo.diverge(bent, outcome="bmi").info["model"] == "A"
    fit = auxo.diverge(curved, outcome="bmi")
    assert (fit.sound, fit.info["model"]) == (True, "smooth")
    assert "it misses mean bmi" in fit.findings()[1]
    assert auxo.diverge(curved, outcome="bmi", model="line").contradicted


def test_rivals_that_give_other_answers_are_named():
    def rivals(*rows):
        return pd.DataFrame(rows, columns=["model", "answer", "age", "lower", "upper"]).assign(group="case")

    early, late = ("D", "parting", 10, 9, 11), ("E", "parting", 14, 13, 15)
    assert not disagreements(rivals(early, ("F", "parting", 11, 10, 12)))
    assert (
        "D: parting at age 10.0 (9.0 to 11.0); E: parting at age 14.0"
        in disagreements(rivals(early, late))[0]
    )
    assert (
        "A and B: no divergence shown"
        in disagreements(rivals(early, ("A", "no claim"), ("B", "no claim")))[0]
    )
