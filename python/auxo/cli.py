"""The `auxo` command: finds the subcommands, and turns failures into one message and an exit status."""

import argparse
import gc
import io
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

import auxo
import auxo.commands
from auxo.errors import AuxoError, InputError
from auxo.progress import log, stage_times

HELP_ORDER = ["diverge", "compare", "score", "forecast", "cluster", "classify"]  # then the rest, by name
EPILOG = """exit status: 0 for a sound result, 2 for bad input, 3 for results that were written but failed
their diagnostics or are contradicted by the data, 1 for any other failure.
`auxo COMMAND --help` describes each command."""
STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


class Stopped(KeyboardInterrupt):
    """Raised by a signal to stop, so that `finally` blocks end the chains and clear up."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.set_defaults(command=self.prog.removeprefix("auxo "))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="auxo", description=auxo.__doc__, epilog=EPILOG)
    parser.add_argument("--version", action="version", version=f"auxo {auxo.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    present = {module.name for module in pkgutil.iter_modules(auxo.commands.__path__)}
    for name in dict.fromkeys([*HELP_ORDER, *sorted(present - {"common", "reading", "values"})]):
        if name in present:
            import_module(f"auxo.commands.{name}").add_parser(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with _signals_raise(), _progress_shown(), stage_times() as seconds:
            args = build_parser().parse_args(arguments or ["--help"])
            args.arguments, args.seconds = arguments, seconds
            if getattr(args, "quiet", False):
                log.setLevel(logging.WARNING)
            return int(args.run(args))
    except AuxoError as error:
        return _fail(str(error), error.exit_status)
    except KeyboardInterrupt as stop:
        return _fail("stopped before it finished.", 128 + (stop.args[0] if stop.args else signal.SIGINT))
    except BrokenPipeError:  # as under `auxo ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", 1)
    except MemoryError:
        return _fail("out of memory.", 1)


def console() -> NoReturn:
    """`main` in a process of its own, where process-wide settings are ours to choose."""
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    os.environ["MPLBACKEND"] = "agg"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = main()
    gc.freeze()  # and the last collection at exit would only waste time
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    print(f"auxo: {message}", file=sys.stderr)
    return status


@contextmanager
def _signals_raise() -> Iterator[None]:
    def stop(number: int, _: FrameType | None) -> None:
        for caught in previous:
            signal.signal(caught, lambda *_: None)  # a second signal must not cut the clearing up short
        raise Stopped(number)

    # nohup ignores SIGHUP, and that must hold.
    heeded = [n for n in STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _progress_shown() -> Iterator[None]:
    handler, level = logging.StreamHandler(sys.stderr), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
