"""Wide, stacked, compressed and dated tables give the visits of the long one."""

from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from auxo.errors import InputError
from auxo.tables import limits
from auxo.visits import Selection, load_visits

DATES = {"birth_date": "born", "visit_date": "seen"}


def long_table(seed=0):
    rng = np.random.default_rng(seed)
    person, wave = np.indices((6, 11)).reshape(2, -1)
    table = pd.DataFrame(
        {"id": [f"c{i}" for i in person], "group": np.where(person % 2, "a", "b"), "wave": wave}
    )
    table["age"] = (2 + wave + rng.random(66)).round(2)
    table["bmi"] = (14 + table["age"] / 2 + rng.normal(size=66)).round(1)
    return table.assign(waist=3 * table["bmi"])[(rng.random(66) < 0.8) | (person == 0)]


def widened(table, name, columns=("age", "bmi", "waist")):
    wide = table.pivot(index=["id", "group"], columns="wave", values=list(columns))
    return wide.set_axis([name.format(*pair) for pair in wide], axis=1).reset_index()


def stacked(table):
    return table.melt(["id", "group", "age"], ["waist", "bmi"], "what", "result")


def read(table, **selection):
    visits = load_visits(table, Selection(**selection), numbers=["bmi"], labels=["group"])
    assert visits.excluded.empty
    return list(zip(visits.id, visits.age, *visits.columns.values(), strict=True))


