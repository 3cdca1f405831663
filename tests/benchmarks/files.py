"""Reading tables of each format, and writing and loading a result with its report."""

import secrets
import tempfile
from pathlib import Path

import pyreadstat

from auxo.divergence import diverge, simulate_cohort
from benchmarks.measure import measure_both, measure_python, show

SMALL, LARGE = 1_401, 420_000
# Each writer, with the most people that are given to it. An Excel sheet holds a million rows.
FORMATS = {
    "csv": (lambda table, path: table.to_csv(path, index=False), LARGE),
    "parquet": (lambda table, path: table.to_parquet(path), LARGE),
    "dta": (lambda table, path: table.to_stata(path, write_index=False), LARGE),
    "sav": (pyreadstat.write_sav, LARGE),
    "xlsx": (lambda table, path: table.to_excel(path, index=False), 20_000),
}


def reading(folder, seed):
    for suffix, (write, most) in FORMATS.items():
        for people in (SMALL, most):
            table, path = simulate_cohort(people=people, seed=seed), str(folder / f"visits.{suffix}")
            write(table, path)
            measure_both(
                f"inspect {len(table):,} rows of .{suffix}", ["inspect", path], f"auxo.inspect({path!r})"
            )


def writing(folder, seed):
    for people in (SMALL, 10 * SMALL):
        fit = str(folder / "fit")
        diverge(simulate_cohort(people=people, seed=seed), outcome="bmi", group="group", model="II", out=fit)
        show(f"load a fit of {people:,} people", measure_python(f"auxo.load({fit!r})"))
        for name, figures in [("with the report", []), ("with figures too", ["png"])]:
            call = f"auxo.load({fit!r}).save({str(folder / 'copy')!r}, figures={figures})"
            show(f"  and save it {name}", measure_python(call))


if __name__ == "__main__":
    fresh = secrets.randbelow(10**6)
    print(f"Files, seed {fresh}")
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch), fresh)
        writing(Path(scratch), fresh)
