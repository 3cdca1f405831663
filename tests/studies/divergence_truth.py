"""Whether `auxo diverge` says what the data say: on real questions, on known shapes, and on broken lines.

Finished fits are kept in a file, so a run resumes.
"""

import argparse
import json
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import auxo
from auxo.divergence import simulate_cohort
from auxo.executors import as_finished, open_executor
from benchmarks.measure import baseline, shared

# Each shape's pattern, and what follows it.
SHAPES = {
    **dict.fromkeys(["none", "none-at-other-ages", "none-more-varied"], (None, "")),
    **{"always": ("apart", ""), "closing": ("apart", "closes"), "crossing": ("apart", "crosses")},
    **{"corner": ("parting", ""), "gradual": ("parting", ""), "passing": ("parting", "closes")},
}


def answer(fit):
    row = fit.tables["pattern"].iloc[0]
    course = ["crosses"] * int(fit.tables["stretches"]["crossed_at"].notna().any())
    return {
        "model": fit.info["model"],
        "sound": fit.sound,
        "contradicted": fit.contradicted,
        "pattern": row["pattern"],
        "claimed": bool(fit.divergence["age"].notna().item()),
        "borderline": bool(pd.notna(row["borderline_with"])),
        "course": " ".join(course + ["closes"] * int(pd.notna(row["closes_at"]))),
    }


def question(name, seed):
    table = baseline("questions").questions()[name]
    fit = auxo.diverge(table, outcome="y", group="other", reference="False", seed=seed)
    means = fit.tables["curves"].pivot(index="age", columns="group", values="population_mean")
    miss = baseline("observed").largest_miss(table, means.index, means["True"] - means["False"])
    return answer(fit) | {"miss": miss, "finding": fit.findings()[0]}


def shape(name, seed, model=None):
    shapes = baseline("shapes")
    options = {"outcome": "y", "group": "group", "reference": "control", "seed": seed}
    fit = auxo.diverge(shapes.simulate(name, seed), model=model, **options)
    band, gap, found = fit.tables["difference"], fit.tables["gap"].iloc[0], answer(fit)
    truth, fine = shapes.DIFFERENCES[name], np.linspace(band["age"].min(), band["age"].max(), 4000)
    reached = fine[(np.abs(truth(fine)) >= gap["gap"]).argmax()]
    return found | {
        "cover": float(truth(band["age"]).between(band["lower"], band["upper"]).mean()),
        "right_pattern": found["pattern"] == SHAPES[name][0],
        "right_course": found["course"] == SHAPES[name][1],
        "holds_gap_age": bool(gap["lower"] <= reached <= gap["upper"]),
    }


def shape_by_type_three(name, seed):
    return shape(name, seed, "III")


def paper(name, seed, model=None):
    table = simulate_cohort(name, sex=("female", "male")[seed % 2], seed=1000 * len(name) + seed)
    fit = auxo.diverge(table, outcome="bmi", group="group", model=model, seed=seed)
    return answer(fit) | {"line": not fit.is_smooth, "why": fit.info.get("why_smooth")}


def paper_by_own_type(name, seed):
    return paper(name, seed, name)


def timed(part, name, seed):
    began = time.perf_counter()
    row = PARTS[part][0](name, seed)
    return {"part": part, "name": name, "seed": seed, "seconds": time.perf_counter() - began} | row


COUNT = {"fits": ("seed", "size"), "sound": ("sound", "sum"), "borderline": ("borderline", "sum")}
SUMS = {name: (name, "sum") for name in ("claimed", "right_pattern", "right_course", "holds_gap_age")}
PATTERNS = {"patterns": ("pattern", lambda own: "/".join(sorted(set(own)))), "miss": ("miss", "max")}
CONTRADICTED = {"claimed": ("claimed", "sum"), "contradicted": ("contradicted", "sum")}
# The fit, its cases, their seeds, and what is shown of them.
PARTS = {
    "questions": (question, lambda: baseline("questions").questions(), 5, PATTERNS),
    "shapes": (shape, lambda: SHAPES, 40, SUMS | {"cover": ("cover", "mean")}),
    "shapes-III": (shape_by_type_three, lambda: list(SHAPES)[:3], 40, CONTRADICTED),
    "paper": (paper, lambda: ["I", "II", "III"], 20, {"line": ("line", "sum")}),
    "paper-named": (paper_by_own_type, lambda: ["I", "II", "III"], 20, CONTRADICTED),
}

if __name__ == "__main__" and shared("baselines/shapes.py"):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    parser.add_argument("--out", type=Path, default=Path("results/divergence_truth.jsonl"))
    parser.add_argument("--seeds", type=int, help="fewer than each part's own number")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.touch()
    rows = [json.loads(line) for line in args.out.read_text().splitlines()]
    jobs = {
        (part, name, seed)
        for part in args.parts or PARTS
        for name in PARTS[part][1]()
        for seed in range(1, (args.seeds or PARTS[part][2]) + 1)
    } - {(row["part"], row["name"], row["seed"]) for row in rows}
    work = import_module("studies.divergence_truth").timed  # workers cannot import __main__
    with open_executor(workers=args.workers) as executor, args.out.open("a") as file:
        in_turn = sorted(jobs, key=lambda job: job[::-1])
        for _, row in as_finished(executor, work, {job: job for job in in_turn}):
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    for part, own in pd.DataFrame(rows).groupby("part"):
        shown = own.groupby("name").agg(**COUNT, **PARTS[part][3], seconds=("seconds", "mean"))
        print(f"\n{part}\n{shown.infer_objects().round(3).to_string()}")
