"""auxo score"""

import argparse

from auxo.commands.common import FAILED_DIAGNOSTICS, Subparsers, add_file_flags, deliver_table, output_file
from auxo.commands.reading import add_table_flags, selection_options


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "score", help="new people's curves, or change points and slopes, from a divergence fit"
    )
    parser.add_argument("fit", metavar="DIR", help="a folder written by auxo diverge")
    parser.add_argument("table", metavar="TABLE", help="their visits, with the columns of the fitted table")
    add_table_flags(parser, select_rows=False, like_fit=True)
    add_file_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auxo.divergence.result import as_divergence
    from auxo.result import load

    output_file(args).check()
    fit = as_divergence(load(args.fit), args.fit)
    people = deliver_table(lambda: fit.score(args.table, **selection_options(args)), args)
    what = "curves" if fit.is_smooth else "effects"
    print(f"Wrote the {what} of {people['id'].nunique():,} people to {args.out}.")
    return 0 if fit.sound else FAILED_DIAGNOSTICS
