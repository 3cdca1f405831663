"""Where the pilots start."""

import numpy as np

from auxo.cmdstan.draws import Point
from auxo.divergence.options import EFFECTS
from auxo.divergence.problem import Problem
from auxo.divergence.profile import BREAKS, age_span, profile_break_point

# People's SDs of slope change and of change point, as shares of the slope change and of the age span.
# Modes differ in whether people's corners vary in size or in age, so both are tried.
SPREADS = ((0.3, 0.08), (1.0, 0.03), (0.15, 0.25))
FEWEST_ROWS_FOR_OWN_PROFILE = 30


def spread_out_starts(problem: Problem) -> list[Point]:
    """Starts around the profile likelihood's peaks and across the ages, the likeliest first."""
    profile = problem.profile
    if not problem.has_corner or problem.options.prior_only:
        return [_at_priors(problem)]
    elsewhere = [*profile.peaks()[1:2], BREAKS // 4, BREAKS // 2, 3 * BREAKS // 4]
    places = [profile.best]
    for index in elsewhere:
        if min(abs(index - place) for place in places) > BREAKS // 8:
            places.append(index)
    starts = [_at_break(problem, profile.best, *spread) for spread in SPREADS]
    starts += [_at_break(problem, index, *SPREADS[0]) for index in places[1:]]
    if problem.differences:
        starts.insert(0, starts[0] | _own_profiles(problem, starts[0]))
    return [problem.from_general(start) for start in starts]


def carried_over(problem: Problem, other: Problem, point: Point) -> Point:
    """Another model's estimate as a start: differences that it lacks start at zero."""
    values = other.to_general(point)
    known = dict(zip(other.differences, values["diff"], strict=True))
    values["diff"] = np.array([known.get(column, 0.0) for column in problem.differences])
    return problem.from_general(values)


def _at_break(problem: Problem, index: int, size_share: float, age_share: float) -> Point:
    profile, span = problem.profile, np.ptp(age_span(problem.rows["age"]))
    intercept, slope, slope_change = profile.coefficients[index]
    slope_noise = profile.sigma / span
    own_sd = np.array(
        [profile.sd_level, slope_noise, slope_noise + size_share * abs(slope_change), age_share * span]
    )
    means = dict(zip(EFFECTS, [intercept, slope, slope_change, profile.ages[index]], strict=True))
    return _with_defaults(problem, means, own_sd)


def _at_priors(problem: Problem) -> Point:
    means = {effect: problem.priors[effect][0] for effect in EFFECTS}
    own_sd = np.array([problem.priors[f"sd_{effect}"][0] for effect in EFFECTS])
    if not problem.options.prior_only:
        rows, profile = problem.rows, problem.profile
        means["slope"], means["intercept"] = np.polyfit(rows["age"] - rows["centre"], rows["outcome"], 1)
        own_sd[:2] = profile.sd_level, profile.sigma / np.ptp(rows["age"])
    return problem.from_general(_with_defaults(problem, means, own_sd))


def _with_defaults(problem: Problem, means: dict[str, float], own_sd: np.ndarray) -> Point:
    # At exactly zero, the programs skip the terms that tie the change point to the other effects.
    shared_sd = 0.01 * own_sd[[1, 0, 0, 0, 1, 2]][: problem.rows["correlations"]]
    others = {"diff": 0, "sigma": problem.profile.sigma, "effect": 0, "covariate_mean": 0, "covariate_sd": 1}
    others["correlation_time"] = np.ptp(problem.rows["age"]) * problem.rows["N"] / problem.rows["R"] / 4
    scalars = {name: np.array(value, dtype=float) for name, value in (means | others).items()}
    return scalars | {"own_sd": own_sd, "shared_sd": shared_sd}


def _own_profiles(problem: Problem, pooled: Point) -> Point:
    """Group differences from each group's own profile likelihood."""
    rows, estimates = problem.rows, {}
    for index, level in enumerate(problem.coding.groups):
        own = rows["group"] == index + 1
        estimates[level] = np.array([pooled[effect] for effect in EFFECTS])
        if own.sum() >= FEWEST_ROWS_FOR_OWN_PROFILE:
            profile = profile_break_point(rows, own)
            estimates[level] = np.append(profile.coefficients[profile.best], profile.ages[profile.best])
    reference = estimates[problem.coding.groups[0]]
    diff = [
        (estimates[str(column.level)] - reference)[EFFECTS.index(column.effect)]
        if column.column == problem.options.group
        else 0.0
        for column in problem.differences
    ]
    return dict(zip(EFFECTS, reference, strict=True)) | {"diff": np.array(diff)}
