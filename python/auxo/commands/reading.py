"""The flags that say how to read a table."""

import argparse
from typing import Any

from auxo.commands.values import finite, numbers
from auxo.units import DAYS_PER_UNIT, HEIGHT_UNITS, WEIGHT_UNITS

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
    "keep_suspect",
    "measure_column",
    "value_column",
    "wave_ages",
]


def add_table_flags(
    parser: argparse.ArgumentParser, *, select_rows: bool = True, like_fit: bool = False
) -> None:
    """How to read a table; with `select_rows`, also --min-age, --max-age and --by.

    With `like_fit`, the help says that a flag defaults to the fit's.
    """
    flags = parser.add_argument_group(
        "reading the table", "These default to the fit's." if like_fit else None
    )

    def default(value: str) -> str:
        return "" if like_fit else f" (default: {value})"

    flags.add_argument(
        "--id",
        action="append",
        metavar="COL",
        help=f"the person{default('id')}; repeat it where ids count within a site or a family",
    )
    flags.add_argument("--age", metavar="COL", help=f"age at the visit{default('age')}")
    flags.add_argument(
        "--age-unit",
        choices=list(DAYS_PER_UNIT),
        help=f"unit of ages in the table, flags and results{default('years')}",
    )
    flags.add_argument("--birth-date", metavar="COL", help="with --visit-date, gives age in place of --age")
    flags.add_argument("--visit-date", metavar="COL", help="date of the visit")
    if select_rows:
        flags.add_argument("--min-age", type=finite, metavar="AGE", help="youngest age to use, inclusive")
        flags.add_argument("--max-age", type=finite, metavar="AGE", help="oldest age to use, inclusive")
        flags.add_argument("--by", metavar="COL", help="treat each level of this column separately")
    flags.add_argument(
        "--keep-suspect",
        action="store_true",
        default=None,
        help="use the values and ids that the screen would exclude or refuse",
    )
    flags.add_argument("--measure-column", metavar="COL", help="in a stacked table, what each row measures")
    flags.add_argument("--value-column", metavar="COL", help="in a stacked table, the measured value")
    flags.add_argument(
        "--wave-ages",
        type=_wave_ages,
        metavar="2,4,6|names",
        help="in a wide table without ages, each wave's age, or names for the numbers in its columns' names",
    )
    flags.add_argument("--encoding", metavar="NAME", help="for text not in UTF-8, UTF-16 or Windows-1252")
    flags.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel workbook")


def add_size_flags(parser: argparse.ArgumentParser, description: str | None = None) -> None:
    flags = parser.add_argument_group("heights and weights", description)
    flags.add_argument("--height", metavar="COL", help="(default: height)")
    flags.add_argument("--weight", metavar="COL", help="(default: weight)")
    flags.add_argument("--height-unit", choices=list(HEIGHT_UNITS), help="(default: cm)")
    flags.add_argument("--weight-unit", choices=list(WEIGHT_UNITS), help="(default: kg)")


def add_rule_flag(flags: argparse._ArgumentGroup) -> None:
    flags.add_argument(
        "--lms-rule",
        choices=["who", "cdc", "plain"],
        help="the reference's rule for tails and flags (default: its makers' own)",
    )


def size_options(args: argparse.Namespace) -> dict[str, Any]:
    return _given(args, ["height", "weight", "height_unit", "weight_unit"])


def _given(args: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _wave_ages(text: str) -> Any:
    return text if text == "names" else numbers(text)


def selection_options(args: argparse.Namespace) -> dict[str, Any]:
    """The table flags that were given, as keyword arguments for a Python entry point or for `Selection`."""
    given = _given(args, SELECTION_FLAGS)
    return given | ({"id": given["id"][0]} if len(given.get("id", [])) == 1 else {})
