"""Rounding and cleaning for the eye. Files keep full precision."""

import math
import re
from collections.abc import Sequence

import pandas as pd

ESTIMATES = {"mean", "sd", "lower", "upper", "value", "se"}
FIXED_DECIMALS = {"rhat": 3, "ess_bulk": 0, "ess_tail": 0}


def number(value: float, error: float | None = None) -> str:
    """Three significant digits, or as many decimals as show two digits of its `error`."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if error is not None and math.isfinite(error) and error > 1e-12 * abs(value):
        decimals = 1 - math.floor(math.log10(error))
    elif value == 0 or float(value).is_integer():
        decimals = 0
    else:
        decimals = max(1, 2 - math.floor(math.log10(abs(value))))
    return f"{value:.2e}" if decimals > 7 else f"{value:z.{max(decimals, 0)}f}"


def plain(value: float) -> str:
    """A round or typed number as it stands, never with an exponent."""
    return f"{value:z.10f}".rstrip("0").rstrip(".")


def listed(items: Sequence[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def for_display(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text. Where a row has an `sd` or `se`, its estimates are rounded to suit it."""
    errors = next((table[name].astype(float) for name in ("sd", "se") if name in table), [None] * len(table))
    shown = {}
    for name, column in table.items():
        if not pd.api.types.is_float_dtype(column.dtype):
            shown[name] = column.astype("str").fillna("").tolist()
            continue
        values = column.astype(float)
        if name in FIXED_DECIMALS:
            shown[name] = ["" if math.isnan(v) else f"{v:.{FIXED_DECIMALS[str(name)]}f}" for v in values]
        else:
            shown[name] = [
                number(v, e if name in ESTIMATES else None) for v, e in zip(values, errors, strict=True)
            ]
    return pd.DataFrame(shown, dtype="str")


def printable(text: str) -> str:
    """Without the control characters by which a label could restyle a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
