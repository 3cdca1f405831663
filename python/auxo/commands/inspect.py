"""auxo inspect"""

import argparse

import auxo
from auxo.commands.common import Subparsers, add_output_flags, deliver
from auxo.commands.reading import add_size_flags, add_table_flags, selection_options, size_options


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="describe a table before fitting it",
        description="Count people and visits, and list the rows that a fit would exclude and the values "
        "that are worth a look. With --out, also draw trajectories and write the lists to people/. Nothing "
        "is changed or fitted.",
    )
    parser.add_argument("table", metavar="TABLE", help="one row per visit")
    parser.add_argument(
        "--outcome",
        action="append",
        metavar="COL",
        help="a column to screen and draw (default: the first four measurements)",
    )
    add_table_flags(parser)
    add_size_flags(parser, "With these, the rows are screened as by `auxo forecast fit`.")
    add_output_flags(parser, required=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    options = selection_options(args) | size_options(args)
    status = deliver(lambda: auxo.inspect(args.table, outcome=args.outcome, **options), args)
    if args.out is None:
        print("\nAdd --out DIR for trajectory plots and the full list of suspect values.")
    return status
