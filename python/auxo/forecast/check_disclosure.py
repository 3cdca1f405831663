"""Which rows of a check would show a child, directly or as the difference between two others."""

import numpy as np
import pandas as pd

from auxo.forecast.measurements import OUTCOMES
from auxo.forecast.scores import ALL_AGES, year_label
from auxo.output.disclosure import Rule, behind_statistic
from auxo.result import Masks

type Members = dict[str, set[str]]


def withheld_rows(
    tables: dict[str, pd.DataFrame], targets: pd.DataFrame, per_year: float, rule: Rule
) -> Masks:
    """`targets` is people/predictions.csv."""
    years = (targets["age"] / per_year).astype(int)
    targets = targets.assign(year=years.map({year: year_label(year, per_year) for year in years.unique()}))
    measured = {outcome: targets[targets[f"observed_{outcome}"].notna()] for outcome in OUTCOMES}
    people = {
        (outcome, method, age): count
        for outcome, rows in measured.items()
        for method, counts in people_behind(rows, rule).items()
        for age, count in counts.items()
    }

    def behind(table: pd.DataFrame, method: pd.Series | str = "P") -> pd.Series:
        keys = table.assign(method=method)[["outcome", "method", "age"]].itertuples(index=False, name=None)
        return pd.Series([people[key] for key in keys], table.index, float)

    scores, distributions, distances = (tables[name] for name in ("scores", "distributions", "distances"))
    shares = distributions["statistic"].map(lambda name: behind_statistic(name, 1))
    outcomes = distances["distance"].str.removeprefix("wasserstein_")
    distances = distances.assign(outcome=outcomes.where(outcomes.isin(OUTCOMES), "bmi"))
    # Only the Euclidean distance is a sum over children, of which those with a history are a part.
    summed = distances["distance"].eq("euclidean").map({True: "C", False: "P"})
    masks: Masks = {
        "scores": rule.too_few(behind(scores, scores["method"])),
        "distributions": rule.too_few(behind(distributions) * shares),
        "flags": rule.too_few(behind_statistic("median", behind(tables["flags"]))),
        "distances": rule.too_few(behind(distances, summed.where(distances["group"] == "target", "I"))),
        "histories": tables["histories"]["age"].isin(rule.covering(_members(targets))),
        "joint_densities": rule.too_few(behind(tables["joint_densities"].assign(outcome="bmi"))),
    }
    densities = tables["densities"]
    return masks | {"densities": rule.too_few(behind(densities)) | _tails(densities, measured, rule)}


def _members(rows: pd.DataFrame) -> Members:
    return {str(year): set(ids) for year, ids in rows.groupby("year")["id"]}


def people_behind(rows: pd.DataFrame, rule: Rule) -> dict[str, dict[str, int]]:
    """By method and age, the children behind a figure, or 1 where it must go for the sake of others.

    All ages less the years shown leaves the years withheld, and Pred-C less Pred-I leaves those without a
    history. So each method withholds the years of the one before, and enough more.
    """
    everyone = _members(rows)
    known, new = (_members(rows[rows["method"] == method]) for method in "IP")
    hidden: set[str] = set()
    found = {}
    for method, own, parts in [
        ("P", everyone, [everyone]),
        ("I", known, [known]),
        ("C", everyone, [known, new]),
    ]:
        for part in [*parts, *parts]:  # years withheld for one part may hold a few of the other
            hidden = rule.covering(part, hidden)
        found[method] = {year: 1 if year in hidden else len(ids) for year, ids in own.items()}
        is_small = any(rule.too_few(len(set().union(*part.values()))) for part in parts)
        found[method][ALL_AGES] = 1 if is_small else len(set().union(*own.values()))
    return found


def _tails(densities: pd.DataFrame, measured: dict[str, pd.DataFrame], rule: Rule) -> pd.Series:
    """Out where only a child or two is left, an observed density is a bump around their values."""
    hidden = pd.Series(False, densities.index)
    for (outcome, age), curve in densities[densities["source"] == "Observed"].groupby(["outcome", "age"]):
        rows = measured[str(outcome)]
        own = rows[rows["year"] == age].groupby("id")[f"observed_{outcome}"]
        depth = min(int(np.ceil(rule.min_people / 2)), own.ngroups)
        low, high = own.min().nsmallest(depth).max(), own.max().nlargest(depth).min()
        hidden[curve.index] = ~curve["value"].between(low, high)
    return hidden
