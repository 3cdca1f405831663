"""Running each trial many times: a seed for every replicate, resuming, and an account of the failures."""

import hashlib
import os
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

import auxo
from auxo.arguments import check_seed
from auxo.cmdstan.build import build
from auxo.cmdstan.processes import cores
from auxo.errors import InputError
from auxo.executors import as_finished, check_executor, open_executor
from auxo.progress import log, stage
from auxo.studies.journal import Entry, Journal, open_journal

MOST_REPLICATES = 100_000  # in a whole study
PROGRESS_SECONDS = 15
SOUND, UNSOUND, ERROR = "sound", "failed diagnostics", "no answer"

type Row = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """What one replicate found: rows of plain numbers and text, and the diagnostics that it failed."""

    rows: list[Row]
    problems: list[str] = field(default_factory=list)


class NoAnswer(Exception):
    """A replicate has nothing to report, for a reason that lies in its data."""


class Trial(Protocol):
    """One thing to simulate and fit. It is a dataclass, so that its repr holds all that it depends on."""

    @property
    def programs(self) -> Sequence[str]: ...

    def run(self, rng: np.random.Generator) -> Outcome: ...


@dataclass(frozen=True)
class Replicates:
    """Both tables begin with the columns `scenario` and `replicate`."""

    status: pd.DataFrame  # one row for every replicate, with its `status` and `reason`
    rows: pd.DataFrame  # what they found


@dataclass(frozen=True)
class Run:
    """How a study runs. The fields are the flags that every study takes."""

    replicates: int
    seed: int = 1
    scheduler: str | None = None
    workers: int | None = None
    restart: bool = False
    out: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.replicates < 2:
            raise InputError("--replicates must be at least 2.")
        check_seed(self.seed)
        check_executor(self.scheduler, self.workers)

    def replicate(self, trials: Mapping[str, Trial], columns: Sequence[str]) -> Replicates:
        """Every replicate of each scenario's trial, whose rows have these columns."""
        if self.replicates * len(trials) > MOST_REPLICATES:
            raise InputError(
                f"--replicates {self.replicates:,} makes {self.replicates * len(trials):,} in all, "
                f"and the limit is {MOST_REPLICATES:,}."
            )
        digests = {name: _digest(name, trial, self.seed) for name, trial in trials.items()}
        # Taking the scenarios in turn keeps them level in a study that stops early.
        keys = {(name, n): f"{digests[name]}-{n}" for n in range(1, self.replicates + 1) for name in trials}
        with open_journal(self.out, self.restart) as journal:
            # An error may have been the machine's fault, so it gets another try.
            kept = {key for key, entry in journal.entries.items() if entry["status"] != ERROR}
            jobs = {
                key: (trials[name], (self.seed, zlib.crc32(name.encode()), number))
                for (name, number), key in keys.items()
                if key not in kept
            }
            if len(jobs) < len(keys):
                log.info(f"Resuming: {len(keys) - len(jobs):,} of {len(keys):,} replicates are done")
            if jobs:
                self._finish(jobs, journal)
        status, rows = [], []
        for name in trials:
            for number in range(1, self.replicates + 1):
                entry, place = journal.entries[keys[name, number]], {"scenario": name, "replicate": number}
                status.append(place | {"status": entry["status"], "reason": entry["reason"]})
                rows += [place | row for row in entry["rows"]]
        return Replicates(
            pd.DataFrame(status), pd.DataFrame(rows, columns=["scenario", "replicate", *columns])
        )

    def _finish(self, jobs: Mapping[str, tuple[Trial, tuple[int, ...]]], journal: Journal) -> None:
        workers = None
        if self.scheduler is None:
            build(*{program for trial, _ in jobs.values() for program in trial.programs})
            workers = min(self.workers or cores(), len(jobs))
        with stage(f"Running {len(jobs):,} replicates"), open_executor(self.scheduler, workers) as executor:
            began = shown = time.monotonic()
            failed = 0
            for done, (key, entry) in enumerate(as_finished(executor, run_one, jobs), start=1):
                journal.add(key, entry)
                failed += entry["status"] != SOUND
                if (now := time.monotonic()) > shown + PROGRESS_SECONDS:
                    shown, minutes = now, (now - began) * (len(jobs) / done - 1) / 60
                    log.info(f"  {done:,} done, {failed:,} failed; about {np.ceil(minutes):.0f} min to go")


def run_one(trial: Trial, seed: Sequence[int]) -> Entry:
    build(*trial.programs)  # a worker that cannot compile stops the study, and fails no replicate
    try:
        outcome = asdict(trial.run(np.random.default_rng(seed)))
    except Exception as error:
        reason = str(error) if isinstance(error, NoAnswer | auxo.AuxoError) else repr(error)
        return {"status": ERROR, "reason": reason, "rows": []}
    rows = [{name: np.asarray(value).item() for name, value in row.items()} for row in outcome["rows"]]
    problems = outcome["problems"]
    return {"status": UNSOUND if problems else SOUND, "reason": " ".join(problems), "rows": rows}


def fit_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _digest(name: str, trial: Trial, seed: int) -> str:
    """Replicates are reused only where all of this is the same."""
    return hashlib.sha256(repr((auxo.__version__, name, trial, seed)).encode()).hexdigest()[:16]
