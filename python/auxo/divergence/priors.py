"""Priors in the user's units: weakly informative and scaled to the data, unless the user sets them."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from auxo.display import number
from auxo.divergence.inputs import StanData
from auxo.divergence.options import EFFECTS, SMOOTH, Options
from auxo.divergence.profile import Profile, age_span
from auxo.errors import InputError

type Priors = dict[str, list[float]]

# Every prior's name, and the distribution that its numbers go into.
FORMS = {
    **dict.fromkeys(EFFECTS, "normal({0}, {1})"),
    **{f"{effect}_diff": "normal(0, {0})" for effect in EFFECTS},
    **{f"sd_{effect}": "root mean square {0}" for effect in EFFECTS},
    "correlation": "shrinkage {0}",
    "sigma": "half-normal({0})",
    "effect": "normal(0, {0})",
    "covariate": "normal(0, {0})",
    "correlation_time": "half-normal({0})",
}
SMOOTH_FORMS = {
    "level": "normal({0}, {1})",
    "level_diff": "normal(0, {0})",
    **dict.fromkeys(["bend", "bend_diff", "sd_person", "sd_noise"], "log-normal with median {0}"),
    "ratio": "log-normal(0, {0})",
    "lasting_share": "logit-normal(0, {0})",
    "rate": "log-normal with median {0} and log SD {1}",
    **{name: FORMS[name] for name in ("effect", "covariate")},
}
# The parameters that are not named after their prior.
PRIOR_OF = {
    **dict.fromkeys(["covariate_mean", "covariate_sd"], "covariate"),
    **dict.fromkeys(["sd_person_ratio", "sd_noise_ratio"], "ratio"),
    **{"mean": "level", "mean_diff": "level_diff"},
}


def default_priors(data: StanData, profile: Profile) -> Priors:
    age, outcome = data["age"], data["outcome"]
    span, level = float(np.ptp(age_span(age))), outcome.std()
    slope = level / age.std()
    # Read far from the data, the intercept takes on the uncertainty of the slope.
    intercept = 2 * level + slope * abs(data["centre"] - age.mean())
    scales = dict(zip(EFFECTS, [intercept, slope, slope, span / 4], strict=True))
    priors = {
        "intercept": [outcome.mean(), 5 * intercept],
        "slope": [0, 5 * slope],
        "slope_change": [0, 5 * slope],
        "change_point": [profile.ages[profile.best], span / 3],
        **{f"{effect}_diff": [2.5 * scales[effect]] for effect in EFFECTS[:3]},
        "change_point_diff": [span / 3],
        **{f"sd_{effect}": [scale] for effect, scale in scales.items()},
        "correlation": [0],
        "sigma": [level],
        "effect": [2.5 * level],
        "covariate": [2.5],
        "correlation_time": [span / 4],
    }
    return {name: list(map(float, numbers)) for name, numbers in priors.items()}


def given_priors(options: Options, forms: Mapping[str, str]) -> Priors:
    """Those of the user's priors that are among these. A broken line's check takes the smooth model's."""
    known = SMOOTH_FORMS if options.model == SMOOTH else FORMS | SMOOTH_FORMS
    priors = {}
    for name, value in options.prior.items():
        if name not in known:
            raise InputError(f"--prior {name}: this model has no such prior. Choose from {', '.join(known)}.")
        numbers = list(map(float, np.atleast_1d(value)))
        form = "MEAN,SD" if "{1}" in known[name] else "SCALE"
        allowed = numbers[-1:] > [0] or (name == "correlation" and numbers == [0])
        allowed &= name != "rate" or numbers[:1] > [0]
        if len(numbers) != len(form.split(",")) or not all(map(math.isfinite, numbers)) or not allowed:
            raise InputError(f"--prior {name} takes {form}, the last above zero, not {value}.")
        priors[name] = numbers
    return {name: numbers for name, numbers in priors.items() if name in forms}


def check_change_point(priors: Priors, first_age: float, last_age: float) -> None:
    mean, sd = priors["change_point"]
    if mean + 2 * sd < first_age or mean - 2 * sd > last_age:
        raise InputError(
            f"--prior change_point={mean:g},{sd:g} lies outside the ages in the data, "
            f"{first_age:g} to {last_age:g}."
        )


def rescaled(priors: Priors, factor: float) -> Priors:
    """The same priors, all wider or narrower."""
    return {
        name: numbers if name == "correlation" else [*numbers[:-1], factor * numbers[-1]]
        for name, numbers in priors.items()
    }


def without_corner(priors: Priors, first_age: float, last_age: float) -> Priors:
    """A straight line is a broken one whose change point nobody reaches."""
    span = last_age - first_age
    return priors | {"change_point": [last_age + 1000 * span, span], "sd_change_point": [span]}


def prior_data(priors: Priors) -> StanData:
    return {
        "prior_mean": [priors[effect][0] for effect in EFFECTS],
        "prior_sd": [priors[effect][1] for effect in EFFECTS],
        "prior_diff_sd": [priors[f"{effect}_diff"][0] for effect in EFFECTS],
        "prior_spread": [priors[f"sd_{effect}"][0] for effect in EFFECTS],
        "prior_shrinkage": priors["correlation"][0],
        "prior_sigma": priors["sigma"][0],
        "prior_effect_sd": priors["effect"][0],
        "prior_covariate_sd": priors["covariate"][0],
        "prior_correlation_time": priors["correlation_time"][0],
    }


def prior_table(priors: Priors, parameters: list[str]) -> pd.DataFrame:
    """The priors that these parameters use."""
    stems = {PRIOR_OF.get(stem := name.split("[")[0], stem) for name in parameters}
    used = {name: numbers for name, numbers in priors.items() if name in stems}
    forms = FORMS | SMOOTH_FORMS
    texts = [
        forms[name].format(*(number(x, numbers[-1] / 10) for x in numbers)) for name, numbers in used.items()
    ]
    return pd.DataFrame({"parameter": list(used), "prior": texts})
