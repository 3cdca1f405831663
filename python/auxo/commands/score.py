"""auxo score"""

import argparse

from auxo.commands.common import FAILED_DIAGNOSTICS, Subparsers, output_path


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "score", help="new people's change points and slopes, from a divergence fit"
    )
    parser.add_argument("fit", metavar="DIR", help="a folder written by auxo diverge")
    parser.add_argument("table", metavar="TABLE", help="their visits, with the columns of the fitted table")
    parser.add_argument("--encoding", metavar="NAME", help="for text not in UTF-8, UTF-16 or Windows-1252")
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel workbook")
    parser.add_argument("--out", type=output_path, required=True, metavar="FILE.csv")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auxo.divergence.result import as_divergence
    from auxo.result import load

    fit = as_divergence(load(args.fit), args.fit)
    people = fit.score(args.table, args.out, encoding=args.encoding, sheet=args.sheet)
    print(f"Wrote the effects of {len(people):,} people to {args.out}.")
    return 0 if fit.sound else FAILED_DIAGNOSTICS
