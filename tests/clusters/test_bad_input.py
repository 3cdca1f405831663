import pytest

import auxo
from auxo.clusters import fit, outcome
from auxo.clusters.simulate import simulate_clusters
from auxo.visits import Selection, load_visits
from support import run_auxo

VISITS = simulate_clusters(40)


@pytest.fixture(autouse=True)
def nothing_is_sampled(monkeypatch):
    monkeypatch.setattr(fit, "fit_study", lambda *_: pytest.fail("sampling began"))


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (VISITS, "--knots 9", "--knots is 9"),
        (VISITS, "--knots -1", "--knots is -1"),
        (VISITS, "--max-sweeps 5", "--max-sweeps is 5"),
        (VISITS, "--describe iq", "iq"),
        (VISITS, "--describe age", "must not change within a person"),
        (VISITS.assign(name=VISITS["id"].map("child {}".format)), "--describe name", "40 different labels"),
        (VISITS, "--children other.csv", "--describe"),
        (VISITS, "--male 1", "--lms"),
        (VISITS, "--lms absent.csv", "absent.csv"),
        (VISITS.drop(columns="haz"), "", "haz"),
        (VISITS.assign(haz=VISITS["haz"] + 70), "--z-score", "z-score beyond ±6"),
        (VISITS.assign(haz=VISITS["id"]), "", "never changes within a child"),
        (VISITS.assign(haz=2 * VISITS["age"]), "", "the same for all children"),
        (VISITS.drop_duplicates("id"), "", "0 children measured at more than one age"),
        (VISITS.query("id <= 4"), "", "at least 5"),
        (VISITS.assign(age=VISITS["age"].round()), "", "2 distinct ages"),
        (
            VISITS.assign(age=(2 * VISITS["age"]).round()),
            "",
            "3 distinct ages, and --knots 1 needs 4. Use --knots 0",
        ),
        (VISITS.assign(site=VISITS["id"] > 38), "--by site", "site=True"),
    ],
)
def test_bad_input_gets_one_message_before_sampling(table, flags, message, tmp_path):
    table.to_csv(tmp_path / "visits.csv", index=False)
    ran = run_auxo(
        "cluster", tmp_path / "visits.csv", "--outcome", "haz", *flags.split(), "--out", tmp_path / "fit"
    )
    assert ran.returncode == 2
    assert message in ran.stderr
    assert not (tmp_path / "fit").exists()


def test_too_many_children_are_refused(monkeypatch):
    monkeypatch.setattr(outcome, "MAX_CHILDREN", 39)
    with pytest.raises(auxo.InputError, match="the limit is 39"):
        auxo.cluster(VISITS, outcome="haz")


@pytest.mark.parametrize(("visits", "knots"), [(2, 1), (4, 1), (5, 2), (6, 3), (10, 3)])
def test_the_default_number_of_knots_follows_the_visits(visits, knots):
    assert outcome.choose_knots(load_visits(VISITS.groupby("id").head(visits), Selection()), None) == knots


def test_the_simulator_refuses_a_fifth_group(tmp_path):
    assert run_auxo("simulate", "clusters", "--groups", 5, "--out", tmp_path / "x.csv").returncode == 2
