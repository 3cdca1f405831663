"""What the tests of every family share."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from auxo.cli import main

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "data"
# Real studies and baselines are not ours to distribute, so they live outside the repository.
SHARED = Path(os.environ.get("AUXO_SHARED", ROOT.parent / "shared"))
AUXO = [sys.executable, "-m", "auxo"]


def as_ordinary_user():
    """Options for subprocess under which file permissions bind, as they do not for root."""
    if os.geteuid() != 0:
        return {}
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    if subprocess.run(["test", "-x", os.path.realpath(sys.executable)], **nobody).returncode:
        pytest.skip("only root can read this Python")
    return nobody


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not in {SHARED}; set AUXO_SHARED to the folder that holds it")
    return SHARED / name


def run_auxo(*args):
    """Run a command in this process, which spares the imports. An uncaught error fails the test."""
    arguments, stdout, stderr = list(map(str, args)), io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def run_auxo_process(*args, env=None, **options):
    """Run a command in a process of its own, with `env` added to the environment."""
    command = [*AUXO, *map(str, args)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **options)
