"""Reading and screening tables, and writing and loading a result with its report."""

import secrets
import tempfile
import timeit
from functools import partial
from pathlib import Path

import pandas as pd
import pyreadstat

import auxo
from auxo.divergence import diverge, simulate_cohort
from auxo.forecast import simulate_register
from auxo.forecast.measurements import Measures
from auxo.visits import Selection, load_visits
from benchmarks.measure import measure_both, measure_python, show, target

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


def screening(folder, seed):
    """Two million rows: a cohort in order, and a shuffled register with text ids, heights and weights."""
    cohort, register = folder / "cohort.csv", folder / "register.csv"
    simulate_cohort(people=400_000, seed=seed).to_csv(cohort, index=False)
    children = simulate_register(20_000, seed)[0]
    copies = [
        children.assign(id=children["id"].astype(str) + f"-{at}") for at in range(2_000_000 // len(children))
    ]
    pd.concat(copies).sample(frac=1, random_state=seed).to_csv(register, index=False)
    loads = {
        cohort: lambda: load_visits(cohort, Selection(), outcomes=["bmi"], labels=["group"]),
        register: lambda: Measures().load(Selection().read(register, []), Selection()),
    }
    for path, load in loads.items():
        jobs = [partial(pd.read_csv, path, dtype=str), load, partial(auxo.inspect, path)]
        plain, screened, inspected = (min(timeit.repeat(job, number=1, repeat=3)) for job in jobs)
        show(
            path.name,
            f"read_csv {plain:.1f} s, read and screened {screened:.1f} s, inspect {inspected:.1f} s",
        )
        target("reading and screening, times read_csv", screened / plain, at_most=3)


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
        screening(Path(scratch), fresh)
        writing(Path(scratch), fresh)
