"""What the screen excludes from real, clean and spoiled tables: make study-screening

ARGS may name the parts to run (real, clean, spoiled, estimates), and a folder for a figure of the real rows.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import auxo
from auxo.clusters.simulate import simulate_clusters
from auxo.divergence import simulate_cohort
from auxo.forecast import simulate_register
from auxo.forecast.measurements import Measures
from auxo.visits import Selection, load_visits
from benchmarks.measure import target
from dirty import SKEWED, skewed_cohort, spoiled
from support import shared_file

DAYS = {"age_unit": "days"}
STUDIES = {
    "smocc_200": ({}, "hgt hgt_z"),
    "berkeley": ({}, "height weight stem.length bi.acromial bi.iliac leg.circ strength"),
    "growth_indiana": ({"id": "idnum"}, "height"),
    "nghs": ({}, "height weight bmi bmipct htpct sbp dbp tg ldl"),
    "tbc": ({}, "hgt.z wgt.z bmi.z"),
    "vellore": ({}, "haz"),
    "nlsy79_bmi": ({}, "bmi"),
    "life6mo": ({"age": "age_days", **DAYS}, "len_cm wt_kg headcirc_cm muac_cm"),
    "pbcseq": ({"age": "day", **DAYS}, "bili chol albumin alk.phos ast platelet protime"),
}
# The columns to spoil, each with the factor of its other unit, and the groups to compare.
SPOILED = {
    "nghs": ({"height": 1 / 2.54, "weight": 2.2046}, "race"),
    "growth_indiana": ({"height": 1 / 2.54}, "male"),
    "life6mo": ({"len_cm": 1 / 2.54, "wt_kg": 2.2046}, "sex"),
}


def study(name):
    return pd.read_csv(shared_file(f"data/{name}.csv")).rename(columns=str.lower), Selection(
        **STUDIES[name][0]
    )


def screened(table, selection, *outcomes):
    """The reason for each position that the screen excludes. Two outcomes are a height and a weight."""
    if len(outcomes) == 2:
        visits = Measures(*outcomes).load(selection.read(table, outcomes), selection)
    else:
        visits = load_visits(table, selection, outcomes=outcomes)
    reasons = visits.excluded.set_index(visits.excluded["row"] - 1)["reason"]
    return reasons[~reasons.str.startswith("missing")]


def real(folder):
    shares, shown = [], []
    for name, (_, columns) in STUDIES.items():
        table, selection = study(name)
        jointly = [columns.split()[:2]] if name in {"berkeley", "nghs", "life6mo"} else []
        for outcomes in [[column] for column in columns.split()] + jointly:
            reasons = screened(table, selection, *outcomes)
            reasons = reasons[reasons != "repeats another row"]
            shares.append(100 * len(reasons) / table[outcomes].notna().any(axis=1).sum())
            print(
                f"{name}, {' and '.join(outcomes)}: {shares[-1]:.2f}%", reasons.groupby(reasons).groups or ""
            )
            for person in table[selection.id][reasons.index].unique() if len(outcomes) == 1 else []:
                own = table[table[selection.id] == person]
                rows = pd.DataFrame({"age": own[selection.age], "value": own[outcomes[0]], "reason": reasons})
                shown.append(
                    rows.dropna(subset="value").assign(panel=f"{name}: {outcomes[0]}", id=str(person))
                )
    target("largest share excluded, %", max(shares), at_most=0.5)
    if folder:
        draw(pd.concat(shown), Path(folder, "excluded.png"))


def draw(rows, path):
    import plotnine as p9

    wrong = rows.dropna(subset="reason").assign(copy=lambda rows: rows["reason"].str.contains("carried"))
    plot = p9.ggplot(rows, p9.aes("age", "value")) + p9.geom_line(p9.aes(group="id"), colour="grey")
    plot += [p9.geom_point(p9.aes(colour="copy"), wrong), p9.facet_wrap("panel", scales="free", ncol=4)]
    (plot + p9.theme_bw(8)).save(path, width=18, height=14, dpi=100, verbose=False)


def baseline(name):
    spec = importlib.util.spec_from_file_location(name, shared_file(f"baselines/{name}.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def clean(seeds=10):
    shapes, cohort = baseline("shapes"), baseline("cohort")
    cohorts = {
        "simulate cohort": (lambda seed: simulate_cohort(seed=seed), ["bmi"]),
        "simulate register": (lambda seed: simulate_register(1500, seed)[0], ["height", "weight"]),
        "simulate clusters": (lambda seed: simulate_clusters(seed=seed), ["haz"]),
        "the paper's men": (lambda seed: cohort.simulate("male", seed), ["bmi"]),
    }
    for shape in ("none", "none-more-varied", "passing"):
        cohorts[shape] = (lambda seed, shape=shape: shapes.simulate(shape, seed), ["y"])
    for kind in SKEWED:
        cohorts[kind] = (lambda seed, kind=kind: skewed_cohort(kind, seed, 500), ["y"])
        cohorts[f"{kind}, 12 people"] = (lambda seed, kind=kind: skewed_cohort(kind, seed, 12), ["y"])
    rates = []
    for name, (simulate, outcomes) in cohorts.items():
        tables = [simulate(seed) for seed in range(seeds * (6 if "12" in name else 1))]
        reasons = pd.concat(screened(table, Selection(), *outcomes) for table in tables)
        rates.append(2000 * len(reasons) / (rows := sum(map(len, tables))))
        print(f"{name}: {len(reasons)} of {rows:,} rows", reasons.value_counts().to_dict() or "")
    target("most rows excluded in 2,000", max(rates), at_most=1)


def residual_sd(table, selection, column):
    """Of error of measurement: a robust SD about the line through the visits on either side."""
    rows = table.dropna(subset=column).sort_values([selection.id, selection.age])
    before, after = (rows.groupby(selection.id)[[selection.age, column]].shift(by) for by in (1, -1))
    share = (rows[selection.age] - before[selection.age]) / (after[selection.age] - before[selection.age])
    errors = rows[column] - (1 - share) * before[column] - share * after[column]
    return 1.4826 * (errors / np.sqrt(1 + share**2 + (1 - share) ** 2)).abs().median()


def found_in_spoiled(seeds=3):
    shares = []
    for name, (columns, _) in SPOILED.items():
        table, selection = study(name)
        for column, unit in columns.items():
            errors, lost = [], 0
            for seed in range(seeds):
                dirty, faults = spoiled(table, selection, {column: unit}, seed)
                excluded = screened(dirty, selection, column).index
                errors.append(faults.assign(found=faults.index.isin(excluded)))
                lost += len(excluded.difference(faults.index)) / len(table) / seeds
            large = pd.concat(errors).query(f"size > {6 * residual_sd(table, selection, column)}")
            shares.append(100 * large["found"].mean())
            by_kind = large.groupby("kind")["found"].agg(lambda found: f"{found.sum()}/{len(found)}")
            print(f"{name}, {column}: {shares[-1]:.1f}%; {lost:.2%} of other rows go", by_kind.to_dict())
    target("least share of large errors found, %", min(shares), at_least=95)


def movement(fit, table, selection, columns):
    """Between fits of the spoiled table and of its unspoiled rows, in posterior SDs."""
    dirty, faults = spoiled(table, selection, columns, seed=0)
    first, second = (fit(rows).summary.set_index("parameter") for rows in (dirty, dirty.drop(faults.index)))
    moved = ((first["mean"] - second["mean"]).abs() / second["sd"]).dropna()
    print(f"  {len(moved)} estimates; the largest move is {moved.max():.2f}, in {moved.idxmax()}", flush=True)
    return moved.max()


def estimates(names):
    moves = []
    for name in names:
        (table, selection), (columns, group) = study(name), SPOILED[name]
        flags = STUDIES[name][0]
        for column, unit in columns.items():
            print(f"{name}, diverge on {column}")
            options = {"outcome": column, "group": group, "model": "smooth", **flags}
            moves.append(
                movement(lambda rows, o=options: auxo.diverge(rows, **o), table, selection, {column: unit})
            )
        if len(columns) == 2:  # a forecast needs both
            print(f"{name}, forecast fit")
            options = dict(zip(["height", "weight"], columns, strict=True)) | flags
            moves.append(
                movement(lambda rows, o=options: auxo.forecast.fit(rows, **o), table, selection, columns)
            )
    target("largest move, in posterior SDs", max(moves), at_most=0.5)


if __name__ == "__main__":
    parts = {
        "real": lambda: real(next((word for word in sys.argv[1:] if Path(word).is_dir()), None)),
        "clean": clean,
        "spoiled": found_in_spoiled,
        "estimates": lambda: estimates([name for name in SPOILED if name in sys.argv] or SPOILED),
    }
    for part in [part for part in parts if part in sys.argv] or parts:
        parts[part]()
