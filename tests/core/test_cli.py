"""What every command has in common: help, errors, and how it stops."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import auxo
from auxo.cmdstan.build import build
from auxo.errors import InputError
from support import AUXO, DATA, ROOT, run_auxo

FIT = ["diverge", DATA / "type2.csv", "--outcome", "bmi", "--group", "group", "--model", "II"]


def test_help_imports_no_numerical_library():
    script = (
        "import sys, auxo.cli; auxo.cli.build_parser().print_help(); print(*sys.modules, file=sys.stderr)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    imported = set(run.stderr.split())
    assert "auxo.commands.diverge" in imported
    assert not imported & {"numpy", "pandas", "scipy", "arviz", "matplotlib", "cmdstanpy", "numba"}
    assert all(
        name in run.stdout for name in ["diverge", "forecast", "cluster", "inspect", "export", "setup"]
    )


@pytest.mark.parametrize(
    "command",
    [
        *["diverge", "compare", "score", "cluster", "classify", "inspect", "export", "setup"],
        *(f"forecast {step}" for step in ["fit", "predict", "check"]),
        *(f"study {name}" for name in ["power", "calibration", "sample-size-bias"]),
        *(f"simulate {design}" for design in ["cohort", "register", "clusters"]),
    ],
)
def test_every_command_has_help(command):
    run = run_auxo(*command.split(), "--help")
    assert (run.returncode, run.stdout.startswith(f"usage: auxo {command}")) == (0, True)


def test_every_public_name_resolves():
    assert all(callable(getattr(auxo, name)) for name in set(auxo.__all__) - {"forecast", "study"})
    assert all(map(callable, [auxo.forecast.fit, auxo.forecast.predict, auxo.forecast.check]))


READERS = {
    "diverge": ["diverge", "--outcome", "height"],
    "forecast": ["forecast", "fit"],
    "cluster": ["cluster", "--outcome", "height"],
    "inspect": ["inspect"],
}
FAULTS = {
    "no file": (None, [], "v.csv cannot be read"),
    "no column": ("id,age,height,weight\n1,2,90,13\n", ["--id", "child"], "no column 'child'"),
    "text": ("ID;Age;Height;Weight\n1;2,5;90;13\n1;three;95;14\n", [], "row 3, column 'age': 'three'"),
    "flag": ("", ["--min-age", "nan"], "--min-age"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", READERS)
def test_bad_input_is_one_message_before_anything_compiles(tmp_path, monkeypatch, command, fault):
    text, flags, message = FAULTS[fault]
    monkeypatch.setenv("AUXO_CACHE", str(tmp_path / "cache"))
    if text is not None:
        (tmp_path / "v.csv").write_text(text)
    run = run_auxo(*READERS[command], tmp_path / "v.csv", *flags, "--out", tmp_path / "out", "--quiet")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert message in run.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"v.csv"}


@pytest.mark.parametrize("command", ["forecast predict", "score", "classify"])
def test_an_input_is_never_the_output(tmp_path, command):
    (table := tmp_path / "v.csv").write_text("id,age\n1,2\n")
    run = run_auxo(*command.split(), tmp_path / "fit", table, "--out", table)
    assert (run.returncode, "also an input" in run.stderr) == (2, True)


def fit_caught_running_stan(tmp_path):
    """A fit, and one of its Stan processes, paused so that it cannot end by itself."""
    build("type2", "people")
    (tmp_path / "scratch").mkdir()
    command, scratch = [*AUXO, *FIT, "--out", tmp_path / "fit"], {"TMPDIR": str(tmp_path / "scratch")}
    fit = psutil.Popen(command, env=os.environ | scratch, stderr=subprocess.PIPE, text=True)
    while fit.poll() is None:
        for child in fit.children():
            try:
                if child.name().startswith("type2"):
                    child.suspend()
                    time.sleep(0.05)
                    if child.status() == psutil.STATUS_STOPPED:
                        return fit, child
            except psutil.NoSuchProcess:
                pass
        time.sleep(0.005)
    raise AssertionError(fit.stderr.read())


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "a killed chain"])
def test_a_stopped_fit_leaves_no_chain_no_scratch_and_no_result(tmp_path, ending):
    fit, chain = fit_caught_running_stan(tmp_path)
    if ending == "a killed chain":
        chain.kill()
        status, message = 1, "killed"
    else:
        fit.send_signal(signal.Signals[ending])
        status, message = 128 + signal.Signals[ending], "stopped"
    errors = fit.communicate()[1]
    assert (fit.returncode, message in errors, "Traceback" in errors) == (status, True, False)
    assert not chain.is_running()
    assert not list((tmp_path / "scratch").iterdir())
    with pytest.raises(InputError, match="not a saved result"):
        auxo.load(tmp_path / "fit")


def make(*arguments):
    command = ["make", "--no-print-directory", "--old-file=.conda/auxo-ready", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_make_help_lists_the_targets():
    listed = {line.split()[1] for line in make("help").splitlines() if line.startswith("  make")}
    assert listed >= {
        "setup",
        "example",
        "test",
        "type1",
        "covariate",
        "height-weight",
        "clusters",
        "benchmark",
    }


@pytest.mark.parametrize(
    "target", ["type1", "type3", "cohort", "covariate", "height-weight", "predict", "clusters"]
)
def test_make_passes_a_path_with_spaces_as_one_argument(target):
    given = ["DATA=Ann's study/v (1).csv", "OUT=my fit", "FIT=old", "ARGS=--outcome y"]
    arguments = make(target, "AUXO=@printf '%s\\n'", *given).splitlines()
    assert {"Ann's study/v (1).csv", "my fit"} < set(arguments)
    assert arguments[-2:] == ["--outcome", "y"]
    assert not {"--z-score", "insulin", "birth_cohort"} & set(arguments)
