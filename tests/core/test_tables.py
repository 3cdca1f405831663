"""Files as people save them give the clean file's visits, or a message that names the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from auxo.errors import InputError
from auxo.tables import limits, read_table, write_csv
from auxo.tables.write import column_kinds, read_own_csv
from auxo.visits import Selection, load_visits

CLEAN = """id,age,bmi,group
007,1.5,17.25,témoin
007,2.5,-16.3,témoin
7,3,,case
A1,4.25,18,case
"""
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def visits_in(table, **selection):
    return load_visits(table, Selection(**selection), optional_numbers=["bmi"], labels=["group"])


def assert_is_clean(visits):
    read = pd.DataFrame(
        {"id": visits.id, "age": visits.age, "bmi": visits.columns["bmi"], "group": visits.columns["group"]}
    )
    pd.testing.assert_frame_equal(read.reset_index(drop=True), FRAME, check_exact=True)
    assert visits.excluded.empty


def saved(tmp_path, content, name="visits.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "quoted decimal commas": '"' + SEMICOLONS.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Visits by id and age, 2024\n\n" + CLEAN,
    "padded title": "Visits;;;\n;;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n7,", "\n\n,,,\n  \n7,") + ",,,\n\n",
    "header case and spaces": CLEAN.replace("id,age,bmi", " ID ,Age,BMI\u00a0"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "separator ends each row": CLEAN.replace("\n", ",\n"),
    "separator ends data rows": CLEAN.replace("\n", ",\n").replace("group,", "group"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "exponent": CLEAN.replace("17.25", "1.725E+01"),
    "note on two lines": CLEAN.replace("\n", ',"a\nb"\n').replace('"a\nb"', "note", 1),
    **{
        f"{mark} for missing": CLEAN.replace(",,", f",{mark},") for mark in ["NA", ".", "n/a", "#N/A", "NULL"]
    },
}


@pytest.mark.parametrize("form", SAME)
def test_text_as_people_save_it(tmp_path, form):
    assert_is_clean(visits_in(saved(tmp_path, SAME[form])))


REFUSED = {
    "is empty": "",
    "Name its --encoding": b"id,age,bmi,group\n1,2,3,\x81\x8d\x8f\x90\n",
    "header but no rows": "id,age,bmi,group\n",
    "no column 'bmi'. Did you mean 'bmi2'": CLEAN.replace("bmi", "bmi2"),
    "columns 2 and 3 are both called 'age'": CLEAN.replace("bmi", "age"),
    "row 3, column 'age': 'two' is not a number": CLEAN.replace("2.5", "two"),
    "row 5, column 'age'": "Title\n" + CLEAN.replace("2.5", "2 y").replace("\n007,2", "\n  \n007,2"),
    "not a finite number": CLEAN.replace("2.5", "1e999"),
    "row 3: the header has 4 fields and this row has 5": CLEAN.replace("2.5", "2,5"),
    "row 5: the header has 4 fields and this row has 2": CLEAN[:-9],
    "row 3: a quotation mark is opened": CLEAN.replace("-16.3,", '-16.3,"'),
    "both points and commas": SEMICOLONS.replace("2,5", "2.5"),
    "'3,250' could have a decimal mark or a thousands": 'id,age,bmi,group\n1,0,"3,250",a\n1,1,950,a\n',
    "'3.250' could have a decimal mark or a thousands": "id;age;bmi;group\n1;0,5;3.250;a\n1;1;950;a\n",
    "another spelling of": CLEAN.replace("18,case", "18,Case"),
    "'1.077' could have a decimal mark or a thousands": "id;age;bmi;group\n1;0;651;a\n1;1;1.077;a\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_ambiguous_or_broken_text_is_named(tmp_path, message):
    with pytest.raises(InputError, match=rf"visits\.csv.*{message}"):
        visits_in(saved(tmp_path, REFUSED[message]))


def test_other_encodings_can_be_named(tmp_path):
    path = saved(tmp_path, CLEAN.replace("témoin", "контроль").encode("cp1251"))
    assert set(visits_in(path, encoding="cp1251").columns["group"]) == {"контроль", "case"}
    with pytest.raises(InputError, match="--encoding utf-8"):
        visits_in(path, encoding="utf-8")


WRITERS = {
    "v.XLSX": lambda frame, path: frame.to_excel(path, index=False, startrow=2, engine="openpyxl"),
    "v.parquet": lambda frame, path: frame.astype({"bmi": "float32", "group": "category"}).to_parquet(path),
    "v.dta": lambda frame, path: frame.astype({"bmi": "float32"}).to_stata(path, version=118),
    "v.sav": pyreadstat.write_sav,
    "v.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats_whole_and_damaged(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    assert_is_clean(visits_in(tmp_path / name))
    with pytest.raises(InputError, match=name):
        visits_in(saved(tmp_path, (tmp_path / name).read_bytes()[:100], name))


def test_spss_codes_become_labels_and_declared_missing_values(tmp_path):
    coded = FRAME.assign(group=[1.0, 1.0, 2.0, 2.0], bmi=FRAME["bmi"].fillna(999))
    labels = {"group": {1: "témoin", 2: "case"}, "bmi": {999: "refused"}}
    pyreadstat.write_sav(
        coded, tmp_path / "v.sav", variable_value_labels=labels, missing_ranges={"bmi": [999]}
    )
    assert_is_clean(visits_in(tmp_path / "v.sav"))


def test_the_sheet_with_the_columns_is_found_unless_two_have_them(tmp_path):
    with pd.ExcelWriter(tmp_path / "v.xlsx") as book:
        pd.DataFrame({"about": ["age is in years"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Girls")
    assert_is_clean(visits_in(tmp_path / "v.xlsx"))
    with pd.ExcelWriter(tmp_path / "v.xlsx", mode="a") as book:
        FRAME.head(1).to_excel(book, sheet_name="Boys")
    with pytest.raises(InputError, match="'Girls', 'Boys' all fit"):
        visits_in(tmp_path / "v.xlsx")
    assert_is_clean(visits_in(tmp_path / "v.xlsx", sheet="Girls"))


def test_data_frames_with_an_index_and_nullable_columns():
    assert_is_clean(visits_in(FRAME.set_index(["id", "age"])))
    assert_is_clean(visits_in(FRAME.convert_dtypes().set_axis([9, 9, 3, 1])))
    assert_is_clean(visits_in(FRAME.astype(object)))
    assert list(visits_in(FRAME.assign(id=[10.0, 10.0, 9.0, np.nan])).ids) == ["9", "10"]


BORN = pd.to_datetime(["2001-03-04", "2001-03-04"])
SEEN = pd.to_datetime(["2001-04-01", "2003-11-25"])


def ages_from(born, seen):
    frame = pd.DataFrame({"id": 1, "born": born, "seen": seen})
    return list(load_visits(frame, Selection(birth_date="born", visit_date="seen", age_unit="days")).age)


@pytest.mark.parametrize(
    "layout",
    [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%d%b%Y", "%Y%m%d", "%Y-%m-%dT09:30"],
)
def test_age_from_dates(layout):
    assert ages_from(*(dates.strftime(layout) if layout else dates for dates in (BORN, SEEN))) == [28, 996]


@pytest.mark.parametrize(
    ("seen", "message"),
    [("01/04/2002", "day/month or month/day"), ("37000", "not a date"), ("25/11/03", "not a date")],
)
def test_unclear_dates_are_refused(seen, message):
    with pytest.raises(InputError, match=f"row 1, column 'seen'.*{message}"):
        ages_from(["2001-01-01"], [seen])


def test_tables_past_the_limits_are_refused_before_they_are_parsed(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 2 GB"):
        read_table(tmp_path / "huge.csv", ["id"])
    with pytest.raises(InputError, match="20,000,001 rows"):
        read_table(saved(tmp_path, b"id\n" + b"1\n" * (limits.MAX_ROWS + 1)), ["id"], encoding="ascii")


@pytest.mark.parametrize("seed", range(20))
def test_any_labels_are_written_as_text_and_read_back_exactly(tmp_path, seed):
    random = np.random.default_rng(seed)
    pieces = [*"=+-@'\",;\t\n 07é幻", "NA", "SUM(A1)"]
    labels = ["".join(random.choice(pieces, random.integers(1, 4))) for _ in range(30)]
    frame = pd.DataFrame({"=id": labels, "x": random.normal(size=30), "n": range(30), "ok": True})
    frame.loc[0, ["=id", "x"]] = np.nan
    write_csv(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(
        read_own_csv(tmp_path / "t.csv", column_kinds(frame)), frame, check_exact=True
    )
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        for label, *_ in csv.reader(file):
            assert not label.startswith(tuple("=+-@\t")) or label[1:].replace(",", "").isdigit()


@pytest.mark.parametrize("rows", [0, 2])
def test_a_table_that_was_joined_to_an_empty_one_is_written_exactly(tmp_path, rows):
    frame = pd.DataFrame({"row": [1, 2], "id": ["a", "b"]})
    write_csv(pd.concat([frame[:0], frame[:rows]]), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "row,id\n" + ("1,a\n2,b\n" if rows else "")
