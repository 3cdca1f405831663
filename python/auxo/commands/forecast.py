"""auxo forecast fit, predict and check; auxo simulate register"""

import argparse
from typing import Any

from auxo.commands.common import (
    FAILED_DIAGNOSTICS,
    Subparsers,
    add_file_flags,
    add_fit_flags,
    add_output_flags,
    add_seed_flag,
    deliver,
    inputs_of,
    output_file,
    output_path,
)
from auxo.commands.reading import (
    add_rule_flag,
    add_size_flags,
    add_table_flags,
    selection_options,
    size_options,
)
from auxo.commands.values import finite, numbers, positive_integer

FORECAST_FLAGS = ["history", "plug_in", "level", "simulations", "seed"]
REFERENCE_FLAGS = ["bmi_reference", "lms_rule", "cutoffs", "cutoffs_z", "sex", "male"]


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("forecast", help="forecast height, weight and BMI")
    steps = parser.add_subparsers(title="steps", metavar="STEP", required=True)
    _add_fit(steps.add_parser("fit", help="learn how children grow from a table of visits"))
    _add_predict(steps.add_parser("predict", help="forecast each child and the population"))
    _add_check(steps.add_parser("check", help="compare forecasts with later measurements"))


def add_simulate_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("register", help="a child health register and its next year")
    parser.add_argument(
        "--children", type=positive_integer, default=11_532, metavar="N", help="(default: %(default)s)"
    )
    add_seed_flag(parser)
    add_file_flags(parser, "the register")
    parser.add_argument(
        "--target", type=output_path, metavar="FILE.csv", help="the next year (default: FILE_target.csv)"
    )
    parser.set_defaults(run=_simulate)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add_fit_flags(parser)
    add_size_flags(parser)
    flags = parser.add_argument_group("model")
    flags.add_argument(
        "--model",
        default="continuous",
        choices=["continuous", "banded"],
        help="continuous (default), or the paper's straight lines",
    )
    flags.add_argument("--bands", metavar="2-5,6-11", help="the banded model's bands, in completed years")
    flags.add_argument(
        "--covariate",
        action="append",
        default=[],
        metavar="COL",
        help="a trait of the child, such as sex or birth year; repeatable",
    )
    flags.add_argument(
        "--factor", action="append", default=[], metavar="COL", help="the same, for groups coded by numbers"
    )
    flags.add_argument(
        "--max-visits",
        type=positive_integer,
        metavar="N",
        help="past this size, the continuous model learns from a random sample of children",
    )
    parser.set_defaults(run=_fit)


def _add_forecast_flags(parser: argparse.ArgumentParser, target: str) -> None:
    parser.epilog = "Column names and units default to those of the fit."
    parser.add_argument("fit", metavar="DIR", help="the folder of a fit")
    parser.add_argument("target", metavar="TARGET", help=target)
    parser.add_argument("--history", metavar="TABLE", help="visits that were not in the fit")
    parser.add_argument(
        "--plug-in",
        action="store_true",
        help="the paper's shortcut: fixed parameters, no noise in populations",
    )
    parser.add_argument("--level", type=finite, default=0.95, help="of the intervals (default: 0.95)")
    parser.add_argument(
        "--simulations", type=positive_integer, metavar="N", help="joint draws of the population"
    )
    add_seed_flag(parser)
    add_table_flags(parser, select_rows=False, like_fit=True)
    add_size_flags(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    _add_forecast_flags(parser, "one row per forecast: id, age and the fit's covariates")
    parser.add_argument(
        "--method",
        default="C",
        choices=["I", "P", "C"],
        help="I: the child's history; P: the population; C (default): I where possible, else P",
    )
    flags = parser.add_argument_group("overweight and obesity")
    flags.add_argument(
        "--bmi-reference",
        action="append",
        metavar="TABLE",
        help="an LMS table, such as WHO's or CDC's; repeat it to join ages",
    )
    add_rule_flag(flags)
    flags.add_argument("--cutoffs", type=numbers, metavar="25,30", help="BMI at age 18 (default: 25,30)")
    flags.add_argument("--cutoffs-z", type=numbers, metavar="1,2", help="z-scores instead")
    flags.add_argument(
        "--sex", default="sex", metavar="COL", help="(default: sex), or male or female for all"
    )
    flags.add_argument("--male", metavar="LEVEL", help="the boys' value, if it is not male, m or 1")
    flags = parser.add_argument_group("output")
    add_file_flags(flags, "the population goes to FILE_population.csv")
    flags.add_argument("--draws", type=output_path, metavar="FILE.csv", help="also write the joint draws")
    flags.add_argument(
        "--chart", action="append", default=[], metavar="ID", help="chart this child beside --out; repeatable"
    )
    flags.add_argument("--quiet", action="store_true", help="show no progress")
    parser.set_defaults(run=_predict)


def _add_check(parser: argparse.ArgumentParser) -> None:
    _add_forecast_flags(parser, "visits outside the fit, with heights and weights")
    parser.add_argument("--min-age", type=finite, metavar="AGE", help="youngest target to use, inclusive")
    parser.add_argument("--max-age", type=finite, metavar="AGE", help="oldest target to use, inclusive")
    add_output_flags(parser)
    parser.set_defaults(run=_check, simulations=100)


def _options(args: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    return selection_options(args) | size_options(args) | {name: getattr(args, name) for name in names}


def _fit(args: argparse.Namespace) -> int:
    from auxo.forecast import fit

    return deliver(
        lambda: fit(
            args.table, **_options(args, ["model", "bands", "covariate", "factor", "max_visits", "seed"])
        ),
        args,
    )


def _predict(args: argparse.Namespace) -> int:
    from auxo.forecast import predict
    from auxo.forecast.output import claim_files

    claim_files(args.out, args.draws, args.chart, inputs_of(args), args.overwrite)
    forecast = predict(args.fit, args.target, **_options(args, ["method", *FORECAST_FLAGS, *REFERENCE_FLAGS]))
    written = forecast.write(args.out, args.draws, args.chart, args.overwrite)
    print(f"\n{forecast}\n\nWrote {', '.join(map(str, written))}.")
    return 0 if forecast.sound else FAILED_DIAGNOSTICS


def _check(args: argparse.Namespace) -> int:
    from auxo.forecast.checking import check

    return deliver(lambda: check(args.fit, args.target, **_options(args, FORECAST_FLAGS)), args)


def _simulate(args: argparse.Namespace) -> int:
    from auxo.forecast.simulate import write_register

    for table, path in write_register(output_file(args), args.target, args.children, args.seed):
        print(f"Wrote {len(table):,} visits of {table['id'].nunique():,} children to {path}.")
    return 0
