"""One model of one set of rows: its program, Stan data and priors, and the names of its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from auxo.cmdstan.draws import Draws, Point, flatten, point_at, stack, unflatten
from auxo.divergence import inputs
from auxo.divergence.checks import check_visits
from auxo.divergence.coding import Coding, learn_coding
from auxo.divergence.options import DEFAULT, EFFECTS, LINE, Options
from auxo.divergence.priors import (
    FORMS,
    Priors,
    check_change_point,
    default_priors,
    given_priors,
    prior_data,
    without_corner,
)
from auxo.divergence.profile import Profile, profile_break_point
from auxo.visits import Visits

POSITIVE = ("own_sd", "sigma", "covariate_sd", "correlation_time")
# The pairs of effects behind the programs' `correlation`; the first is the one that "block" frees.
CORRELATED = ((1, 2), (0, 1), (0, 2), (0, 3), (1, 3), (2, 3))


@dataclass(frozen=True, eq=False)
class Problem:
    visits: Visits
    options: Options
    coding: Coding
    program: str
    rows: inputs.StanData
    profile: Profile
    priors: Priors
    has_corner: bool = True

    def straightened(self) -> "Problem":
        """The same model and program with a straight line in place of the broken one."""
        options = replace(self.options, covariance="independent")
        priors = without_corner(self.priors, self.coding.first_age, self.coding.last_age)
        return replace(
            self, options=options, rows=self.rows | {"correlations": 0}, priors=priors, has_corner=False
        )

    @cached_property
    def differences(self) -> list[inputs.Difference]:
        return inputs.differences(self.coding, self.options)

    def stan_data(self, people: np.ndarray | None = None) -> inputs.StanData:
        """For everyone or for some people, on the plain grid and with no log likelihood in the output."""
        rows = self.rows if people is None else inputs.only_people(self.rows, people)
        settings = {"prior_only": int(self.options.prior_only), "log_lik_size": 0}
        grid: inputs.StanData = {"grid_size": 64 if self.has_corner else 1, "nodes": 0, "P": 0, "pilot": []}
        return inputs.for_program(rows | prior_data(self.priors), self.program) | settings | grid

    @cached_property
    def general_layout(self) -> Point:
        """The parameters as cohort.stan and the programs that extend it declare them."""
        sizes = self.rows
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(EFFECTS, ())
        shapes |= {"diff": (sizes["D"],), "own_sd": (4,), "shared_sd": (sizes["correlations"],), "sigma": ()}
        if self.program in ("covariate", "autocorrelated"):
            shapes |= {"sigma": (sizes["B"],), "effect": (sizes["E"], sizes["V"])}
        if self.program == "covariate":
            shapes |= {"covariate_mean": (sizes["M"], sizes["W"]), "covariate_sd": (sizes["W"],)}
        if self.program == "autocorrelated":
            shapes |= {"correlation_time": ()}
        return {name: np.zeros(shape) for name, shape in shapes.items()}

    @cached_property
    def layout(self) -> Point:
        """The parameters of this program. The type programs split `diff` by effect, in the same order."""
        if not self.program.startswith("type"):
            return self.general_layout
        split = {f"{effect}_diff": np.zeros(self.rows["G"] - 1) for effect in self.options.group_effects}
        before = {name: self.general_layout[name] for name in EFFECTS}
        return before | split | {name: self.general_layout[name] for name in ("own_sd", "shared_sd", "sigma")}

    def from_general(self, values: Point) -> Point:
        """A point of this program from values, or scalars to repeat, named as in `general_layout`."""
        full = {name: like + values[name] for name, like in self.general_layout.items()}
        return point_at(unflatten(flatten(stack([full])), self.layout), 0)

    def to_general(self, point: Point) -> Point:
        return point_at(unflatten(flatten(stack([point])), self.general_layout), 0)

    def named(self, draws: Draws) -> dict[str, np.ndarray]:
        """The population parameters by their names in summary.csv, from (chain, draw, ...) arrays."""
        effects = EFFECTS if self.has_corner else EFFECTS[:2]
        named = {effect: draws[effect] for effect in effects}
        diff = np.concatenate([draws[name] for name in self.layout if name.endswith("diff")], axis=-1)
        named |= {
            column.name: diff[..., index]
            for index, column in enumerate(self.differences)
            if column.effect in effects
        }
        named |= {f"sd_{effect}": draws["effect_sd"][..., index] for index, effect in enumerate(effects)}
        for index, (first, second) in enumerate(CORRELATED[: self.rows["correlations"]]):
            pair = f"[{EFFECTS[first]},{EFFECTS[second]}]" if index else ""
            named[f"correlation{pair}"] = draws["correlation"][..., index]
        sigma = draws["sigma"].reshape(*diff.shape[:-1], -1)
        named |= {f"sigma{band}": sigma[..., index] for index, band in enumerate(self._band_names())}
        if self.options.autocorrelation:
            named["correlation_time"] = draws["correlation_time"]
        if self.options.time_varying:
            named |= inputs.covariate_parameters(draws, draws["effect"], self.coding, self.options)
        return named

    def _band_names(self) -> list[str]:
        if not (breaks := [f"{age:g}" for age in self.options.variance_breaks]):
            return [""]
        between = [f"[{low}<=age<{high}]" for low, high in pairwise(breaks)]
        return [f"[age<{breaks[0]}]", *between, f"[age>={breaks[-1]}]"]


def pose(visits: Visits, options: Options, program: str | None = None) -> Problem:
    """Check the rows against the model, and set it up. Nothing compiles or runs."""
    if options.model == DEFAULT:
        options = replace(options, model=options.default_line)
    coding = learn_coding(visits, options)
    check_visits(visits, coding, options)
    rows = inputs.row_data(visits, coding, options)
    inputs.check_design(rows, inputs.differences(coding, options), visits.source)
    profile = profile_break_point(rows)
    priors = default_priors(rows, profile) | given_priors(options, FORMS)
    if "change_point" in options.prior:
        check_change_point(priors, coding.first_age, coding.last_age)
    problem = Problem(visits, options, coding, program or inputs.program_for(options), rows, profile, priors)
    return problem.straightened() if options.model == LINE else problem
