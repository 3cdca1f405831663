"""How often `--model all` names the true divergence type, beside the paper's conditional DIC.

Each cohort has 200 cases among 1,400 people. Finished cohorts are kept in the CSV, so a run resumes.
"""

import argparse
from pathlib import Path

import pandas as pd

import auxo
from auxo.divergence import simulate_cohort
from auxo.executors import as_finished, open_executor

TRUE_MODEL = {"I": "D", "II": "E", "III": "F", "none": "A"}
COHORTS = {"I": 20, "II": 20, "III": 20, "none": 40}


def choose(divergence, number):
    seed = 1000 * list(COHORTS).index(divergence) + number
    table = simulate_cohort(divergence, people=1400, cases=200, seed=seed)
    fit = auxo.diverge(table, outcome="bmi", group="group", model="all", centre=25, seed=seed)
    models = fit.tables["comparison"].set_index("model")
    by_dic = models["conditional_dic"].drop("line").idxmin()
    return {
        "type": divergence,
        "number": number,
        "chosen": models["chosen"].idxmax(),
        "claimed": fit.divergence["age"].notna().item(),
        "dic_chosen": by_dic,
        "dic_claimed": fit.parts[by_dic].divergence["age"].notna().item(),
        "sound": fit.sound,
        "unsound_models": (~models["sound"]).sum(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/divergence_choice.csv"))
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done = set(pd.read_csv(args.out).set_index(["type", "number"]).index) if args.out.exists() else set()
    jobs = sorted(
        ((name, n) for name, count in COHORTS.items() for n in range(count)), key=lambda job: job[1]
    )
    with open_executor(workers=args.workers) as executor:
        for _, row in as_finished(executor, choose, {job: job for job in jobs if job not in done}):
            pd.DataFrame([row]).to_csv(args.out, mode="a", header=not args.out.exists(), index=False)
    rows = pd.read_csv(args.out)
    truth = rows["type"].map(TRUE_MODEL)
    rows = rows.assign(cohorts=1, right=rows["chosen"] == truth, dic_right=rows["dic_chosen"] == truth)
    columns = ["cohorts", "right", "dic_right", "claimed", "dic_claimed", "sound", "unsound_models"]
    print(rows.groupby("type")[columns].sum().to_string())
