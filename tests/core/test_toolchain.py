"""Finding, providing and using CmdStan on machines unlike a developer's."""

import os
import shutil
import subprocess
import sys

import pytest

from auxo.cmdstan import conda, toolchain
from auxo.errors import AuxoError
from support import ROOT, as_ordinary_user, run_auxo


def script(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def fake_cmdstan(folder, version="2.39.0"):
    script(folder / "bin" / "stanc")
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A home folder, and a PATH with only make and g++ on it."""
    for name in ["CMDSTAN", "CONDA_PREFIX", "CXX", "AUXO_CACHE", "XDG_CACHE_HOME"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    script(tmp_path / "bin" / "make")
    script(tmp_path / "bin" / "g++")
    toolchain.find_toolchain.cache_clear()
    yield tmp_path
    toolchain.find_toolchain.cache_clear()


def fake_micromamba(machine):
    """It installs a CmdStan in the prefix that it is given, and counts its calls."""
    model = fake_cmdstan(machine / "package" / "bin" / "cmdstan").parents[1]
    (model / "conda-meta").mkdir()
    copy = (
        f'while [ "$1" != --prefix ]; do shift; done; /bin/cp -RT {model} "$2"; echo call >> {machine}/calls'
    )
    script(machine / "bin" / "micromamba", copy)


def test_the_newest_existing_cmdstan_is_used(machine):
    for version in ["2.9.0", "2.38.0", "2.37.0"]:
        fake_cmdstan(machine / ".cmdstan" / f"cmdstan-{version}", version)
    run = run_auxo("setup", "--no-compile")
    assert (run.returncode, run.stdout.split()[:2]) == (0, ["CmdStan", "2.38.0"])


def test_without_cmdstan_the_remedy_is_named_and_setup_installs_once(machine):
    with pytest.raises(AuxoError, match=r"CmdStan was not found.*`auxo setup`"):
        toolchain.find_toolchain()
    fake_micromamba(machine)
    assert [run_auxo("setup", "--no-compile").returncode for _ in range(2)] == [0, 0]
    assert toolchain.find_toolchain().cmdstan == machine / ".cache/auxo/toolchain/bin/cmdstan"
    assert (machine / "calls").read_text() == "call\n"


def test_a_failed_installation_is_one_message(machine):
    script(machine / "bin" / "micromamba", "exit 1")
    run = run_auxo("setup")
    assert (run.returncode, "needs the network" in run.stderr) == (1, True)


def test_an_environment_for_a_path_with_spaces_lives_in_a_plain_one(machine):
    fake_micromamba(machine)
    prefix = machine / "my study" / ".conda"
    for packages in [["cmdstan"], ["cmdstan"], ["cmdstan", "jags"]]:
        conda.install(prefix, packages)
    assert " " not in str(prefix.resolve())
    assert (prefix / "bin" / "cmdstan").is_dir()
    assert (machine / "calls").read_text() == "call\n" * 2


@pytest.mark.parametrize(("tool", "named"), [("make", "needs make on"), ("g++", r"needs a C\+\+ compiler")])
def test_a_missing_tool_is_named(machine, tool, named):
    fake_cmdstan(machine / ".cmdstan" / "cmdstan-2.39.0")
    (machine / "bin" / tool).unlink()
    with pytest.raises(AuxoError, match=f"{named}.*build-essential.*`auxo setup`"):
        toolchain.find_toolchain()


@pytest.mark.parametrize("fault", ["holds no built CmdStan", "too old", "is read-only and not fully built"])
def test_an_unusable_cmdstan_variable_is_named(machine, monkeypatch, fault):
    (chosen := machine / "chosen").mkdir()
    if "holds" not in fault:
        fake_cmdstan(chosen, "2.30.1" if "old" in fault else "2.39.0")
    if "read-only" in fault:
        monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setenv("CMDSTAN", str(chosen))
    run = run_auxo("setup")
    assert run.returncode == 1
    assert all(words in run.stderr for words in [str(chosen), fault, "unset CMDSTAN"])


def test_the_makefile_reads_every_package_of_the_environment():
    yaml = pytest.importorskip("yaml")
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert conda.listed_packages(ROOT / "environment.yml") == listed


FIRST_RUN = """
import logging
from auxo.cmdstan.build import build
from auxo.cmdstan.run import Model
logging.basicConfig(level="INFO")
(program,) = build("twice")
with Model(program, {"x": 21.0}) as model:
    print(float(model.fixed_param()[0]["y"]), program.executable.stat().st_mtime_ns)
"""


def test_two_first_runs_at_once_from_a_read_only_install_with_spaces(public_folder):
    package = shutil.copytree(ROOT / "python" / "auxo", public_folder / "site" / "auxo")
    (package / "stan" / "functions").mkdir(parents=True)
    (package / "stan/functions/twice.stanfunctions").write_text("real twice(real x) { return 2 * x; }")
    (package / "stan/twice.stan").write_text(
        "functions {\n#include functions/twice.stanfunctions\n}\n"
        "data { real x; } generated quantities { real y = twice(x); }"
    )
    subprocess.run(["chmod", "-R", "a+rX,a-w", package.parent], check=True)

    def start(cache):
        paths = {"PYTHONPATH": package.parent, "AUXO_CACHE": cache, "HOME": public_folder}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", FIRST_RUN]
        return subprocess.Popen(
            command, env=os.environ | paths, cwd=public_folder, **pipes, **as_ordinary_user()
        )

    runs = [start(public_folder / "my cache") for _ in range(2)]
    (first, errors), (second, _) = (run.communicate() for run in runs)
    assert first.startswith("42.0 "), errors
    later, progress = start(public_folder / "my cache").communicate()
    assert first == second == later  # one executable, built once
    assert "Compiling" not in progress
    assert "Set AUXO_CACHE to a writable folder" in start(package / "cache").communicate()[1]
