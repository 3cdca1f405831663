"""From the smooth model to its posterior: a mode, a pilot there, and draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import Draws, Point, parameters_of, stack, take
from auxo.cmdstan.processes import beside
from auxo.cmdstan.run import Model
from auxo.diagnostics import import_diagnostics
from auxo.divergence.ages import gap_for
from auxo.divergence.inputs import StanData, only_people, person_groups
from auxo.divergence.options import SMOOTH
from auxo.divergence.pattern import Curves
from auxo.divergence.quadrature import WITH_TOTAL
from auxo.divergence.smooth.model import NEARLY_NORMAL, PROGRAM, SmoothModel
from auxo.errors import AuxoError
from auxo.progress import stage
from auxo.sampling.importance import Target
from auxo.sampling.modes import Mode
from auxo.sampling.posterior import Budget, Posterior
from auxo.sampling.sample import sample
from auxo.sampling.scores import Scores, describe_with_scores
from auxo.thinning import evenly_spaced

EXPLORED_PEOPLE = (200, 10_000)  # in a table of over twice as many, climbs on about these come first
MOST_CLIMBS = 5
SETTLED = 0.3  # the largest relative change in a coefficient's information
TOLERANCE = 1e-4  # in log density


@dataclass(frozen=True, eq=False)
class Piloted:
    """The model with its mode, and the pilot under which the coefficients' scores are standard normal."""

    model: SmoothModel
    pilot: np.ndarray
    mode: Mode
    pull: np.ndarray  # how far the scores follow each of the other parameters

    def program(self, rows: StanData | None = None) -> Model:
        """On everyone, or on these rows."""
        data = self.model.stan_data(rows) | {"pilot": self.pilot}
        return Model(build(PROGRAM)[0], data, self.model.options.seed)

    def sampled(self, *, rough: bool = False) -> "SmoothEstimate":
        """`rough` draws are fewer. They can confirm a clear case, but give no answer."""
        model, options = self.model, self.model.options
        rng, budget = (
            np.random.default_rng(options.seed),
            Budget.for_rows(len(model.visits), options.max_seconds),
        )
        with self.program() as program, stage("Sampling the smooth model"):
            program.update(WITH_TOTAL)
            scores = Scores("score", self.mode.point, self.pull, rng)
            target = Target(program, [self.mode], model.named, (), scores, nearly_normal=NEARLY_NORMAL)
            posterior = sample(target, budget.rough() if rough else budget, rng)
        return SmoothEstimate(model, self.pilot, self.mode, self.pull, posterior)


@dataclass(frozen=True, eq=False)
class SmoothEstimate(Piloted):
    posterior: Posterior

    @property
    def parameters(self) -> Draws:
        return parameters_of(self.posterior.pooled, self.mode.point)

    @cached_property
    def curves(self) -> Curves:
        model, ages = self.model, np.array(self.model.shape.ticks)
        _, first, repeats = np.unique(self.parameters["log_rate"], return_index=True, return_inverse=True)
        # The rows reach the curves only through the pilot, so one person stands in for all.
        with self.program(only_people(model.rows, np.arange(1))) as program:
            output = program.generate(take(self.parameters, first), model.shape.at_ages(ages), 10)
        draws = (np.exp(output["curve"]) if model.options.log_outcome else output["curve"])[repeats]
        gap = gap_for(model.visits, model.options)
        return Curves(SMOOTH, model.coding.groups, ages, draws, model.spans, gap)

    def estimate_of(self, ages: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The `curves` that the model would find, on average, if the groups truly had these means."""
        model, rows = self.model, self.model.rows
        truth = np.log(means) if model.options.log_outcome else means
        outcome = np.empty(rows["R"])
        for group, curve in enumerate(truth, start=1):
            outcome[rows["group"] == group] = np.interp(rows["age"][rows["group"] == group], ages, curve)
        point = {name: values.mean(axis=0) for name, values in self.parameters.items()}
        with self.program(rows | {"outcome": outcome}) as program:
            _remake_pilot(program, point)
            centre = stack([point | {"score": np.zeros(model.coefficients)}])
            curves = program.generate(centre, model.shape.at_ages(self.curves.ages))["curve"][0]
        return np.exp(curves) if model.options.log_outcome else curves


def pilot_smooth(model: SmoothModel) -> Piloted:
    options, (compiled,) = model.options, build(PROGRAM)

    def for_climbing(rows: StanData) -> StanData:
        return {"at_pilot": 1, "unit": 1 if options.prior_only else min(1, 2 / np.sqrt(rows["N"]))}

    with (
        stage("Finding the smooth model's mode"),
        beside(import_diagnostics),  # a climb leaves the other cores idle
        Model(compiled, model.stan_data() | for_climbing(model.rows)) as program,
    ):
        start = model.start()
        if options.prior_only:
            top, pilot = _climb(program, start), model.stan_data()["pilot"]
        else:
            for people in (size for size in EXPLORED_PEOPLE if 2 * size < model.rows["N"]):
                few = only_people(model.rows, _some_of_each_group(model.rows, people))
                with Model(compiled, model.stan_data(few) | for_climbing(few)) as small:
                    start, _ = _climb_with_pilots(small, start, climbs=1)
            top, pilot = _climb_with_pilots(program, start, MOST_CLIMBS)
        program.update({"at_pilot": 0, "unit": 1})
        point = top | {"score": np.zeros(model.coefficients)}
        return Piloted(model, pilot, *describe_with_scores(program, point, "score"))


def _some_of_each_group(rows: StanData, people: int) -> np.ndarray:
    groups, quota = person_groups(rows), max(people // rows["G"], 30)
    members = [np.flatnonzero(groups == group) for group in range(rows["G"])]
    return np.sort(np.concatenate([own[evenly_spaced(len(own), quota)] for own in members]))


def _climb_with_pilots(program: Model, start: Point, climbs: int) -> tuple[Point, np.ndarray]:
    """Climb under a pilot made at the start, and again from the top until the pilot stays as it is."""
    pilot = _remake_pilot(program, start)
    for _ in range(climbs):
        start, last = _climb(program, start), pilot
        pilot = _remake_pilot(program, start)
        if np.allclose(np.diag(pilot), np.diag(last), rtol=SETTLED, atol=0):
            break
    return start, pilot


def _remake_pilot(program: Model, point: Point) -> np.ndarray:
    pilot = program.generate(stack([point]), {"save_information": 1})["information"][0]
    program.update({"pilot": (pilot := (pilot + pilot.T) / 2)})
    return pilot


def _climb(program: Model, start: Point) -> Point:
    (optimum,) = program.optimize([start], tolerance=TOLERANCE)
    if optimum is None:
        raise AuxoError(
            "The smooth model has no finite likelihood. Look for extreme values with `auxo inspect`."
        )
    return optimum.point
