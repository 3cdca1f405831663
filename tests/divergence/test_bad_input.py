import numpy as np
import pandas as pd
import pytest

from auxo.divergence.ages import default_gap
from auxo.divergence.options import Options
from divergence.cases import problem_for, steep_cohort
from support import run_auxo


def changed(column, value, row=5):
    def change(table):
        table[column] = table[column].astype(object)
        table.loc[row, column] = value
        return table

    return change


def waves(count):
    return lambda table: table.assign(age=table.groupby("id").cumcount()).query(f"age < {count}")


def same(table):
    return table


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (
            waves(2),
            "",
            "2 distinct ages, and a change point needs at least 4",
        ),
        (waves(3), "", "3 distinct ages"),
        (lambda table: table.drop(columns="bmi"), "", "bmi"),
        (changed("bmi", "tall"), "", "tall"),
        (changed("bmi", np.inf), "", "bmi"),
        (lambda table: table.assign(group="case"), "", "one level only"),
        (changed("group", "case"), "", "must not change within a person"),
        (lambda table: table.assign(id=table.index), "", "nobody has repeat visits"),
        (lambda table: table.assign(bmi=20), "", "is 20 in every row"),
        (lambda table: table.assign(group=table["id"]), "", "the limit is 30"),
        (lambda table: table.assign(twin=table["group"]), "--cohort twin", "cannot be told apart"),
        (lambda table: table.assign(x=1), "--time-varying x", "does not vary"),
        (lambda table: table.assign(x=table["age"]), "--baseline x", "must not change within a person"),
        (
            lambda table: pd.concat([table, table[:1].assign(bmi=table["bmi"][0] + 0.5)]),
            "--autocorrelation",
            "the same age",
        ),
        (lambda table: table.assign(sex=table["group"]), "--by sex", "one level only"),
        (same, "--reference nobody", "is not a level of 'group': a control, case"),
        (same, "--model IV", "choose I, II, III"),
        (same, "--differ slope,height", "--differ takes"),
        (same, "--gap 0", "--gap must be above zero"),
        (same, "--variance-breaks 40", "0 rows"),
        (same, "--prior change_point=40,2", "outside the ages in the data"),
        (same, "--prior sigma=-1", "--prior sigma takes SCALE"),
        (same, "--prior tau=1", "no such prior"),
        (same, "--model smooth --prior slope=1,1", "no such prior"),
        (same, "--model smooth --autocorrelation", "--autocorrelation is for broken lines"),
        (
            lambda table: table.assign(twin=table["group"]),
            "--model smooth --baseline twin",
            "cannot be told apart",
        ),
        (
            waves(2),
            "--model smooth",
            "a smooth curve needs at least 3",
        ),
        (same, "--log-covariate age", "is not a --baseline or --time-varying"),
    ],
)
def test_bad_input_is_one_message_before_anything_compiles(change, flags, message, tmp_path, monkeypatch):
    monkeypatch.setenv("AUXO_CACHE", str(tmp_path / "cache"))
    change(steep_cohort(people=20)).to_csv(tmp_path / "visits.csv", index=False)
    columns = ["--outcome", "bmi", "--group", "group"]
    run = run_auxo("diverge", tmp_path / "visits.csv", *columns, *flags.split(), "--out", tmp_path / "fit")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1), run.stderr
    assert message in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["visits.csv"]


def test_ids_that_differ_in_leading_zeros_are_two_people(tmp_path):
    table = steep_cohort(people=5)
    table.assign(id=table["id"].astype(str).replace({"1": "007", "2": "A1"})).to_csv(
        tmp_path / "v.csv", index=False
    )
    problem = problem_for(tmp_path / "v.csv", outcome="bmi")
    assert {"007", "7", "A1"} <= set(problem.visits.ids)
    assert problem.rows["N"] == 10


def test_a_group_given_in_one_row_holds_for_the_whole_person_and_no_log_is_taken_of_zero():
    table = steep_cohort(people=5)
    table.loc[table["id"].duplicated() | (table["id"] == 1), "group"] = None
    table.loc[table.index[-1], "bmi"] = 0
    excluded = problem_for(table, outcome="bmi", log_outcome=True).visits.excluded
    assert excluded.groupby("reason")["id"].unique().map(list).to_dict() == {
        "bmi is not above zero, so it has no log": ["10"],
        "missing group": ["1"],
    }


def test_models_have_their_defaults_and_aliases():
    assert (Options("y").model, Options("y").default_line) == ("default", "A")
    assert Options("y", group="g").default_line == Options("y", group="g", model="iii").model == "F"
    assert Options("y", group="g", differ="change_point").model == "E"
    assert Options("y", group="g", differ="change_point,slope").label == "slope+change_point"


@pytest.mark.parametrize("distinct_ages", [5, 5000])
def test_default_gap_is_a_fifth_of_the_sd_at_one_age(distinct_ages):
    rng = np.random.default_rng(1)
    ages = rng.choice(rng.uniform(0, 20, distinct_ages), 5000)
    assert default_gap(ages, 40 * np.sqrt(ages + 1) + rng.normal(0, 3, 5000)) == pytest.approx(0.6, rel=0.04)
