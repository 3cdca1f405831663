import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.clusters import fit
from auxo.clusters.simulate import simulate_clusters
from auxo.errors import InputError
from auxo.lms import BOY, GIRL, load_reference, sex_codes
from auxo.lms.sexes import count_sexes, sexes_in_words
from support import shared_file

TABLE = pd.DataFrame(
    [
        (0, -1, 10, 0.1, 1),
        (2, 1, 20, 0.1, 1),
        (2, 1, 19, 0.1, 1),
        (5, 1, 25, 0.2, 1),
        (0, 0, 9, 0.1, 2),
        (5, 0, 9, 0.1, 2),
    ],
    columns=["years", "L", "M", "S", "sex"],
)


def test_z_scores_follow_the_box_cox_formula_between_rows():
    reference = load_reference(TABLE, "ht")
    assert reference.z_score(14, 0.5, BOY) == pytest.approx(((14 / 12.5) ** -0.5 - 1) / (-0.5 * 0.1))
    assert reference.z_score(10, 3, GIRL) == pytest.approx(np.log(10 / 9) / 0.1)


def test_an_age_listed_twice_is_a_step():
    assert load_reference(TABLE, "ht").value(0, [1.9999, 2], BOY) == pytest.approx([20, 19], abs=1e-3)


def test_values_and_z_scores_invert_each_other():
    rng, reference = np.random.default_rng(1), load_reference(TABLE, "ht")
    z, years, sex = rng.uniform(-3, 3, 200), rng.uniform(0, 5, 200), rng.integers(1, 3, 200)
    assert reference.z_score(reference.value(z, years, sex), years, sex) == pytest.approx(z)


def test_the_last_age_is_covered_in_every_unit_and_nothing_beyond():
    reference = load_reference(TABLE, "ht")
    assert list(reference.covers([5, 60 / 12, 1826 / 365.25, 5.01, -0.01], BOY)) == [True] * 3 + [False] * 2
    assert np.isnan(reference.z_score([0, -1], 1, BOY)).all()


def test_the_international_cut_offs_pass_through_25_and_30_at_18():
    reference = load_reference(shared_file("data/ref/iotf.csv"), "bmi")
    found = reference.z_score([25, 30, 25, 30], 18, [BOY, BOY, GIRL, GIRL])
    assert found == pytest.approx([1.310, 2.288, 1.244, 2.192], abs=1e-3)


def test_sex_is_never_guessed():
    assert list(sex_codes(pd.Series(["Male", "f", "2"]), "sex")) == [BOY, GIRL, GIRL]
    assert list(sex_codes(pd.Series(["0", "1"]), "sex", male="0")) == [BOY, GIRL]
    with pytest.raises(InputError, match="--male"):
        sex_codes(pd.Series(["0", "1"]), "sex")
    with pytest.raises(InputError, match="one other value"):
        sex_codes(pd.Series(["0", "1"]), "sex", male="boy")
    for labels in (["Male", "Male"], ["0", "0"]):
        with pytest.raises(InputError, match="no one is 'M'"):
            sex_codes(pd.Series(labels), "sex", male="M")
    assert list(sex_codes(pd.Series(["F"]), "sex", male="M")) == [GIRL]
    assert list(sex_codes(pd.Series(["0"]), "sex", male="1", as_fitted=True)) == [GIRL]
    words = sexes_in_words(count_sexes(pd.Series(["1"] * 20), np.full(20, BOY), "sex"))
    assert "20 boys (sex is 1) and no girls" in words


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(M=0), "not positive"),
        (TABLE.assign(S=np.nan), "missing"),
        (TABLE.drop(columns="M"), "L.ht"),
    ],
)
def test_a_faulty_reference_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        load_reference(table, "ht")


def official(*names):
    return [shared_file(f"data/ref/official/{name}") for name in names]


@pytest.mark.parametrize(
    ("measure", "column", "scores", "files"),
    [
        ("ht", "height", "hfa", ["lenanthro.txt", "hfawho2007.txt"]),
        ("wt", "weight", "wfa", ["wfawho2007.txt", "weianthro.txt"]),
        ("bmi", "cbmi", "bfa", ["bfawho2007.txt"]),
    ],
)
def test_z_scores_and_flags_equal_whos_own_in_either_layout(measure, column, scores, files):
    survey = pd.read_csv(*official("survey_who2007_z.csv")).dropna(subset=f"z{scores}")
    assert survey[f"z{scores}"].abs().max() > 3.5
    for source in (official(*files), shared_file("data/ref/who2006_2007.csv")):
        reference, at = (
            load_reference(source, measure),
            (survey[column], survey["agemons"] / 12, survey["sex"]),
        )
        assert reference.z_score(*at) == pytest.approx(survey[f"z{scores}"], abs=0.01)
        assert list(sum(reference.implausible(*at).values())) == list(survey[f"f{scores}"])


