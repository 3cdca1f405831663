import numpy as np
import pandas as pd
import pytest

from auxo.errors import InputError
from auxo.lms import BOY, GIRL, load_reference, sex_codes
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
