"""Errors that a table makes again and again. Once that is clear, less evidence will do for the next one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auxo.screen.codes import looks_like_code
from auxo.screen.cohort import Cohort, Forecast, Track

FEWEST, LEAST_SHARE = 4, 0.001
ENOUGH = 3.0  # SDs


def repeated_codes(track: Track, cohort: Cohort, errors: np.ndarray) -> np.ndarray:
    """More of a value such as 99, where it has been a code several times."""
    values, counts = np.unique(track.value[errors & looks_like_code(track.value)], return_counts=True)
    alike = np.isin(track.value, values[counts >= FEWEST]) & ~errors
    if not alike.any():
        return alike
    forecast = cohort.forecast(track, cohort.level(track), ~errors & ~alike)
    return alike & (np.abs(cohort.surprise(track, forecast)) > ENOUGH - 1)


def repeated_slips(track: Track, cohort: Cohort, errors: np.ndarray, factors: Sequence[float]) -> np.ndarray:
    """More values that one of these factors mends, where it has mended several."""
    found = np.zeros(len(track), dtype=bool)
    if errors.sum() < (needed := max(FEWEST, LEAST_SHARE * len(track))):
        return found
    forecast = cohort.forecast(track, cohort.level(track), ~errors)
    surprise = cohort.surprise(track, forecast)
    odd = np.flatnonzero(np.abs(surprise) > ENOUGH)
    own, sure, surprise = track[odd], errors[odd], surprise[odd]
    forecast = Forecast(forecast.mean[odd], forecast.variance[odd])
    left = np.abs([cohort.surprise(replace(own, value=own.value * factor), forecast) for factor in factors])
    for factor, after in zip(factors, left, strict=True):
        # A long tail has more values part of the way out than at the factor. A habit has a void there.
        part_way = ~sure & (np.sign(surprise) == -np.sign(factor - 1)) & (np.abs(surprise) > 2 * ENOUGH)
        if (sure & (after < ENOUGH)).sum() >= max(needed, 2 * part_way.sum()):
            found[odd] |= ~sure & (after < np.abs(surprise) / 2) & (after < 2 * ENOUGH)
    return found
