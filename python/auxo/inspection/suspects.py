"""Values that deserve a second look. Each rule gives a mask over the visits, under its reason."""

import numpy as np
import pandas as pd

from auxo.tables.table import other_spellings
from auxo.visits import Visits

MISSING_CODES = [-9999, -999, -99, -9, 99, 999, 9999, 99999]
FAR = 7.0  # robust SDs; real weights are skewed enough to reach 6
NEARLY_ALL = 0.95
MAD_TO_SD = 1.4826


def suspect_ages(visits: Visits) -> dict[str, pd.Series]:
    repeated = pd.DataFrame({"person": visits.person, "age": visits.age}).duplicated(keep=False)
    copies = pd.concat([visits.id, visits.age, *visits.columns.values()], axis=1, ignore_index=True)[
        repeated
    ].duplicated()
    copies = copies.reindex(visits.age.index, fill_value=False)
    same_age = (visits.age.diff() == 0) & (np.diff(visits.person, prepend=-1) == 0)
    return {
        "repeats an earlier row": copies,
        "second visit at the same age": same_age & ~copies,
        "negative age": visits.age < 0,
        "over 120 years; check --age-unit": visits.years > 120,
    }


def suspect_numbers(visits: Visits, name: str) -> dict[str, pd.Series]:
    values = visits.columns[name].dropna()
    if values.nunique() < 5:  # codes, such as 0 and 1
        return {}
    others = values[~values.isin(MISSING_CODES)]
    low, high = others.quantile([0.01, 0.99])
    coded = values.isin(MISSING_CODES) & ~values.between(low - (high - low) / 2, high + (high - low) / 2)
    not_positive = (values <= 0) & ~coded & _is_size(others)
    ordinary = values[~(coded | not_positive)]
    scores = _scores_for_age(ordinary, visits.age[ordinary.index])
    far = scores.abs() > FAR

    steps = scores[~far].groupby(visits.id).diff().dropna()
    jumps = steps.abs() > max(FAR * MAD_TO_SD * steps.abs().median(), FAR / 2)
    return {
        "looks like a code for missing": coded,
        "zero or negative": not_positive,
        "far from others of that age; check its unit": far,
        "jump from the visit before": jumps,
    }


def suspect_labels(visits: Visits, name: str) -> dict[str, pd.Series]:
    labels = visits.columns[name]
    respelled = labels.isin(list(other_spellings(labels)))
    return {"another spelling of a commoner level": respelled}


def unexpected_changes(visits: Visits, name: str) -> dict[str, pd.Series]:
    """In a column that describes the person, such as sex, the values that differ from their first."""
    column = visits.columns[name]
    differs = column.notna() & (column != column.groupby(visits.person).transform("first"))
    revisited = (np.bincount(visits.person, weights=column.notna()) > 1).sum()
    rare = visits.id[differs].nunique() <= (1 - NEARLY_ALL) * revisited
    return {"changes within a person, though it rarely does": differs & bool(rare)}


def age_bins(age: pd.Series, least_rows: int) -> np.ndarray:
    """Up to 40 runs of ages with similar numbers of rows. Equal ages share a bin."""
    bins = int(np.clip(len(age) // least_rows, 1, 40))
    return np.searchsorted(np.unique(np.quantile(age, np.arange(1, bins) / bins)), age, side="left")


def _is_size(values: pd.Series) -> bool:
    """Whether values stay well clear of zero, unlike counts, scores and times since entry."""
    positive = values[values > 0]
    if len(values) < 50:
        return bool(2 * len(positive) > len(values) and positive.min() > positive.median() / 5)
    is_continuous = positive.nunique() > 25 and len(positive) >= 0.9 * len(values)
    return bool(is_continuous and positive.quantile(0.05) > positive.median() / 10)


def _scores_for_age(values: pd.Series, age: pd.Series) -> pd.Series:
    """Distances from the median at that age, in robust SDs of the same side, since growth data are skewed."""
    if values.empty:
        return values
    bins = age_bins(age, least_rows=50)
    middles = age.groupby(bins).median()
    residuals = values - np.interp(age, middles, values.groupby(bins).median())
    # The 10th and 90th percentiles of a normal lie 1.28 SDs from its median.
    spread = residuals.abs().groupby([bins, residuals > 0]).transform("quantile", 0.8, "lower") / 1.28
    spread = spread.clip(lower=MAD_TO_SD * residuals.abs().groupby(bins).transform("median"))
    return (residuals / spread.where(spread > 0)).fillna(0)
