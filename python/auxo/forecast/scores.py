"""Comparing forecasts with what was then measured. Every table is by year of age, and most add "all"."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from auxo.cmdstan.processes import cores
from auxo.forecast.measurements import OUTCOMES
from auxo.forecast.population import outcomes_of, statistics, years_of_age
from auxo.output.disclosure import MIN_PEOPLE

COVERS = (50, 90, 95)
# The differences in medians that Kauppala et al. call clinically meaningful, in cm, kg and kg/m².
MEANINGFUL = {"height": 2.0, "weight": 1.0, "bmi": 0.5}
# The joint distance costs the cube of the children, so a larger group is represented by this many.
MOST_TRANSPORTED = 600
QUICKLY_TRANSPORTED = 200  # a group up to this size is compared with every simulation
JOINT_BATCH, JOINT_ERROR = 20, 0.04  # simulations, and the standard error as a share of their mean
ALL_AGES = "all"


def year_label(year: int, units_per_year: float) -> str:
    return f"{year * units_per_year:.6g}"


@dataclass(frozen=True)
class Method:
    """One way of forecasting the targets."""

    chosen: np.ndarray  # the targets that it applies to
    forecasts: pd.DataFrame  # medians, and the probability of at most the measured value as OUTCOME_pit
    populations: np.ndarray  # simulation, target, size
    predictive: np.ndarray  # the same with all of each child's spread, which plugging in leaves out


@dataclass(frozen=True)
class Comparison:
    years: np.ndarray
    sizes: np.ndarray  # target, size; NaN where not measured
    methods: Mapping[str, Method]
    units_per_year: float

    def groups(
        self, chosen: np.ndarray, outcome: str, overall: bool = True
    ) -> Iterator[tuple[str, np.ndarray]]:
        """The label and the positions of each age group, among the chosen targets with this outcome."""
        chosen = chosen & np.isfinite(outcomes_of(self.sizes)[outcome])
        for year, members in years_of_age(self.years, chosen):
            if len(members) >= MIN_PEOPLE:
                yield year_label(year, self.units_per_year), members
        if overall and chosen.any():
            yield ALL_AGES, np.flatnonzero(chosen)

    def pair(self, sizes: np.ndarray, members: np.ndarray, outcome: str) -> tuple[np.ndarray, np.ndarray]:
        return outcomes_of(self.sizes[members])[outcome], outcomes_of(sizes[:, members])[outcome]

    def scores(self) -> pd.DataFrame:
        """How well each child was forecast."""
        rows = []
        for name, method in self.methods.items():
            for outcome in OUTCOMES:
                for age, members in self.groups(method.chosen, outcome):
                    observed, drawn = self.pair(method.predictive, members, outcome)
                    median, pit = method.forecasts[[outcome, f"{outcome}_pit"]].to_numpy()[members].T
                    rows.append(
                        {"method": name, "outcome": outcome, "age": age, "n": len(members)}
                        | {
                            "bias": np.mean(median - observed),
                            "rmse": np.sqrt(np.mean((median - observed) ** 2)),
                        }
                        | {"crps": crps(observed, drawn).mean(), "wasserstein": wasserstein(observed, median)}
                        | {f"cover_{cover}": np.mean(np.abs(pit - 0.5) <= cover / 200) for cover in COVERS}
                    )
        return pd.DataFrame(rows)

    def distributions(self) -> pd.DataFrame:
        """The paper's Table 3: each statistic as observed, and its mean and SD over the simulations."""
        rows: dict[tuple[str, str, str], dict[str, float]] = {}
        for name in ("P", "C"):
            for outcome in OUTCOMES:
                for age, members in self.groups(self.methods[name].chosen, outcome):
                    observed, drawn = map(
                        statistics, self.pair(self.methods[name].populations, members, outcome)
                    )
                    for statistic, values in drawn.items():
                        row = rows.setdefault(
                            (outcome, age, statistic),
                            {"n": len(members), "observed": float(observed[statistic])},
                        )
                        row |= {
                            f"pred_{name.lower()}": values.mean(),
                            f"pred_{name.lower()}_sd": values.std(ddof=1),
                        }
        keys = pd.DataFrame(list(rows), columns=["outcome", "age", "statistic"])
        return keys.join(pd.DataFrame(list(rows.values())))

    def distances(self, rng: np.random.Generator) -> pd.DataFrame:
        """Distances from the measured values, with their mean and SD over the simulations."""
        everyone, known = self.methods["C"].chosen, self.methods["I"].chosen
        compared = [
            ("target", everyone, "P"),
            ("target", everyone, "C"),
            ("with history", known, "P"),
            ("with history", known, "I"),
        ]
        rows = []
        with ThreadPoolExecutor(cores()) as threads:
            for group, chosen, name in compared:
                populations, found = self.methods[name].populations, []
                for outcome in OUTCOMES:
                    for age, members in self.groups(chosen, outcome):
                        values = wasserstein(*self.pair(populations, members, outcome))
                        found.append((f"wasserstein_{outcome}", age, len(members), values))
                for age, members in self.groups(chosen, "bmi", overall=False):
                    some = rng.permutation(members)[:MOST_TRANSPORTED]
                    values = joint_distances(self.sizes[some], populations[:, some], threads)
                    found.append(("wasserstein_joint", age, len(some), values))
                for age, members in self.groups(chosen, "bmi"):
                    values = euclidean(self.sizes[members], populations[:, members]).mean(axis=1)
                    found.append(("euclidean", age, len(members), values))
                rows += [(group, name, *keys, values.mean(), values.std(ddof=1)) for *keys, values in found]
        return pd.DataFrame(rows, columns=["group", "method", "distance", "age", "n", "mean", "sd"])


