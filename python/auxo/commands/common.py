"""The flags that several commands share, and the way that they all end."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auxo.commands.reading import add_table_flags
from auxo.commands.values import positive_integer, seed
from auxo.errors import InputError

if TYPE_CHECKING:
    from auxo.result import Result

type Subparsers = argparse._SubParsersAction[Any]

FIGURE_FORMATS = ["png", "pdf", "svg"]
INPUT_ARGUMENTS = ["table", "target", "history", "fit", "fits"]
FAILED_DIAGNOSTICS = 3


def add_seed_flag(parser: argparse.ArgumentParser, default: int | None = 1) -> None:
    parser.add_argument("--seed", type=seed, default=default, help="random seed (default: %(default)s)")


def add_output_flags(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    flags = parser.add_argument_group("output")
    flags.add_argument(
        "--out", type=output_path, required=required, metavar="DIR", help="folder for the results"
    )
    flags.add_argument(
        "--figures",
        type=figure_formats,
        default=["png"],
        metavar="FORMATS",
        help="png (default), pdf or svg as well, or none",
    )
    flags.add_argument("--quiet", action="store_true", help="show no progress")


def add_executor_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("where the fits run")
    flags.add_argument(
        "--workers", type=positive_integer, metavar="N", help="local processes, of one core each"
    )
    flags.add_argument("--scheduler", metavar="ADDRESS", help="a running Dask cluster, in place of --workers")


def add_fit_flags(parser: argparse.ArgumentParser) -> None:
    """TABLE, --seed, and the flags for reading and output that every fitting command takes."""
    parser.add_argument(
        "table", metavar="TABLE", help="one row per visit: CSV, Excel, Parquet, SPSS, Stata or SAS"
    )
    add_seed_flag(parser)
    add_table_flags(parser)
    add_output_flags(parser)


def check_out_is_not_an_input(args: argparse.Namespace) -> None:
    out = getattr(args, "out", None)
    if out is None or not Path(out).exists():
        return
    for given in filter(None, (getattr(args, name, None) for name in INPUT_ARGUMENTS)):
        for path in (Path(name).expanduser() for name in (given if isinstance(given, list) else [given])):
            if path.exists() and path.samefile(out):
                raise InputError(f"--out {out} is also an input, which would be lost. Name another.")


def deliver(analyse: Callable[[], "Result"], args: argparse.Namespace) -> int:
    """Check --out, run the analysis, save and print its result, and return the exit status."""
    from auxo.output.folder import check_output_folder

    check_output_folder(out := getattr(args, "out", None))
    result = analyse()
    result.info["command"] = ["auxo", *args.arguments]
    result.info["seconds"] = dict(args.seconds)
    result.save(out, getattr(args, "figures", ["png"]))
    print(f"\n{result}" if args.seconds else result)
    if out is not None:
        print(f"\nThe results are in {out}. Start with {Path(out, 'report.html')}.")
    return 0 if result.sound else FAILED_DIAGNOSTICS


def output_path(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return Path(text).expanduser()


def figure_formats(text: str) -> list[str]:
    formats = [] if text.lower() == "none" else [name.strip() for name in text.lower().split(",")]
    if not set(formats) <= set(FIGURE_FORMATS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(FIGURE_FORMATS)} or none, not {text!r}")
    return formats
