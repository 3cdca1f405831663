"""The flags that say how to read a table."""

import argparse
from typing import Any

from auxo.commands.values import finite
from auxo.units import DAYS_PER_UNIT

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


def selection_options(args: argparse.Namespace) -> dict[str, Any]:
    """The table flags as keyword arguments, for a Python entry point or for `Selection`."""
    return {name: getattr(args, name) for name in SELECTION_FLAGS if hasattr(args, name)}
