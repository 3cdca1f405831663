"""Units of age, with the year and month of the WHO growth standards."""

DAYS_PER_UNIT = {"years": 365.25, "months": 365.25 / 12, "weeks": 7.0, "days": 1.0}
