"""The output folder reloads whole, keeps individuals apart, and harms nothing when writing fails."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import numpy as np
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
from toy import LABEL, PERSON, Toy, toy


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    for name in (field.name for field in fields(saved)):
        got, wanted = getattr(loaded, name), getattr(saved, name)
        if name in {"tables", "people", "parts"}:
            assert list(got) == list(wanted)
            for key in wanted:
                (assert_same if name == "parts" else pd.testing.assert_frame_equal)(got[key], wanted[key])
        else:
            np.testing.assert_equal(got, wanted)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
