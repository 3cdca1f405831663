"""auxo diverge, and auxo simulate cohort"""

import argparse

from auxo.commands.common import (
    Subparsers,
    add_executor_flags,
    add_file_flags,
    add_fit_flags,
    add_seed_flag,
    deliver,
    deliver_table,
)
from auxo.commands.reading import selection_options
from auxo.commands.values import finite, numbers, positive_integer

EFFECTS = "intercept, slope, slope_change, change_point"


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "diverge",
        help="when and how do groups diverge?",
        description="Compare groups' growth by smooth curves, or by two straight lines joined at each "
        "person's own change point where the data bear that out.",
        argument_default=argparse.SUPPRESS,
    )
    flags = parser.add_argument_group("the question")
    flags.add_argument("--outcome", required=True, metavar="COL", help="the measurement")
    flags.add_argument("--log-outcome", action="store_true", help="model its logarithm")
    flags.add_argument("--outcome-label", metavar="TEXT", help="its name in findings and figures")
    flags.add_argument("--outcome-unit", metavar="TEXT", help="its unit there, such as cm")
    flags.add_argument("--group", metavar="COL", help="the groups to compare")
    flags.add_argument(
        "--reference", metavar="LEVEL", help="the group to compare with (default: the largest)"
    )
    flags.add_argument(
        "--model",
        help="smooth; I, II, III, A to H or line; or all to choose between those lines (default: III with "
        "--group and A without, if the data bear it out, and otherwise smooth)",
    )
    flags.add_argument(
        "--differ", metavar="EFFECTS", help=f"in place of --model, any of {EFFECTS}, with commas"
    )
    flags.add_argument(
        "--gap",
        type=finite,
        metavar="SIZE",
        help="the smallest difference that matters (default: a fifth of the SD at one age)",
    )
    flags.add_argument(
        "--centre", type=finite, metavar="AGE", help="where the intercept is read (default: the mean age)"
    )

    flags = parser.add_argument_group("covariates")
    flags.add_argument(
        "--cohort", action="append", metavar="COL", help="birth cohorts, or another factor; may be repeated"
    )
    flags.add_argument(
        "--cohort-on", metavar="EFFECTS", help="the effects that it shifts (default: all four)"
    )
    flags.add_argument(
        "--baseline", action="append", metavar="COL", help="a number or a text per person; may be repeated"
    )
    flags.add_argument(
        "--baseline-on", metavar="EFFECTS", help="the effects that these shift (default: all four)"
    )
    flags.add_argument(
        "--time-varying",
        action="append",
        metavar="COL",
        help="a number or a text per visit, which may be missing; may be repeated",
    )
    flags.add_argument(
        "--log-covariate", action="append", metavar="COL", help="use this covariate's logarithm"
    )
    flags.add_argument(
        "--effect-by-group", action="store_true", help="give time-varying covariates an effect per group"
    )
    flags.add_argument(
        "--covariate-mean",
        choices=["group-age", "common"],
        help="what a missing covariate's mean follows (default: group-age)",
    )

    flags = parser.add_argument_group("variation and priors")
    flags.add_argument(
        "--covariance",
        choices=["independent", "block", "unstructured"],
        help="of the person effects (default: block, in which slope and slope change correlate)",
    )
    flags.add_argument(
        "--variance-breaks",
        type=numbers,
        metavar="AGES",
        help="ages at which the residual SD changes, with commas",
    )
    flags.add_argument(
        "--autocorrelation",
        action="store_true",
        help="residuals correlate, less so the further apart the visits",
    )
    flags.add_argument(
        "--prior",
        action="append",
        type=prior,
        metavar="NAME=NUMBERS",
        help="such as change_point=13,2 or sigma=1.5, in the table's units; may be repeated",
    )
    flags.add_argument("--prior-only", action="store_true", help="draw from the priors alone")
    flags.add_argument(
        "--sensitivity", action="store_true", help="fit again under other priors, rather than reweight"
    )
    flags.add_argument(
        "--max-seconds",
        type=finite,
        metavar="SECONDS",
        help="the sampling budget of each model (default: 600, and 1 more per 1,000 rows)",
    )
    parser.argument_default = None
    add_fit_flags(parser)
    add_executor_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from dataclasses import fields

    from auxo.divergence import diverge
    from auxo.divergence.options import Options

    options = {
        field.name: getattr(args, field.name) for field in fields(Options) if hasattr(args, field.name)
    }
    options["prior"] = dict(options.get("prior", []))
    options |= {"workers": args.workers, "scheduler": args.scheduler}
    return deliver(lambda: diverge(args.table, **selection_options(args), **options), args)


def prior(text: str) -> tuple[str, list[float]]:
    name, values = text.split("=")
    return name.strip(), numbers(values)


def add_simulate_parser(designs: Subparsers) -> None:
    parser = designs.add_parser("cohort", help="BMI in cases and controls, as in Buscot et al. (2017)")
    parser.add_argument(
        "--type", default="II", choices=["I", "II", "III", "none"], help="how the cases diverge (default: II)"
    )
    parser.add_argument(
        "--sex", default="female", choices=["female", "male"], help="whose values (default: female)"
    )
    parser.add_argument("--people", type=positive_integer, help="default: 1401 women or 1139 men")
    parser.add_argument("--cases", type=positive_integer, help="default: the paper's share, 44 of them")
    parser.add_argument(
        "--insulin", action="store_true", help="add a time-varying covariate, 17%% of it missing"
    )
    parser.add_argument(
        "--cohort-effect", type=finite, default=0, metavar="SIZE", help="on BMI, per year of birth_cohort"
    )
    parser.add_argument(
        "--dropout", type=finite, default=0, metavar="CHANCE", help="of leaving before each wave"
    )
    add_seed_flag(parser)
    add_file_flags(parser)
    parser.set_defaults(run=run_simulation)


def run_simulation(args: argparse.Namespace) -> int:
    from auxo.divergence.simulate import simulate_cohort

    names = ("sex", "people", "cases", "insulin", "cohort_effect", "dropout", "seed")
    table = deliver_table(
        lambda: simulate_cohort(args.type, **{name: getattr(args, name) for name in names}), args
    )
    print(f"Wrote {len(table):,} simulated visits of {table['id'].nunique():,} people to {args.out}.")
    return 0
