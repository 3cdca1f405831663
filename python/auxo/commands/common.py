"""The flags that several commands share, and the way that they all end."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auxo.errors import InputError
from auxo.units import DAYS_PER_UNIT

if TYPE_CHECKING:
    from auxo.result import Result

type Subparsers = argparse._SubParsersAction[Any]

SELECTION_FLAGS = [
    "id",
    "age",
    "age_unit",
    "min_age",
    "max_age",
    "by",
    "birth_date",
    "visit_date",
    "encoding",
    "sheet",
]
FIGURE_FORMATS = ["png", "pdf", "svg"]
INPUT_ARGUMENTS = ["table", "target", "history", "fit", "fits"]
FAILED_DIAGNOSTICS = 3


def add_table_flags(parser: argparse.ArgumentParser, *, select_rows: bool = True) -> None:
    """How to read a table; with `select_rows`, also --min-age, --max-age and --by."""
    flags = parser.add_argument_group("reading the table")
    flags.add_argument("--id", default="id", metavar="COL", help="the person (default: id)")
    flags.add_argument("--age", default="age", metavar="COL", help="age at the visit (default: age)")
    flags.add_argument(
        "--age-unit",
        default="years",
        choices=list(DAYS_PER_UNIT),
        help="unit of ages in the table, flags and results (default: years)",
    )
    flags.add_argument("--birth-date", metavar="COL", help="with --visit-date, gives age in place of --age")
    flags.add_argument("--visit-date", metavar="COL", help="date of the visit")
    if select_rows:
        flags.add_argument("--min-age", type=finite, metavar="AGE", help="youngest age to use, inclusive")
        flags.add_argument("--max-age", type=finite, metavar="AGE", help="oldest age to use, inclusive")
        flags.add_argument("--by", metavar="COL", help="treat each level of this column separately")
    flags.add_argument("--encoding", metavar="NAME", help="for text not in UTF-8, UTF-16 or Windows-1252")
    flags.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel workbook")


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


def selection_options(args: argparse.Namespace) -> dict[str, Any]:
    """The table flags as keyword arguments, for a Python entry point or for `Selection`."""
    return {name: getattr(args, name) for name in SELECTION_FLAGS if hasattr(args, name)}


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


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def numbers(text: str) -> list[float]:
    return [finite(part) for part in text.split(",")]


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)


def output_path(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return Path(text).expanduser()


def figure_formats(text: str) -> list[str]:
    formats = [] if text.lower() == "none" else [name.strip() for name in text.lower().split(",")]
    if not set(formats) <= set(FIGURE_FORMATS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(FIGURE_FORMATS)} or none, not {text!r}")
    return formats
