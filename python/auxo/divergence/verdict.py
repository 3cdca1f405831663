"""Whether the data bear a broken line out, judged by the smooth model, and the answer that follows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auxo.diagnostics import INTERVAL
from auxo.divergence.ages import within
from auxo.divergence.pattern import (
    AGE_COLUMNS,
    APART,
    DIVERGENCE_COLUMNS,
    PARTING,
    Curves,
    gap_table,
    runs_of,
    simultaneous_band,
    table_of,
)
from auxo.divergence.result import CONTRADICTED, Divergence
from auxo.divergence.sensitivity import answer_rows
from auxo.divergence.smooth.estimate import SmoothEstimate

TOLERANCE = 0.25  # of the gap: a smaller step outside the band does not matter, however sure it is
CLEAR_SHARE = 0.8  # of the band's width, inside which rough draws suffice
CURVE, DIFFERENCE = "curve", "difference"
MISS_TYPES = {
    **dict.fromkeys(["group", "quantity"], "str"),
    **dict.fromkeys(["first_age", "last_age", "age", "line", "smooth"], "float"),
}


def find_misses(ages: np.ndarray, line: np.ndarray, smooth: SmoothEstimate, width: float = 1) -> pd.DataFrame:
    """Each stretch of ages where a line's population means, by group and age, leave the smooth model's band.

    `age` is where it does so most. `width` scales the band.
    """
    curves = smooth.curves
    own = np.array([np.interp(curves.ages, ages, means) for means in line])
    misses = _outside([own], curves, width)
    # The smooth model rounds corners, so a line misses only where it also does when rounded in the same way.
    return _outside([own, smooth.estimate_of(ages, line)], curves, width) if len(misses) else misses


def _outside(versions: list[np.ndarray], smooth: Curves, width: float) -> pd.DataFrame:
    rows, lines = [], np.array(versions)
    for index, (group, span) in enumerate(zip(smooth.groups, smooth.spans, strict=True)):
        compared = {CURVE: (within(smooth.ages, span), smooth.draws[:, index], lines[:, index])}
        if index:
            both, difference = (
                within(smooth.ages, span, smooth.spans[0]),
                smooth.draws[:, index] - smooth.draws[:, 0],
            )
            compared[DIFFERENCE] = (both, difference, lines[:, index] - lines[:, 0])
        for quantity, (seen, draws, values) in compared.items():
            at, own, (centre, reach) = smooth.ages[seen], values[0, seen], simultaneous_band(draws[:, seen])
            excess = np.abs(values[:, seen] - centre).min(axis=0) - width * reach - TOLERANCE * smooth.gap
            for run in runs_of(np.sign(own - centre) * (excess > 0)):
                worst = run[excess[run].argmax()]
                found = [group, quantity, at[run[0]], at[run[-1]], at[worst], own[worst], centre[worst]]
                rows.append(dict(zip(MISS_TYPES, found, strict=True)))
    return table_of(rows, MISS_TYPES)


def misses_of(line: Divergence, smooth: SmoothEstimate, width: float = 1) -> pd.DataFrame:
    curves = line.tables["curves"]
    means = curves["population_mean"].to_numpy().reshape(len(line.coding.groups), -1)
    return find_misses(curves["age"].to_numpy()[: means.shape[1]], means, smooth, width)


def is_plainly_borne_out(line: Divergence, rough: SmoothEstimate) -> bool:
    """Whether the line's answer stands with so much to spare that better draws could not change it."""
    own, patterns = line.tables["pattern"], rough.curves.pattern_table()
    return bool(
        not rough.posterior.problems
        and misses_of(line, rough, CLEAR_SHARE).empty
        and own["pattern"].eq(patterns["pattern"]).all()
        and patterns["probability"].eq(1).all()
    )


def checked(line: Divergence, smooth: SmoothEstimate) -> Divergence:
    """The line's result with the claims that stand, and the smooth model's answer in place of the others."""
    curves, own = smooth.curves, line.tables["pattern"]
    misses, patterns = misses_of(line, smooth), curves.pattern_table()
    contradicted = misses["quantity"].eq(DIFFERENCE if line.options.group else CURVE).any()
    # Without the smooth model's own claim, a line's rests on its assumptions, so they must all hold.
    believed = patterns["pattern"].isin([PARTING, APART]) | (misses.empty and _vary_alike(smooth))
    stands = own["pattern"].notna() & believed & (not contradicted)
    own = own.assign(borderline_with=patterns["pattern"].where(patterns["pattern"] != own["pattern"]))
    answers = own.where(stands, patterns, axis=0).astype(patterns.dtypes)
    reported = answers.assign(**dict.fromkeys(AGE_COLUMNS, np.nan)) if contradicted else answers

    def merged(of_line: pd.DataFrame, of_smooth: pd.DataFrame) -> pd.DataFrame:
        standing = own.loc[stands, "group"]
        parts = [of_line[of_line["group"].isin(standing)], of_smooth[~of_smooth["group"].isin(standing)]]
        return pd.concat(parts, ignore_index=True)

    tables = line.tables | {
        "divergence": reported[DIVERGENCE_COLUMNS],
        "pattern": answers,
        "stretches": merged(line.tables["stretches"], curves.stretch_table()),
        "gap": merged(line.tables["gap"], gap_table(reported, curves.gap)),
        "misses": misses,
        "smooth_curves": curves.curve_table(),
        "smooth_difference": curves.difference_table(),
    }
    if (tried := tables.get("sensitivity")) is not None:
        fallen = [row for group in own.loc[~stands, "group"] for row in answer_rows(line.options, group)]
        tables["sensitivity"] = tried[~tried["parameter"].isin(fallen)].reset_index(drop=True)
    problems = [
        f"The smooth model, which checks this one, failed. {text}" for text in smooth.posterior.problems
    ]
    problems = [*([CONTRADICTED] if contradicted else []), *line.problems, *problems]
    return replace(line, info=dict(line.info), tables=tables, problems=problems, notes=list(line.notes))


def _vary_alike(smooth: SmoothEstimate) -> bool:
    """Whether every group may have the reference's spread and noise, as the broken lines assume."""
    parameters = smooth.parameters
    ratios = np.hstack([parameters["log_sd_ratio"], parameters["log_sigma_ratio"]])
    lower, upper = np.quantile(ratios, INTERVAL, axis=0)
    return bool(((lower < 0) & (upper > 0)).all())