@pytest.mark.parametrize(
    "name", ["{}{}", "{}_{:02}", "{}.{}", "{}_w{}", "T{1}_{0}", "{} wave {}", "{} (visit {})"]
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_wide_tables(tmp_path, name, suffix):
    table = long_table()
    getattr(widened(table, name), f"to_{suffix}")(tmp_path / f"v.{suffix}", index=False)
    assert read(tmp_path / f"v.{suffix}") == read(table)
    whole = Selection().read(tmp_path / f"v.{suffix}", [], others=True).cells
    assert (list(whole), len(whole)) == (["id", "group", "age", "bmi", "waist"], len(table))


def test_waves_may_have_names_or_no_ages():
    table = long_table().query("wave < 2")
    assert read(widened(table.replace({"wave": {0: "baseline", 1: "end"}}), "{}_{}")) == read(table)
    table = table.assign(age=4.0 + 2 * table["wave"])
    assert read(widened(table, "{}{}", ["bmi"]), wave_ages=[4, 6]) == read(table)
    assert read(widened(table.assign(wave=table["age"]), "{}_{:g}y", ["bmi"]), wave_ages="names") == read(
        table
    )
    with pytest.raises(InputError, match="--wave-ages"):
        read(widened(table, "{}{}", ["bmi"]))


def test_a_wide_tables_faults_are_placed_in_its_own_rows_and_columns():
    wide = widened(long_table().query("wave < 3"), "{}{}").astype(object)
    wide.loc[0, "bmi1"] = np.nan
    assert load_visits(wide, Selection(), numbers=["bmi"]).excluded.to_numpy().tolist() == [
        [1.2, "c0", "missing bmi"]
    ]
    wide.loc[0, "bmi2"] = "lost"
    with pytest.raises(InputError, match="row 1, column 'bmi2': 'lost'"):
        read(wide)
    with pytest.raises(InputError, match="'bmi2' has no 'age' column"):
        read(wide.drop(columns="age2"))


def test_a_long_table_with_similar_names_is_not_wide():
    table = long_table()
    assert read(table.assign(age2=table["age"] ** 2, bmi2=table["bmi"] ** 2)) == read(table)
    with pytest.raises(InputError, match="no column 'age'"):
        read(table.rename(columns={"age": "age_years"}).assign(age_months=1))


@pytest.mark.parametrize("seed", range(3))
def test_stacked_tables(tmp_path, seed):
    table, flags = long_table(seed), {"measure_column": "what", "value_column": "result"}
    notes = table[:3].assign(what="smoker", result="no")[["id", "group", "age", "what", "result"]]
    pd.concat([stacked(table), notes]).sample(frac=1, random_state=seed).to_csv(
        tmp_path / "v.csv", index=False
    )
    assert read(tmp_path / "v.csv", **flags) == read(table, **flags) == read(table)
    respelled = stacked(table).astype({"age": str})
    respelled.loc[respelled["what"] == "waist", "age"] += "0"
    assert len(Selection(**flags).read(respelled, ["bmi", "waist"]).cells) == len(table)
    with pytest.raises(InputError, match=r"no column or what 'bmi'. It measures 'waist'"):
        read(stacked(table).query("what == 'waist'"), **flags)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed_text(tmp_path, ending, monkeypatch):
    path, table = tmp_path / f"v.csv.{ending}", long_table()
    table.to_csv(path, index=False, sep=";", decimal=",")
    assert read(path) == read(table)
    monkeypatch.setattr(limits, "MAX_BYTES", path.stat().st_size + 1)
    with pytest.raises(InputError, match="once unpacked"):
        read(path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


DAY = 86_400
FORMATS = [
    *(("xport", form, 1) for form in ["DDMMYY10.", "YYMMDDN8.", "E8601DA10.", "WORDDATE18.", "NLDATE20."]),
    *(("xport", form, DAY) for form in ["DATETIME22.3", "E8601DT19.", "DTDATE9."]),
    *(("dta", form, 1) for form in ["%td", "%tdDD/NN/CCYY", "%-tdMon_dd,_CCYY", "%dD_m_Y"]),
    ("dta", "%tcDDmonCCYY_HH:MM", 1000 * DAY),
    *(
        ("sav", form, DAY)
        for form in ["DATE11", "ADATE10", "EDATE10", "SDATE10", "JDATE7", "MOYR8", "YMDHMS19"]
    ),
]


@pytest.mark.parametrize(("kind", "form", "per_day"), FORMATS)
def test_every_format_of_date(tmp_path, kind, form, per_day):
    path, start = tmp_path / f"v.{kind.replace('xport', 'xpt')}", 150_000 if kind == "sav" else 15_000
    table = pd.DataFrame(
        {"id": "a", "born": float(start * per_day), "seen": (start + np.array([28.0, 996])) * per_day}
    )
    getattr(pyreadstat, f"write_{kind}")(table, path, variable_format={"born": form, "seen": form})
    assert list(load_visits(path, Selection(**DATES, age_unit="days")).age) == [28, 996]


def test_statas_months(tmp_path):
    table = pd.DataFrame({"id": ["a"], "born": [datetime(2001, 3, 1)], "seen": [datetime(2002, 3, 1)]})
    table.to_stata(tmp_path / "v.dta", convert_dates={"born": "tm", "seen": "tm"})
    assert list(load_visits(tmp_path / "v.dta", Selection(**DATES, age_unit="days")).age) == [365]


def test_dates_that_a_spreadsheet_half_converted(tmp_path):
    table = pd.DataFrame({"id": "a", "born": "30/04/1992", "seen": [datetime(1998, 8, 5), "25/03/2002"]})
    table.to_excel(tmp_path / "v.xlsx", index=False)
    with pytest.raises(InputError, match=r"row 2, column 'seen'.*swapped its day and month"):
        load_visits(tmp_path / "v.xlsx", Selection(**DATES))


def test_a_portable_file_ignores_the_encoding(tmp_path):
    pyreadstat.write_por(long_table(), tmp_path / "v.por")
    assert len(read(tmp_path / "v.por", encoding="latin1")) == len(long_table())


def test_sas_labels_come_from_a_catalogue_beside_the_file(tmp_path, monkeypatch):
    """No library writes either file, so pyreadstat's answers are stood in for."""
    pyreadstat.write_xport(
        long_table().assign(group=lambda rows: 1.0 + (rows["group"] == "b")), tmp_path / "v.sas7bdat"
    )
    cells, about = pyreadstat.read_xport(tmp_path / "v.sas7bdat")
    about.variable_to_label = {"group": "ARM"}
    catalogue = SimpleNamespace(value_labels={"ARM": {1.0: "a", 2.0: "b"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda *_, **__: (cells, about))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_: (None, catalogue))
    assert {row[-1] for row in read(tmp_path / "v.sas7bdat")} == {"1", "2"}
    (tmp_path / "formats.sas7bcat").touch()
    assert read(tmp_path / "v.sas7bdat") == read(long_table())