def test_cdcs_bmi_is_extended_in_any_layout_and_with_a_repeated_header(tmp_path):
    (path,) = official("bmiagerev.csv")
    plain = pd.read_csv(path).assign(years=lambda rows: rows["Agemos"] / 12)[["years", "Sex", "L", "M", "S"]]
    header, body = path.read_text().split("\n", 1)
    (tmp_path / "copy.csv").write_text(f"{header}\n" + body.replace("\n2,24,", f"\n{header}\n2,24,"))
    for source in (path, plain, plain[::6], tmp_path / "copy.csv"):
        reference = load_reference(source, "bmi")
        assert reference.z_score([45, 90], 15, BOY) == pytest.approx([3.62, 8.21], abs=0.01)
    assert load_reference(path, "bmi", "plain").z_score(45, 15, BOY) == pytest.approx(2.86, abs=0.01)
    (flagged,) = reference.implausible([12, 45, 70], 15, BOY).values()
    assert list(flagged) == [True, False, True]


def test_joined_references_keep_their_own_rules_and_survive_saving():
    who, cdc = official("bmianthro.txt", "bmiagerev.csv")
    joined, years = load_reference([cdc, who], "bmi"), np.array([0.5, 1.999, 2, 4, 15])
    apart = [load_reference(path, "bmi").z_score(26, years, GIRL) for path in (who, cdc)]
    for reference in (
        joined,
        load_reference(joined.table(), None),
        load_reference(joined.table().iloc[:, :5], "bmi"),
    ):
        assert reference.z_score(26, years, GIRL) == pytest.approx(np.where(years < 2, *apart))
        assert "WHO's rule (linear beyond 3 SDs); and by CDC's rule" in reference.in_words(flagged=False)
    with pytest.raises(InputError, match="start at the same age"):
        load_reference([who, who], "bmi")


@pytest.mark.parametrize("rule", ["who", "cdc", "plain"])
def test_every_rule_rises_smoothly_and_inverts(rule):
    table = pd.DataFrame({"years": [2, 18] * 2, "sex": [1, 1, 2, 2], "L": -1.2, "M": [16, 21] * 2, "S": 0.11})
    reference, z = load_reference(table, "bmi", rule), np.linspace(-6, 6, 1201)
    values = reference.value(z, 10, GIRL)
    assert reference.z_score(values, 10, GIRL) == pytest.approx(z)
    assert 0 < np.diff(values).min() < np.diff(values).max() < 0.5


def test_whos_web_tables_take_their_sex_from_their_names(tmp_path):
    for name, birth in (("boys", 3.3), ("girls", 3.2)):
        rows = pd.DataFrame({"Month": [0, 6, 12], "L": 0.2, "M": [birth, 7.6, 9.3], "S": 0.12, "SD0": 0})
        rows.to_excel(tmp_path / f"wfa_{name}_zscores.xlsx", index=False)
    reference = load_reference(sorted(tmp_path.iterdir()), "wt")
    assert reference.value(0, [0, 0, 0.5], [BOY, GIRL, BOY]) == pytest.approx([3.3, 3.2, 7.6])


@pytest.fixture
def prepared(monkeypatch):
    """What `cluster` would sample."""

    def stop(study, *_):
        raise StopIteration(study)

    def prepare(*arguments, **options):
        with pytest.raises(StopIteration) as stopped:
            auxo.cluster(*arguments, **options)
        return stopped.value.value

    monkeypatch.setattr(fit, "fit_study", stop)
    return prepare


def test_the_lightest_infants_get_whos_scores_and_stay(prepared):
    table = pd.read_csv(shared_file("cases/very_light_infants.csv"))
    for lms in (shared_file("data/ref/who2006_2007.csv"), official("weianthro.txt")):
        study = prepared(table.rename(columns={"weight": "y"}), outcome="y", lms=lms)
        assert list(study.values.sort_index()) == pytest.approx(table["who_z"], abs=0.01)


def test_a_reference_for_another_measure_is_refused(prepared):
    with pytest.raises(InputError, match=r"reference for height.*not for BMI"):
        load_reference(official("hfawho2007.txt"), "bmi")
    infants = pd.read_csv(shared_file("cases/very_light_infants.csv"))
    for name in ("lenanthro.txt", "bmianthro.txt"):
        with pytest.raises(InputError, match="does not look like that"):
            prepared(infants, outcome="weight", lms=official(name))


def test_each_measure_has_its_limits_unless_suspects_are_kept(prepared):
    table = simulate_clusters(60).assign(
        haz=lambda rows: (rows["haz"] / 3).mask(rows["id"] == 1, 5.5 + rows["age"] / 9)
    )
    for options, kept in [
        ({}, True),
        ({"lms_measure": "wt"}, False),
        ({"lms_measure": "bmi", "keep_suspect": True}, True),
    ]:
        assert ("1" in prepared(table, outcome="haz", z_score=True, **options).visits.ids) == kept
