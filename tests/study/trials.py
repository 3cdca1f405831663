"""What these tests share. Workers import the trials, which need no Stan, from here."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from auxo.studies.replicates import NoAnswer, Outcome

COLUMNS = ["value"]
# Clear corners and little noise make for quick fits.
CLEAR = {"sigma": 0.4, "sd_slope": 0.1, "sd_slope_change": 0.2, "slope_change": -1.5, "change_point": 20}


@dataclass(frozen=True)
class Dice:
    """A fifth of its replicates give no answer, and a fifth fail their diagnostics."""

    offset: float = 0
    programs = ()

    def run(self, rng):
        value = rng.random()
        if value < 0.2:
            raise NoAnswer("too small")
        return Outcome([{"value": value + self.offset}], ["too large"] * (value > 0.8))


@dataclass(frozen=True)
class Logged:
    """Leaves a line for each run, and from the `stall`th on waits until there is a file beside the log."""

    log: Path
    stall: int = 10**9
    programs = ()

    def run(self, rng):
        with self.log.open("a") as file:
            print(os.getpid(), file=file)
        while len(self.log.read_text().split()) >= self.stall and not self.log.with_name("go").exists():
            time.sleep(0.02)
        return Outcome([{"value": rng.random()}])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
