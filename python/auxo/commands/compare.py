"""auxo compare"""

import argparse

from auxo.commands.common import Subparsers, add_output_flags, deliver


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("compare", help="choose between saved divergence fits of the same rows")
    parser.add_argument("fits", nargs="+", metavar="DIR", help="folders written by auxo diverge")
    add_output_flags(parser, required=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auxo.divergence import compare

    return deliver(lambda: compare(*args.fits), args)
