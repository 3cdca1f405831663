"""auxo export"""

import argparse

import auxo
from auxo.commands.common import Subparsers, add_out_flags


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write the Stan programs for use from R, Julia or CmdStan",
        description="Write each Stan program as one self-contained file, with example data and a description "
        "of its inputs. Given a saved fit, write that fit's program, data, starts and metric instead.",
    )
    parser.add_argument("fit", nargs="?", metavar="FIT", help="the folder of a saved fit")
    add_out_flags(parser, "DIR", "folder for the files")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    names = auxo.export(args.fit, out=args.out, overwrite=args.overwrite)
    print(f"Wrote {', '.join(f'{name}.stan' for name in names)} to {args.out}. Start with its README.md.")
    return 0
