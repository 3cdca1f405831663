"""The inputs of forecast_continuous.stan: knots, priors, starting values, and which children to fit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from math import log
from typing import Any

import numpy as np

from auxo.cmdstan.draws import Draws, Point
from auxo.errors import InputError
from auxo.forecast.ages import years_at
from auxo.forecast.covariates import Covariate, learn_covariates
from auxo.forecast.design import FEWEST_REVISITED, Design
from auxo.forecast.measurements import SIZES, Children, Measures, check_visit_counts
from auxo.output.disclosure import rounded_range
from auxo.typical import clock
from auxo.visits import Visits

# On the growth clock: the spacing of each set of knots, and how far past the data forecasts may go.
CURVE_SPACING, TREND_SPACING = 1.5, 3.0
CHILD_SPACINGS = (0.6, 1.0)  # as close as the visits, within these limits
MARGIN = 0.5
HEIGHT_POWER = 2  # the skew is BMI's: on weight itself it misses the heaviest children
MAX_VISITS = 15_000
FEWEST_PER_GROUP = 100
MOST_CODES = 6

type Numbers = Sequence[Any]


@dataclass(frozen=True)
class ContinuousPriors:
    """Normal priors, for height and then weight.

    Two numbers are a mean and an SD. Three describe a function of age: the mean and SD of its average, and
    the SD of a step between knots. A mean curve has five: two for its average, then three for its steps.
    """

    curve: Numbers = ((4.8, 1, 0.05, 0.1, 0.03), (3.2, 2, 0.15, 0.3, 0.1))
    effect: Numbers = ((0, 0.05, 0.015), (0, 0.15, 0.04))
    start: Numbers = ((log(0.045), 0.5), (log(0.15), 0.5), (0.8, 0.5))
    pull: Numbers = (((0, 0.15, 0.1), (0, 0.04, 0.025)), ((0, 0.4, 0.2), (0, 0.15, 0.07)))
    momentum: Numbers = ((0.4, 0.35), (0.25, 0.35))
    log_shock_sd: Numbers = ((log(0.009), 0.7, 0.35), (log(0.045), 0.7, 0.35))
    shock_link: Numbers = (0.4, 0.4, 0.2)
    # Smaller steps would split the posterior in two where the precision of measurement changes with age.
    log_noise_sd: Numbers = ((log(0.004), 0.5, 0.6), (log(0.02), 0.5, 0.6))
    skew: Numbers = (0.15, 0.25, 0.1)


def design_continuous(
    visits: Visits,
    measures: Measures,
    covariate_names: Sequence[str] = (),
    priors: ContinuousPriors | None = None,
    max_visits: int = MAX_VISITS,
    seed: int = 1,
) -> Design:
    visits = visits.of_people_with(covariate_names)
    rows = measures.rows(visits)
    check_visit_counts(rows["id"], visits.source)
    for size in SIZES:
        ages = rows["years"].where(rows[size].notna()).groupby(visits.person)
        if (revisited := int((ages.max() > ages.min()).sum())) < FEWEST_REVISITED:
            raise InputError(
                f"{visits.source} has {revisited} children with a {size} at two ages or more. "
                f"Learning how a child grows takes at least {FEWEST_REVISITED}."
            )
    covariates, columns = learn_covariates(visits, covariate_names)
    everyone = Children.of(rows, columns)
    children = everyone.take(sample_children(everyone, max_visits, seed))
    notes = [
        f"The parameters come from a random sample of {len(children):,} of the {len(everyone):,} children "
        "(--max-visits sets its size). Forecasts use every row of every child."
    ] * (len(children) < len(everyone))
    notes += [
        f"{covariate.name} is taken as a number. If its few values are codes for groups, give it as --factor."
        for covariate in covariates
        if not covariate.levels and visits.columns[covariate.name].nunique() <= MOST_CODES
    ]

    span = list(rounded_range(rows["years"]))
    reach = np.maximum(years_at(clock(span) + np.array([-MARGIN, MARGIN])), 0).round(6)
    priors = priors or ContinuousPriors()
    settings = {
        "P": columns.shape[1],
        "height_power": HEIGHT_POWER,
        **_knots(reach, everyone),
        **{f"{name}_prior": np.array(prior).tolist() for name, prior in asdict(priors).items()},
    }
    monitor = partial(_monitor, settings, covariates, visits.selection.units_per_year)
    info = {
        "spans": [span],
        "reach": [reach.tolist()],
        "covariates": [asdict(covariate) for covariate in covariates],
    }
    return Design(visits, rows, children, settings, _start(children, settings), monitor, info, notes)


def sample_children(children: Children, max_visits: int, seed: int) -> np.ndarray:
    """A mask of random children with about this many visits. Rare ages and factor levels come first.

    The choice never looks at a height or a weight, so it biases nothing.
    """
    if len(children.visits) <= max_visits:
        return np.ones(len(children), dtype=bool)
    order = np.random.default_rng(seed).permutation(len(children))
    years = children.visits[:, 0].astype(int)
    groups = [
        np.bincount(children.visit_child[years == year], minlength=len(children)) > 0
        for year in np.unique(years)
    ]
    is_level = [column == column.max() for column in children.covariates.T]
    groups += [*is_level, ~np.any(is_level, axis=0)] if is_level else []
    rank = np.full(len(children), FEWEST_PER_GROUP)
    for group in groups:
        members = order[group[order]][:FEWEST_PER_GROUP]
        rank[members] = np.minimum(rank[members], np.arange(len(members)))
    order = order[np.argsort(rank[order], kind="stable")]
    chosen = np.zeros(len(children), dtype=bool)
    chosen[order] = np.bincount(children.visit_child)[order].cumsum() <= max_visits
    return chosen


def _knots(reach: np.ndarray, children: Children) -> dict[str, Any]:
    gaps = np.diff(clock(children.visits[:, 0]))[np.diff(children.visit_child) == 0]
    child_spacing = np.clip(np.quantile(gaps[gaps > 0], 0.25), *CHILD_SPACINGS)
    first, last = clock(reach) + np.array([-1e-6, 1e-6])

    def spaced(spacing: float, fewest: int, beyond: int = 0) -> list[float]:
        steps = max(fewest, round((last - first) / spacing))
        return years_at(first + (last - first) / steps * np.arange(-beyond, steps + beyond + 1)).tolist()

    curve, child, trend = (
        spaced(CURVE_SPACING, 3, beyond=3),
        spaced(child_spacing, 2),
        spaced(TREND_SPACING, 1),
    )
    counts = {"J": len(curve) - 4, "K": len(child), "R": len(trend)}
    return counts | {"curve_knots": curve, "child_knots": child, "trend_knots": trend}


def _spline_basis(years: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    from scipy.interpolate import BSpline

    return BSpline.design_matrix(years, settings["curve_knots"], 3).toarray()


def _start(children: Children, settings: dict[str, Any]) -> Point:
    """Mean curves by penalised least squares, and the prior means for the rest."""
    count, nodes = settings["J"], np.ones(settings["R"])
    basis, bending = _spline_basis(children.visits[:, 0], settings), np.diff(np.eye(count), 2, axis=0)
    curve = np.zeros((count * (1 + settings["P"]), 2))
    for column, values in enumerate(children.visits[:, 1:].T):
        seen = ~np.isnan(values)
        logs = np.append(np.log(values[seen]), np.zeros(len(bending)))
        curve[:count, column] = np.linalg.lstsq(np.vstack([basis[seen], bending]), logs)[0]

    def level(name: str) -> np.ndarray:
        return np.array(settings[f"{name}_prior"])[..., :1] * nodes

    return {
        "curve": curve,
        "start": np.array(settings["start_prior"])[:, 0],
        "momentum": np.array(settings["momentum_prior"])[:, 0],
        "pull": level("pull"),
        "log_shock_sd": level("log_shock_sd").T,
        "shock_link": level("shock_link"),
        "log_noise_sd": level("log_noise_sd").T,
        "skew": level("skew"),
    }


def _monitor(
    settings: dict[str, Any], covariates: list[Covariate], units_per_year: float, draws: Draws
) -> dict[str, np.ndarray]:
    """Every function of age at its knots, on the scale that is easiest to read."""
    named: dict[str, np.ndarray] = {}

    def add(name: str, knots: Sequence[float], values: np.ndarray, label: str = "") -> None:
        for at, years in enumerate(knots):
            named[f"{name}[{label}age={max(years, 0) * units_per_year:.4g}]"] = values[..., at]

    inner, trend = settings["curve_knots"][3:-3], settings["trend_knots"]
    blocks = draws["curve"].reshape(*draws["curve"].shape[:2], -1, settings["J"], 2)
    curves = np.einsum("aj,cdpjk->kpcda", _spline_basis(np.array(inner), settings), blocks)
    effects = [(label, covariate.scale) for covariate in covariates for label in covariate.labels]
    for k, size in enumerate(SIZES):
        add(f"median_{size}", inner, np.exp(curves[k, 0]))
        for (label, scale), curve in zip(effects, curves[k, 1:], strict=True):
            add(f"effect_log_{size}", inner, curve / scale, f"{label};")
    for k, size in enumerate(SIZES):
        named[f"start_sd_{size}"] = np.exp(draws["start"][..., k])
        named[f"momentum_{size}"] = np.tanh(draws["momentum"][..., k])
        add(f"shock_sd_{size}", trend, np.exp(draws["log_shock_sd"][..., k]))
        add(f"noise_sd_{size}", trend, np.exp(draws["log_noise_sd"][..., k]))
        for other, cause in enumerate(SIZES):
            add(f"pull_{cause}_on_{size}", trend, draws["pull"][:, :, k, other])
    named["start_correlation"] = np.tanh(draws["start"][..., 2])
    add("shock_correlation", trend, np.tanh(draws["shock_link"]))
    add("skew", trend, draws["skew"])
    return named
