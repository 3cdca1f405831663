"""The disclosure rule on its own, and on small inputs. test_every_command.py plants a child in every fit."""

import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import auxo
from auxo.clusters.profiles import profile_table, withheld_profiles
from auxo.forecast.check_disclosure import people_behind
from auxo.output.disclosure import Rule, rounded_range
from auxo.output.shareable import shareable
from auxo.result import fit_strata
from auxo.visits import Selection, load_visits
from support import run_auxo
from toy import assert_same, contents, toy


def cohort(people=100, **columns):
    random, person = np.random.default_rng(0), np.repeat(np.arange(people), 8)
    age = np.tile(np.arange(2, 18, 2), people) + random.random(len(person))
    bmi = 15 + age / 3 + random.normal(size=people)[person] + random.normal(0, 0.3, len(age))
    traits = {name: np.asarray(values)[person] for name, values in columns.items()}
    return pd.DataFrame({"id": [f"P{n}" for n in person], "age": age, "bmi": bmi, **traits})


def sent_on(folder):
    shutil.rmtree(folder / "people")
    return b" ".join(str(name).encode() + content for name, content in contents(folder).items()).decode(
        "latin-1"
    )


def test_a_rounded_range_holds_every_value_and_is_no_ones_own():
    random = np.random.default_rng(0)
    for _ in range(300):
        values = random.normal(random.normal(0, 30), 1, 9) * 10 ** random.uniform(-3, 5)
        first, last = rounded_range(values)
        assert values.min() - np.ptp(values) / 40 <= first < values.min()
        assert values.max() < last <= values.max() + np.ptp(values) / 40
    assert [rounded_range(ages) for ages in ([3, 48], [0.1, 0.7], [5, 5])] == [(3, 48), (0.1, 0.7), (5, 5)]
    assert rounded_range([0.0833] * 5 + [17.77] * 4) == (0.0833, 17.8)


@pytest.mark.parametrize("disjoint", [False, True])
def test_what_a_total_leaves_rests_on_nobody_or_on_enough(disjoint):
    random = np.random.default_rng(0)
    for _ in range(200):
        rule, people = Rule(random.integers(5, 12)), pd.Series([*random.integers(0, 14, 4), 30])
        hidden = rule.parts_of_total(people, disjoint=disjoint)
        assert not rule.too_few(people[~hidden]).any()
        assert not rule.too_few(people[hidden].sum() if disjoint else people[hidden].max())
        assert (hidden & ~rule.too_few(people)).sum() <= rule.too_few(people).any()


def test_no_sum_or_difference_of_a_checks_rows_isolates_a_few_children():
    random, rule = np.random.default_rng(0), Rule()
    cells = [(year, method) for year in "4567" for method in "IP"]
    for _ in range(150):
        sizes = random.choice([0, 1, 2, 6, 9, 30], len(cells))
        targets = pd.DataFrame(np.repeat(cells, sizes, axis=0), columns=["year", "method"]).reset_index(
            names="id"
        )
        shown = [
            [
                (age in (year, "all") and method in ("C", own)) * (size > 0)
                for (year, own), size in zip(cells, sizes, strict=True)
            ]
            for method in "CI"
            for age, people in people_behind(targets, rule)[method].items()
            if not rule.too_few(people)
        ]
        known = np.array([*shown, [0] * len(cells)], dtype=float)
        onto_known = np.linalg.pinv(known) @ known
        for some in (some for n in range(1, 5) for some in combinations(np.flatnonzero(sizes), n)):
            if rule.too_few(sizes[list(some)].sum()):
                wanted = np.isin(range(len(cells)), some)
                assert not np.allclose(wanted @ onto_known, wanted), (sizes, some)


def test_a_column_of_people_is_enough_to_declare_a_table(tmp_path):
    table = pd.DataFrame(
        {"group": [*"abcd"], "people": [2, 7, 30, 40], "mean": 1.5, "median": 1.5, "q05": 0.5}
    )
    result = toy(tables={"observed": table}).save(tmp_path / "all", figures=[])
    shown = pd.read_csv(tmp_path / "all/observed.csv").set_index("group")
    assert shown.notna().sum(axis=1).to_dict() == {"c": 3, "d": 4} | {"b": 0}
    assert "observed.csv" in (tmp_path / "all/report.html").read_text()
    assert_same(auxo.load(tmp_path / "all"), result)

    toy(tables={"observed": table[1:2]}).save(tmp_path / "seven", figures=[])
    assert pd.read_csv(tmp_path / "seven/observed.csv").isna().sum().sum() == 2
    toy(tables={"observed": table[3:]}).save(tmp_path / "forty", figures=[])
    assert not (tmp_path / "forty/people/whole").exists()


def test_a_result_that_was_sent_on_is_saved_again_as_it_is(tmp_path):
    auxo.inspect(cohort(clinic=["far"] + ["near"] * 99), by="clinic").save(tmp_path / "first", figures=[])
    sent_on(tmp_path / "first")
    shared = auxo.load(tmp_path / "first")
    assert_same(auxo.load(shared.save(tmp_path / "again", figures=[]) and tmp_path / "again"), shared)
    with pytest.raises(auxo.InputError, match="needs the counts"):
        shared.save(tmp_path / "again", min_people=20)


