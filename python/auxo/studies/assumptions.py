"""What a power study takes to be true: the paper's values or a saved fit's, with the user's changes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from auxo.divergence.checks import FEWEST_AGES
from auxo.divergence.options import EFFECTS
from auxo.divergence.result import Divergence, as_divergence
from auxo.divergence.simulate import PAPER, Design, Truth, paper_truth
from auxo.errors import InputError
from auxo.result import FitLike, opened

DIFFERENCES = [f"{effect}_diff" for effect in EFFECTS]
SDS = [f"sd_{effect}" for effect in EFFECTS]
VALUES = [*EFFECTS, *DIFFERENCES, *SDS, "correlation", "sigma", "centre"]
MOST_VISITS = 200


@dataclass(frozen=True)
class Assumptions:
    values: dict[str, float]
    design: Design  # its group sizes are yet to be set
    source: str
    log_outcome: bool = False
    gap: float | None = None
    notes: list[str] = field(default_factory=list)
    people: int = 0  # in the smaller of the groups that the values come from

    @property
    def truth(self) -> Truth:
        means, differences, sds = (
            tuple(self.values[n] for n in names) for names in (EFFECTS, DIFFERENCES, SDS)
        )
        return Truth(
            means, sds, self.values["correlation"], self.values["sigma"], differences, self.values["centre"]
        )

    @property
    def ages(self) -> np.ndarray:
        """All the ages at which someone may be seen."""
        planned = np.unique(np.add.outer(self.design.first_ages, self.design.waves))
        return planned[planned >= self.design.youngest]

    def with_values(self, changes: Mapping[str, float]) -> "Assumptions":
        for name, value in changes.items():
            if name not in VALUES:
                raise InputError(f"--set {name}: there is no such value. Choose from {', '.join(VALUES)}.")
            if not math.isfinite(value):
                raise InputError(f"--set {name} must be a finite number.")
            if (name in SDS and value < 0) or (name == "sigma" and value <= 0):
                raise InputError(f"--set {name}={value:g}: an SD cannot be negative, nor sigma zero.")
            if name == "correlation" and abs(value) > 1:
                raise InputError(f"--set correlation={value:g} is outside -1 to 1.")
        return replace(self, values=self.values | {name: float(value) for name, value in changes.items()})

    def with_visits(
        self, ages: Sequence[float] | None, offsets: Sequence[float], attendance: float | None, dropout: float
    ) -> "Assumptions":
        if not 0 <= dropout < 1:
            raise InputError("--dropout is a probability, from 0 to below 1.")
        if attendance is not None and not 0 < attendance <= 1:
            raise InputError("--attendance is a probability, above 0 and up to 1.")
        for flag, numbers in (("--ages", ages), ("--offsets", offsets)):
            if numbers is not None and not (0 < len(numbers) <= MOST_VISITS and np.isfinite(numbers).all()):
                raise InputError(f"{flag} takes 1 to {MOST_VISITS} finite numbers.")
        design = self.design if ages is None else _everyone_at(ages)
        starts = tuple(np.add.outer(design.first_ages, np.asarray(offsets, dtype=float)).ravel().tolist())
        design = replace(
            design, first_ages=starts, attendance=attendance or design.attendance, dropout=dropout
        )
        changed = replace(self, design=design)
        if len(changed.ages) < FEWEST_AGES or len(design.waves) < 2:
            raise InputError(f"--ages: a change point needs repeat visits, at {FEWEST_AGES} ages or more.")
        if not changed.ages[0] < (corner := self.values["change_point"]) < changed.ages[-1]:
            raise InputError(
                f"The change point, {corner:.4g}, is outside the ages of the visits, {changed.ages[0]:g} to "
                f"{changed.ages[-1]:g}. Change --ages, or give --set change_point=AGE."
            )
        return changed


def from_paper(divergence: str, sex: str) -> Assumptions:
    truth = paper_truth(divergence, sex)
    numbers = [*truth.means, *truth.case_diff, *truth.sds, truth.correlation, truth.sigma, truth.centre]
    values = dict(zip(VALUES, map(float, numbers), strict=True))
    return Assumptions(values, PAPER[sex][0], f"the {sex} cohort of Buscot et al. (2017)")


def from_fit(given: FitLike, level: str | None) -> Assumptions:
    """The posterior means, and evenly spaced visits like those of the fit's typical person."""
    fit = as_divergence(opened(given), "--fit")
    options, groups = fit.options, fit.coding.groups
    _check_can_simulate(fit)
    if level is None and len(groups) > 2:
        raise InputError(f"--fit has several groups to compare: choose --level from {', '.join(groups[1:])}.")
    if level is not None and str(level) not in groups[1:]:
        raise InputError(
            f"--level {level} is not compared with the reference in --fit: {', '.join(groups[1:])}."
        )
    level = groups[-1] if level is None else str(level)

    means = fit.summary.set_index("parameter")["mean"]
    names = {name: f"{name}[{options.group}={level}]" if name in DIFFERENCES else name for name in VALUES}
    values = {name: float(means.get(saved, 0)) for name, saved in names.items()} | {
        "centre": fit.coding.centre
    }
    typical = fit.tables["visits"].set_index("group").loc[groups[0]]
    people = int(fit.tables["visits"].set_index("group")["people"][[groups[0], level]].min())
    count = int(np.clip(typical["median_visits"], FEWEST_AGES, MOST_VISITS))
    ages = np.linspace(float(typical["median_first_age"]), float(typical["median_last_age"]), count).round(2)
    notes = [
        "The fit's estimates are taken as true. Its differences may be too large: try smaller ones with "
        "--set."
    ]
    if options.cohort or options.baseline or options.time_varying:
        notes.append(
            "The values are those of the reference cohort at mean covariates, as if all were adjusted for."
        )
    if not fit.sound:
        notes.append("The saved fit failed its diagnostics, so its values may be wrong.")
    return Assumptions(
        values, _everyone_at(ages.tolist()), "a saved fit", options.log_outcome, options.gap, notes, people
    )


def _check_can_simulate(fit: Divergence) -> None:
    options = fit.options
    obstacles = {
        "is the smooth model, not a broken line": fit.is_smooth,
        "is a straight line": "change_point" not in fit.draws,
        "was drawn from the priors alone": options.prior_only,
        "has --autocorrelation": options.autocorrelation,
        "has --variance-breaks": options.variance_breaks,
        "has --covariance unstructured": options.covariance == "unstructured",
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise InputError(
                f"--fit {obstacle}, which a power study cannot simulate. Use a plainer fit, or --set."
            )


def _everyone_at(ages: Sequence[float]) -> Design:
    waves = tuple(sorted(set(map(float, ages))))
    return Design(0, 0, first_ages=(0,), waves=waves, youngest=-math.inf, attendance=1)
