"""Which rows are used, and what is refused before anything compiles."""

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.forecast import fitting, simulate_register
from auxo.forecast.banded import design_banded
from auxo.forecast.continuous import design_continuous
from auxo.forecast.measurements import Measures
from auxo.tables import read_table
from auxo.visits import Selection
from support import DATA, run_auxo, shared_file

NAN = np.nan


def child(ages, heights, weights):
    return pd.DataFrame({"id": "x", "age": ages, "height": heights, "weight": weights})


def load(table, measures=None, **selection):
    return (measures or Measures()).load(read_table(table, []), Selection(**selection))


def reasons(visits):
    return visits.excluded.set_index("row")["reason"].to_dict()


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            child([2, 2.2, 2.4, 2.6, 3], NAN, [12, 0, -1, 130, 14]),
            {2: "zero or negative weight", 3: "zero or negative weight", 4: "impossible weight for the age"},
        ),
        (child([2.5, 3, 3.5], [91, 95, 59], 14), {3: "impossible jump in height"}),
        (child([3, 3.5], [59, 98], 14), {1: "impossible jump in height"}),
        (
            child([3, 3.2, 3.4], [95, 0.98, 40], 14),
            {2: "height looks like metres", 3: "height looks like inches"},
        ),
        (child([7, 8, 9, 10], [122, 128, 121, 139], [23, 26, 29, 32]), {3: "impossible jump in height"}),
        (child([7, 8, 9], [122, 128, 133], [23, 57, 29]), {2: "weight looks like another unit"}),
        (child([7, 7, 7], 122, [23, 23, 23.4]), {2: "repeats another row"}),
        (
            child([-1, 7, 8], [50, 122, NAN], [3, 23, NAN]),
            {1: "negative age", 3: "missing height and weight"},
        ),
        (child([0, 0.25, 0.5, 1], [38, 52, 62, 72], [1.2, 3.8, 6.2, 8.5]), {}),  # born early, catching up
        (child([10, 11, 12], [150, 149, 158], [75, 88, 99]), {}),
    ],
)
def test_impossible_values_are_reported_by_row_and_the_rest_kept_as_given(register, table, expected):
    visits = load(pd.concat([table, register[:100]]))
    assert reasons(visits) == expected
    kept = Measures().rows(visits).query("id == 'x'").sort_index()
    np.testing.assert_array_equal(
        kept[["height", "weight"]], table.iloc[kept.index - 1][["height", "weight"]]
    )


def test_keep_suspect_still_drops_what_has_no_logarithm():
    visits = load(child([2, 2.2, 2.6], NAN, [12, 0, 130]), Measures(keep_suspect=True))
    assert reasons(visits) == {2: "zero or negative weight"}


@pytest.mark.parametrize("study", ["nghs", "berkeley"])
def test_real_studies_lose_almost_nothing_to_the_screen(study):
    table = pd.read_csv(shared_file(f"data/{study}.csv")).rename(columns=str.lower)
    assert len(load(table.dropna(subset=["height", "weight"], how="all")).excluded) <= 0.001 * len(table)


def test_continuous_uses_single_visits_and_single_measurements(register):
    table = pd.concat([child([4, 4.1], [103, NAN], [NAN, 17]), register])
    design = design_continuous(load(table), Measures())
    assert len(design.children.visits) == len(table)
    assert (np.bincount(design.children.visit_child) == 1).sum() > 50


def test_banded_keeps_one_visit_a_year_and_accounts_for_the_rest(register):
    table = child(
        [1.5, 3.1, 3.5, 4.02, 4.3, 5.0, 7.0],
        [82, 97, 100, 104, 106, 110, 123],
        [11, 15, 16, NAN, 17, NAN, 24],
    )
    design = design_banded(load(pd.concat([table, register])), Measures(), [[2, 5], [6, 11]])
    assert {row: why.split()[0] for row, why in reasons(design.visits).items() if row <= 7} == {
        1: "age",
        3: "another",
        4: "another",
        6: "lacks",
        7: "only",
    }
    assert design.history.query("id == 'x'")["years"].tolist() == [3.1, 4.3, 5.0, 7.0]
    assert len(design.visits) + len(design.visits.excluded) == len(table) + len(register)


def test_a_visit_on_the_birthday_starts_the_new_year_of_age():
    table = child(NAN, [116, 122], [21, 23]).assign(born="2008-03-01", seen=["2014-03-01", "2015-03-01"])
    assert Measures().rows(load(table, birth_date="born", visit_date="seen"))["years"].tolist() == [6, 7]


