"""auxo inspect"""

import argparse

import auxo
from auxo.commands.common import Subparsers, add_output_flags, deliver
from auxo.commands.reading import add_table_flags, selection_options


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="describe a table before fitting it",
        description="Count people and visits, and list missing and suspect values. With --out, also draw "
        "trajectories and write every suspect value to people/suspect.csv. Nothing is changed or fitted.",
    )
    parser.add_argument("table", metavar="TABLE", help="one row per visit")
    parser.add_argument(
        "--outcome",
        action="append",
        metavar="COL",
        help="a column to draw (default: the first four measurements)",
    )
    add_table_flags(parser)
    add_output_flags(parser, required=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:

    status = deliver(lambda: auxo.inspect(args.table, outcome=args.outcome, **selection_options(args)), args)
    if args.out is None:
        print("\nAdd --out DIR for trajectory plots and the full list of suspect values.")
    return status
