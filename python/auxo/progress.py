"""Progress messages, and the wall time of each stage."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("auxo")
_timers: ContextVar[tuple[dict[str, float], ...]] = ContextVar("timers", default=())
_nested_seconds: ContextVar[list[float] | None] = ContextVar("nested_seconds", default=None)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Announce a stage and time it. A stage inside another is counted once, under its own name."""
    log.info(name)
    nested: list[float] = []
    token, began = _nested_seconds.set(nested), time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - began
        _nested_seconds.reset(token)
        if (enclosing := _nested_seconds.get()) is not None:
            enclosing.append(seconds)
        for timer in _timers.get():
            timer[name] = timer.get(name, 0.0) + seconds - sum(nested)


@contextmanager
def stage_times() -> Iterator[dict[str, float]]:
    """Collect the seconds spent in each stage inside the block."""
    timer: dict[str, float] = {}
    token = _timers.set((*_timers.get(), timer))
    try:
        yield timer
    finally:
        _timers.reset(token)
