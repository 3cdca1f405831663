"""The smooth model's description: its program, data, priors and starts, and the names of its parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auxo.cmdstan.draws import Draws, Point
from auxo.display import plain
from auxo.divergence import inputs
from auxo.divergence.ages import Span, observed_spans, round_ages, sd_at_one_age
from auxo.divergence.checks import check_visits
from auxo.divergence.coding import Coding, learn_coding
from auxo.divergence.inputs import StanData
from auxo.divergence.options import Options
from auxo.divergence.priors import SMOOTH_FORMS, Priors, given_priors
from auxo.divergence.smooth.clock import clock_at, tick_ages
from auxo.errors import InputError
from auxo.visits import Visits

PROGRAM = "smooth"
NEARLY_NORMAL = ("log_sd", "log_sd_ratio", "log_sigma_ratio", "covariate_mean", "log_covariate_sd")
SPREAD_KNOTS = 5
FEWEST_SPLINES, MOST_SPLINES = 10, 30
ADJUSTMENT_TERMS = 6  # an adjustment's effect follows age less closely than a group's difference
MOST_ADJUSTMENTS = 60
REPORTED_AGES = 4
QUIET = {"log_lik_size": 0, "C": 0, "cell": [], "save_people": 0, "save_information": 0}


@dataclass(frozen=True)
class Shape:
    """What is learned from the rows of a fit, beside its coding, and kept for new people."""

    ticks: list[float]
    splines: int

    def at_ages(self, ages: np.ndarray) -> StanData:
        """The data that make the program report its curves there."""
        return {"A": len(ages), "curve_clock": clock_at(ages, np.array(self.ticks))}


@dataclass(frozen=True, eq=False)
class SmoothModel:
    visits: Visits
    options: Options
    coding: Coding
    shape: Shape
    priors: Priors

    @cached_property
    def adjustments(self) -> dict[str, int]:
        """Each term that is adjusted for, with its number of coefficients."""
        return {
            term: 1 if tuple(effects) == ("intercept",) else ADJUSTMENT_TERMS
            for name, effects in inputs.adjustments(self.options).items()
            for term in self.coding.terms(name)
        }

    @cached_property
    def rows(self) -> StanData:
        visits, coding, options = self.visits, self.coding, self.options
        terms = [None, *inputs.group_terms(coding, options), *self.adjustments]
        data = inputs.visit_data(visits, coding, options) | inputs.design_data(visits, coding, options, terms)
        return data | {"clock": clock_at(data["age"], np.array(self.shape.ticks))}

    @cached_property
    def reported_ages(self) -> np.ndarray:
        """Where every group is observed, or failing that, the reference."""
        first, last = max(span[0] for span in self.spans), min(span[1] for span in self.spans)
        return round_ages(*((first, last) if first < last else self.spans[0]), REPORTED_AGES)

    @cached_property
    def spans(self) -> list[Span]:
        return observed_spans(self.rows)

    @property
    def coefficients(self) -> int:
        curves = self.rows["G"] * self.shape.splines + sum(self.adjustments.values())
        return curves + self.rows["E"] * self.rows["V"]

    def stan_data(self, rows: StanData | None = None) -> StanData:
        """For everyone or for some `rows`, with no pilot."""
        groups, splines, priors = self.rows["G"], self.shape.splines, self.priors
        bends = groups + any(terms > 2 for terms in self.adjustments.values())
        curves = {
            "J": SPREAD_KNOTS,
            "K": splines,
            "terms": [splines] * groups + list(self.adjustments.values()),
            "B": bends,
            "smoothness": np.minimum(np.arange(self.rows["D"]) + 1, bends),  # the adjustments share one
        }
        prior = {
            "prior_mean": priors["level"][0],
            "prior_level_sd": priors["level"][1:] + priors["level_diff"] * (self.rows["D"] - 1),
            "prior_bend": priors["bend"] + priors["bend_diff"] * (bends - 1),
            "prior_sd": priors["sd_person"][0],
            "prior_sigma": priors["sd_noise"][0],
            "prior_ratio_sd": priors["ratio"][0],
            "prior_lasting_sd": priors["lasting_share"][0],
            "prior_rate": priors["rate"],
            "prior_effect_sd": priors["effect"][0],
            "prior_covariate_sd": priors["covariate"][0],
            "prior_only": int(self.options.prior_only),
        }
        pilot = {"pilot": np.zeros((self.coefficients + 1,) * 2), "at_pilot": 0, "unit": 1}
        data = {name: value for name, value in (rows or self.rows).items() if name != "age"}
        return curves | prior | pilot | self.shape.at_ages(self.reported_ages) | QUIET | data

    def start(self) -> Point:
        """The priors' medians, with the coefficients held at the pilot's."""
        data = self.stan_data()
        return {
            "log_sd": np.full(SPREAD_KNOTS, np.log(data["prior_sd"])),
            "log_sigma": np.full(SPREAD_KNOTS, np.log(data["prior_sigma"])),
            "log_sd_ratio": np.zeros(data["G"] - 1),
            "log_sigma_ratio": np.zeros(data["G"] - 1),
            "logit_lasting": np.array(0.0),
            "log_rate": np.log(data["prior_rate"][0]),
            "log_bend": np.log(data["prior_bend"]),
            "covariate_mean": np.zeros((data["M"], data["W"])),
            "log_covariate_sd": np.zeros(data["W"]),
            "score": np.zeros(0),
        }

    def named(self, draws: Draws) -> Draws:
        """The population parameters by their names in summary.csv, from (chain, draw, ...) arrays."""
        ages = [f"age={plain(age)}" for age in self.reported_ages]
        groups, curve = inputs.group_terms(self.coding, self.options), draws["curve"]
        named = _entries("mean", ages, curve[..., 0, :])
        for index, group in enumerate(groups, start=1):
            places = [f"{group},{age}" for age in ages]
            named |= _entries("mean_diff", places, curve[..., index, :] - curve[..., 0, :])
        named |= _entries("level_diff", list(self.adjustments), draws["level"][..., len(groups) + 1 :])
        if self.options.time_varying:
            gaps = {
                "covariate_mean": draws["covariate_mean"],
                "covariate_sd": np.exp(draws["log_covariate_sd"]),
            }
            named |= inputs.covariate_parameters(gaps, draws["covariate_effect"], self.coding, self.options)
        named |= _entries("sd_person", ages, draws["sd_curve"]) | _entries(
            "sd_noise", ages, draws["sigma_curve"]
        )
        if groups:
            named |= _entries("sd_person_ratio", groups, np.exp(draws["log_sd_ratio"]))
            named |= _entries("sd_noise_ratio", groups, np.exp(draws["log_sigma_ratio"]))
        bends = np.exp(draws["log_bend"])
        named |= {
            "lasting_share": 1 / (1 + np.exp(-draws["logit_lasting"])),
            "rate": np.exp(draws["log_rate"]),
        }
        return (
            named | {"bend": bends[..., 0]} | _entries("bend_diff", [*groups, "adjustments"], bends[..., 1:])
        )


def pose_smooth(visits: Visits, options: Options) -> SmoothModel:
    """Check the rows against the model, and set it up. Nothing compiles or runs."""
    coding = learn_coding(visits, options)
    check_visits(visits, coding, options)
    ages = visits.age.to_numpy()
    # The detail that data can show grows as the fifth root of their size.
    splines = int(np.clip(3 * len(visits) ** 0.2, FEWEST_SPLINES, MOST_SPLINES))
    shape = Shape(tick_ages(ages, coding.first_age, coding.last_age).tolist(), splines)
    outcome = inputs.visit_data(visits, coding, options)["outcome"]
    priors = _default_priors(ages, outcome) | given_priors(options, SMOOTH_FORMS)
    model = SmoothModel(visits, options, coding, shape, priors)
    if len(model.adjustments) > MOST_ADJUSTMENTS:
        raise InputError(
            f"The model adjusts for {len(model.adjustments)} levels and numbers, and the limit is "
            f"{MOST_ADJUSTMENTS}. Merge levels."
        )
    columns = [str(options.group)] * (len(coding.groups) - 1)
    columns += [name for name in inputs.adjustments(options) for _ in coding.terms(name)]
    inputs.check_rank(model.rows["design"][:, 1:], columns, visits.source)
    return model


def _default_priors(ages: np.ndarray, outcome: np.ndarray) -> Priors:
    overall = float(outcome.std())
    among = max(sd_at_one_age(ages, outcome), 1e-6 * overall)
    return {
        "level": [float(outcome.mean()), 5 * overall],
        "level_diff": [2.5 * among],
        "bend": [10 * overall],
        "bend_diff": [3 * among],
        "sd_person": [among],
        "sd_noise": [0.3 * among],
        "ratio": [0.5],
        # These two trade off against each other and against the noise, so narrow priors lose little.
        "lasting_share": [0.4],
        "rate": [3.0, 0.3],
        "effect": [2.5 * overall],
        "covariate": [2.5],
    }


def _entries(name: str, places: list[str], values: np.ndarray) -> Draws:
    return {f"{name}[{place}]": own for place, own in zip(places, np.moveaxis(values, -1, 0), strict=False)}
