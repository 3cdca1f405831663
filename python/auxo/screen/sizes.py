"""What the screen adds for children's heights and weights. It needs no cohort, so it suits one child."""

from functools import partial

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.screen.cohort import Cohort, Line, Track
from auxo.screen.findings import Finding, any_error
from auxo.screen.jumps import impossible_steps
from auxo.screen.values import CODE
from auxo.typical import AGES, OLDEST, SIZES, clock, typical
from auxo.units import HEIGHT_UNITS, bmi_of

# As multiples of the typical child: the range of one value, and that of a whole column's median.
POSSIBLE = {"height": (0.55, 1.4), "weight": (0.12, 5.0)}
USUAL = {"height": (0.8, 1.2), "weight": (0.5, 1.9)}
POSSIBLE_BMI = (5, 80)
FEWEST_FOR_MEDIAN = 10
# The largest change in the log of that multiple between visits: at once, and per unit of the clock.
LARGEST_JUMP = {"height": (0.16, 0.05), "weight": (0.45, 0.15)}
LARGEST_FALL_CM, LARGEST_FALL_SHARE = 5.0, 0.03
LOG_SD = {"height": 0.05, "weight": 0.17}


def with_size_rules(
    sizes: pd.DataFrame, names: dict[str, str], found: list[Finding], source: str, keep_suspect: bool
) -> list[Finding]:
    """The findings, and those for each row's person, years, height in cm and weight in kg.

    `names` has the columns that the heights and weights came from.
    """
    person, years, height, weight = (sizes[name].to_numpy() for name in ("person", "years", *POSSIBLE))
    of_rows = [Finding("negative age", years < 0), *(finding for finding in found if finding.column is None)]
    of_columns = [finding for finding in found if finding.column is not None]
    used, too_old = ~any_error(of_rows, len(sizes)), years > OLDEST
    if too_old[used].sum() > used.sum() / 2:
        raise InputError(
            f"{source}: most ages, such as that in row {sizes.index[too_old & used][0]}, are above "
            f"{OLDEST:g} years, and forecasts are for children. Check --age-unit, or set --max-age."
        )
    shares_age = (np.diff(person, prepend=-1) == 0) & (np.diff(years, prepend=0) == 0)
    repeats = np.zeros(len(sizes), dtype=bool)
    if (shared := (shares_age | np.roll(shares_age, -1)) & used).any():
        repeats[shared] = sizes[shared].duplicated()
    always = [
        Finding(f"age above {OLDEST:g} years", too_old),
        Finding("missing height and weight", np.isnan(height) & np.isnan(weight), is_suspect=False),
        Finding("zero or negative height", height <= 0, names["height"]),
        Finding("zero or negative weight", weight <= 0, names["weight"]),
        Finding("repeats another row", repeats),  # it would pass for a measurement without error
    ]
    if keep_suspect:
        return [*of_rows, *always, *of_columns]

    used &= ~any_error(always, len(sizes))
    multiples = {name: sizes[name] / typical(name, years) for name in POSSIBLE}
    if len(np.unique(person[used])) >= FEWEST_FOR_MEDIAN:
        for name, multiple in multiples.items():
            _check_unit(source, name, multiple[used])
    alone = [
        Finding(f"height looks like {word}", converted.between(*USUAL["height"]).to_numpy(), names["height"])
        for word, unit in (("metres", "m"), ("inches", "in"))
        for converted in [multiples["height"] * HEIGHT_UNITS[unit]]
    ] + [
        Finding(f"impossible {name} for the age", ((ratio < least) | (ratio > most)).to_numpy(), names[name])
        for name, (least, most) in POSSIBLE.items()
        for ratio in [multiples[name]]
    ]
    codes = [finding for finding in of_columns if finding.reason == CODE.format(finding.column)]
    found = [*of_rows, *always, *codes, *alone, *of_columns]
    bmi = bmi_of(np.where(height > 0, height, np.nan), weight)
    beyond = (bmi < POSSIBLE_BMI[0]) | (bmi > POSSIBLE_BMI[1])
    found.append(Finding("impossible weight for the height", beyond, names["weight"]))
    for name, values in (("height", height), ("weight", weight)):
        rows = ~any_error(found, len(sizes)) & ~np.isnan(values)
        jumps = np.zeros(len(sizes), dtype=bool)
        jumps[rows] = _jumps(name, Track(person[rows], clock(years[rows]), values[rows]))
        found.append(Finding(f"impossible jump in {name}", jumps, names[name]))
    return found


def _check_unit(source: str, name: str, multiple: pd.Series) -> None:
    least, most = USUAL[name]
    if (median := multiple.median()) < least or median > most:
        raise InputError(
            f"{source}: the {name}s, such as that in row {(multiple - median).abs().idxmin()}, are about "
            f"{median:.2g} times those of children of these ages. Check --{name}-unit and --age-unit, or "
            "give --keep-suspect if they are right."
        )


def _jumps(name: str, track: Track) -> np.ndarray:
    curve, spread = Line(clock(AGES), np.log(SIZES[name])), Line(np.zeros(1), np.array([LOG_SD[name]]))
    children = Cohort(log=True, resolution=0.01, curve=curve, spread=spread, noise=0.03, drift=0.05)
    everyone = np.ones(len(track), dtype=bool)
    return impossible_steps(track, children, everyone, partial(_is_impossible, name, children))


def _is_impossible(name: str, children: Cohort, track: Track) -> np.ndarray:
    at_once, per_time = LARGEST_JUMP[name]
    jumped = np.abs(np.diff(children.residual(track), prepend=0)) > at_once + per_time * track.gap
    fall = -track.change
    # Children of school age are measured standing, and more exactly than infants.
    largest = np.where(
        track.value > 100, np.minimum(LARGEST_FALL_SHARE * track.value, LARGEST_FALL_CM), LARGEST_FALL_CM
    )
    return jumped | (fall > largest) if name == "height" else jumped
