"""A table written as a file replaces only the same command's earlier one, and its companions go with it."""

import os
from pathlib import Path

import pandas as pd
import pytest

from auxo.errors import InputError
from auxo.output.files import OutputFile
from support import run_auxo
from toy import contents, toy

TABLE, OTHER = pd.DataFrame({"id": ["a"]}), pd.DataFrame({"id": ["b"]})


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def test_no_companion_outlives_its_run(tmp_path):
    file = OutputFile(tmp_path / "x.csv", "predict")
    file.write(TABLE, {"_population.csv": TABLE, "_excluded.csv": TABLE, "_chart_7.csv": TABLE})
    file.write(OTHER, {"_population.csv": OTHER, "_excluded.csv": None})
    assert visible(tmp_path) == ["x.csv", "x_population.csv"]
    assert (tmp_path / "x_population.csv").read_text() == "id\nb\n"


@pytest.mark.parametrize("name", ["x.csv", "x_population.csv", "x_excluded.csv"])
@pytest.mark.parametrize("was_ours", [False, True])
def test_a_users_file_under_any_of_the_names_is_kept(tmp_path, name, was_ours):
    file, companions = OutputFile(tmp_path / "x.csv", "predict"), {"_population.csv": TABLE}
    if was_ours:
        file.write(TABLE, companions | {"_excluded.csv": TABLE})
    (tmp_path / name).write_text("id\nz\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="has changed" if was_ours else "is not an output"):
        file.write(TABLE, companions | {"_excluded.csv": None})
    assert contents(tmp_path) == before
    OutputFile(file.path, "predict", overwrite=True).write(TABLE, companions | {"_excluded.csv": None})
    assert visible(tmp_path) == ["x.csv", "x_population.csv"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_kept_under_any_name_and_whatever_the_flags(tmp_path, link):
    (register := tmp_path / "register.csv").write_text("mine")
    link(register, tmp_path / "x.csv")
    with pytest.raises(InputError, match="also an input"):
        OutputFile(tmp_path / "x.csv", "score", [register], overwrite=True).write(TABLE)
    assert register.read_text() == "mine"


def test_individuals_go_into_a_result_folder_only_below_people(tmp_path):
    toy().save(tmp_path, figures=[])
    with pytest.raises(InputError, match="safe to send on"):
        OutputFile(tmp_path / "scores.csv", "score").write(TABLE)
    OutputFile(tmp_path / "people/scores.csv", "score").write(TABLE)
    toy(1).save(tmp_path, figures=[])
    assert (tmp_path / "people/scores.csv").read_text() == "id\na\n"


def test_an_interrupt_at_any_rename_lets_the_command_run_again(tmp_path, monkeypatch):
    file, rename = OutputFile(tmp_path / "x.csv", "predict"), Path.replace
    for allowed in range(4):
        file.write(TABLE, {"_a.csv": TABLE, "_b.csv": TABLE})
        budget = iter(range(allowed))
        with monkeypatch.context() as patch, pytest.raises(StopIteration):
            patch.setattr(Path, "replace", lambda *paths, budget=budget: (next(budget), rename(*paths)))
            file.write(OTHER, {"_a.csv": OTHER})
        file.write(TABLE)
        assert visible(tmp_path) == ["x.csv"]


def test_a_simulated_register_keeps_its_two_files_apart(tmp_path):
    command = ["simulate", "register", "--children", 30, "--out", tmp_path / "x.csv"]
    assert run_auxo(*command).returncode == 0
    assert run_auxo(*command, "--target", tmp_path / "x.csv").returncode == 2
    for target in ["next.csv", "next.csv"]:
        assert run_auxo(*command, "--target", tmp_path / target).returncode == 0
        assert visible(tmp_path) == ["next.csv", "x.csv"]
    assert run_auxo(*command, "--target", tmp_path / "x_target.csv").returncode == 0
    assert run_auxo(*command).returncode == 0
