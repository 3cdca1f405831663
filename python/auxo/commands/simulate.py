"""auxo simulate"""

from importlib import import_module
from importlib.util import find_spec

from auxo.commands.common import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("simulate", help="write a simulated study with known values")
    designs = parser.add_subparsers(title="designs", metavar="DESIGN", required=True)
    for family in ["diverge", "forecast", "cluster"]:
        if find_spec(f"auxo.commands.{family}"):
            import_module(f"auxo.commands.{family}").add_simulate_parser(designs)
