"""Units: those of age, with the year and month of the WHO growth standards, and BMI's."""

from typing import Any

DAYS_PER_UNIT = {"years": 365.25, "months": 365.25 / 12, "weeks": 7.0, "days": 1.0}


def bmi_of(height_cm: Any, weight_kg: Any) -> Any:
    return weight_kg / (height_cm / 100) ** 2
