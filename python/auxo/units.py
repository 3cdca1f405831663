"""Units: those of age, with the year and month of the WHO growth standards, and of size."""

from typing import Any

DAYS_PER_UNIT = {"years": 365.25, "months": 365.25 / 12, "weeks": 7.0, "days": 1.0}
HEIGHT_UNITS = {"cm": 1.0, "m": 100.0, "in": 2.54}
WEIGHT_UNITS = {"kg": 1.0, "g": 0.001, "lb": 0.45359237}


def bmi_of(height_cm: Any, weight_kg: Any) -> Any:
    return weight_kg / (height_cm / 100) ** 2