def test_the_threshold_can_be_raised_and_not_lowered(tmp_path):
    cohort(clinic=["far"] * 8 + ["near"] * 92).to_csv(table := tmp_path / "visits.csv", index=False)
    command = ["inspect", table, "--by", "clinic", "--figures", "none", "--out", tmp_path / "out"]
    assert run_auxo(*command, "--min-people", 4).returncode == 2
    assert run_auxo(*command).returncode == 0
    assert (tmp_path / "out/clinic=far").is_dir()
    assert "fewer than 10 people" in run_auxo(*command, "--min-people", 10).stdout
    auxo.load(tmp_path / "out").save(tmp_path / "again", figures=[])
    for folder in ("out", "again"):
        assert list(auxo.load(tmp_path / folder).parts) == ["far", "near"]
        assert "=far" not in sent_on(tmp_path / folder)


def test_a_result_of_too_few_goes_whole_to_people(tmp_path):
    visits = cohort(3, diagnosis=["kuru"] * 3)
    result = auxo.inspect(visits).save(tmp_path, figures=[]).save(tmp_path, figures=[])
    assert auxo.load(tmp_path).tables["columns"]["median"].equals(result.tables["columns"]["median"])
    assert "24 visits" in (tmp_path / "people/whole/report.html").read_text()
    assert "24 visits" not in sent_on(tmp_path)
    assert pd.read_csv(tmp_path / "columns.csv").empty
    assert "too few people" in auxo.load(tmp_path).findings()[0]


def test_levels_are_withheld_from_draws_files_and_words_in_each_stratum():
    table = cohort(group=["odd"] * 8 + ["usual"] * 92, site=["a"] * 2 + ["b"] * 56 + ["a"] * 42)
    names = ["diff[group=odd]", "diff[group=odder]", "effect[x,group=odd]", "sigma"]

    def fit(visits):
        made = toy(notes=["The odd group is slow.", "Oddly fine."], problems=["R-hat of diff[group=odd]."])
        made.tables["summary"] = made.summary.take([0] * 4).assign(parameter=names).reset_index(drop=True)
        made.draws = dict.fromkeys(names, made.draws["sigma"]) | {"curve": made.draws["curve"]}
        made.files["stan/inits.json"] = "{}"
        return made.record_visits(visits)

    result = fit_strata(load_visits(table, Selection(by="site"), labels=["group"]), fit)
    shared = shareable(result, Rule()).result
    small, large = shared.parts.values()
    assert list(small.draws) == list(small.summary["parameter"]) == ["diff[group=odder]", "sigma"]
    assert list(small.files) == ["stan/toy.stan"]
    assert list(large.summary["parameter"]) == names
    assert len(shared.summary) == 6
    assert "odd" not in " ".join([*small.notes, *small.problems, *shared.notes, *shared.problems])
    assert "Oddly fine." in small.notes
    assert not small.sound


def test_a_number_that_few_differ_in_makes_a_fit_theirs():
    visits = load_visits(cohort(twin=[1.0] * 2 + [0.0] * 98), Selection(), numbers=["bmi", "twin"])
    assert toy().record_visits(visits).fewest_people() == 2


def test_identifiers_have_no_percentiles_even_with_repeats():
    random, number = np.random.default_rng(0), np.arange(100)
    identifiers = {
        "family_phone": 5_550_100_000 + 37 * (number // 2),
        "national": 900_000_000 + 10_007 * number.clip(max=98),
        "family": 300 + number // 3,
        "sibship": 1 + number // 2,
        "chart": random.permutation(9000)[number.clip(max=97)],
    }
    table = cohort(
        iq=random.normal(100, 15, 100).round(), born=random.integers(1990, 2010, 100), **identifiers
    )
    table["new_phone"] = 5_550_100_000 + table.index // 5
    result = auxo.inspect(table)
    assert set(result.tables["columns"].dropna(subset="median")["column"]) == {"bmi", "iq", "born"}
    assert set(result.tables["percentiles"]["column"]) == {"bmi"}
    assert auxo.inspect(table, outcome="family_phone").tables["percentiles"].empty


def test_an_extreme_person_is_no_percentile():
    table = cohort()
    table.loc[table["id"] == "P0", "bmi"] += 8
    result = auxo.inspect(table)
    whole, shared = (own.tables["columns"].iloc[0] for own in (result, shareable(result, Rule()).result))
    assert np.isnan(shared["p99"])
    assert (shared["median"], np.isfinite(whole["p99"])) == (whole["median"], True)


def test_a_rare_level_leaves_a_profile_with_its_complement():
    cluster = pd.Series([1] * 40 + [2] * 40 + [3] * 2)
    levels = pd.Series(["kuru"] + ["a"] * 9 + ["b"] * 30 + ["a", "b"] * 21, name="diagnosis")
    profiles = profile_table([levels], cluster)
    shown = profiles.mask(withheld_profiles(profiles, ["3"], Rule())).dropna(subset="level")
    counts = shown.set_index(["level", "cluster"])["children"].fillna(-1).to_dict()
    assert counts == {("a", "1"): -1, ("b", "1"): 30, ("a", "2"): 20, ("b", "2"): 20}
