"""`auxo diverge` beside JAGS, and the cost of its options and of size."""

import argparse
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from auxo.cmdstan.build import build
from auxo.divergence import simulate_cohort
from auxo.divergence.options import LINE, MODELS
from benchmarks.measure import SOUND_ESS, measure, measure_auxo, measure_python, shared, show, target

TYPE_II = ["--outcome", "bmi", "--group", "group", "--model", "II"]
OPTIONS = {
    "type I": "--model I",
    "type III": "--model III",
    "model H": "--model H",
    "independent effects": "--covariance independent",
    "unstructured effects": "--covariance unstructured",
    "log outcome": "--log-outcome",
    "six birth cohorts": "--cohort birth_cohort",
    "baseline covariate": "--baseline birth_cohort",
    "variance by age": "--variance-breaks 18,30",
    "time-varying covariate": "--time-varying insulin --log-covariate insulin",
    "prior refits": "--sensitivity",
    "correlated residuals": "--autocorrelation",
}
LIMITS = {"correlated residuals": None}
# Iterations with which JAGS reaches an ESS of about 50 on each table.
JAGS_DRAWS = {"female": 40_000, "male": 40_000, "indiana": 15_000, "nghs": 8_000}


def beside_jags(name, table, guess, times_sooner, folder, args):
    """`table` has the baseline's columns: id, age, y and treated."""
    table.to_csv(path := folder / f"{name}.csv", index=False)
    flags = ["--outcome", "y", "--group", "treated", "--reference", "0", "--model", "II"]
    ours = measure_auxo("diverge", path, *flags, out=folder / name)
    show(f"{name}, {table['id'].nunique():,} people", ours)
    if baseline := shared("baselines/jags_divergence.py"):
        draws = round(JAGS_DRAWS[name] * args.jags_share)
        jags = json.loads(measure([sys.executable, baseline, path, guess, "--draws", draws]).stdout)
        needed = SOUND_ESS / jags["ess_per_second"]
        rate = f"ESS {jags['min_ess']:.0f} in {jags['seconds']:.0f} s, R-hat {jags['max_rhat']:.2f}"
        show(f"  JAGS, 2 x {draws:,} draws", f"{rate}; {needed:,.0f} s to {SOUND_ESS}")
        target("times sooner than JAGS", needed / ours.seconds * (ours.status == 0), at_least=times_sooner)
    target("peak memory, MB", ours.peak_mb, at_most=1000)
    around = ours.stages["Start-up and reading"] + ours.stages["Figures and files"]
    if name in ("female", "male"):
        target("share of start-up, figures and report", around / ours.seconds, at_most=0.5)


def cohort(sex, guess):
    def run(folder, args):
        if simulator := shared("baselines/cohort.py"):
            (folder / "raw.csv").write_bytes(
                subprocess.check_output([sys.executable, simulator, sex, str(args.seed)])
            )
            table = pd.read_csv(folder / "raw.csv")
            beside_jags(
                sex,
                table.assign(y=table["bmi"], treated=(table["group"] == "case") * 1),
                guess,
                300,
                folder,
                args,
            )

    return run


def real(folder, args):
    if path := shared("data/growth_indiana.csv"):
        table = (
            pd.read_csv(path)
            .query("age > 8")
            .rename(columns={"idnum": "id", "height": "y", "male": "treated"})
        )
        beside_jags("indiana", table, 14, 50, folder, args)
    if path := shared("data/nghs.csv"):
        table = (
            pd.read_csv(path)
            .rename(columns={"ID": "id", "AGE": "age", "HEIGHT": "y"})
            .dropna(subset=["age", "y"])
        )
        beside_jags("nghs", table.assign(treated=table["RACE"] - 1), 13, 50, folder, args)


def options(folder, args):
    simulate_cohort(insulin=True, seed=args.seed).to_csv(path := folder / "options.csv", index=False)
    plain = measure_auxo("diverge", path, *TYPE_II, out=folder / "plain")
    show("type II", plain)
    for number, (name, flags) in enumerate(OPTIONS.items()):
        measured = measure_auxo("diverge", path, *TYPE_II, *flags.split(), out=folder / str(number))
        show(name, measured)
        if limit := LIMITS.get(name, 5):
            target("times the plain fit", measured.seconds / plain.seconds, at_most=limit)
    call = f"auxo.diverge(pandas.read_csv({str(path)!r}), outcome='bmi', group='group', model='II')"
    show("type II from Python, nothing saved", measure_python(call))
    show("compare two fits", measure_auxo("compare", folder / "plain", folder / "0"))
    show("score 1,401 new people", measure_auxo("score", folder / "plain", path, out=folder / "scores.csv"))


def ladder(folder, args):
    simulate_cohort(seed=args.seed).to_csv(path := folder / "ladder.csv", index=False)
    seconds = {}
    for model in ["all", *MODELS, LINE]:
        measured = measure_auxo("diverge", path, *TYPE_II, "--model", model, out=folder / f"model_{model}")
        show(f"--model {model}", measured)
        seconds[model] = measured.seconds
    whole = seconds.pop("all")
    target("times its models one by one", whole / sum(seconds.values()), at_most=1)
    target("times the plain fit", whole / seconds["E"], at_most=6)


def size(folder, args):
    seconds = {}
    for people, limit in [(1_401, None), (14_010, 12), (140_100, 120)]:
        simulate_cohort(people=people, seed=args.seed).to_csv(path := folder / "size.csv", index=False)
        measured = measure_auxo("diverge", path, *TYPE_II, out=folder / f"size{people}")
        show(f"{people:,} people", measured)
        seconds[people] = measured.seconds
        if limit:
            target("times the time of 1,401", measured.seconds / seconds[1_401], at_most=limit)
            target("peak memory, MB", measured.peak_mb, at_most=4000)


PARTS = {
    "female": cohort("female", 16),
    "male": cohort("male", 22),
    "real": real,
    "options": options,
    "ladder": ladder,
    "size": size,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    parser.add_argument("--jags-share", type=float, default=1, help="of its usual iterations")
    arguments = parser.parse_args()
    build("type1", "type2", "type3", "cohort", "covariate", "autocorrelated", "people")
    print(f"Divergence, seed {arguments.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts or PARTS:
            PARTS[part](Path(scratch), arguments)
