"""The profile likelihood of one fixed break point, which centres the change point's prior and the starts.

It comes from a simpler model than the one that is fitted: everyone breaks at the same age, and only
their level varies. That makes it a generalised least-squares fit at each age.
"""

from dataclasses import dataclass

import numpy as np

from auxo.divergence.inputs import StanData

BREAKS = 41
MOST_ROWS = 100_000  # beyond these the profile's peak no longer moves


@dataclass(frozen=True)
class Profile:
    ages: np.ndarray
    log_likelihood: np.ndarray
    coefficients: np.ndarray  # intercept, slope and slope change at each age
    sd_level: float
    sigma: float

    @property
    def best(self) -> int:
        return int(np.argmax(self.log_likelihood))

    def peaks(self) -> list[int]:
        """The local maxima, highest first."""
        padded = np.pad(self.log_likelihood, 1, constant_values=-np.inf)
        peaks = np.flatnonzero((padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:]))
        return sorted(peaks.tolist(), key=lambda index: -self.log_likelihood[index])


def profile_break_point(data: StanData, rows: np.ndarray | None = None) -> Profile:
    """The profile of all rows, or of those where `rows` is true, at ages strictly inside the data."""
    kept = (data["person"] - 1) % -(-data["R"] // MOST_ROWS) == 0 if rows is None else rows
    person = np.unique(data["person"][kept], return_inverse=True)[1]
    time, outcome = data["age"][kept] - data["centre"], data["outcome"][kept]
    visits = np.bincount(person)
    breaks = np.linspace(*age_span(data["age"]), BREAKS + 2)[1:-1]
    hinges = np.maximum(time[:, None] - (breaks - data["centre"]), 0)
    columns = np.column_stack([np.ones_like(time), time, outcome, hinges])
    means = np.column_stack([np.bincount(person, column) for column in columns.T]) / visits[:, None]
    scale = np.sqrt(np.square(columns).mean(axis=0)) + 1e-300  # so that units do not matter to the solver
    deviations = (columns - means[person]) / scale
    within, means = deviations.T @ deviations, means / scale

    variance_ratio = 1.0
    for _ in range(3):
        products = within + (means.T * visits / (1 + variance_ratio * visits)) @ means
        # Each row of weights makes the residual at one break out of the columns.
        weights = np.zeros((BREAKS, columns.shape[1]))
        weights[:, 2] = 1
        for index, weight in enumerate(weights):
            used = [0, 1, 3 + index]
            weight[used] = -np.linalg.lstsq(products[np.ix_(used, used)], products[used, 2], rcond=1e-13)[0]
        squares = np.maximum(((weights @ products) * weights).sum(axis=1), 1e-12 * products[2, 2])
        best = weights[np.argmin(squares)]
        noise = max(
            best @ within @ best / max(len(time) - len(visits), 1), 1e-12 * within[2, 2] / len(time), 1e-300
        )
        level = max(np.mean(np.square(means @ best)) - noise * np.mean(1 / visits), 0.01 * noise)
        variance_ratio = level / noise
    weights *= -scale[2] / scale
    coefficients = np.column_stack([weights[:, :2], np.diagonal(weights[:, 3:])])
    log_likelihood = -len(time) / 2 * np.log(squares / squares.min())
    return Profile(breaks, log_likelihood, coefficients, scale[2] * np.sqrt(level), scale[2] * np.sqrt(noise))


def age_span(ages: np.ndarray) -> tuple[float, float]:
    """The ages that hold the data, without a stray visit far from the rest."""
    low, high = np.quantile(ages, [0.005, 0.995])
    return (float(low), float(high)) if high > low else (float(ages.min()), float(ages.max()))