def test_bad_history_rows_are_listed_beside_the_forecast(folders, tmp_path):
    child([1, 6, 7, 8], [75, 116, 1.22, 128], [9, 21, 23, 0]).to_csv(tmp_path / "history.csv", index=False)
    child([9], NAN, NAN).to_csv(tmp_path / "target.csv", index=False)
    files = [tmp_path / "target.csv", "--history", tmp_path / "history.csv", "--out", tmp_path / "p.csv"]
    run = run_auxo("forecast", "predict", folders("banded"), *files)
    assert run.returncode == 0 and "height looks like metres: row 4" in " ".join(run.stdout.split())
    assert pd.read_csv(tmp_path / "p_excluded.csv")["row"].tolist() == [2, 4, 5]


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (None, ["--height", "stature"], "stature"),
        (None, ["--height", "weight"], "both name column"),
        (None, ["--bands", "2-5"], "--bands needs --model banded"),
        (None, ["--model", "banded", "--bands", "2-6,6-11"], "overlap"),
        (None, ["--model", "banded", "--bands", "two"], "completed years"),
        (None, ["--model", "banded", "--bands", "14-18"], "no band"),
        (None, ["--model", "banded", "--covariate", "sex"], "need --model continuous"),
        (None, ["--covariate", "age"], "cannot be a covariate"),
        (None, ["--factor", "birth_year"], "the limit is 12"),
        (None, ["--covariate", "sex", "--by", "sex"], "same for every child"),
        (None, ["--max-visits", "10"], "at least 1,000"),
        (lambda t: t.assign(height=t["height"] / 100), [], "--height-unit"),
        (lambda t: t.assign(weight=t["weight"] * 2.2), [], "--weight-unit"),
        (lambda t: t.assign(age=t["age"] * 12), [], "--age-unit"),
        (lambda t: t.drop_duplicates("id"), [], "0 children with a height at two ages"),
        (lambda t: t.assign(weight=NAN), [], "0 children with a weight"),
        (lambda t: t.assign(id=1), ["--keep-suspect"], "the limit is 150"),
        (lambda t: t.assign(dose=t["age"]), ["--covariate", "dose"], "must not change within a person"),
    ],
)
def test_bad_fits_are_refused_before_compiling(register, change, flags, message, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "build", lambda *_: pytest.fail("it went on to compile"))
    (change or pd.DataFrame)(register).to_csv(tmp_path / "table.csv", index=False)
    run = run_auxo("forecast", "fit", tmp_path / "table.csv", *flags, "--out", tmp_path / "fit")
    assert run.returncode == 2 and message in run.stderr, run.stderr
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (None, ["--level", "95"], "--level"),
        (None, ["--simulations", "1"], "--simulations"),
        (None, ["--cutoffs", "25,30"], "need --bmi-reference"),
        (None, ["--chart", "nobody", "--simulations", "2"], "no target has that id"),
        (lambda t: t.drop(columns="sex"), [], "sex"),
        (lambda t: t.assign(sex=t["sex"].mask(t.index == 3)), [], "row 5: 'sex' is missing"),
        (lambda t: t.assign(age=t["age"].mask(t.index == 3)), [], "row 5: missing age"),
        (lambda t: t.assign(age=-t["age"]), [], "outside the fitted ages"),
    ],
)
def test_bad_forecasts_are_refused(folders, next_year, change, flags, message, tmp_path):
    (change or pd.DataFrame)(next_year[:9]).to_csv(tmp_path / "target.csv", index=False)
    run = run_auxo(
        "forecast",
        "predict",
        folders("continuous"),
        tmp_path / "target.csv",
        *flags,
        "--out",
        tmp_path / "p.csv",
    )
    assert run.returncode == 2 and message in run.stderr, run.stderr
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize("name", ["p.csv", "p_population.csv"])
def test_a_forecast_never_replaces_its_input(banded, next_year, name, tmp_path):
    next_year.to_csv(tmp_path / name, index=False)
    with pytest.raises(auxo.InputError, match="would replace"):
        auxo.forecast.predict(banded, tmp_path / name, out=tmp_path / "p.csv")


def test_the_examples_are_what_the_simulator_writes(tmp_path):
    assert (
        run_auxo("simulate", "register", "--children", 600, "--out", tmp_path / "register.csv").returncode
        == 0
    )
    for name in ("register.csv", "register_target.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(DATA / name))


def test_the_simulated_register_is_like_the_papers():
    register, target = simulate_register()
    assert (register["id"].nunique(), len(target)) == (11_532, 3535)
    assert target["id"].isin(register["id"]).mean() == pytest.approx(0.78, abs=0.005)
    boys = register.query("sex == 'male' and 10 <= age < 11")
    assert (boys["height"].mean(), boys["height"].std()) == pytest.approx((144, 6.5), rel=0.04)
    assert (boys["weight"].mean(), boys["weight"].std()) == pytest.approx((38.5, 8.8), rel=0.1)
    assert 1 < (boys["weight"] / boys["height"] ** 2).skew() < 2


def test_predict_counts_the_ids_that_it_matched_and_refuses_other_spellings(banded, next_year, register):
    targets = next_year[:20]
    known = targets["id"].isin(register["id"]).sum()
    assert f"match one in the fit: {known} of 20" in str(
        auxo.forecast.predict(banded, targets, simulations=2)
    )
    with pytest.raises(auxo.InputError, match="another spelling"):
        auxo.forecast.predict(banded, targets.assign(id=targets["id"].astype(str).str.lower() + ".0"))
