"""An id that holds several people or measures, or a person with several ids, stops the command."""

import numpy as np
import pandas as pd
import pytest

from auxo.errors import InputError
from auxo.identity import check_same_spelling
from auxo.visits import Selection, load_visits
from support import run_auxo


def site(name, seed, people=30):
    rng = np.random.default_rng(seed)
    person, visit = np.indices((people, 6)).reshape(2, -1)
    age = (5 + 2 * visit + rng.uniform(0, 1, len(person))).round(2)
    y = 13 + 0.5 * age + rng.normal(0, 2, people)[person] + rng.normal(0, 0.5, len(person))
    return pd.DataFrame({"site": name, "id": person + 1, "age": age, "y": y.round(2)})


def visits_of(table, **selection):
    return load_visits(table, Selection(**selection), outcomes=["y"])


@pytest.mark.parametrize("shared", [30, 6])
@pytest.mark.parametrize("name", ["v.csv", "v.parquet"])
def test_ids_that_restart_at_each_site(tmp_path, name, shared):
    table = pd.concat([site("north", 1), site("south", 2, shared)]).sample(frac=1, random_state=0)
    getattr(table, f"to_{name[2:]}")(tmp_path / name, index=False)
    with pytest.raises(InputError, match="give --id site --id id"):
        visits_of(tmp_path / name)
    run = run_auxo("inspect", tmp_path / name, "--id", "site", "--id", "id")
    assert f"{30 + shared} people have {len(table)} visits" in run.stdout
    assert len(visits_of(tmp_path / name, keep_suspect=True).ids) == 30


def test_a_mixture_is_seen_without_the_column_that_explains_it():
    with pytest.raises(InputError, match="Add the column"):
        visits_of(pd.concat([site("north", 1), site("south", 2)]).drop(columns="site"))


def test_several_measures_in_one_column():
    bmi = site("bmi", 1)
    table = pd.concat([bmi, bmi.assign(site="waist", y=3 * bmi["y"])]).rename(columns={"site": "kind"})
    with pytest.raises(InputError, match="--measure-column kind --value-column y"):
        visits_of(table)


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_change_for_good_reasons_stop_nothing(seed):
    table, rng = site("north", seed, 100), np.random.default_rng(seed)
    treated, reported = rng.random((2, 600)) < 0.5
    table["y"] += 4 * treated + reported * rng.normal(0, 2, 600)
    table = table.assign(treated=treated, reported=reported, heavy=table["y"] > 22, whole=table["y"].round())
    table = table.assign(moved=table["age"] > 10, nurse=rng.integers(4, size=600))
    assert len(visits_of(table).ids) == 100


def test_joined_ids_never_collide():
    table = pd.DataFrame({"site": ["a/b", "a", "a"], "id": ["c", "b/c", None], "age": 1, "y": 2})
    visits = visits_of(table, id=["site", "id"])
    assert (len(visits.ids), list(visits.excluded["reason"])) == (2, ["missing site or id"])


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["1", "1.0"], "'1.0' looks like another spelling of id '1'"),
        (["P01", "p01"], "'p01' looks like another spelling of id 'P01'"),
        (["P 01", "P01"], "another spelling"),
        (["3.58E+11", "3,59E+11"], "has been rounded"),
        ([f"12345678901234{digit}000" for digit in range(6)], "has been rounded"),
        (np.array([20_000_001, 20_000_002], dtype="float32"), "too long for a float"),
    ],
)
def test_respelled_and_rounded_ids(ids, message):
    with pytest.raises(InputError, match=message):
        visits_of(pd.DataFrame({"id": ids, "age": 1, "y": 2}))


def test_ids_that_only_look_alike():
    ids = ["007", "7", "1e+05", "12E45", "1.1", "1.10"]
    assert len(visits_of(pd.DataFrame({"id": ids, "age": 1, "y": 2})).ids) == len(ids)


def test_an_id_that_misses_a_known_one_by_its_spelling():
    check_same_spelling(pd.Index(["1", "02"]), pd.Index(["1", "2"]), "new.csv", "the fit")
    with pytest.raises(InputError, match=r"'2\.0' looks like another spelling of '2' in the fit"):
        check_same_spelling(pd.Index(["1", "2.0"]), pd.Index(["1", "2"]), "new.csv", "the fit")
