"""The flags that several commands share, and the way that they all end."""

import argparse
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auxo.commands.reading import add_table_flags
from auxo.commands.values import positive_integer, seed

if TYPE_CHECKING:
    import pandas as pd

    from auxo.output.files import OutputFile
    from auxo.result import Result

type Subparsers = argparse._SubParsersAction[Any]

FIGURE_FORMATS = ["png", "pdf", "svg"]
FAILED_DIAGNOSTICS = 3


def add_seed_flag(parser: argparse.ArgumentParser, default: int | None = 1) -> None:
    parser.add_argument("--seed", type=seed, default=default, help="random seed (default: %(default)s)")


def add_out_flags(flags: argparse._ActionsContainer, metavar: str, help: str, required: bool = True) -> None:
    flags.add_argument("--out", type=output_path, required=required, metavar=metavar, help=help)
    flags.add_argument(
        "--overwrite", action="store_true", help="replace files other than this command's earlier output"
    )


def add_file_flags(parser: argparse._ActionsContainer, help: str = "the file to write") -> None:
    add_out_flags(parser, "FILE.csv", help)


def add_output_flags(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    flags = parser.add_argument_group("output")
    add_out_flags(flags, "DIR", "folder for the results", required=required)
    flags.add_argument(
        "--min-people",
        type=positive_integer,
        metavar="N",
        help="outside people/, show nothing that rests on fewer (default and least: 5)",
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


def inputs_of(args: argparse.Namespace) -> list[Path]:
    """The flags that name outputs give a Path, and those that name inputs give text."""
    from auxo.output.destination import inputs_among

    flags = {name: value for name, value in vars(args).items() if not isinstance(value, Path)}
    return inputs_among(flags | {"arguments": None})


def deliver(analyse: Callable[[], "Result"], args: argparse.Namespace) -> int:
    """Check --out, run the analysis, save and print its result, and return the exit status."""
    from auxo.output.disclosure import check_min_people
    from auxo.output.folder import OutputFolder
    from auxo.output.manifest import MANIFEST, read_json

    out, inputs = args.out, inputs_of(args)
    check_min_people(args.min_people)
    if out is not None:
        OutputFolder(out, args.command, inputs, args.overwrite).check()
    result = analyse()
    result.info["command"] = ["auxo", *args.arguments]
    result.info["seconds"] = dict(args.seconds)
    result.save(out, args.figures, overwrite=args.overwrite, min_people=args.min_people, inputs=inputs)
    print(f"\n{result}" if args.seconds else result)
    if out is not None:
        if withheld := read_json(out / MANIFEST).get("info", {}).get("withheld"):
            print(f"\n{textwrap.fill(withheld, 100)}")
        print(f"\nThe results are in {out}. Start with {Path(out, 'report.html')}.")
    return 0 if result.sound else FAILED_DIAGNOSTICS


def output_file(args: argparse.Namespace) -> "OutputFile":
    from auxo.output.files import OutputFile

    return OutputFile(args.out, args.command, inputs_of(args), args.overwrite)


def deliver_table(make: Callable[[], "pd.DataFrame"], args: argparse.Namespace) -> "pd.DataFrame":
    """Check the file --out, make the table, and write it there."""
    (file := output_file(args)).check()
    file.write(table := make())
    return table


def output_path(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return Path(text).expanduser()


def figure_formats(text: str) -> list[str]:
    formats = [] if text.lower() == "none" else [name.strip() for name in text.lower().split(",")]
    if not set(formats) <= set(FIGURE_FORMATS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(FIGURE_FORMATS)} or none, not {text!r}")
    return formats
