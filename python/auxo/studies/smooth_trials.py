"""Ranks for the smooth model: draw parameters from fixed priors, simulate a cohort, and fit it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft, interpolate, special

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Draws, Point, stack
from auxo.cmdstan.run import Model
from auxo.divergence.coding import read_visits
from auxo.divergence.options import SMOOTH, Options
from auxo.divergence.quadrature import WITH_TOTAL
from auxo.divergence.smooth.estimate import pilot_smooth
from auxo.divergence.smooth.model import PROGRAM, SmoothModel, pose_smooth
from auxo.studies.divergence_trials import blank_cohort
from auxo.studies.ranks import rank_rows, thinned
from auxo.studies.replicates import Outcome, fit_seed
from auxo.visits import Selection

PRIORS: dict[str, Any] = {
    "level": (20, 3),
    "level_diff": 2,
    "bend": 10,
    "bend_diff": 4,
    "sd_person": 2,
    "sd_noise": 0.7,
    "ratio": 0.3,
    "effect": 0.7,
    "covariate": 1,
}


@dataclass(frozen=True)
class SmoothRanks:
    program: str = PROGRAM
    noise_factor: float = 1.0

    @property
    def programs(self) -> list[str]:
        return [PROGRAM]

    def run(self, rng: np.random.Generator) -> Outcome:
        terms: dict[str, Any] = {
            "group": "group",
            "reference": "control",
            "cohort": "cohort",
            "time_varying": "x",
        }
        options = Options("outcome", model=SMOOTH, prior=PRIORS, seed=fit_seed(rng), **terms)
        table = blank_cohort(options, rng)
        blank = _pose(table, options)
        truth = _draw_parameters(blank.stan_data(), rng)
        outcome, x = _measure(blank.stan_data(), truth, self.noise_factor, rng)
        model = _pose(table.assign(outcome=outcome, x=np.where(table["x"].isna(), np.nan, x)), options)
        fitted = pilot_smooth(model).sampled()
        # Without a pilot, the scores are the coefficients over their prior SDs.
        with Model(build(PROGRAM)[0], model.stan_data() | WITH_TOTAL) as program:
            true = stack([truth]) | program.generate(stack([truth]))
        true, drawn = (
            _unskewed(model.named(draws)) | {"log_likelihood": draws["log_lik"][:, 0]}
            for draws in (true, thinned(fitted.posterior.pooled))
        )
        return Outcome(rank_rows(true, drawn), fitted.posterior.problems)


def _unskewed(named: Draws) -> Draws:
    """Logs leave the ranks as they are, and give a log-normal a mean and an SD that mean something."""
    logs = {name: np.log(values) for name, values in named.items() if name.startswith(("bend", "rate"))}
    others = {name: values for name, values in named.items() if name not in logs}
    return others | {f"log_{name}": values for name, values in logs.items()}


def _pose(table: pd.DataFrame, options: Options) -> SmoothModel:
    """A scale learned from the simulated covariate would make the priors depend on the data."""
    model = pose_smooth(read_visits(table, Selection(keep_suspect=True), options), options)
    unscaled = {name: [0.0, 1.0] for name in model.coding.scaling}
    return replace(model, coding=replace(model.coding, scaling=unscaled))


def _draw_parameters(data: dict[str, Any], rng: np.random.Generator) -> Point:
    def walk(median: float) -> np.ndarray:
        path = rng.normal(0, 0.5, data["J"]).cumsum()
        return rng.normal(np.log(median), 1) + path - path.mean()

    return {
        "log_sd": walk(PRIORS["sd_person"]),
        "log_sigma": walk(PRIORS["sd_noise"]),
        "log_sd_ratio": rng.normal(0, PRIORS["ratio"], 1),
        "log_sigma_ratio": rng.normal(0, PRIORS["ratio"], 1),
        "logit_lasting": np.array(rng.normal(0, data["prior_lasting_sd"])),
        "log_rate": np.array(rng.normal(np.log(data["prior_rate"][0]), data["prior_rate"][1])),
        "log_bend": rng.normal(np.log(data["prior_bend"]), 1.5),
        "covariate_mean": rng.normal(0, PRIORS["covariate"], (data["M"], 1)),
        "log_covariate_sd": np.log(np.abs(rng.normal(0, PRIORS["covariate"], 1))),
        "score": rng.normal(size=sum(data["terms"]) + 1),
    }


def _measure(
    data: dict[str, Any], truth: Point, noise_factor: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The outcome and the covariate. The blank cohort's rows are in the model's order already."""
    clock, person, is_case = data["clock"], data["person"] - 1, data["group"] == 2
    x = rng.normal(
        data["covariate_design"] @ truth["covariate_mean"][:, 0], np.exp(truth["log_covariate_sd"][0])
    )
    *scores, (effect,) = np.split(truth["score"], np.cumsum(data["terms"]))
    outcome = data["prior_mean"] + PRIORS["effect"] * effect * x
    for d, (level, rise, *waves) in enumerate(scores):
        bends = np.exp(truth["log_bend"][data["smoothness"][d] - 1]) * _bent(clock, waves, data["K"])
        curve = data["prior_level_sd"][d] * (level + 2 * rise * (clock - 0.5)) + bends
        outcome += data["design"][person, d] * curve

    knots, lasting = np.linspace(0, 1, data["J"]), special.expit(truth["logit_lasting"])
    sd, sigma = (
        np.exp(np.interp(clock, knots, truth[name]) + truth[f"{name}_ratio"] * is_case)
        for name in ("log_sd", "log_sigma")
    )
    for own in np.split(np.arange(len(clock)), np.flatnonzero(np.diff(person)) + 1):
        apart = np.exp(truth["log_rate"]) * np.abs(np.subtract.outer(clock[own], clock[own]))
        correlation = lasting + (1 - lasting) * (1 + apart) * np.exp(-apart)
        outcome[own] += sd[own] * rng.multivariate_normal(np.zeros(len(own)), correlation, method="eigh")
    return outcome + noise_factor * sigma * rng.normal(size=len(clock)), x


def _bent(clock: np.ndarray, waves: list[float], splines: int) -> np.ndarray:
    second_differences = fft.idct(waves, n=splines - 2, norm="ortho") / (splines - 3) ** 1.5
    coefficients = np.linalg.lstsq(np.diff(np.eye(splines), 2, axis=0), second_differences)[0]
    return interpolate.BSpline(np.arange(-3, splines + 1) / (splines - 3), coefficients, 3)(clock)
