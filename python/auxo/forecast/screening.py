"""Measurements that cannot be right. Their rows are excluded with a reason, and nothing is corrected."""

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.forecast.ages import OLDEST, clock
from auxo.units import bmi_of
from auxo.visits import Visits

HEIGHT_UNITS = {"cm": 1.0, "m": 100.0, "in": 2.54}
WEIGHT_UNITS = {"kg": 1.0, "g": 0.001, "lb": 0.45359237}

# Round figures for a typical child. They only have to tell a measurement from a slip of the pen.
TYPICAL_AGE: list[float] = [0, 0.25, 0.5, 1, 2, 5, 10, 14, 18]
TYPICAL: dict[str, list[float]] = {
    "height": [50, 61, 67, 75, 87, 110, 138, 162, 170],
    "weight": [3.3, 6, 7.6, 9.3, 12, 18.5, 32, 51, 62],
}
# As multiples of the typical child: the range of one value, and that of a whole column's median.
POSSIBLE = {"height": (0.55, 1.4), "weight": (0.12, 5.0)}
USUAL = {"height": (0.8, 1.2), "weight": (0.5, 1.9)}
POSSIBLE_BMI = (5, 80)
FEWEST_FOR_MEDIAN = 10
# The largest change in the log of that multiple between visits: at once, and per unit of the clock.
LARGEST_JUMP = {"height": (0.12, 0.05), "weight": (0.45, 0.15)}
LARGEST_FALL_CM = 5.0


def screen(visits: Visits, sizes: pd.DataFrame, keep_suspect: bool) -> Visits:
    """Exclude what is wrong, given each visit's years, height in cm and weight in kg."""
    too_old = sizes["years"] > OLDEST
    if too_old.mean() > 0.5:
        raise InputError(
            f"{visits.source}: most ages, such as that in row {too_old.idxmax()}, are above {OLDEST:g} "
            "years, and forecasts are for children. Check --age-unit, or set --max-age."
        )
    visits = visits.exclude(sizes["years"] < 0, "negative age")
    visits = visits.exclude(too_old, f"age above {OLDEST:g} years")
    visits = visits.exclude(sizes["height"].isna() & sizes["weight"].isna(), "missing height and weight")
    for outcome in TYPICAL:
        visits = visits.exclude(sizes[outcome] <= 0, f"zero or negative {outcome}")
    sizes = sizes.loc[visits.id.index]
    # Copies would pass for measurements without error.
    visits = visits.exclude(sizes.assign(child=visits.person).duplicated(), "repeats another row")
    if keep_suspect:
        return visits

    multiples = {
        name: sizes[name] / np.interp(sizes["years"], TYPICAL_AGE, TYPICAL[name]) for name in TYPICAL
    }
    for outcome, multiple in multiples.items():
        _check_unit(visits, outcome, multiple)
    for unit, name in (("m", "metres"), ("in", "inches")):
        converted = (multiples["height"] * HEIGHT_UNITS[unit]).between(*USUAL["height"])
        visits = visits.exclude(converted, f"height looks like {name}")
    for outcome, (least, most) in POSSIBLE.items():
        impossible = (multiples[outcome] < least) | (multiples[outcome] > most)
        visits = visits.exclude(impossible, f"impossible {outcome} for the age")
    bmi = bmi_of(sizes["height"], sizes["weight"])
    visits = visits.exclude(
        (bmi < POSSIBLE_BMI[0]) | (bmi > POSSIBLE_BMI[1]), "impossible weight for the height"
    )
    for outcome, multiple in multiples.items():
        series = pd.DataFrame({"child": visits.person}, index=visits.id.index)
        series = series.assign(time=pd.Series(clock(sizes["years"]), sizes.index), value=sizes[outcome])
        jumps = _jumps(series.assign(level=np.log(multiple)).dropna(), outcome)
        visits = visits.exclude(visits.id.index.isin(jumps), f"impossible jump in {outcome}")
    return visits


def _check_unit(visits: Visits, outcome: str, multiple: pd.Series) -> None:
    least, most = USUAL[outcome]
    if len(visits.ids) >= FEWEST_FOR_MEDIAN and ((median := multiple.median()) < least or median > most):
        row = (multiple - median).abs().idxmin()
        raise InputError(
            f"{visits.source}: the {outcome}s, such as that in row {row}, are about {median:.2g} times "
            f"those of children of these ages. Check --{outcome}-unit and --age-unit, or give "
            "--keep-suspect if they are right."
        )


def _jumps(series: pd.DataFrame, outcome: str) -> list[int]:
    """Of two visits that cannot both be right, the one further from the child's usual level goes."""
    at_once, per_time = LARGEST_JUMP[outcome]
    rows: list[int] = []
    while True:
        step = series.diff()
        jumped = step["level"].abs() > at_once + per_time * step["time"]
        if outcome == "height":
            jumped |= step["value"] < -LARGEST_FALL_CM
        later = np.flatnonzero(jumped & (step["child"] == 0))
        if not len(later):
            return rows
        # Shrinking the child's level towards the typical one settles a tie between two visits.
        oddness = (
            (series["level"] - 0.9 * series.groupby("child")["level"].transform("median")).abs().to_numpy()
        )
        odd = series.index[np.unique(later - (oddness[later - 1] > oddness[later]))]
        rows += odd.tolist()
        series = series[series["child"].isin(series["child"].iloc[later])].drop(odd)
