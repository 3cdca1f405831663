import numpy as np
import pandas as pd
import pytest

from auxo.errors import InputError
from auxo.visits import Selection, load_visits


def messy(random, rows=200):
    """Repeated ages, and gaps in every column."""
    person = random.integers(30, size=rows)
    frame = pd.DataFrame(
        {
            "id": person.astype(str),
            "age": random.integers(8, size=rows),
            "y": random.normal(size=rows),
            "sex": person % 2,
        }
    )
    return frame.mask(random.random(frame.shape) < 0.05)


@pytest.mark.parametrize("seed", range(10))
def test_the_order_of_rows_changes_nothing_and_rows_keep_their_numbers(seed):
    frame = messy(np.random.default_rng(seed))
    shuffled = frame.sample(frac=1, random_state=seed)
    first, second = (load_visits(table, Selection(), numbers=["y"]) for table in (frame, shuffled))
    assert list(first.id) == list(second.id)
    assert list(first.age) == list(second.age)
    assert (
        list(first.columns["y"]) == list(second.columns["y"]) == list(shuffled["y"].iloc[second.id.index - 1])
    )
    assert list(second.ids[second.person]) == list(second.id)
    assert (np.diff(second.person) >= 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_every_row_is_used_or_excluded_once(seed):
    frame = messy(np.random.default_rng(seed))
    visits = load_visits(frame, Selection(min_age=1, max_age=6, by="sex"), numbers=["y"])
    assert sorted([*visits.id.index, *visits.excluded["row"]]) == list(range(1, len(frame) + 1))
    assert len(visits) == frame.dropna()["age"].between(1, 6).sum()
    for level, stratum in visits.strata().items():
        assert len(stratum) + len(stratum.excluded) == (frame["sex"] == int(level)).sum()


def test_excluded_rows_have_their_line_their_id_and_a_reason(tmp_path):
    (tmp_path / "v.csv").write_text("id,age,y\n007,1,2\n7,1,\n7,2,NA\n\n007,,3\n,4,4\nA1,9,1\nA1,5,1\n")
    visits = load_visits(tmp_path / "v.csv", Selection(max_age=5), numbers=["y"])
    assert list(visits.ids) == ["007", "A1"]
    assert visits.excluded.fillna("").to_numpy().tolist() == [
        [3, "7", "missing y"],
        [4, "7", "missing y"],
        [6, "007", "missing age"],
        [7, "", "missing id"],
        [8, "A1", "age above 5"],
    ]


def test_a_value_per_person_may_have_gaps_but_not_change():
    frame = pd.DataFrame(
        {"id": [*"aabb"], "age": [1, 2, 1, 2], "sex": [None, "f", "m", "m"], "arm": [*"xxxy"]}
    )
    visits = load_visits(frame, Selection(), optional_labels=["sex", "arm"])
    assert visits.per_person("sex").to_dict() == {"a": "f", "b": "m"}
    with pytest.raises(InputError, match="id 'b' has 'x' in row 3 and 'y' in row 4"):
        visits.per_person("arm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_age": 3, "max_age": 2}, "--min-age 3 is above"),
        ({"age_unit": "decades"}, "--age-unit"),
        ({"birth_date": "born"}, "go together"),
        ({"min_age": 99}, r"no usable rows \(age below 99: 1\)"),
    ],
)
def test_impossible_selections_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        load_visits(pd.DataFrame({"id": [1], "age": [1]}), Selection(**options))


def test_a_covariate_is_read_by_what_it_holds():
    frame = pd.DataFrame({"id": [*"abcd"], "age": 1, "dose": ["1", "2.5", "", "4"], "arm": [*"xyxy"]})
    frame["site"] = pd.Categorical([1, 2, 3, 1])
    columns = load_visits(frame, Selection(), optional_covariates=["dose", "arm", "site"]).columns
    assert columns["dose"].fillna(0).tolist() == [1, 2.5, 0, 4]
    assert (columns["arm"].tolist(), columns["site"].tolist()) == ([*"xyxy"], [*"1231"])
    with pytest.raises(InputError, match="row 3, column 'dose': 'lost' is not a number"):
        load_visits(frame.assign(dose=["1", "2", "lost", "4"]), Selection(), optional_covariates=["dose"])