def clinical_flags(distributions: pd.DataFrame) -> pd.DataFrame:
    """Predicted medians beside observed ones, flagged where the difference matters clinically."""
    medians = distributions[(distributions["statistic"] == "median") & (distributions["age"] != ALL_AGES)]
    flags = pd.concat(
        medians[["outcome", "age", "n", "observed"]].assign(
            method=name, predicted=medians[f"pred_{name.lower()}"]
        )
        for name in ("P", "C")
    )
    flags["difference"] = flags["predicted"] - flags["observed"]
    flags["flagged"] = flags["difference"].abs() >= flags["outcome"].map(MEANINGFUL)
    return flags[["method", *flags.columns.drop("method")]].reset_index(drop=True)


def wasserstein(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The first Wasserstein distance between samples of one size, along the last axis."""
    return np.abs(np.sort(predicted, axis=-1) - np.sort(observed)).mean(axis=-1)


def joint_distances(observed: np.ndarray, populations: np.ndarray, threads: Executor) -> np.ndarray:
    """To each simulation; for a large group, only to as many as settle the mean."""
    values: list[float] = []
    for batch in np.split(populations, range(JOINT_BATCH, len(populations), JOINT_BATCH)):
        values += threads.map(partial(joint_wasserstein, observed), batch)
        error = np.std(values, ddof=1) / np.sqrt(len(values))
        if len(observed) > QUICKLY_TRANSPORTED and error <= JOINT_ERROR * np.mean(values):
            break
    return np.array(values)


def joint_wasserstein(observed: np.ndarray, predicted: np.ndarray) -> float:
    """The same for (cm, kg) pairs with L1 ground cost. For equal masses, transport is a matching."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    cost = cdist(observed, predicted, "cityblock")
    return float(cost[linear_sum_assignment(cost)].mean())


def euclidean(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.linalg.norm(predicted - observed, axis=-1)


def crps(observed: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Each child's continuous ranked probability score, unbiased for any number of draws along axis 0."""
    count = len(drawn)
    half_gap = (2 * np.arange(count) - count + 1) @ np.sort(drawn, axis=0) / (count * (count - 1))
    return np.abs(drawn - observed).mean(axis=0) - half_gap
