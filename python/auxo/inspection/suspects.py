"""What deserves a second look, beyond the unusual values that the screen notes. None of it is excluded."""

import numpy as np
import pandas as pd

from auxo.screen.codes import MOST_LEVELS, OLDEST_YEARS
from auxo.screen.findings import Finding, widened
from auxo.tables.table import other_spellings
from auxo.visits import Visits

NEARLY_ALL = 0.95


def odd_ages(visits: Visits) -> list[Finding]:
    age = visits.age.to_numpy()
    same_age = (np.diff(age, prepend=0) == 0) & (np.diff(visits.person, prepend=-1) == 0)
    # Time from an event is often negative, but then for many people.
    few_are_negative = len(np.unique(visits.person[age < 0])) < (1 - NEARLY_ALL) * len(visits.ids)
    masks = {
        "second visit at the same age": same_age,
        "negative age, though few are": (age < 0) & few_are_negative,
        f"over {OLDEST_YEARS} years; check --age-unit": visits.years.to_numpy() > OLDEST_YEARS,
    }
    return [Finding(reason, rows, excludes=False) for reason, rows in masks.items()]


def odd_cells(visits: Visits, name: str, text: pd.Series) -> list[Finding]:
    column = visits.columns[name]
    share, changed = share_who_change(visits, name)
    masks = {
        "text among numbers": column.index.isin(text.index),
        "changes within a person, though it rarely does": changed & (share <= 1 - NEARLY_ALL),
    }
    if column.dtype != float and column.nunique() <= MOST_LEVELS:
        masks["another spelling of a commoner level"] = column.isin(list(other_spellings(column))).to_numpy()
    return [Finding(reason, rows, name, excludes=False) for reason, rows in masks.items()]


def share_who_change(visits: Visits, name: str) -> tuple[float, np.ndarray]:
    """Of the people seen twice, the share whose value changes, and the rows that differ from their first."""
    column = visits.columns[name]
    known = column.notna().to_numpy()
    values = (column.to_numpy() if column.dtype == float else pd.factorize(column)[0])[known]
    person = visits.person[known]
    starts = np.flatnonzero(np.diff(person, prepend=-1))
    counts = np.diff(starts, append=len(person))
    differs = values != np.repeat(values[starts], counts)
    share = np.count_nonzero(np.bincount(person[differs])) / max(int((counts > 1).sum()), 1)
    return float(share), widened(differs, known)
