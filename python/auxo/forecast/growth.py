"""The fitted population by age, and how it compares with the rows that it was fitted to."""

import numpy as np
import pandas as pd

from auxo.diagnostics import CENTILES
from auxo.forecast.ages import years_at
from auxo.forecast.design import Design
from auxo.forecast.engine import Engine
from auxo.forecast.measurements import OUTCOMES, Children
from auxo.output.disclosure import MIN_PEOPLE
from auxo.thinning import evenly_spaced
from auxo.typical import clock
from auxo.units import bmi_of

GRID_STEP = 0.25  # years
POINTS_PER_YEAR = 60
DRAWS = 100


def population_tables(engine: Engine, design: Design) -> dict[str, pd.DataFrame]:
    """`growth`: the distribution at exact ages. `fitted`: the paper's Table 2, by year of age."""
    children, per_year = design.children, design.visits.selection.units_per_year
    grid = np.concatenate([_grid(*span) for span in design.info["spans"]])
    rows = pd.DataFrame(children.visits, columns=["years", "height", "weight"])
    rows = rows.assign(bmi=bmi_of(rows["height"], rows["weight"]), year=rows["years"].astype(int))
    rows["child"] = children.visit_child
    # Evenly spaced rows stand for a year's mix of covariates and exact ages.
    order = np.lexsort([rows["years"], *children.covariates[children.visit_child].T, rows["year"]])
    stand_ins = np.concatenate(
        [
            own[evenly_spaced(len(own), POINTS_PER_YEAR, repeat=True)]
            for own in np.split(order, np.flatnonzero(np.diff(rows["year"].to_numpy()[order])) + 1)
        ]
    )
    years = np.append(grid, children.visits[stand_ins, 0])
    average = np.zeros((len(grid), children.covariates.shape[1]))
    covariates = np.vstack([average, children.covariates[children.visit_child[stand_ins]]])
    predictive = engine.predictive(Children.without_history(years, covariates), engine.spread_draws(DRAWS))
    on_grid = np.arange(len(years)) < len(grid)

    growth, fitted = [], []
    for outcome in OUTCOMES:
        mean, variance = predictive.moments(outcome)
        centiles = predictive.take(on_grid).quantiles(outcome, list(CENTILES.values()))
        moments = {"mean": mean[on_grid], "sd": np.sqrt(variance[on_grid])}
        growth.append(
            pd.DataFrame(
                {
                    "outcome": outcome,
                    "age": grid * per_year,
                    **moments,
                    **dict(zip(CENTILES, centiles, strict=True)),
                }
            )
        )
        means, variances = (values[~on_grid].reshape(-1, POINTS_PER_YEAR) for values in (mean, variance))
        seen = rows.groupby("year")[outcome].agg(["count", "mean", "std"])
        fitted.append(
            pd.DataFrame(
                {
                    "outcome": outcome,
                    "age": seen.index * per_year,
                    "n": seen["count"],
                    "people": rows["child"].where(rows[outcome].notna()).groupby(rows["year"]).nunique(),
                    "observed_mean": seen["mean"],
                    "model_mean": means.mean(axis=1),
                    "observed_sd": seen["std"],
                    "model_sd": np.sqrt(variances.mean(axis=1) + means.var(axis=1)),
                }
            )
        )
    reported = pd.concat([rows[rows["n"] >= MIN_PEOPLE] for rows in fitted], ignore_index=True)
    return {"growth": pd.concat(growth, ignore_index=True), "fitted": reported}


def _grid(first: float, last: float) -> np.ndarray:
    """Quarter years, finer in infancy. The end falls just short, since the next band may start there."""
    quarters = np.arange(np.ceil(first / GRID_STEP), last / GRID_STEP) * GRID_STEP
    infancy = years_at(np.arange(float(clock(first)), float(clock(min(last, 1))), 0.5)[1:]).round(3)
    return np.unique(np.concatenate([[first, max(first, last - 1e-3)], quarters, infancy]))
