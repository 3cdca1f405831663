"""Running commands side by side, such that none outlives an error or an interrupt."""

import contextlib
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from threading import Event

POLL_SECONDS = 0.002
_groups: set[int] = set()  # of every process that is running, for end_all
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    console: Path  # receives both output streams
    environment: Mapping[str, str] | None = None


def cores() -> int:
    """How many processes may run at once: AUXO_CORES, or the cores that this process may use."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("AUXO_CORES") or available or 1))


def run_all(
    commands: Sequence[Command], at_once: int | None = None, deadline: float | None = None
) -> list[int]:
    """Run the commands and return their exit statuses.

    Raises TimeoutError once `time.monotonic()` passes the deadline.
    """
    waiting, limit = deque(enumerate(commands)), at_once or cores()
    running: dict[int, subprocess.Popen[bytes]] = {}
    statuses = [0] * len(commands)
    try:
        while waiting or running:
            # Other threads' processes count towards the cores too.
            while waiting and len(running) < limit and len(_groups) < max(limit, cores()):
                index, command = waiting.popleft()
                running[index] = _start(command)
                _groups.add(running[index].pid)
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
                raise CancelledError
            time.sleep(POLL_SECONDS)
            for index in [index for index, process in running.items() if process.poll() is not None]:
                _groups.discard(running[index].pid)
                statuses[index] = running.pop(index).returncode
    finally:
        for process in running.values():
            _end(process.pid)
            process.wait()
    return statuses


@contextlib.contextmanager
def beside[Value](work: Callable[[], Value]) -> Iterator[Future[Value]]:
    """Do the work in a thread while the block runs. Leaving the block ends any processes that it has left."""
    abandoned = Event()
    with ThreadPoolExecutor(1, initializer=_abandoned.set, initargs=(abandoned,)) as thread:
        try:
            yield thread.submit(work)
        finally:
            abandoned.set()


def end_all() -> None:
    """For a process that is about to exit without running its `finally` blocks."""
    for group in list(_groups):
        _end(group)


def _end(group: int) -> None:
    _groups.discard(group)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _start(command: Command) -> subprocess.Popen[bytes]:
    with command.console.open("wb") as console:
        # A group of its own, so that a compiler's children end with it.
        return subprocess.Popen(
            command.arguments,
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=subprocess.STDOUT,
            env=command.environment,
            process_group=0,
        )
