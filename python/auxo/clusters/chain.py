"""One chain: where it starts, and what is recorded of it."""

from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

import numpy as np

from auxo.clusters.gibbs.state import POPULATION, Cohort, Priors, State
from auxo.clusters.gibbs.sweep import Moves, advance
from auxo.clusters.gibbs.tempering import Ladder
from auxo.clusters.tuning import NO_LADDER, RUNGS, knot_bins

QUANTITIES = ["clusters", "chance_together", "largest_share", "concentration", "level", "sd_level", "sigma"]
CHILD_SWEEPS_PER_CALL = 200_000  # compiled code cannot be interrupted, so it is called for a moment at a time
LONGEST_ROUND = 2000  # strides
PARAMETERS_ONLY = Moves(children=0.0, split_merge=0.0)


class Snapshot(NamedTuple):
    """A whole draw, with the fields of `State`."""

    population: np.ndarray
    label: np.ndarray
    knots: np.ndarray
    level: np.ndarray
    slopes: np.ndarray
    mean: np.ndarray
    precision: np.ndarray


class Record(NamedTuple):
    quantities: tuple[float, ...]  # in the order of QUANTITIES
    watched: np.ndarray  # labels of the children on whom the chains are compared
    snapshot: Snapshot | None


@dataclass
class Setting:
    """What all chains share. It changes only between rounds."""

    cohort: Cohort
    priors: Priors
    guide: np.ndarray
    ladder: Ladder
    watched: np.ndarray
    most_sweeps: int
    stop: Event


class Chain:
    def __init__(self, setting: Setting, knots: int, groups: int, rng: np.random.Generator) -> None:
        """Start with `groups` clusters, each of the children whose slopes are nearest a random child's."""
        children, segments = len(setting.cohort.visits), knots + 1
        self.setting, self.rng = setting, rng
        self.sweeps = self.unrecorded = 0
        self.records: list[Record] = []
        self.seen_knots: list[np.ndarray] = []
        self.state = state = State(
            population=np.array([(0.0, 1.0, 0.5, 0.5, 0)], POPULATION),
            label=np.zeros(children, np.int64),
            knots=np.tile(np.linspace(0, 1, segments + 1), (children, 1)),
            level=np.zeros(children),
            slopes=np.zeros((children, segments)),
            mean=np.zeros((children, segments)),
            precision=np.tile(np.eye(segments) / 25, (children, 1, 1)),
            rises=np.zeros((2, RUNGS - 1)),
        )
        self._fit_parameters()
        rises = state.slopes.cumsum(axis=1)
        centres = rises[rng.choice(children, min(groups, children), replace=False)]
        nearest = np.argmin([((rises - centre) ** 2).sum(axis=1) for centre in centres], axis=0)
        state.label[:] = np.unique(nearest, return_inverse=True)[1]
        self._fit_parameters()

    def _fit_parameters(self) -> None:
        shared = self.setting
        advance(
            shared.cohort, shared.priors, PARAMETERS_ONLY, shared.guide, NO_LADDER, self.state, 3, 3, self.rng
        )

    @property
    def spent(self) -> bool:
        return self.sweeps >= self.setting.most_sweeps or self.setting.stop.is_set()

    def _advance(self, wanted: int, until: int) -> int:
        """Make up to `wanted` untempered sweeps before the chain's sweep number `until`; say how many."""
        shared, made = self.setting, 0
        per_call = max(1, CHILD_SWEEPS_PER_CALL // len(self.state.label))
        while made < wanted and self.sweeps < until and not shared.stop.is_set():
            most = min(per_call, until - self.sweeps)
            untempered, sweeps = advance(
                shared.cohort,
                shared.priors,
                Moves(),
                shared.guide,
                shared.ladder,
                self.state,
                wanted - made,
                most,
                self.rng,
            )
            made += untempered
            self.sweeps += sweeps
        return made

    def explore(self, sweeps: int, stride: int) -> None:
        """Warm up, noting only the knots."""
        for _ in range(sweeps // stride):
            self._advance(stride, self.sweeps + stride)
            self.seen_knots.append(knot_bins(self.state.knots))

    def extend(self, length: int, stride: int, snapshot_every: int) -> None:
        """Record every `stride`-th untempered sweep, up to `length` records.

        A chain that stays high on the ladder stops short, so that the ladder can be tuned again.
        """
        until = min(self.setting.most_sweeps, self.sweeps + LONGEST_ROUND * stride)
        while len(self.records) < length:
            self.unrecorded += self._advance(stride - self.unrecorded, until)
            if self.unrecorded < stride:
                return
            self.unrecorded = 0
            self.records.append(self._record(whole=len(self.records) % snapshot_every == 0))

    def _record(self, whole: bool) -> Record:
        state, population = self.state, self.state.population[0]
        shares = np.bincount(state.label) / len(state.label)
        clusters = len(shares)
        quantities = (clusters, shares @ shares, shares.max(), *(population[name] for name in QUANTITIES[3:]))
        label = state.label.astype(np.min_scalar_type(clusters))
        snapshot = None
        if whole:
            self.seen_knots.append(knot_bins(state.knots))
            own = (values.astype(np.float32) for values in (state.knots, state.level, state.slopes))
            mean, precision = state.mean[:clusters].copy(), state.precision[:clusters].copy()
            snapshot = Snapshot(state.population.copy(), label, *own, mean, precision)  # type: ignore[call-arg]
        return Record(quantities, label[self.setting.watched], snapshot)

    def thin(self, dropped: int, snapshot_every: int) -> None:
        """Drop the oldest records, so that warm-up grows with the run, and every other one of the rest."""
        self.records = [
            record if index % snapshot_every == 0 else record._replace(snapshot=None)
            for index, record in enumerate(self.records[dropped::2])
        ]
