"""auxo study calibration, power and sample-size-bias"""

import argparse

from auxo.commands.common import Subparsers, add_executor_flags, add_output_flags, add_seed_flag, deliver
from auxo.commands.values import finite, positive_integer

NOT_OPTIONS = {
    "run",
    "study",
    "arguments",
    "seconds",
    "figures",
    "quiet",
    "command",
    "overwrite",
    "min_people",
}
SEXES = ["female", "male"]


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "study",
        help="power, calibration and bias, by simulation",
        description="Simulate many data sets and fit each. A study that is stopped resumes when run again.",
    )
    studies = parser.add_subparsers(title="studies", metavar="STUDY", required=True)
    for name, summary, add_flags, replicates in [
        ("power", "can a design find a divergence?", _add_power_flags, 100),
        ("calibration", "are the posteriors and their intervals right?", _add_calibration_flags, 200),
        ("sample-size-bias", "does the age of divergence drift in small samples?", _add_bias_flags, 100),
    ]:
        study = studies.add_parser(
            name, help=summary, description=summary.capitalize(), argument_default=argparse.SUPPRESS
        )
        add_flags(study)
        study.add_argument(
            "--replicates", type=positive_integer, metavar="N", help=f"per scenario (default: {replicates})"
        )
        study.add_argument("--restart", action="store_true", help="discard the replicates that --out holds")
        study.argument_default = None
        add_seed_flag(study)
        add_executor_flags(study)
        add_output_flags(study)
        study.set_defaults(run=run, study=name.replace("-", "_"))


def run(args: argparse.Namespace) -> int:
    from auxo import studies

    options = {name: value for name, value in vars(args).items() if name not in NOT_OPTIONS}
    if "set" in options:
        options["set"] = dict(options["set"])
    return deliver(lambda: getattr(studies, args.study).__wrapped__(**options), args)  # `deliver` saves


def ages(text: str) -> list[float]:
    return [finite(part) for part in text.split(",")]


def setting(text: str) -> tuple[str, float]:
    name, value = text.split("=")
    return name.strip(), finite(value)


def _add_power_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("the design")
    flags.add_argument(
        "--sizes", metavar="SIZES", help="cases/controls, with commas (default: 25/25,50/50,100/100)"
    )
    flags.add_argument(
        "--ages", type=ages, help="of the visits, with commas (default: the paper's or the fit's)"
    )
    flags.add_argument(
        "--offsets", type=ages, help="for staggered cohorts: one of these is added to each person's ages"
    )
    flags.add_argument(
        "--attendance",
        type=finite,
        metavar="CHANCE",
        help="at each visit (default: 1; 0.86 in the paper's design)",
    )
    flags.add_argument("--dropout", type=finite, metavar="CHANCE", help="of leaving before each later visit")

    flags = parser.add_argument_group("the truth")
    flags.add_argument(
        "--type", choices=["I", "II", "III", "none"], help="of the paper's values (default: II)"
    )
    flags.add_argument("--sex", choices=SEXES, help="whose values in the paper (default: female)")
    flags.add_argument("--fit", metavar="DIR", help="take the values from this result of `auxo diverge`")
    flags.add_argument("--level", help="the fit's group that stands for the cases, if it has several")
    flags.add_argument(
        "--set",
        action="append",
        type=setting,
        metavar="NAME=VALUE",
        help="such as change_point_diff=2 or sigma=1.5; may be repeated",
    )

    flags = parser.add_argument_group("the analysis")
    flags.add_argument(
        "--model", help="as in `auxo diverge` (default: all; one model is faster but picks no type)"
    )
    flags.add_argument("--gap", type=finite, metavar="SIZE", help="as in `auxo diverge`")


def _add_calibration_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=["ranks", "cover"], help="run one of the two checks")
    flags = parser.add_argument_group("ranks, under fixed priors")
    flags.add_argument("--programs", metavar="NAMES", help="Stan programs, with commas (default: all)")
    flags.add_argument(
        "--wrong-likelihood", action="store_true", help="understate the noise, to see the check fail"
    )
    flags = parser.add_argument_group("cover, under the default priors")
    flags.add_argument("--types", help="with commas (default: I,II,III)")
    flags.add_argument("--sex", choices=SEXES, help="whose values in the paper (default: female)")
    flags.add_argument("--size", help="cases/controls (default: the paper's, 44/1357 or 44/1095)")


def _add_bias_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--types", help="with commas (default: I,II,III)")
    parser.add_argument("--sizes", help="cases/controls, with commas (default: 100/100,50/100,30/100)")
    parser.add_argument("--sex", choices=SEXES, help="whose values in the paper (default: female)")
