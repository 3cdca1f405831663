"""Timing whole commands, and printing the figures beside their targets."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import pandas as pd
import psutil

from support import AUXO, SHARED

SOUND_ESS = 400


@dataclass
class Measurement:
    seconds: float
    peak_mb: float  # of the whole process tree, polled; pages that processes share count in each
    status: int
    stdout: str
    stages: dict = field(default_factory=dict)
    smallest_ess: float | None = None

    def __str__(self):
        ess = "" if self.smallest_ess is None else f", smallest ESS {self.smallest_ess:.0f}"
        stages = "; ".join(f"{name} {seconds:.1f}" for name, seconds in self.stages.items())
        status = f", EXIT STATUS {self.status}" if self.status else ""
        return f"{self.seconds:.1f} s, {self.peak_mb:.0f} MB{ess}{status}" + (
            f" ({stages})" if stages else ""
        )


def measure(command, out=None, environment=None):
    """Run a command. If it writes a result to `out`, add that result's stages and smallest ESS."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began, peak = time.perf_counter(), 0
        with psutil.Popen(list(map(str, command)), stdout=stdout, stderr=stderr, env=environment) as process:
            while True:
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(True)]))
                with contextlib.suppress(psutil.TimeoutExpired):
                    status = process.wait(0.15)
                    break
        seconds = time.perf_counter() - began
        stdout.seek(0), stderr.seek(0)
        if status not in (0, 3):
            raise subprocess.SubprocessError(f"{command} failed:\n{stderr.read()}")
        measured = Measurement(seconds, peak / 1e6, int(status), stdout.read())
    if out is not None and Path(out, "run.json").exists():
        run = json.loads(Path(out, "run.json").read_text())
        if stages := run["info"].get("seconds"):
            stages["Figures and files"] = run["seconds_saving"]
            measured.stages = {"Start-up and reading": seconds - sum(stages.values()), **stages}
        if Path(out, "summary.csv").exists():
            ess = pd.read_csv(Path(out, "summary.csv")).filter(like="ess_")
            measured.smallest_ess = ess.min(axis=None) if ess.size else None
    return measured


def measure_auxo(*arguments, out=None):
    """`auxo ARGUMENTS --out OUT`."""
    return measure([*AUXO, *arguments, *([] if out is None else ["--out", out])], out)


def measure_python(code):
    """The same work through the Python interface, from the start of the interpreter."""
    return measure([sys.executable, "-c", f"import auxo\n{code}"])


def measure_both(name, arguments, call, out=None):
    """Show a command, and the same work from Python with nothing saved. Returns the command's figures."""
    show(name, measured := measure_auxo(*arguments, out=out))
    show("  from Python", measure_python(call))
    return measured


def show(name, figure):
    print(f"{name}: {figure}", flush=True)


def target(name, value, *, at_least=None, at_most=None):
    """Print a figure beside its target, and return whether it is met."""
    met = value >= at_least if at_most is None else value <= at_most
    goal = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {'MET   ' if met else 'MISSED'} {name}: {value:,.2f} (target: {goal})", flush=True)
    return met


def shared(name):
    """A baseline or a real study, or None with a message where it is absent."""
    if (SHARED / name).exists():
        return SHARED / name
    print(f"Skipped: {name} is not in {SHARED}; set AUXO_SHARED to the folder that holds it.", flush=True)
    return None


def baseline(name):
    """One of the baselines' modules, which import each other."""
    if str(SHARED / "baselines") not in sys.path:
        sys.path.append(str(SHARED / "baselines"))
    return import_module(name)
