"""Ages: their classes, round ones to quote, and those at which two groups can be compared."""

import numpy as np
import pandas as pd

from auxo.divergence.inputs import StanData
from auxo.divergence.options import Options
from auxo.visits import Visits

FEWEST_AT_AN_END = 5  # a group is observed from the age that this many of its people reach
GAP_SHARE = 0.2  # of the outcome's SD among people of the same age

type Span = tuple[float, float]


def age_classes(ages: np.ndarray, count: int) -> np.ndarray:
    """Classes of about equal size, from 0, that never split an age."""
    edges = np.unique(np.quantile(ages, np.linspace(0, 1, count + 1)[1:-1], method="lower"))
    return np.unique(np.searchsorted(edges, ages), return_inverse=True)[1]


def sd_at_one_age(ages: np.ndarray, outcomes: np.ndarray) -> float:
    classes = age_classes(ages, int(np.clip(len(ages) // 20, 1, 30)))
    frame = pd.DataFrame({"age": ages, "outcome": outcomes})
    age, outcome = (frame - frame.groupby(classes).transform("mean")).to_numpy().T
    spread = np.bincount(classes, age * age)
    varies = spread > 1e-12 * ages.var()
    trend = np.divide(np.bincount(classes, age * outcome), spread, out=np.zeros(len(spread)), where=varies)
    squares = np.square(outcome - trend[classes] * age).sum()
    return float(np.sqrt(squares / max(1, len(ages) - len(spread) - varies.sum())))


def default_gap(ages: np.ndarray, outcomes: np.ndarray) -> float:
    return GAP_SHARE * sd_at_one_age(ages, outcomes)


def gap_for(visits: Visits, options: Options) -> float:
    return options.gap or default_gap(visits.age.to_numpy(), visits.columns[options.outcome].to_numpy())


def round_step(width: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that fits in the width."""
    power = 10.0 ** np.floor(np.log10(width))
    return float(power * max(factor for factor in (1, 2, 5) if factor * power <= width * (1 + 1e-9)))


def round_ages(first: float, last: float, count: int) -> np.ndarray:
    """Up to this many round ages, spread from the first to the last."""
    ages = regular_ages(first, last, 3 * count) if last > first else np.array([first])
    return np.unique(ages[np.round(np.linspace(0, len(ages) - 1, count)).astype(int)])


def regular_ages(first: float, last: float, fewest: int) -> np.ndarray:
    """Every multiple of a round step from the first age to the last."""
    step = round_step((last - first) / fewest)
    return np.round(np.arange(np.ceil(first / step - 1e-9), last / step + 1e-9) * step, 12) + 0.0


def observed_spans(rows: StanData) -> list[Span]:
    """Each group's youngest and oldest age, without its few people who were seen beyond them."""
    spans = []
    ends = pd.Series(rows["age"]).groupby([rows["group"], rows["person"]]).agg(["min", "max"])
    for _, own in ends.groupby(level=0):
        rank = min(FEWEST_AT_AN_END, (len(own) + 1) // 2)
        spans.append((float(np.sort(own["min"])[rank - 1]), float(np.sort(own["max"])[-rank])))
    return spans


def within(ages: np.ndarray, *spans: Span) -> np.ndarray:
    slack = 1e-9 * np.ptp(ages)
    return np.logical_and.reduce([(first - slack <= ages) & (ages <= last + slack) for first, last in spans])
