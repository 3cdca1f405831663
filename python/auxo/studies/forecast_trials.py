"""Ranks for the forecast programs: draw parameters from fixed priors, simulate a register, and fit it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.stats import wishart

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Point, parameters_of
from auxo.cmdstan.run import Model
from auxo.forecast.banded import BandedPriors, band_of, design_banded
from auxo.forecast.continuous import ContinuousPriors, design_continuous
from auxo.forecast.design import Design
from auxo.forecast.measurements import SIZES, Measures
from auxo.forecast.posterior import sample_posterior
from auxo.sampling.posterior import Budget
from auxo.studies.ranks import log_likelihood_row, rank_rows, thinned
from auxo.studies.replicates import Outcome, fit_seed
from auxo.tables import read_table
from auxo.visits import Selection

BANDED, CONTINUOUS = "forecast_banded", "forecast_continuous"
CHILDREN = {BANDED: 200, CONTINUOUS: 40}
YEARS_OF_AGE = {BANDED: np.arange(2, 10), CONTINUOUS: np.arange(6, 10)}
ATTENDANCE, UNWEIGHED = 0.9, 0.05
BANDS = ((2, 5), (6, 9))
BANDED_PRIORS = BandedPriors(
    mean_centre=((4.47, 2.55, 0.075, 0.14), (4.76, 3.07, 0.05, 0.11)),
    mean_sd=(0.05, 0.1, 0.01, 0.02),
    spread_scale=(0.04, 0.12, 0.02, 0.05),
    correlation_shape=4,
    noise_shape=10,
    noise_scale=(10 * 0.002**2, 10 * 0.006**2),
)
BEND_WIDTH = 0.2  # of the skew in log BMI


@dataclass(frozen=True)
class ForecastRanks:
    program: str
    noise_factor: float = 1.0

    @property
    def programs(self) -> list[str]:
        return [self.program]

    def run(self, rng: np.random.Generator) -> Outcome:
        table = self._blank_register(rng)
        simulate = _simulate_banded if self.program == BANDED else _simulate_continuous
        truth, logs = simulate(table, self._design(table), self.noise_factor, rng)
        table[SIZES] *= np.exp(logs)
        design = self._design(table)
        data = design.children.stan_data() | design.settings | {"use_likelihood": 1}
        with Model(build(self.program)[0], data, fit_seed(rng)) as model:
            posterior, _ = sample_posterior(model, design, Budget(), rng)
            truth = {name: truth[name] for name in design.start}
            draws = parameters_of(thinned(posterior.pooled), truth)
            rows = rank_rows(
                design.monitor({name: value[None, None] for name, value in truth.items()}),
                design.monitor({name: values[None] for name, values in draws.items()}),
            )
            rows += log_likelihood_row(model, truth, draws, {"save_log_lik": 1})
        return Outcome(rows, posterior.problems)

    def _blank_register(self, rng: np.random.Generator) -> pd.DataFrame:
        """Visits at uneven ages, so that pooling matters, with 1 for each measurement to be made."""
        years = YEARS_OF_AGE[self.program]
        child, year = np.nonzero(rng.random((CHILDREN[self.program], len(years))) < ATTENDANCE)
        child = np.unique(child, return_inverse=True)[1]
        return pd.DataFrame(
            {
                "id": [f"{number:03}" for number in child],
                "child": child,
                "age": years[year] + rng.choice([0, 0.05, 0.1], len(year)),
                "sex": np.where(child % 2, "male", "female"),
                "height": 1.0,
                "weight": np.where(rng.random(len(year)) < UNWEIGHED, np.nan, 1.0),
            }
        )

    def _design(self, table: pd.DataFrame) -> Design:
        measures = Measures(keep_suspect=True)  # the priors allow children that nature does not
        visits = measures.load(read_table(table, ["id", "age", *SIZES, "sex"]), Selection(), labels=["sex"])
        if self.program == BANDED:
            return design_banded(visits, measures, BANDS, BANDED_PRIORS)
        return design_continuous(visits, measures, ["sex"], ContinuousPriors())


def _simulate_banded(
    table: pd.DataFrame, blank: Design, noise_factor: float, rng: np.random.Generator
) -> tuple[Point, np.ndarray]:
    priors, bands, child = BANDED_PRIORS, len(BANDS), table["child"].to_numpy()
    truth = {
        "mean_effects": rng.normal(np.array(priors.mean_centre), priors.mean_sd),
        "spread": np.abs(rng.standard_cauchy((bands, 4))) * priors.spread_scale,
        "correlation": np.array([lkj_correlation(4, priors.correlation_shape, rng) for _ in BANDS]),
        "noise": np.array(priors.noise_scale) / rng.gamma(priors.noise_shape, size=(bands, 2)),
    }
    band = band_of(table["age"], BANDS)
    scores = np.linalg.cholesky(truth["correlation"]) @ rng.normal(size=(bands, 4, child.max() + 1))
    effects = truth["mean_effects"][band] + truth["spread"][band] * scores[band, :, child]
    time = table["age"].to_numpy() - np.array(BANDS)[band, 0]
    line = effects[:, :2] + effects[:, 2:] * time[:, None]
    return truth, rng.normal(line, noise_factor * np.sqrt(truth["noise"][band]))


def lkj_correlation(size: int, shape: float, rng: np.random.Generator) -> np.ndarray:
    """The correlation matrix of a Wishart matrix with these degrees of freedom is LKJ."""
    scatter = wishart.rvs(2 * shape + size - 1, np.eye(size), random_state=rng)
    return scatter / np.sqrt(np.outer(np.diag(scatter), np.diag(scatter)))


def _simulate_continuous(
    table: pd.DataFrame, blank: Design, noise_factor: float, rng: np.random.Generator
) -> tuple[Point, np.ndarray]:
    settings, age, child = blank.settings, table["age"].to_numpy(), table["child"].to_numpy()
    truth = _draw_continuous(settings, rng)
    basis = BSpline.design_matrix(age, settings["curve_knots"], 3).toarray()
    design = np.hstack([basis, *(basis * column[child, None] for column in blank.children.covariates.T)])
    at_knots = _draw_deviations(truth, settings, child.max() + 1, rng)
    deviation = np.einsum("nk,kni->ni", _hats(age, settings["child_knots"]), at_knots[:, child])
    trend = _hats(age, settings["trend_knots"])
    deviation += noise_factor * rng.normal(0, np.sqrt(trend @ np.exp(2 * truth["log_noise_sd"])))
    plain, skew = deviation[:, 1] - settings["height_power"] * deviation[:, 0], trend @ truth["skew"]
    deviation[:, 1] += (np.hypot(1, skew) - 1) * plain + skew * (np.hypot(BEND_WIDTH, plain) - BEND_WIDTH)
    return truth, design @ truth["curve"] + deviation


def _draw_continuous(settings: dict[str, Any], rng: np.random.Generator) -> Point:
    def walk(prior: np.ndarray, length: int) -> np.ndarray:
        """The mean and SD of its average, then the SD of its steps or the prior of their own walk."""
        steps = rng.normal(0, prior[2], length - 1) if len(prior) == 3 else walk(prior[2:], length - 1)
        path = np.append(0, steps.cumsum())
        return path - path.mean() + rng.normal(prior[0], prior[1])

    def walks(name: str, length: int = settings["R"]) -> np.ndarray:
        return np.apply_along_axis(walk, -1, settings[f"{name}_prior"], length)

    curves = [walks(name, settings["J"]).T for name in ["curve", *["effect"] * settings["P"]]]
    return (
        {"curve": np.vstack(curves)}
        | {name: rng.normal(*np.transpose(settings[f"{name}_prior"])) for name in ("start", "momentum")}
        | {name: walks(name) for name in ("pull", "shock_link", "skew")}
        | {name: walks(name).T for name in ("log_shock_sd", "log_noise_sd")}
    )


def _draw_deviations(
    truth: Point, settings: dict[str, Any], children: int, rng: np.random.Generator
) -> np.ndarray:
    """Knot by child by height and weight, one step at a time."""

    def pairs(log_sds: np.ndarray, link: float) -> np.ndarray:
        first, own = rng.normal(size=(2, children))
        return np.exp(log_sds) * np.column_stack([first, np.tanh(link) * first + own / np.cosh(link)])

    knots = np.array(settings["child_knots"])
    trends = _hats((knots[1:] + knots[:-1]) / 2, settings["trend_knots"])
    path = [pairs(truth["start"][:2], truth["start"][2])]
    step, kept = np.zeros((children, 2)), np.zeros(2)
    for trend in trends:
        shock = pairs(trend @ truth["log_shock_sd"], trend @ truth["shock_link"])
        step = (
            kept * step + (1 - kept) * (path[-1] @ (truth["pull"] @ trend).T) + np.sqrt(1 - kept**2) * shock
        )
        path.append(path[-1] + step)
        kept = np.tanh(truth["momentum"])
    return np.array(path)


def _hats(ages: np.ndarray, knots: list[float]) -> np.ndarray:
    """The weights of linear interpolation between the knots, one row for each age."""
    return np.column_stack([np.interp(ages, knots, unit) for unit in np.eye(len(knots))])
