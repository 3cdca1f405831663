"""auxo cluster, and auxo simulate clusters"""

import argparse

from auxo.commands.common import (
    Subparsers,
    add_file_flags,
    add_fit_flags,
    add_seed_flag,
    deliver,
    deliver_table,
)
from auxo.commands.reading import add_rule_flag, selection_options
from auxo.commands.values import positive_integer

OPTIONS = [
    "outcome",
    "z_score",
    "knots",
    "fixed_knots",
    "max_sweeps",
    "lms",
    "lms_measure",
    "lms_rule",
    "sex",
    "male",
    "describe",
    "children",
    "children_id",
    "seed",
]


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "cluster",
        help="find patterns of growth, and say how firm they are",
        description="Cluster children by the slopes of their own broken-stick curves.",
    )
    model = parser.add_argument_group("the model")
    model.add_argument("--outcome", required=True, metavar="COL", help="the measurement")
    model.add_argument(
        "--z-score", action="store_true", help="it is a z-score: exclude values beyond 6 in size"
    )
    model.add_argument(
        "--knots", type=int, metavar="K", help="bends in each curve (default: 3 if visits allow)"
    )
    model.add_argument(
        "--fixed-knots", action="store_true", help="space the knots evenly, alike for everyone"
    )
    model.add_argument(
        "--max-sweeps",
        type=positive_integer,
        metavar="N",
        help="most sweeps of a chain (default: by cohort size)",
    )
    reference = parser.add_argument_group("turning measurements into z-scores")
    reference.add_argument(
        "--lms",
        action="append",
        metavar="TABLE",
        help="an LMS table, such as WHO's or CDC's; repeat it to join ages",
    )
    reference.add_argument(
        "--lms-measure",
        metavar="NAME",
        help="ht, wt, bmi or another column suffix (default: what the outcome is)",
    )
    add_rule_flag(reference)
    reference.add_argument("--sex", default="sex", metavar="COL", help="the child's sex (default: sex)")
    reference.add_argument(
        "--male", metavar="LEVEL", help="the boys' value, unless that is male, m, boy or 1 of 1 and 2"
    )
    profiles = parser.add_argument_group("describing the clusters")
    profiles.add_argument(
        "--describe",
        action="append",
        default=[],
        metavar="COL",
        help="tabulate this column by cluster; repeatable",
    )
    profiles.add_argument(
        "--children", metavar="TABLE", help="take those columns from this table of children"
    )
    profiles.add_argument("--children-id", metavar="COL", help="its id column (default: as --id)")
    add_fit_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auxo.clusters import cluster

    options = {name: getattr(args, name) for name in OPTIONS}
    return deliver(lambda: cluster(args.table, **options, **selection_options(args)), args)


def add_simulate_parser(designs: Subparsers) -> None:
    parser = designs.add_parser("clusters", help="four patterns of infant growth, as in Chin et al. (2019)")
    parser.add_argument("--children", type=positive_integer, default=400, metavar="N", help="default: 400")
    parser.add_argument("--groups", type=positive_integer, default=4, metavar="N", help="1 to 4 (default: 4)")
    parser.add_argument(
        "--fixed-knots", action="store_true", help="knots at 1/3 and 2/3, not each child's own"
    )
    add_seed_flag(parser)
    add_file_flags(parser)
    parser.set_defaults(run=run_simulate)


def run_simulate(args: argparse.Namespace) -> int:
    from auxo.clusters.simulate import simulate_clusters

    design = {"groups": args.groups, "fixed_knots": args.fixed_knots, "seed": args.seed}
    visits = deliver_table(lambda: simulate_clusters(args.children, **design), args)
    print(f"Wrote {len(visits):,} visits of {args.children:,} children to {args.out}.")
    return 0
