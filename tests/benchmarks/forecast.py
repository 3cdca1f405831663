"""Whole forecast commands, beside the plain Stan program that samples every child's effects."""

import argparse
import json
import secrets
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from auxo.cmdstan.build import build
from auxo.diagnostics import smallest_ess
from auxo.forecast import simulate_register
from auxo.tables import write_csv
from benchmarks.measure import SOUND_ESS, measure_auxo, measure_both, measure_python, shared, show, target
from forecast.plain import sample_plain

BANDS = [(2, 5), (6, 11)]
SMALL, PAPER, NATIONAL = 2_000, 11_532, 600_000
# Warm-up and draws per chain. An ESS from so few draws comes out too high, which favours the baseline.
PLAIN_ITERATIONS = {SMALL: (200, 600), PAPER: (100, 150)}


class Run:
    def __init__(self, folder, args):
        self.folder, self.args, self.plain_seconds = folder, args, {}

    def register(self, children):
        """The simulated tables, and the paths that hold them."""
        tables = simulate_register(max(100, int(children * self.args.scale)), self.args.seed)
        paths = [self.folder / f"{name}{children}.csv" for name in ("register", "target")]
        for table, path in zip(tables, paths, strict=True):
            write_csv(table, path)
        return tables[0], *paths

    def fit(self, children, path, model):
        out = self.folder / f"{model}{children}"
        measured = measure_auxo("forecast", "fit", path, "--model", model, out=out)
        show(f"{model}, {children:,} children", measured)
        if pooling := json.loads((out / "run.json").read_text())["info"]["sampler"].get("pooling"):
            target(f"SD of the error from {pooling['pools']:,} pools", pooling["error"], at_most=0.15)
        return measured, out

    def plain(self, children, register):
        """The time to a smallest ESS of 400 in each band, with one warm-up and then the measured rate."""
        if children not in self.plain_seconds and (source := shared("baselines/plain_height_weight.stan")):
            (program,), total = build(source), 0
            warmup, draws = (max(20, int(n * self.args.plain_share)) for n in PLAIN_ITERATIONS[children])
            for band in BANDS:
                visits = register[register["age"].between(band[0], band[1] + 1, inclusive="left")]
                visits = visits[visits.duplicated("id", keep=False)]
                plain = sample_plain(program, visits, band, warmup, draws, self.args.seed)
                ess = max(smallest_ess(plain.summary), 1)
                total += plain.warmup_seconds + plain.sampling_seconds * SOUND_ESS / ess
                times = f"warm-up {plain.warmup_seconds:.0f} s, sampling {plain.sampling_seconds:.0f} s"
                show(f"plain, {children:,} children, ages {band[0]}-{band[1]}", f"{times}, ESS {ess:.0f}")
            show(f"plain, {children:,} children, to an ESS of {SOUND_ESS}", f"{total:,.0f} s")
            self.plain_seconds[children] = total
        return self.plain_seconds.get(children)

    def beside_plain(self, children, times):
        register, path, _ = self.register(children)
        measured, _ = self.fit(children, path, "banded")
        if seconds := self.plain(children, register):
            target("times sooner than the plain program", seconds / measured.seconds, at_least=times)

    def national(self, model):
        limit = self.plain(SMALL, self.register(SMALL)[0])
        register, path, everyone = self.register(NATIONAL)
        last = register.groupby("id")["age"].max()
        write_csv(np.minimum(last + 1, register["age"].max()).round(2).reset_index(), everyone)
        fitted, out = self.fit(NATIONAL, path, model)
        predicted = measure_auxo("forecast", "predict", out, everyone, out=self.folder / "everyone.csv")
        show(f"predict all {len(last):,} from {len(register):,} rows", predicted)
        target("peak memory, MB", max(fitted.peak_mb, predicted.peak_mb), at_most=4000)
        if limit:
            target("seconds to fit and predict", fitted.seconds + predicted.seconds, at_most=round(limit))

    def commands(self):
        _, path, _ = self.register(SMALL)
        _, banded = self.fit(SMALL, path, "banded")
        show("  from Python", measure_python(f"auxo.forecast.fit({str(path)!r}, model='banded')"))
        _, continuous = self.fit(SMALL, path, "continuous")
        show("  from Python", measure_python(f"auxo.forecast.fit({str(path)!r})"))
        for children in (SMALL, 10 * SMALL):
            others = [
                table.assign(id="new" + table["id"].astype(str))
                for table in simulate_register(children, self.args.seed + 1)
            ]
            history, next_year = (str(self.folder / name) for name in ("history.csv", "next_year.csv"))
            write_csv(others[0], history), write_csv(others[1], next_year)
            for fit, (command, out) in product(
                [banded, continuous], [("predict", "p.csv"), ("check", "check")]
            ):
                measure_both(
                    f"{command} {len(others[1]):,} targets from {fit.name}",
                    ["forecast", command, fit, next_year, "--history", history],
                    f"auxo.forecast.{command}({str(fit)!r}, {next_year!r}, history={history!r})",
                    self.folder / out,
                )


PARTS = {
    "small": lambda run: run.beside_plain(SMALL, 40),
    "paper": lambda run: run.beside_plain(PAPER, 200),
    "national-banded": lambda run: run.national("banded"),
    "national-continuous": lambda run: run.national("continuous"),
    "commands": Run.commands,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    parser.add_argument("--plain-share", type=float, default=1, help="of the baseline's usual iterations")
    parser.add_argument("--scale", type=float, default=1, help="of the children, to try the script out")
    arguments = parser.parse_args()
    build("forecast_banded", "forecast_continuous")
    print(f"Forecasts, seed {arguments.seed}, scale {arguments.scale:g}")
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch), arguments)
        for part in arguments.parts or PARTS:
            PARTS[part](run)
