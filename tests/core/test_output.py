"""The output folder reloads whole, keeps individuals apart, and harms nothing when writing fails."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import xarray

import auxo
from auxo.errors import InputError
from auxo.figures import Figure
from auxo.output.folder import OutputFolder
from auxo.result import fit_strata
from auxo.visits import Selection, load_visits
from support import ROOT
from toy import LABEL, PERSON, Toy, assert_same, contents, toy


@pytest.fixture(scope="module")
def illustrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my study") / "fit"
    result = toy(
        parts={"A": toy(1), "people": toy(2), LABEL: toy(3)}, notes=["A note."], problems=["A fault."]
    )
    return result.save(folder, figures=["pdf"]), folder


def test_a_result_reloads_whole_and_so_does_each_part(illustrated):
    result, folder = illustrated
    assert_same(auxo.load(folder), result)
    assert_same(auxo.load(folder / "A"), result.parts["A"])
    assert list(folder.parent.iterdir()) == [folder]


def test_arviz_reads_the_draws(illustrated):
    result, folder = illustrated
    with xarray.open_datatree(folder / "draws.nc") as stored:
        for group in ["posterior", "sample_stats"]:
            xarray.testing.assert_equal(stored[group].to_dataset(), result.datatree[group].to_dataset())
        assert "log_likelihood" not in stored
    assert result.datatree["log_likelihood"]["person"].shape == (2, 50, 5)


def test_figures_are_png_and_pdf(illustrated):
    _, folder = illustrated
    for stem in ["figures/traces", "people/figures/individuals"]:
        assert (folder / f"{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{stem}.pdf").read_bytes().startswith(b"%PDF")


def test_the_folder_without_people_names_no_one_and_still_loads(illustrated, tmp_path):
    result, folder = illustrated
    sent = shutil.copytree(folder, tmp_path / "sent")
    shutil.rmtree(sent / "people")
    assert not [name for name, content in contents(sent).items() if PERSON.encode() in content]
    assert auxo.load(sent).people == {}
    pd.testing.assert_frame_equal(auxo.load(sent).summary, result.summary)


def test_a_table_of_people_cannot_be_saved_outside_people(tmp_path):
    with pytest.raises(ValueError, match="names people"):
        toy(tables={"slopes": pd.DataFrame({"id": ["1"]})}).save(tmp_path / "fit", figures=[])
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize("name", ["summary.csv", "run.json"])
def test_someone_elses_folder_is_never_written(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="did not write"):
        toy().save(tmp_path, figures=[])
    with pytest.raises(InputError, match="is a file"):
        OutputFolder(tmp_path / name / "fit", "toy").check()
    assert contents(tmp_path) == {Path(name): b"{}"}


def test_a_new_result_replaces_only_the_old_ones_files(tmp_path):
    toy(parts={"A": toy(), "B": toy()}).save(tmp_path, figures=[])
    with pytest.raises(InputError, match="a part of the result"):
        OutputFolder(tmp_path / "A", "toy").check()
    own = ["notes.txt", "A/mine.csv", "people/consent.txt"]
    for name in own:
        (tmp_path / name).write_text("mine")
    assert_same(auxo.load(toy(5).save(tmp_path, figures=[]) and tmp_path), toy(5))
    assert [(tmp_path / name).read_text() for name in own] == ["mine"] * 3
    assert [path.name for path in (tmp_path / "A").iterdir()] == ["mine.csv"]
    assert not (tmp_path / "B").exists()

    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"notes\.txt, which is not an output"):
        toy(files={"notes.txt": "ours"}).save(tmp_path, figures=[])
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_old_result(tmp_path):
    toy().save(tmp_path, figures=[])
    before = contents(tmp_path)
    script = (
        "import resource, sys, toy; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000));"
        "toy.toy(1).save(sys.argv[1], figures=[])"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=ROOT / "tests", capture_output=True, text=True
    )
    assert "AuxoError: The result could not be written" in run.stderr
    assert contents(tmp_path) == before


def test_an_interrupt_at_any_rename_leaves_the_old_result_or_none(tmp_path, monkeypatch):
    rename, outcomes = Path.replace, set()
    for allowed in range(100):
        toy(0).save(tmp_path, figures=[])
        budget = iter(range(allowed))

        def interrupted(path, target, budget=budget):
            if next(budget, None) is None:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupted)
            try:
                toy(1).save(tmp_path, figures=[])
                break
            except KeyboardInterrupt:
                pass
        try:
            assert_same(auxo.load(tmp_path), toy(0))
            outcomes.add("old")
        except InputError as error:
            outcomes.add("refused" if "interrupted" in str(error) else str(error))
    assert outcomes == {"old", "refused"}
    assert_same(auxo.load(tmp_path), toy(1))


def test_two_saves_at_once_leave_one_of_them_whole(tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda seed: toy(seed).save(tmp_path, figures=[]), range(4)))
    loaded = auxo.load(tmp_path)
    assert_same(loaded, toy(loaded.info["seed"]))


def test_a_figure_that_fails_in_a_helper_process_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(Toy, "figures", lambda _: {name: Figure(lambda: 1 / 0, "") for name in "abc"})
    with pytest.raises(ZeroDivisionError):
        toy().save(tmp_path / "fit")
    assert not (tmp_path / "fit").exists()


def test_damaged_and_newer_results_do_not_load(tmp_path):
    toy().save(tmp_path, figures=[])
    (tmp_path / "summary.csv").write_bytes((tmp_path / "summary.csv").read_bytes()[:-3])
    with pytest.raises(InputError, match=r"summary\.csv is missing or has changed"):
        auxo.load(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_bytes())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"format_version": 99}))
    for use in (auxo.load, toy().save):
        with pytest.raises(InputError, match="format version 99"):
            use(tmp_path)


def test_strata_are_stacked_and_account_for_every_row(tmp_path):
    frame = pd.DataFrame({"id": [*"aabbcc"], "age": [1, 2, 1, 9, None, 1], "sex": [*"ffmmf", None]})

    def fit(visits):
        problems = ["Too few."] if visits.ids[0] == "b" else []
        return toy(problems=problems).record_visits(visits.exclude(visits.age == 9, "too old"))

    result = fit_strata(load_visits(frame, Selection(by="sex")), fit).save(tmp_path, figures=[])
    assert_same(auxo.load(tmp_path), result)
    assert list(result.summary["stratum"]) == [*"ffmm"]
    assert list(result.people["excluded"]["row"]) == [4, 5, 6]
    assert [result.info["rows"][n] for n in ("supplied", "used", "people", "people_excluded")] == [6, 3, 2, 1]
    assert list(auxo.load(tmp_path / "people/whole/sex=f").people["excluded"]["row"]) == [5]
    assert result.problems == ["sex=m: Too few."]
    assert list(result.side_by_side().columns) == ["parameter", "sex=f", "sex=m"]


@pytest.mark.parametrize(
    "name", ["summary.csv", "report.html", "run.json", "people/slopes.csv", "A/draws.nc"]
)
def test_a_file_that_the_user_changed_is_replaced_only_on_demand(tmp_path, name):
    toy(parts={"A": toy()}).save(tmp_path, figures=[])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"1", b"2").replace(b"auxo 0", b"x"))
    before = contents(tmp_path)
    with pytest.raises(InputError, match="has changed since auxo wrote it"):
        toy(1).save(tmp_path, figures=[])
    assert contents(tmp_path) == before
    assert_same(auxo.load(toy(1).save(tmp_path, figures=[], overwrite=True) and tmp_path), toy(1))
    assert not (tmp_path / "A").exists()


def test_overwriting_a_foreign_folder_replaces_only_the_names_that_it_needs(tmp_path):
    for name in ("summary.csv", "notes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="also an input"):
        toy().save(tmp_path, figures=[], overwrite=True, inputs=[tmp_path / "summary.csv"])
    toy().save(tmp_path, figures=[], overwrite=True)
    assert_same(auxo.load(tmp_path), toy())
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_kill_leaves_no_one_outside_people(tmp_path):
    script = (
        "import os, sys, toy, auxo.output.store as store; store.render_report = lambda *_: os._exit(9);"
        "toy.toy().save(sys.argv[1], figures=[])"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT / "tests").returncode == 9
    holding = [name for name, content in contents(tmp_path).items() if PERSON.encode() in content]
    assert {name.parts[0] for name in holding} == {"people"}
    toy().save(tmp_path, figures=[])
    assert not list(tmp_path.rglob("*staging*"))


def edit_manifest(folder, change):
    manifest = json.loads((folder / "run.json").read_bytes())
    change(manifest)
    (folder / "run.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("route", ["../own.txt", "absolute", "people/../../own.txt", "link", "part"])
def test_loading_reads_nothing_outside_the_folder(tmp_path, route):
    fit, own = tmp_path / "fit", tmp_path / "own.txt"
    toy().save(fit, figures=[]).save(tmp_path / "other", figures=[])
    own.write_text("mine")
    (fit / "link").symlink_to(own)
    name = str(own) if route == "absolute" else route

    def point_outside(manifest):
        stored = manifest["contents"]
        if route == "part":
            stored["parts"]["A"] = "../other"
        else:
            stored["files"].append(name)
            stored["bytes"][name] = stored["people_bytes"][name.removeprefix("people/")] = 4

    edit_manifest(fit, point_outside)
    with pytest.raises(InputError, match="leads out of its folder"):
        auxo.load(fit)


def test_a_record_that_points_outside_deletes_nothing_there(tmp_path):
    fit, own = tmp_path / "fit", tmp_path / "own.txt"
    toy().save(fit, figures=[])
    own.write_text("mine")
    (fit / "up").symlink_to(tmp_path)
    edit_manifest(fit, lambda m: m["written"].update({"../own.txt": [], str(own): [], "up/own.txt": []}))
    toy().save(fit, figures=[], overwrite=True)
    assert own.read_text() == "mine"


def test_a_part_that_was_copied_away_takes_no_people_from_its_new_neighbours(illustrated, tmp_path):
    shutil.copytree(illustrated[1] / "people", tmp_path / "people")
    assert auxo.load(shutil.copytree(illustrated[1] / "A", tmp_path / "A")).people == {}


def test_any_damage_gives_a_clear_error_or_does_no_harm(tmp_path):
    toy(parts={"A": toy(1)}).save(tmp_path, figures=[])
    sound = contents(tmp_path)
    for name in ["summary.csv", "draws.nc", "people/log_lik.npy", "A/summary.csv", "people/A/slopes.csv"]:
        (tmp_path / name).write_bytes(sound[Path(name)][:-9] + b"7" * 9)
        with pytest.raises(InputError, match="has changed"):
            auxo.load(tmp_path)
        (tmp_path / name).write_bytes(sound[Path(name)])
    manifest, refused = json.loads(sound[Path("run.json")]), 0
    for section in (manifest, manifest["contents"]):
        for key, value in section.copy().items():
            for wrong in (None, 3, "x", [3], {"x": 3}):
                section[key] = wrong
                (tmp_path / "run.json").write_text(json.dumps(manifest))
                try:
                    pd.testing.assert_frame_equal(auxo.load(tmp_path).summary, toy().summary)
                except InputError:
                    refused += 1
            section[key] = value
    assert refused > 50
