"""`auxo diverge` beside JAGS and mgcv, and the cost of its options and of size."""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import auxo
from auxo.cmdstan.build import build
from auxo.divergence import simulate_cohort
from auxo.divergence.options import LINE, MODELS
from benchmarks.measure import SOUND_ESS, baseline, measure, measure_auxo, measure_both, shared, show, target
from support import AUXO, DATA

TYPE_II = {"outcome": "bmi", "group": "group", "model": "II"}
OPTIONS = {
    "type I": {"model": "I"},
    "type III": {"model": "III"},
    "model H": {"model": "H"},
    "independent effects": {"covariance": "independent"},
    "unstructured effects": {"covariance": "unstructured"},
    "log outcome": {"log_outcome": True},
    "six birth cohorts": {"cohort": "birth_cohort"},
    "baseline covariate": {"baseline": "birth_cohort"},
    "variance by age": {"variance_breaks": [18, 30]},
    "time-varying covariate": {"time_varying": "insulin", "log_covariate": "insulin"},
    "prior refits": {"sensitivity": True},
    "correlated residuals": {"autocorrelation": True},
}
LIMITS = {"correlated residuals": None}
# Iterations with which JAGS reaches an ESS of about 50 on each table.
JAGS_DRAWS = {"female": 70_000, "male": 35_000, "indiana": 30_000, "nghs": 8_000}


def beside_jags(name, table, guess, times_sooner, folder, args):
    """`table` has the baseline's columns: id, age, y and treated."""
    table.to_csv(path := folder / f"{name}.csv", index=False)
    columns = {"outcome": "y", "group": "treated", "reference": "0"}
    ours = fit(f"{name}, {table['id'].nunique():,} people", path, folder / name, args, **columns)
    if script := shared("baselines/jags_divergence.py"):
        draws = round(JAGS_DRAWS[name] * args.jags_share)
        jags = json.loads(measure([sys.executable, script, path, guess, "--draws", draws]).stdout)
        needed = SOUND_ESS / jags["ess_per_second"]
        rate = f"ESS {jags['min_ess']:.0f} in {jags['seconds']:.0f} s, R-hat {jags['max_rhat']:.2f}"
        show(f"  JAGS, 2 x {draws:,} draws", f"{rate}; {needed:,.0f} s to {SOUND_ESS}")
        is_sound = not auxo.load(folder / name).failed_diagnostics  # real heights contradict type II
        target("times sooner than JAGS", needed / ours.seconds * is_sound, at_least=times_sooner)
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


def smooth(folder, args):
    if not (script := shared("baselines/gamm_difference.R")):
        return
    questions = baseline("questions").questions()
    for name in ("nghs-bmi-race", "nlsy-bmi-sex"):
        questions[name].to_csv(path := folder / f"{name}.csv", index=False)
        options = {"outcome": "y", "group": "other", "model": "smooth", "seed": args.seed}
        command = ["diverge", path, *as_flags(options), "--figures", "none"]
        ours = measure_both(name, command, f"auxo.diverge({str(path)!r}, **{options})", folder / name)
        show("  mgcv's gamm, the fit alone, s", seconds := float(measure(["Rscript", script, path]).stdout))
        target("share of gamm's time", ours.seconds / seconds, at_most=0.5)
        fit("  the default, with figures", path, folder / name, args, **options | {"model": "default"})


def smooth_size(folder, args):
    for people in (1_401, 14_010, 140_100):
        simulate_cohort(people=people, seed=args.seed).to_csv(path := folder / "size.csv", index=False)
        measured = fit(f"smooth, {people:,} people", path, folder / f"smooth{people}", args, model="smooth")
        target("peak memory, MB", measured.peak_mb, at_most=4000)


def as_flags(options):
    for name, value in options.items():
        yield "--" + name.replace("_", "-")
        if value is not True:
            yield ",".join(map(str, value)) if isinstance(value, list) else value


def fit(name, path, out, args, **options):
    options = TYPE_II | options
    command = ["diverge", path, *as_flags(options)]
    if args.without_python:
        show(name, measured := measure_auxo(*command, out=out))
        return measured
    return measure_both(name, command, f"auxo.diverge({str(path)!r}, **{options})", out)


def options(folder, args):
    simulate_cohort(insulin=True, seed=args.seed).to_csv(path := folder / "options.csv", index=False)
    plain = fit("type II", path, folder / "plain", args)
    for number, (name, chosen) in enumerate(OPTIONS.items()):
        measured = fit(name, path, folder / str(number), args, **chosen)
        if limit := LIMITS.get(name, 5):
            target("times the plain fit", measured.seconds / plain.seconds, at_most=limit)
    fits = [str(folder / "plain"), str(folder / "0")]
    measure_both("compare two fits", ["compare", *fits], f"auxo.compare(*{fits})")
    for people in (1_401, 14_010):
        simulate_cohort(people=people, seed=args.seed + 1).to_csv(path := folder / "new.csv", index=False)
        call = f"auxo.load({fits[0]!r}).score({str(path)!r})"
        measure_both(f"score {people:,} new people", ["score", fits[0], path], call, folder / "scores.csv")


def ladder(folder, args):
    simulate_cohort(seed=args.seed).to_csv(path := folder / "ladder.csv", index=False)
    seconds = {
        model: fit(f"--model {model}", path, folder / f"model_{model}", args, model=model).seconds
        for model in ["all", *MODELS, LINE]
    }
    whole = seconds.pop("all")
    target("times its models one by one", whole / sum(seconds.values()), at_most=1)
    target("times the plain fit", whole / seconds["E"], at_most=6)


def size(folder, args):
    seconds = {}
    for people, limit in [(1_401, None), (14_010, 12), (140_100, 120)]:
        simulate_cohort(people=people, seed=args.seed).to_csv(path := folder / "size.csv", index=False)
        measured = fit(f"{people:,} people", path, folder / f"size{people}", args)
        seconds[people] = measured.seconds
        if limit:
            target("times the time of 1,401", measured.seconds / seconds[1_401], at_most=limit)
            target("peak memory, MB", measured.peak_mb, at_most=4000)
            target("exit status of a true broken line", measured.status, at_most=0)


def first_run(folder, args):
    cache = folder / "cache"
    command = [*AUXO, "diverge", DATA / "type2.csv", *as_flags(TYPE_II), "--out", folder / "first"]
    show(
        "the example, with an empty cache",
        measure(command, folder / "first", os.environ | {"AUXO_CACHE": str(cache)}),
    )
    compiled = sorted(lock.name.split("-")[0] for lock in (cache / "programs").glob("*.lock"))
    show("  compiled", ", ".join(compiled))
    target("programs compiled but not run", len(set(compiled) - {"type2", "people", "smooth"}), at_most=0)


PARTS = {
    "female": cohort("female", 16),
    "male": cohort("male", 22),
    "real": real,
    "smooth": smooth,
    "smooth-size": smooth_size,
    "options": options,
    "ladder": ladder,
    "size": size,
    "first-run": first_run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    parser.add_argument("--jags-share", type=float, default=1, help="of its usual iterations")
    parser.add_argument("--without-python", action="store_true", help="fit through the command alone")
    arguments = parser.parse_args()
    build("type1", "type2", "type3", "cohort", "covariate", "autocorrelated", "people", "smooth")
    print(f"Divergence, seed {arguments.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts or PARTS:
            PARTS[part](Path(scratch), arguments)
