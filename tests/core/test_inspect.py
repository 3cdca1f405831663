import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.forecast.measurements import Measures
from auxo.visits import Selection, load_visits
from dirty import spoiled
from support import run_auxo


def children(seed=0):
    random = np.random.default_rng(seed)
    person, age = np.indices((120, 6)).reshape(2, -1)
    frame = pd.DataFrame({"id": [f"child-{i}" for i in person], "age": 2.0 + age})
    return frame.assign(
        height=75 + 6.5 * frame["age"] + random.normal(0, 4, 120)[person] + random.normal(0, 0.5, 720),
        weight=np.exp(
            2.3 + 0.12 * frame["age"] + random.normal(0, 0.12, 120)[person] + random.normal(0, 0.02, 720)
        ),
        sex=np.where(person % 2, "girl", "boy"),
        name=frame["id"] + "-name",
        number=4_000_000 + 7 * person,
    )


@pytest.mark.parametrize("seed", range(5))
def test_sound_data_raise_no_suspicion(seed):
    assert auxo.inspect(children(seed)).people["suspect"].empty


def test_each_planted_fault_is_found_in_its_row():
    frame = children().astype({"weight": object})
    faults = {
        3: ("height", 0.98, "looks like metres"),
        10: ("height", 40, "looks like inches"),
        20: ("weight", 0, "zero or negative"),
        26: ("weight", -1, "zero or negative"),
        33: ("weight", 130, "impossible weight"),
        40: ("height", 999, "code for missing"),
        50: ("weight", "12 kg", "text among numbers"),
        65: ("height", frame["height"][65] - 18, "jump"),
        70: ("sex", "Girl", "another spelling"),
        80: ("sex", "boy", "changes within a person"),
        90: ("age", -2, "negative age"),
        719: ("age", 6, "same age"),
    }
    for position, (column, value, _) in faults.items():
        frame.loc[position, column] = value
    found = auxo.inspect(frame).people["suspect"]
    for position, (column, _, reason) in faults.items():
        own = found[(found["row"] == position + 1) & (found["column"] == column)]
        assert own["reason"].str.contains(reason).any(), (position, reason)
    assert set(found["id"]) == set(frame["id"][list(faults)])


def test_the_command_counts_draws_and_keeps_people_apart(tmp_path):
    frame = children().drop(index=range(1, 6))
    frame.loc[[10, 11], "height"] = np.nan
    frame.loc[12, "age"] = np.nan
    frame.to_csv(tmp_path / "v.csv", index=False)
    run = run_auxo("inspect", tmp_path / "v.csv", "--out", tmp_path / "out")
    assert run.returncode == 0
    assert "120 people have 714 visits" in run.stdout
    assert "People with one visit: 1." in run.stdout
    assert "missing age: 1" in run.stdout
    columns = auxo.load(tmp_path / "out").tables["columns"].set_index("column")
    assert columns["missing"].to_dict() == {"height": 2, "weight": 0, "sex": 0, "name": 0, "number": 0}
    assert columns.loc["number", ["p01", "median", "p99"]].isna().all()
    assert columns["levels"]["sex"] == "boy (60), girl (60)"
    assert (tmp_path / "out/people/figures/trajectories.png").exists()
    for path in (tmp_path / "out").glob("*.*"):
        assert b"child-" not in path.read_bytes()


@pytest.mark.parametrize("text", ["id,age\n1,2\n", "id,age,y,sex\n1,2,,f\n2,2,3,m\n"])
def test_the_smallest_tables(tmp_path, text):
    (tmp_path / "v.csv").write_text(text)
    by = ["--by", "sex", "--outcome", "y"] if "sex" in text else []
    run = run_auxo("inspect", tmp_path / "v.csv", *by, "--out", tmp_path / "out")
    assert (run.returncode, "People with one visit: 1." in run.stdout) == (0, True)


@pytest.mark.parametrize("seed", range(3))
def test_it_excludes_exactly_what_each_fit_would(seed):
    dirty = spoiled(children(seed), Selection(), {"height": 1 / 2.54, "weight": 2.2}, seed)[0]
    of_one = load_visits(dirty, Selection(max_age=6), outcomes=["weight"], numbers=["weight"])
    of_both = Measures().load(Selection().read(dirty, []), Selection())
    for visits, options in ((of_one, {"outcome": "weight", "max_age": 6}), (of_both, {})):
        found = auxo.inspect(dirty, **options).people
        pd.testing.assert_frame_equal(found["excluded"], visits.excluded)
        listed = found["suspect"].query("verdict == 'excluded'")["row"]
        assert set(listed) >= set(visits.excluded.query("reason != 'age above 6'")["row"]) > set()
    assert "excluded if used" in set(auxo.inspect(dirty, outcome="weight").people["suspect"]["verdict"])
    kept = auxo.inspect(dirty.iloc[:-2], outcome="weight", keep_suspect=True).people
    assert kept["excluded"].empty and set(kept["suspect"]["verdict"]) == {"worth a look"}


def test_time_from_an_event_may_be_negative():
    frame = children().assign(age=lambda rows: rows["age"] - 5)
    assert auxo.inspect(frame).people["suspect"].empty
