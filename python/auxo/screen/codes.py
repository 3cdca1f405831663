"""Numbers that stand for "missing" or "refused", and ages that no one in the table can have."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

NINES = [10.0**digits - last for digits in range(2, 9) for last in (1, 2, 3)]  # 99, 98, 97, 999, ...
REPEATED = [digit * (10.0**digits - 1) / 9 for digit in (6, 7, 8) for digits in range(2, 6)]  # 88, 777, ...
DECIMAL = [9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 88.8, 888.8]
PLAINEST = [99, 999, 9999, 99999, 99.9, 99.99, 999.9, 999.99]
CODES = np.array(
    sorted({sign * code for code in NINES + REPEATED + DECIMAL for sign in (-1, 1)} | {*range(-9, 0)})
)
MISSING_WORDS = re.compile(
    r"missing|refus|unknown|not (known|asked|measured|applicable|answered|recorded|stated|available)"
    r"|do ?n.?t know|no (answer|response|data)|inapplicable|skip|^(n/?a|dk)$",
    re.IGNORECASE,
)
PLACEHOLDER_DATES = [
    *(f"{year}-01-01" for year in (1800, 1900, 1901, 1904, 1960, 1970)),
    *("1899-12-30", "1899-12-31", "1909-09-09", "1911-11-11", "1999-09-09"),
]
OLDEST_YEARS = 120
MOST_LEVELS = 1000  # past this, labels are names or notes
SAMPLED = 100_000


def looks_like_code(values: np.ndarray) -> np.ndarray:
    """Whether each is a usual code, which may also be a true value: 99 can be a weight."""
    return np.isin(np.abs(values), PLAINEST)


def labelled_missing(labels: Mapping[Any, str]) -> dict[Any, str]:
    return {code: label for code, label in labels.items() if MISSING_WORDS.search(str(label))}


def missing_codes(
    values: np.ndarray,
    labels: Mapping[Any, str],
    *,
    times: bool = False,
    measured: bool = False,
    size: bool = False,
) -> list[float]:
    """The codes among these values: those that a label calls missing, and usual ones that stand apart.

    The values may be `times`, a `measured` outcome, or by their name a `size` of the body.
    """
    named = [float(code) for code in labelled_missing(labels) if not isinstance(code, str)]
    labelled = [float(code) for code in labels if not isinstance(code, str)]
    counts = pd.Series(values, copy=False).value_counts(sort=False)
    counts = counts.drop(named, errors="ignore").sort_index()
    number, count = counts.index.to_numpy(), counts.to_numpy()
    # Where a few values of many are labelled, in whatever language, they may be codes too.
    possible = np.isin(number, [*CODES, *labelled] if len(number) > 4 * len(labelled) else CODES)
    possible &= (
        (count > 1)
        | looks_like_code(number)
        | (np.abs(number) > 100)
        | (number > -10) & (number < 0)
        | np.isin(number, labelled)
    )
    if times:  # from an event, they may be negative
        possible &= (np.abs(number) >= 9) | (number == -1) & (number[~possible] >= 1).all()
    others, weights = number[~possible], count[~possible]
    if weights.sum() < 3:
        return named
    low, middle, high = np.quantile(others, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf")
    whole, margin = (others == np.round(others)).all(), (high - low) / 2
    # Few rows say little about the range.
    margin = max(margin, abs(middle) / 4) * (1 + 10 / weights.sum())
    found = []
    for code, rows in zip(number[possible], count[possible], strict=True):
        reach = abs(code - middle) / 4
        lonely = weights[np.abs(others - code) <= reach].sum() < (rows if abs(code) < 900 else 3 * rows)
        apart = lonely and not low - margin <= code <= high + margin
        if apart and whole and abs(code) < 7:
            apart = low > 1 or len(others) > 10  # but -1 and 1 may code two groups
        # Among values that are otherwise never negative, -99 is a code however wide their range is.
        clear = (
            code <= -99 or (others[0] >= 1 and not whole)
            if times
            else code < -6 or (not whole and (rows > 1 or others[0] > margin / 4))
        )
        if apart or (code < 0 <= others[0] and len(others) > 10 and clear):
            found.append(float(code))
    if not times and whole and high <= 5 and not (np.abs(others - 6.5) < 1).any():  # answers on a short scale
        found += [code for code in (8.0, 9.0) if counts.get(code, 0) >= 3]
    if not times and _zero_stands_apart(others, weights, bool(whole), measured, size):
        found.append(0.0)
    return [*named, *found]


def _zero_stands_apart(
    values: np.ndarray, counts: np.ndarray, whole: bool, measured: bool, size: bool
) -> bool:
    """As among sizes, and not in a score or a count. Many zeros in a covariate may be a dose of none."""
    positive, zeros = values > 0, counts[values == 0].sum() / counts.sum()
    if not 0 < zeros < (0.6 if measured else 0.1) or positive.sum() < (3 if size else 25):
        return False
    low, quartile, middle, high = np.quantile(
        values[positive], [0.05, 0.25, 0.5, 0.95], weights=counts[positive], method="inverted_cdf"
    )
    is_clear = low > (1.5 * (quartile - low) if zeros < 0.1 else 2.5 * (middle - low))
    return bool(
        is_clear and (size or not whole or high > 100) and counts[values < 0].sum() < 0.02 * counts.sum()
    )


def coded_labels(column: pd.Series, labels: Mapping[Any, str]) -> list[str]:
    """The levels that are codes: those that a value label calls missing, and -9 beside 1 and 2."""
    levels = pd.Series(column.dropna().unique()).astype("str")
    levels = levels[:MOST_LEVELS]
    numbers = pd.to_numeric(levels, errors="coerce")
    coded = numbers.isin([-9, *PLAINEST, *np.negative(PLAINEST)]) | numbers.isin(CODES) & (numbers < -6)
    others = numbers[~coded].dropna().abs()
    coded &= (numbers.abs() > 3 * others.max()) | (numbers < 0) & (numbers[~coded].min() >= 0) | others.empty
    return [*levels[coded], *(label.strip() for label in labelled_missing(labels).values())]


def coded_dates(dates: pd.Series) -> pd.Series:
    """Which dates are a program's day zero or another placeholder, away from the rest."""
    distinct = pd.Series(dates.dropna().unique())
    possible = ~distinct.dt.year.between(1800, 2098) | distinct.isin(pd.to_datetime(PLACEHOLDER_DATES))
    others = distinct[~possible]
    coded = [
        date
        for date in distinct[possible]
        if not 1800 <= date.year <= 2098 or (len(others) and (others.dt.year - date.year).abs().min() > 2)
    ]
    return dates.isin(coded)


