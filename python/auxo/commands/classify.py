"""auxo classify"""

import argparse

from auxo.commands.common import FAILED_DIAGNOSTICS, Subparsers, add_file_flags, deliver_table, output_file
from auxo.commands.reading import add_table_flags, selection_options


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "classify",
        help="give new children their cluster probabilities, without a refit",
        description="The table is read with the fit's columns and age unit, unless a flag says otherwise.",
    )
    parser.add_argument("fit", metavar="DIR", help="the folder that `auxo cluster` wrote")
    parser.add_argument("table", metavar="TABLE", help="the new children, one row per visit")
    add_table_flags(parser, select_rows=False, like_fit=True)
    add_file_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auxo.clusters import classify
    from auxo.result import load

    output_file(args).check()
    fit = load(args.fit)
    children = deliver_table(lambda: classify(fit, args.table, **selection_options(args)), args)
    print(f"Wrote the cluster probabilities of {len(children):,} children to {args.out}.")
    return 0 if fit.sound else FAILED_DIAGNOSTICS
