"""Values that cannot be measurements go, each with its reason, and awkward true ones stay."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from auxo.errors import InputError
from auxo.visits import Selection, load_visits
from dirty import SKEWED, skewed_cohort, spoiled
from support import shared_file

DATES = {"birth_date": "born", "visit_date": "seen"}


def heights(seed=0, people=80):
    rng = np.random.default_rng(seed)
    person, visit = np.indices((people, 8)).reshape(2, -1)
    age = (3 + visit + rng.uniform(0, 0.2, len(person))).round(2)
    y = (78 + 6.2 * age) * np.exp(rng.normal(0, 0.04, people))[person] + rng.normal(0, 0.5, len(person))
    return pd.DataFrame({"id": [f"c{i}" for i in person], "age": age, "y": y.round(1)})


def visits_of(table, covariates=(), **selection):
    return load_visits(table, Selection(**selection), outcomes=["y"], optional_covariates=covariates)


def reasons(table, covariates=(), **selection):
    """By position in the table."""
    excluded = visits_of(table, covariates, **selection).excluded
    return dict(zip(excluded["row"] - 1, excluded["reason"], strict=True))


def changed(table, rows, column, value):
    table = table.copy()
    table.loc[rows, column] = value(table.loc[rows, column]) if callable(value) else value
    return table


@pytest.mark.parametrize("rows", [[0], [19], [31], [41, 42], [8, 9, 10, 11, 12, 13, 14, 15]])
@pytest.mark.parametrize(
    ("factor", "reason"), [(10, "slipped decimal"), (0.01, "slipped decimal"), (1 / 2.54, "another unit")]
)
def test_slips_go_wherever_they_stand(rows, factor, reason):
    found = reasons(changed(heights(), rows, "y", lambda y: (y + 0.01) * factor))
    assert found == dict.fromkeys(rows, f"y looks like {'a ' * (reason[0] == 's')}{reason}")


@pytest.mark.parametrize("code", [-99, -9, -1, 0, 999, 999.9, 9999, 888])
@pytest.mark.parametrize("step", [3, 200])
def test_codes_go_however_common(code, step):
    rows = list(range(5, 640, step))
    assert reasons(changed(heights(), rows, "y", code)) == dict.fromkeys(rows, "y is a code for missing")


def test_99_is_a_code_only_where_it_does_not_fit():
    table = heights()
    fitting = (table["y"] - 99).abs().idxmin()
    assert reasons(changed(table, [fitting, 22], "y", 99)) == {22: "y is a code for missing"}


def test_ages_and_covariates_have_codes_and_slips():
    table = heights().assign(
        sex=np.repeat(np.arange(80) % 2 + 1, 8), born=np.repeat(3000 + 9 * np.arange(80), 8)
    )
    table = changed(changed(table, [3], "age", 99), [12], "age", lambda age: 10 * age)
    table = changed(changed(table, [*range(16, 24)], "sex", 9), [30], "born", 302)
    assert reasons(table, ["sex", "born"]) == {
        3: "age is a code for missing",
        12: "age is far beyond everyone else's",
        **dict.fromkeys(range(16, 24), "sex is a code for missing"),
        30: "born looks like a slipped decimal",
    }


@pytest.mark.parametrize(
    "placeholder", ["1900-01-01", "1899-12-30", "1970-01-01", "9999-12-31", "0000-00-00"]
)
def test_placeholder_dates(placeholder):
    table, born = heights(), pd.Timestamp("1998-05-17")
    seen = (born + pd.to_timedelta(365.25 * table["age"], "D")).dt.strftime("%Y-%m-%d")
    table = table.drop(columns="age").assign(born=str(born.date()), seen=seen)
    table = changed(changed(table, [0, 1], "born", placeholder), [50], "seen", placeholder)
    assert reasons(table, **DATES) == {
        **dict.fromkeys([0, 1], "born is a code for missing"),
        50: "seen is a code for missing",
    }


def test_value_labels_name_codes_in_any_language_but_not_the_ends_of_a_scale(tmp_path):
    table = changed(changed(heights(), [4], "y", 120.0), [9], "y", 555.0).assign(
        arm=np.repeat([1, 2, 2, 3], 160)
    )
    labels = {
        "y": {120: "Refused", 555: "verweigert", float(table["y"].min()): "shortest"},
        "arm": {1: "a", 2: "b", 3: "Unknown"},
    }
    pyreadstat.write_sav(table, tmp_path / "v.sav", variable_value_labels=labels)
    found = load_visits(tmp_path / "v.sav", Selection(), outcomes=["y"], labels=["arm"]).excluded
    assert set(found["row"] - 1) == {4, 9, *range(480, 640), *table.index[table["y"] == 120]}


def test_repeats_go_but_replicates_stay():
    table = heights()
    twice = pd.concat([table, table], ignore_index=True).reset_index(names="line")
    assert reasons(twice) == dict.fromkeys(range(640, 1280), "repeats another row")
    again = table.assign(y=table["y"] + np.random.default_rng(0).integers(-2, 3, 640) / 10, reading=2)
    replicated = pd.concat([table.assign(reading=1), again, again[:1]], ignore_index=True)
    assert reasons(replicated) == {1280: "repeats another row"}


@pytest.mark.parametrize("step", [5, 300])
def test_copies_go_from_growing_children_whether_rare_or_a_habit(step):
    table = heights()
    rows = [row for row in range(2, 640, step) if row % 8]
    found = reasons(changed(table, rows, "y", table["y"].shift()[rows]))
    assert found == dict.fromkeys(rows, "y is carried forward")


@pytest.mark.parametrize(("row", "by"), [(3, 12), (4, -10), (0, 15), (7, -12)])
def test_of_two_visits_in_conflict_the_wrong_one_goes(row, by):
    assert reasons(changed(heights(), [row], "y", lambda y: y + by)) == {row: "impossible jump in y"}


def test_the_one_wrong_length_of_a_real_infant_goes():
    table = pd.read_csv(shared_file("data/life6mo.csv")).rename(columns={"len_cm": "y"})
    rows = table.loc[list(reasons(table, age="age_days", age_unit="days"))]
    assert list(rows.query("id == 207")["y"].round(1)) == [50.5]


@pytest.mark.parametrize(
    "names", [["Mean", "SD"], ["Total"], ["c3 Average", "Grand Total"], ["id"], ["N=80"]]
)
def test_summary_rows_go_whatever_they_hold(names):
    summaries = pd.DataFrame({"id": names, "age": "6.6 (2.3)", "y": "119"})
    found = reasons(pd.concat([heights().astype(str), summaries]))
    assert list(found) == list(range(640, 640 + len(names)))


def test_a_child_may_be_called_max():
    table = pd.DataFrame({"id": ["Ann", "Ann", "Max", "Max"], "age": [1, 2, 1, 2], "y": [75, 86, 77, 88]})
    assert reasons(table) == {}


def test_one_persons_slip_is_found_without_a_cohort():
    assert list(reasons(changed(heights(people=1), [2], "y", lambda y: 10 * y))) == [2]


@pytest.mark.parametrize(
    "course",
    [
        lambda y: 0.62 * y,
        lambda y: 2.2 * y,
        lambda y: y * np.linspace(1, 11, 8),
        lambda y: y * 1.4 ** np.arange(8),
    ],
)
def test_a_truly_extreme_person_stays(course):
    table = skewed_cohort("skewed BMI", 0).assign(y=lambda rows: 15 + 0.4 * rows["age"] + np.log(rows["y"]))
    table["y"] += np.repeat(np.random.default_rng(0).normal(0, 1.5, 150), 8)
    assert reasons(changed(table, list(range(8)), "y", course)) == {}


@pytest.mark.parametrize("kind", SKEWED)
def test_clean_cohorts_lose_under_one_row_in_2000(kind):
    tables = [skewed_cohort(kind, seed, 300) for seed in range(100, 120)]
    assert sum(len(reasons(table)) for table in tables) < sum(map(len, tables)) / 2000


def test_negative_times_and_a_late_wave_stay():
    table = heights()
    assert reasons(table.assign(age=table["age"].round() * 33 - 198)) == {}
    adults = table[::80].assign(age=35.0, y=np.linspace(160, 185, 8))
    assert reasons(pd.concat([table, adults])) == {}


@pytest.mark.parametrize("seed", range(5))
def test_spoiled_rows_go_in_any_order_and_nothing_is_corrected(seed):
    dirty, faults = spoiled(heights(seed), Selection(), {"y": 1 / 2.54}, seed)
    visits, shuffled = visits_of(dirty), visits_of(dirty.sample(frac=1, random_state=seed))
    assert set(faults.query("size > 5").index) <= set(visits.excluded["row"] - 1) <= set(faults.index)
    assert list(visits.columns["y"]) == list(shuffled.columns["y"]) == list(dirty["y"][visits.id.index - 1])
    assert len(visits) + len(visits.excluded) == len(dirty) == len(visits_of(dirty, keep_suspect=True))


@pytest.mark.parametrize("seed", range(40))
def test_any_small_table_is_screened_without_a_fault(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([1, 2, 5, 31, 60, 200])
    draws = [
        rng.normal(size=rows),
        rng.integers(0, 3, rows),
        np.ones(rows),
        rng.choice([0, 99, -9, 1e12, 1e-9, 5, np.nan], rows),
        rng.lognormal(0, 6, rows),
        np.arange(rows),
    ]
    age, y = (draws[at] for at in rng.integers(len(draws), size=2))
    table = pd.DataFrame({"id": rng.integers(rng.choice([1, 6, 500]), size=rows), "age": age, "y": y})
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            visits = visits_of(table)
    except InputError as error:
        assert "no usable rows" in str(error)
    else:
        assert len(visits) + len(visits.excluded) == rows


@pytest.mark.parametrize("people", [15, 30, 50])
def test_a_whole_site_in_inches(people):
    rows = list(range(8 * people))
    assert reasons(changed(heights(people=150), rows, "y", lambda y: y / 2.54)) == dict.fromkeys(
        rows, "y looks like another unit"
    )


def test_zero_is_a_code_in_a_size_but_not_in_a_score():
    table = changed(skewed_cohort("coarse BMI", 0), [7, 70], "y", 0)
    assert reasons(table) == {}
    visits = load_visits(table.rename(columns={"y": "bmi"}), Selection(), outcomes=["bmi"])
    assert list(visits.excluded["row"] - 1) == [7, 70]