def coded_ages(age: np.ndarray, person: np.ndarray, labels: Mapping[Any, str]) -> np.ndarray:
    """A time that most people have once, such as day -99, is part of the design."""
    coded = np.zeros(len(age), dtype=bool)
    for code in missing_codes(age, labels, times=True):
        rows = age == code
        if (np.bincount(person[rows]) == 1).sum() <= max(0.5 * (person.max() + 1), 1):
            coded |= rows
    return coded


def remote_ages(age: np.ndarray, units_per_year: float) -> np.ndarray:
    """The few ages beyond a void nearly as wide as the study, unless they make a late wave of their own."""
    if len(age) < 20:
        return np.zeros(len(age), dtype=bool)
    low, high = np.quantile(age[:: len(age) // SAMPLED + 1], [0.05, 0.95], method="nearest")
    tail = np.sort(np.append(age[age > high], high))
    voids = np.flatnonzero(np.diff(tail) > np.maximum(0.75 * (high - low), 0.5 * np.abs(tail[:-1])))
    if high == low or not len(voids):
        return np.zeros(len(age), dtype=bool)
    for beyond in np.split(tail, voids + 1)[1:]:
        is_wave = len(beyond) >= 5 and beyond[-1] < min(1.3 * beyond[0], 0.75 * OLDEST_YEARS * units_per_year)
        if not is_wave:
            return age >= beyond[0]
    return np.zeros(len(age), dtype=bool)
