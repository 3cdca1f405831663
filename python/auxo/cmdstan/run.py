"""Running a compiled program on data.

cmdstanpy builds the programs, but its runners leave chains alive after an interrupt and miss killed
processes, so they are started here.
"""

import itertools
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import stanio
from stanio.json import dump_stan_json

from auxo.cmdstan.build import Program
from auxo.cmdstan.draws import Draws, Point, concatenate, flatten, parameters_of, point_at
from auxo.cmdstan.processes import Command, cores, run_all
from auxo.errors import AuxoError

type Data = Mapping[str, Any]


@dataclass(frozen=True)
class Optimum:
    point: Point  # the parameters
    log_density: float  # on the unconstrained scale, up to a constant
    path: Draws  # the parameters at each step, from the start to the end
    gain: float  # in log density, over the start


@dataclass(frozen=True)
class Curvature:
    hessian: np.ndarray  # of the log density, on the unconstrained scale
    draws: Draws | None  # parameters from the normal approximation, if the program took them all


@dataclass(frozen=True)
class Chain:
    draws: Draws  # every output, sampler columns such as divergent__ included
    step_size: float
    inverse_metric: np.ndarray


class Model:
    """A program with its data, as a context manager that owns the scratch files.

    Every method takes `changes`: data that replace the model's own for that run.
    """

    def __init__(self, program: Program, data: Data, seed: int = 0) -> None:
        self.program = program
        self._encoded = _encode(data)  # once, since the rows are most of the text
        self._scratch = tempfile.TemporaryDirectory(prefix="auxo-")
        self._numbers = itertools.count()
        self._seeds = np.random.default_rng(seed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def update(self, changes: Data) -> None:
        """Replace data for every later run."""
        self._encoded |= _encode(changes)

    def data_json(self, changes: Data | None = None) -> str:
        fields = self._encoded | _encode(changes or {})
        return "{" + ",\n".join(f'"{name}": {text}' for name, text in fields.items()) + "}\n"

    def optimize(
        self,
        starts: Sequence[Point],
        changes: Sequence[Data] | None = None,
        iterations: int = 500,
        tolerance: float = 1e-6,
    ) -> list[Optimum | None]:
        """Climb from each start. A start at which the density is not finite gives None."""
        # Stan's own limits are relative to the log density, and stop far short of a large table's mode.
        limits = [f"tol_obj={tolerance}", "tol_rel_obj=1", "tol_rel_grad=1"]
        method = [
            "optimize",
            "algorithm=bfgs",
            *limits,
            "jacobian=1",
            f"iter={iterations}",
            "save_iterations=1",
        ]
        runs = [
            ([*method, f"init={self._write_json(start)}"], change)
            for start, change in zip(starts, changes or [{}] * len(starts), strict=True)
        ]
        optima: list[Optimum | None] = []
        # A line search that stalls at the top also ends in an error status; its last step still holds.
        for start, output in zip(starts, self._run(runs, may_fail=True), strict=True):
            steps = _read(output)
            if not steps or not np.isfinite(steps["lp__"][-1]):
                optima.append(None)
                continue
            path, heights = parameters_of(steps, like=start), steps["lp__"]
            optima.append(
                Optimum(point_at(path, -1), float(heights[-1]), path, float(heights[-1] - heights[0]))
            )
        return optima

    def curvature(
        self, modes: Sequence[Point], draws: int, changes: Sequence[Data] | None = None
    ) -> list[Curvature]:
        """The Laplace approximation at each mode. Its draws mean nothing unless the Hessian is negative."""
        reports = [self._path(".json") for _ in modes]
        method = ["laplace", "jacobian=1", "calculate_lp=0", f"draws={draws}"]
        runs = [
            ([*method, f"mode={self._write_json(mode)}", "output", f"diagnostic_file={report}"], change)
            for mode, report, change in zip(modes, reports, changes or [{}] * len(modes), strict=True)
        ]
        curvatures = []
        # One draw so far out that the program rejects it ends the run, after the Hessian is written.
        for mode, report, output in zip(modes, reports, self._run(runs, may_fail=True), strict=True):
            try:
                hessian = np.array(json.loads(report.read_text())["Hessian"], dtype=float)
            except ValueError:
                raise self._failure(output.with_suffix(".log")) from None
            drawn = _read(output)
            is_whole = bool(drawn) and len(drawn["log_p__"]) == draws
            curvatures.append(Curvature(hessian, parameters_of(drawn, like=mode) if is_whole else None))
        return curvatures

    def nuts(
        self,
        starts: Sequence[Point],
        inverse_metrics: Sequence[np.ndarray],
        step_sizes: Sequence[float],
        *,
        draws: int,
        warmup: int = 0,
        adapt_metric: bool = False,
        acceptance: float = 0.8,
        path_length: float | None = None,
        deadline: float | None = None,
    ) -> list[Chain]:
        """One chain from each start, with a dense metric. Raises TimeoutError at the deadline.

        With a `path_length`, in the metric's SDs, every trajectory is that long and none seeks a U-turn.
        """
        engine = ["engine=static", f"int_time={path_length}"] if path_length else ["engine=nuts"]
        adapt = ["adapt", f"engaged={int(warmup > 0)}", f"delta={acceptance}"]
        if warmup:
            # An empty first window never closes, so Stan tunes the step size and keeps the metric.
            buffers = (warmup // 8, warmup // 4, warmup // 6) if adapt_metric else (0, 0, warmup)
            adapt += ["save_metric=1"]
            adapt += [
                f"{n}={size}"
                for n, size in zip(("init_buffer", "window", "term_buffer"), buffers, strict=True)
            ]
        runs: list[tuple[list[str], Data]] = []
        for start, metric, step in zip(starts, inverse_metrics, step_sizes, strict=True):
            method = ["sample", f"num_warmup={warmup}", f"num_samples={draws}", *adapt, "algorithm=hmc"]
            method += [*engine, "metric=dense_e", f"stepsize={step}"]
            method += [f"metric_file={self._write_json({'inv_metric': (metric + metric.T) / 2})}"]
            runs.append(([*method, f"init={self._write_json(start)}"], {}))
        chains = []
        for output, metric in zip(self._run(runs, deadline=deadline), inverse_metrics, strict=True):
            values = _read(output, draws)
            if path_length:  # these are written for NUTS alone
                values["divergent__"] = values["accept_stat__"] == 0
                values["n_leapfrog__"] = np.maximum(path_length // values["stepsize__"], 1)
            if warmup and adapt_metric:
                adapted = output.with_name(f"{output.stem}_metric.json")
                metric = np.array(json.loads(adapted.read_text())["inv_metric"])
            chains.append(Chain(values, float(values["stepsize__"][-1]), metric))
        return chains

    def generate(self, parameters: Draws, changes: Data | None = None, significant_digits: int = 17) -> Draws:
        """The generated quantities at the given draws, shared out over the cores."""
        return self._at_draws(
            ["generate_quantities", "fitted_params={}"], parameters, changes, significant_digits
        )

    def fixed_param(self, changes: Sequence[Data] = ({},), significant_digits: int = 17) -> list[Point]:
        """Run a program without parameters once for each set of changes."""
        method = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=fixed_param"]
        outputs = self._run([(method, change) for change in changes], significant_digits=significant_digits)
        return [point_at(_read(output, 1), 0) for output in outputs]

    def log_density(self, parameters: Draws, changes: Data | None = None) -> Draws:
        """`lp__` without the Jacobian, and its gradient as `g_NAME`, at the given draws."""
        return self._at_draws(["log_prob", "constrained_params={}", "jacobian=0"], parameters, changes, 17)

    def _at_draws(self, method: list[str], parameters: Draws, changes: Data | None, digits: int) -> Draws:
        header, values = _columns(parameters)
        blocks = np.array_split(values, min(cores(), len(values)))
        runs = []
        for block in blocks:
            path = self._path(".csv")
            np.savetxt(path, block, fmt="%.17g", delimiter=",", header=header, comments="")
            runs.append(([word.format(path) for word in method], changes or {}))
        outputs = self._run(runs, significant_digits=digits)
        return concatenate([_read(output, len(block)) for output, block in zip(outputs, blocks, strict=True)])

    def _run(
        self,
        runs: Sequence[tuple[list[str], Data]],
        *,
        may_fail: bool = False,
        deadline: float | None = None,
        significant_digits: int = 17,
    ) -> list[Path]:
        outputs, commands, inputs = [], [], []
        # One draw per call, so that later seeds do not depend on how the cores shared this work.
        first_seed = int(self._seeds.integers(2**30))
        for seed, (method, changes) in enumerate(runs, start=first_seed):
            data, output = self._path(".json"), self._path(".csv")
            data.write_text(self.data_json(changes))
            writing = [f"file={output}", "refresh=0", f"sig_figs={significant_digits}"]
            arguments = [*method, *([] if "output" in method else ["output"]), *writing]
            arguments += ["data", f"file={data}", "random", f"seed={seed}"]
            commands.append(Command([self.program.executable, *arguments], output.with_suffix(".log")))
            outputs.append(output)
            inputs.append(data)
        for command, status in zip(commands, run_all(commands, deadline=deadline), strict=True):
            if status < 0:
                raise AuxoError(f"A {self.program.name} process was killed by signal {-status}.")
            if status and not (may_fail and command.console.with_suffix(".csv").exists()):
                raise self._failure(command.console)
        for data in inputs:
            data.unlink()
        return outputs

    def _failure(self, console: Path) -> AuxoError:
        return AuxoError(f"{self.program.name}.stan failed:\n{console.read_text()[-1500:]}")

    def _path(self, suffix: str) -> Path:
        return Path(self._scratch.name) / f"{next(self._numbers)}{suffix}"

    def _write_json(self, values: Data) -> Path:
        path = self._path(".json")
        path.write_text(dump_stan_json(values))
        return path


def _columns(draws: Draws) -> tuple[str, np.ndarray]:
    names = [
        ".".join([name, *(str(position + 1) for position in reversed(index))])
        for name, values in draws.items()
        for index in np.ndindex(*reversed(values.shape[1:]))
    ]
    return ",".join(names), flatten(draws)


def _encode(data: Data) -> dict[str, str]:
    return {name: dump_stan_json({"": value})[len('{"":') : -1].strip() for name, value in data.items()}


# Every process of a run writes the same header, which may have 100,000 names.
_parse_header = lru_cache(maxsize=2)(stanio.parse_header)


def _read(output: Path, expected: int | None = None) -> Draws:
    with output.open() as file:
        header, *lines = [line for line in file if line.strip() and not line.startswith("#")] or [""]
    output.unlink()
    # A full disk cuts the file short without an error status.
    if (expected is not None and len(lines) != expected) or (lines and not lines[-1].endswith("\n")):
        raise AuxoError(f"Stan's output in {output.parent.parent} is cut short. Is that disk full?")
    if not lines:
        return {}
    values = np.loadtxt(lines, delimiter=",", ndmin=2)
    return stanio.stan_variables(_parse_header(header.strip()), values)
