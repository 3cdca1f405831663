"""Whole fits: recovery, invariance, honesty about convergence, files, and new children."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import auxo
from auxo.clusters.chain import Record
from auxo.clusters.convergence import Run
from auxo.clusters.gibbs.state import Cohort
from auxo.clusters.mixtures import Mixtures
from auxo.clusters.partition import best_partition
from auxo.clusters.sampling import Sampler
from auxo.clusters.simulate import GROUP_SLOPES, simulate_clusters
from auxo.output.shareable import shareable
from clusters.agreement import adjusted_rand_index
from support import DATA, run_auxo, run_auxo_process, shared_file

PAPER = {"outcome": "haz", "z_score": True, "knots": 2}
BRIEF = {"outcome": "haz", "knots": 1, "max_sweeps": 100}


def recovery(found, visits):
    truth = visits.groupby("id")["group"].first()[found["id"].astype(int)]
    return adjusted_rand_index(found["cluster"].to_numpy(int), truth.to_numpy())


def straight_lines(sizes, slopes, seed, visits=8):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    child, age = np.repeat(np.arange(len(group)), visits), rng.random(len(group) * visits)
    level, slope = rng.normal(0, 0.5, len(group)), rng.normal(np.take(slopes, group), 0.3)
    haz = level[child] + slope[child] * age + rng.normal(0, 0.2, len(age))
    return pd.DataFrame({"id": child, "age": age, "haz": haz, "group": group[child]})


@pytest.fixture(scope="module")
def visits():
    visits = simulate_clusters(200, fixed_knots=True, seed=3)
    visits.loc[[3, 40], "haz"] = [6.5, -7]
    return visits.assign(score=10 * visits["group"] + visits["id"] / 100)


@pytest.fixture(scope="module")
def folder(visits, tmp_path_factory):
    place = tmp_path_factory.mktemp("clusters")
    visits.to_csv(place / "visits.csv", index=False)
    flags = "--outcome haz --z-score --knots 2 --fixed-knots --describe group --describe score"
    ran = run_auxo("cluster", place / "visits.csv", *flags.split(), "--out", place / "fit")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "4 clusters" in ran.stdout
    return place / "fit"


@pytest.fixture(scope="module")
def fit(folder):
    return auxo.load(folder)


def test_groups_slopes_and_noise_are_recovered(fit, visits):
    assert recovery(fit.people["clusters"], visits) > 0.9
    slopes = fit.tables["cluster_slopes"].pivot(index="cluster", columns="segment")
    errors = (slopes["mean"].to_numpy()[:, None] - GROUP_SLOPES) / slopes["sd"].to_numpy()[:, None]
    assert np.abs(errors).max(axis=2).min(axis=0).max() < 4
    summary = fit.summary.set_index("parameter")
    for name, truth in {"sigma": 0.15**0.5, "level": 0.75, "sd_level": 0.5**0.5}.items():
        assert abs(summary.loc[name, "mean"] - truth) < 3.5 * summary.loc[name, "sd"]
    assert fit.tables["cluster_summary"]["firm"].all()
    assert fit.tables["cluster_count"].set_index("clusters")["probability"].idxmax() == 4


def test_each_childs_own_knot_and_curve_are_covered():
    rng = np.random.default_rng(2)
    knot, age = rng.beta(2, 2, (60, 1)), np.linspace(0, 1, 25)
    curve = rng.normal(0, 0.5, (60, 1)) + rng.normal(3, 0.4, (60, 1)) * np.minimum(age, knot)
    curve += rng.normal(-3, 0.4, (60, 1)) * np.maximum(age - knot, 0)
    haz = rng.normal(curve, 0.1)
    table = pd.DataFrame(
        {"id": np.repeat(np.arange(60), 25), "age": np.tile(12 * age + 6, 60), "haz": haz.ravel()}
    )
    people = auxo.cluster(table, **BRIEF | {"max_sweeps": 1500}, z_score=True, age_unit="months").people
    for name, truth in {"knots": 12 * knot.ravel() + 6, "curves": curve.ravel()}.items():
        assert ((people[name]["lower"] < truth) & (truth < people[name]["upper"])).mean() > 0.87
    assert np.abs(people["knots"]["mean"] - 12 * knot.ravel() - 6).mean() < 0.25


def test_the_papers_design_with_its_own_knots():
    found = auxo.cluster(DATA / "clusters.csv", **PAPER, max_sweeps=1200).people["clusters"]
    example = pd.read_csv(DATA / "clusters.csv")
    pd.testing.assert_frame_equal(example, simulate_clusters())
    assert recovery(found, example) > 0.75


def test_one_true_group_gives_one_cluster():
    fit = auxo.cluster(simulate_clusters(150, groups=1, seed=2), **PAPER)
    assert set(fit.people["clusters"]["cluster"]) == {1}
    assert fit.sound
    assert "one cluster" in fit.findings()[0]


def test_numbering_is_by_size_whatever_the_seed_and_no_cluster_is_empty():
    table = straight_lines([15, 30], [3, -3], seed=1)
    for seed in range(3):
        fit = auxo.cluster(table, outcome="haz", z_score=True, knots=0, seed=seed, max_sweeps=600)
        assert list(fit.people["clusters"]["cluster"]) == [2] * 15 + [1] * 30
        assert list(fit.tables["cluster_summary"]["children"]) == [30, 15]


def test_the_number_of_clusters_has_no_cap():
    """More clusters than any chain starts with."""
    rng = np.random.default_rng(1)
    group, age = np.repeat(np.arange(25), 12), np.linspace(0, 1, 9)
    slopes = 10 * (np.c_[group // 5, group % 5] - 2) + rng.normal(0, 0.3, (300, 2))
    y = rng.normal(slopes @ [np.minimum(age, 0.5), np.maximum(age - 0.5, 0)], 0.05)
    cohort = Cohort.from_rows(np.repeat(np.arange(300), 9), np.tile(age, 300), y.ravel())
    run = Sampler(cohort, 1, fixed_knots=True, seed=1, most_sweeps=1500).run()
    assert adjusted_rand_index(best_partition(np.array([s.label for s in run.snapshots])).cluster, group) == 1


def test_units_offsets_and_row_order_do_not_change_the_answer():
    table = straight_lines([15, 30], [3, -3], seed=2)
    changed = table.assign(
        age=365.25 * table["age"] + 2000, haz=1000 * table["haz"] + 5e4 + 3e4 * table["age"]
    )
    plain = auxo.cluster(table, **BRIEF)
    other = auxo.cluster(changed.sample(frac=1, random_state=1), **BRIEF, age_unit="days")
    pd.testing.assert_frame_equal(other.people["clusters"], plain.people["clusters"], atol=1e-6)
    slopes, curves = plain.tables["cluster_slopes"]["mean"], plain.people["curves"]
    assert list(other.tables["cluster_slopes"]["mean"]) == pytest.approx(
        (1000 * slopes + 3e4) / 365.25, rel=1e-4
    )
    assert list(other.people["curves"]["upper"]) == pytest.approx(
        1000 * curves["upper"] + 5e4 + 3e4 * curves["age"], rel=1e-4
    )
    assert other.people["excluded"].empty


def test_the_result_does_not_depend_on_the_number_of_cores(monkeypatch):
    table, summaries = straight_lines([10, 10], [3, -3], seed=3), []
    for cores in "13":
        monkeypatch.setenv("AUXO_CORES", cores)
        summaries.append(auxo.cluster(table, **BRIEF).summary)
    pd.testing.assert_frame_equal(*summaries, check_exact=True)


def test_text_ids_single_visits_and_data_without_noise():
    table = straight_lines([10, 10], [3, -3], seed=4)
    table = table.assign(
        id=table["id"].astype(str), haz=table["id"] / 10 + (6 * table["group"] - 3) * table["age"]
    )
    fit = auxo.cluster(
        pd.concat([table, pd.DataFrame({"id": ["007", "=A1"], "age": 0.1, "haz": 0.5})]), **BRIEF
    )
    width = fit.people["curves"].groupby("id")["sd"].mean()
    assert min(width["007"], width["=A1"]) > 10 * width["7"]
    assert np.isfinite(fit.summary["mean"]).all()
    assert "2 have only one" in " ".join(fit.notes)


def test_an_unfinished_run_is_written_and_exits_3(tmp_path):
    flags = ["--outcome", "haz", "--max-sweeps", 100, "--figures", "none", "--out", tmp_path / "fit"]
    ran = run_auxo("cluster", DATA / "clusters.csv", *flags)
    assert ran.returncode == 3
    assert "--max-sweeps" in " ".join(auxo.load(tmp_path / "fit").problems)


def test_chains_that_differ_only_in_who_is_together_are_caught():
    rng = np.random.default_rng(1)
    halves, alternate = np.arange(20) // 10, np.arange(20) % 2
    chains = [[Record(tuple(rng.normal(size=7)), halves, None) for _ in range(600)] for _ in range(4)]
    assert Run(chains, np.arange(20), 600, tempered=False).is_precise()
    chains[3] = [record._replace(watched=alternate) for record in chains[3]]
    (problem,) = Run(chains, np.arange(20), 600, tempered=False).problems()
    assert "disagree on who belongs together" in problem


def test_files_account_for_rows_and_keep_individuals_apart(fit, folder, visits):
    assert list(pd.read_csv(folder / "people/clusters.csv")) == ["id", "cluster", "certainty"]
    excluded = fit.people["excluded"]
    assert list(excluded["row"]) == list(visits.index[visits["haz"].abs() > 6] + 2)
    assert set(excluded["reason"]) == {"impossible jump in haz"}
    assert all("id" not in pd.read_csv(path) for path in folder.glob("*.csv"))
    assert {path.stem for path in folder.glob("people/figures/*")} == {
        "trajectories",
        "children",
        "co_clustering_children",
    }
    assert (folder / "report.html").read_text().count("<img") == 4


def test_the_youngest_and_oldest_ages_stay_in_people(tmp_path):
    table = straight_lines([15, 30], [3, -3], seed=2)
    table["age"] += np.random.default_rng(0).uniform(0, 0.01, len(table))
    fit = auxo.cluster(table, **BRIEF | {"knots": 2, "fixed_knots": True}).save(tmp_path, figures=[])
    ends = auxo.load(tmp_path).scale.first_age, fit.scale.last_age
    assert ends == (table["age"].min(), table["age"].max())
    shared = "".join(path.read_text() for path in [*tmp_path.glob("*.csv"), tmp_path / "run.json"])
    assert [age for age in ends if str(age)[:10] in shared] == []
    assert fit.tables["cluster_knots"]["mean"].round(3).equals(fit.tables["cluster_knots"]["mean"])


def test_profiles_match_a_cross_tabulation(fit, visits):
    children = visits.groupby("id").first().assign(cluster=fit.people["clusters"]["cluster"].to_numpy())
    profiles = fit.tables["profiles"]
    counts = profiles.query("column == 'group'").pivot(index="level", columns="cluster", values="children")
    assert (
        counts.to_numpy().tolist() == pd.crosstab(children["group"], children["cluster"]).to_numpy().tolist()
    )
    assert list(profiles.query("column == 'score'")["mean"]) == pytest.approx(
        children.groupby("cluster")["score"].mean()
    )


def test_a_tiny_cluster_is_described_only_below_people():
    table = straight_lines([30, 2], [-2, 5], seed=5)
    fit = auxo.cluster(table.assign(iq=table["id"]), **BRIEF | {"knots": 0, "max_sweeps": 600}, describe="iq")
    assert list(fit.tables["cluster_summary"]["children"]) == [30, 2]
    assert set(fit.tables["cluster_curves"]["cluster"]) == {1}
    shared = shareable(fit, fit.rule).result
    assert set(shared.tables["profiles"]["cluster"]) == {"1"}
    assert list(shared.tables["cluster_summary"]["children"]) == [30]
    assert shared.findings() == fit.findings()
    assert set(fit.people["small_cluster_curves"]["cluster"]) == {2}


def test_new_children_are_classified_without_a_refit(folder, fit, tmp_path):
    new = simulate_clusters(100, fixed_knots=True, seed=9)
    unseen = pd.DataFrame({"id": [101, 102], "age": [0.5, 3.0], "haz": [np.nan, 0.0], "group": 1})
    pd.concat([new, unseen]).to_csv(tmp_path / "new.csv", index=False)
    assert run_auxo("classify", folder, tmp_path / "new.csv", "--out", tmp_path / "out.csv").returncode == 0
    found = pd.read_csv(tmp_path / "out.csv")
    chances = found.filter(like="probability_").to_numpy()
    assert chances.sum(axis=1) == pytest.approx(1)
    assert recovery(found[:100], new) > 0.85
    assert list(found["visits"][100:]) == [0, 0]
    assert chances[100, :-1] == pytest.approx(fit.tables["cluster_summary"]["share"], abs=0.005)
    alone = auxo.classify(
        fit, new.query("id == 7").assign(age=lambda rows: 12 * rows["age"]), age_unit="months"
    )
    assert alone.filter(like="probability_").to_numpy()[0] == pytest.approx(chances[6])
    with pytest.raises(auxo.InputError, match="people/"):
        auxo.classify(replace(fit, people_arrays={}), new)


def test_a_new_childs_probabilities_match_quadrature_over_its_knot():
    mean, members = np.array([[3.0, -3], [1, -1], [0, 0]]), np.diag([30, 10, 0.5])
    covariance = np.array([0.3, 0.5, 400])[:, None, None] * np.eye(2)
    mixtures = Mixtures(
        np.array([[0.2, 0.7, 0.3]]), np.zeros(3, int), mean, np.linalg.inv(covariance), members
    )
    age, y = np.array([0.1, 0.3, 0.55, 0.7, 0.95]), np.array([0.3, 0.9, 1.0, 0.7, 0.4])
    exact = np.zeros(3)
    for knot, weight in zip(*special.roots_sh_legendre(200), strict=True):
        design = np.c_[np.minimum(age, knot), np.maximum(age - knot, 0)]
        for g in range(3):
            normal = stats.multivariate_normal(
                0.2 + design @ mean[g], design @ covariance[g] @ design.T + 0.49 + 0.09 * np.eye(5)
            )
            exact[g] += weight * knot * (1 - knot) * members[g, g] * normal.pdf(y)
    assert 0.2 < exact[0] / exact.sum() < 0.8
    assert mixtures.probabilities(np.zeros(5, int), age, y, fixed=False)[0] == pytest.approx(
        exact / exact.sum(), abs=0.01
    )


def test_an_lms_table_turns_heights_into_z_scores_in_each_stratum(tmp_path):
    reference = pd.DataFrame(
        {"years": [0, 1] * 2, "L": 1, "M": [50, 76, 49, 74], "S": 0.04, "sex": [1, 1, 2, 2]}
    )
    table = straight_lines([12, 20], [3, -3], seed=6).assign(
        sex=lambda rows: np.where(rows["id"] % 2, "F", "M")
    )
    median = np.where(table["sex"] == "M", 50 + 26 * table["age"], 49 + 25 * table["age"])
    table["height"] = median * (1 + 0.04 * table["haz"])
    faulty = pd.DataFrame({"id": 0, "sex": "M", "age": [0.5, 0.5, 1.5], "height": [0, 0.65, 80]})
    options = BRIEF | {"by": "sex", "describe": "group"}
    auxo.cluster(pd.concat([table, faulty]), **options | {"outcome": "height"}, lms=reference).save(
        tmp_path / "fit", []
    )
    raw, scores = auxo.load(tmp_path / "fit"), auxo.cluster(table, **options, z_score=True)
    assert list(raw.people["curves"]["mean"]) == pytest.approx(scores.people["curves"]["mean"], abs=1e-4)
    assert list(raw.people["excluded"]["reason"]) == [
        "height is a code for missing",
        "height looks like a slipped decimal",
        "age outside the LMS table",
    ]
    assert "and no girls" in raw.parts["M"].findings()[0] and "the plain rule" in raw.findings()[-1]
    found = auxo.classify(raw, table).set_index("id")["cluster"]
    assert found.to_dict() == raw.people["clusters"].set_index("id")["cluster"].to_dict()


def test_the_compiled_sampler_is_reused_from_the_user_cache(folder, tmp_path):
    straight_lines([6, 6], [3, -3], seed=1).to_csv(tmp_path / "visits.csv", index=False)
    flags = ["--outcome", "haz", "--max-sweeps", 100, "--figures", "none", "--out", tmp_path / "fit"]
    log = run_auxo_process("cluster", tmp_path / "visits.csv", *flags, env={"NUMBA_DEBUG_CACHE": "1"}).stdout
    loaded = [line for line in log.splitlines() if "data loaded" in line]
    assert any("advance" in line for line in loaded)
    assert all("sampler-" in line and "__pycache__" not in line for line in loaded)


def test_vellore_runs_and_its_short_chains_are_not_trusted():
    fit = auxo.cluster(
        shared_file("data/vellore.csv"),
        outcome="haz",
        z_score=True,
        children=shared_file("data/vellore_children.csv"),
        children_id="SUBJID",
        describe=["SEX", "GENIQ"],
        max_sweeps=1500,
    )
    assert fit.info["knots"] == 3
    assert not fit.sound
    assert "uncertain" in fit.findings()[1]
    assert fit.tables["profiles"].query("column == 'GENIQ'")["mean"].dropna().between(60, 120).all()


def test_smocc_from_lengths_and_the_who_reference():
    smocc, who = shared_file("data/smocc_200.csv"), shared_file("data/ref/who2006_2007.csv")
    fit = auxo.cluster(smocc, outcome="hgt", lms=who, max_sweeps=1500)
    assert len(fit.people["clusters"]) == 200
    assert fit.info["rows"]["reasons"]["missing hgt"] == 36
    dutch = pd.read_csv(smocc).groupby("id")["hgt_z"].mean()
    assert np.corrcoef(fit.people["curves"].groupby("id", sort=False)["mean"].mean(), dutch)[0, 1] > 0.8
