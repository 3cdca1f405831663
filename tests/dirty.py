"""Cohorts that are clean but awkward, and the ways in which real records get spoiled."""

import numpy as np
import pandas as pd

# From a person's normal score, their age and a random generator.
SKEWED = {
    "lognormal": lambda z, age, _: np.exp(1 + 0.03 * age + z).round(2),
    "heavy tails": lambda z, age, rng: (20 + 0.5 * age + 2 * z + 0.5 * rng.standard_t(3, len(z))).round(1),
    "skewed BMI": lambda z, age, _: ((15 + 0.4 * age) * (1 - 0.22 * z.clip(max=3.8)) ** -0.5).round(1),
    "skewed change": lambda z, age, _: (np.exp(0.8 * z) * age - 8).round(1),
    "near zero": lambda z, age, _: (3 + 0.2 * age + 2 * z).round(2),
    "counts": lambda z, age, rng: rng.poisson(np.exp(1.5 + 0.05 * age + 0.8 * z)),
    "mostly zero": lambda z, age, rng: (np.exp(3 + 0.6 * z) * (rng.random(len(z)) < 0.4)).round(1),
    "ceiling": lambda z, age, _: (30 + 5 * age + 12 * z).round().clip(0, 100),
    "percentile": lambda z, age, _: (100 / (1 + np.exp(-2.5 * z))).round().clip(1, 99),
    "coarse BMI": lambda z, age, _: (14 + 0.5 * age + 1.5 * z).round(),
    "whole centimetres": lambda z, age, _: (80 + 5.5 * age + 3 * z).round(),
}


def skewed_cohort(kind, seed, people=150, visits=8):
    rng = np.random.default_rng(seed)
    person, visit = np.indices((people, visits)).reshape(2, -1)
    age = (2 + 1.5 * visit + rng.uniform(0, 1, len(person))).round(2)
    z = 0.85 * rng.normal(size=people)[person] + 0.5 * rng.normal(size=len(person))
    return pd.DataFrame({"id": person, "age": age, "y": SKEWED[kind](z, age, rng)})


def spoiled(table, selection, units, seed, share=0.01):
    """The table with this share of rows spoiled in each way, and each spoiled row's kind and size of error.

    `units` has the columns to spoil, each with the factor of its other unit.
    """
    rng, who, when = np.random.default_rng(seed), selection.id, selection.age
    table = table.dropna(subset=list(units)).sort_values([who, when], ignore_index=True)
    table = table.astype({who: str, when: float})
    dirty, count, columns = table.copy(), round(share * len(table)), list(units)
    later = np.flatnonzero(table[who] == table[who].shift())
    copied = rng.choice(later, count, replace=False)
    others = rng.permutation(np.setdiff1d(table.index, [*copied, *(copied - 1)]))
    coded, slipped, converted, coded_age, repeated = others[: 5 * count].reshape(5, -1)
    dirty.loc[copied, columns] = np.nan
    dirty[columns] = dirty[columns].ffill()
    for turn, (column, unit) in enumerate(units.items()):
        own = slice(turn, None, len(units))
        dirty.loc[coded[own], column] = rng.choice([-99, -9, 0, 99, 999], len(coded[own]))
        dirty.loc[slipped[own], column] *= rng.choice([0.1, 10], len(slipped[own]))
        dirty.loc[converted[own], column] = (table.loc[converted[own], column] * unit).round(1)
    dirty.loc[coded_age, when] = rng.choice([-99, 999], count)
    summaries = table[[when, *columns]].agg(["mean", "std"]).assign(**{who: ["Mean", "SD"]})
    dirty = pd.concat([dirty, table.loc[repeated], summaries], ignore_index=True)
    dirty = dirty.astype(dict.fromkeys(table.select_dtypes(int).columns, "Int64"))

    sizes = (dirty[columns] - table[columns]).abs().max(axis=1)
    kinds = {"copy": copied, "code": coded, "slip": slipped, "unit": converted}
    faults = [pd.DataFrame({"kind": kind, "size": sizes[rows]}) for kind, rows in kinds.items()]
    added = {"age": coded_age, "repeat": len(table) + np.arange(count), "summary": dirty.index[-2:]}
    faults += [pd.DataFrame({"kind": kind, "size": np.inf}, rows) for kind, rows in added.items()]
    return dirty, pd.concat(faults)
