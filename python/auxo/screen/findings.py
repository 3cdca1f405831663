"""What a rule of the screen reports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Finding:
    """Results count the reasons where anyone may read them, so a reason holds no one's value."""

    reason: str
    rows: np.ndarray  # a mask over the visits
    column: str | None = None  # None where the whole row is at fault, whichever columns are used
    excludes: bool = True  # or the value is merely worth a look
    is_suspect: bool = True  # or the row is sound, but not wanted or not complete


def any_error(findings: Sequence[Finding], rows: int) -> np.ndarray:
    excluded = np.zeros(rows, dtype=bool)
    for finding in findings:
        if finding.excludes:
            excluded |= finding.rows
    return excluded


def widened(mask: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask over some rows, as a mask over all."""
    wide = np.zeros(len(rows), dtype=bool)
    wide[rows] = mask
    return wide
