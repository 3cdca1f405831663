"""Run chains from different starts, in rounds, until they agree or their sweeps run out."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np

from auxo.clusters.chain import Chain, Setting
from auxo.clusters.convergence import Run
from auxo.clusters.gibbs.state import Cohort, Priors
from auxo.clusters.gibbs.sweep import advance
from auxo.clusters.tuning import NO_LADDER, KnotHistory, tuned_ladder
from auxo.cmdstan.processes import cores
from auxo.diagnostics import smallest_ess
from auxo.progress import log, stage

STARTING_CLUSTERS = (1, 4, 8, 16)  # one chain each
WATCHED_CHILDREN = 500
WARM_UP_ROUNDS = (0.1, 0.2, 0.3, 0.4)
WARM_UP_SWEEPS = 600
PLAIN_SWEEPS = 5000  # chains that need more than this go on with tempering
LADDER_ROUNDS = (20, 40, 80, 160, 300, 600, 1200)
ROUND_RECORDS, MOST_RECORDS = 128, 1024
SECONDS_BETWEEN_REPORTS = 10


def default_sweeps(children: int) -> int:
    """A chain's budget: a few minutes of one core, and more for the largest cohorts."""
    return int(np.clip(150_000_000 // children, 10_000, 400_000))


def compile_sampler() -> None:
    """Load the compiled sampler from the cache, or compile it."""
    if not advance.signatures:
        with stage("Loading the sampler (the first run compiles it, in about half a minute)"):
            cohort = Cohort.from_rows(
                np.array([0, 0, 1, 1]), np.array([0.0, 1, 0, 1]), np.array([0.0, 1, 2, 0])
            )
            Sampler(cohort, 0, fixed_knots=True, seed=0, most_sweeps=0)


class Sampler:
    def __init__(
        self,
        cohort: Cohort,
        knots: int,
        *,
        fixed_knots: bool,
        seed: int,
        most_sweeps: int,
        starts: tuple[int, ...] = STARTING_CLUSTERS,
    ) -> None:
        children = len(cohort.visits)
        rng, *chain_rngs = np.random.default_rng(seed).spawn(1 + len(starts))
        self.history = KnotHistory(0 if fixed_knots or not knots else children, knots)
        watched = np.sort(rng.choice(children, min(children, WATCHED_CHILDREN), replace=False))
        self.setting = Setting(
            cohort, Priors(), self.history.guide(), NO_LADDER, watched, most_sweeps, Event()
        )
        self.chains = [Chain(self.setting, knots, *start) for start in zip(starts, chain_rngs, strict=True)]
        # Whole draws are large, so a large cohort keeps fewer.
        self.snapshot_every = 2 if children <= 2000 else 8 if children <= 50_000 else 16

    def run(self) -> Run:
        reported = time.monotonic()
        for run in self.rounds():
            if self._is_enough(run):
                break
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                log.info(
                    "  %s sweeps a chain, smallest ESS %.0f", f"{run.sweeps:,}", smallest_ess(run.summary)
                )
        return run

    def _is_enough(self, run: Run) -> bool:
        """The rough bar will do only after a run long enough to have met rival partitions."""
        if run.is_precise():
            return True
        if run.sweeps < PLAIN_SWEEPS / 2 or not run.is_sound():
            return False
        return run.agrees_closely() or run.sweeps >= self.setting.most_sweeps / 10

    def rounds(self) -> Iterator[Run]:
        """The draws so far, after each round, until the budget is spent."""
        budget = self.setting.most_sweeps
        for share in WARM_UP_ROUNDS:
            self._explore(int(share * min(WARM_UP_SWEEPS, budget / 2)))
        for run in self._recording(stride=2):
            yield run
            if run.sweeps >= PLAIN_SWEEPS and budget >= 4 * PLAIN_SWEEPS:
                break
        else:
            return
        log.info("  The chains are slow to agree, so they go on with tempering")
        self.setting.ladder = tuned_ladder()
        for sweeps in LADDER_ROUNDS:
            for chain in self.chains:
                chain.state.rises[:] *= 0.25
            self._explore(sweeps)
        yield from self._recording(stride=2)

    def _recording(self, stride: int) -> Iterator[Run]:
        length = 0
        for chain in self.chains:
            chain.records = []
        while not any(chain.spent for chain in self.chains):
            if length == MOST_RECORDS:
                for chain in self.chains:
                    chain.thin(ROUND_RECORDS // 2, self.snapshot_every)
                length, stride = len(self.chains[0].records), 2 * stride
            self._round(
                Chain.extend, (length // ROUND_RECORDS + 1) * ROUND_RECORDS, stride, self.snapshot_every
            )
            length = min(len(chain.records) for chain in self.chains)
            if length >= ROUND_RECORDS // 8:
                records = [chain.records[:length] for chain in self.chains]
                sweeps = max(chain.sweeps for chain in self.chains)
                yield Run(records, self.setting.watched, sweeps, self.setting.ladder is not NO_LADDER)

    def _explore(self, sweeps: int) -> None:
        self._round(Chain.explore, sweeps, 4)

    def _round(self, work: Callable[..., None], *arguments: int) -> None:
        with self._threads() as pool:
            list(pool.map(lambda chain: work(chain, *arguments), self.chains))
        if self.history.counts.size:
            for chain in self.chains:
                for bins in chain.seen_knots:
                    self.history.add(bins)
            self.setting.guide = self.history.guide()
        for chain in self.chains:
            chain.seen_knots.clear()
        if self.setting.ladder is not NO_LADDER:
            self.setting.ladder = tuned_ladder(np.sum([chain.state.rises for chain in self.chains], axis=0))

    @contextmanager
    def _threads(self) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(cores()) as pool:
            try:
                yield pool
            except BaseException:
                self.setting.stop.set()
                raise
