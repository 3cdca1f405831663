"""A made-up child health register and its next year, shaped like that of Kauppala et al.

Neither forecast model is true of it: children drift from straight lines, and BMI is a shifted log-normal.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.output.files import OutputFile

FIRST_YEAR, TARGET_YEAR = 2014, 2021
YEARS_OF_AGE = np.arange(2, 12)
YOUNGEST_TARGET, SCHOOL_AGE = 4, 7
TARGET_SHARE = 3535 / 11532
NEWCOMER_SHARE = 0.22
ATTENDANCE = 0.7
MAX_CHILDREN = 2_000_000
TARGET = "_target.csv"


def simulate_register(children: int = 11_532, seed: int = 1) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Seven years of visits by this many children, and the visits of the year after.

    Both tables have the columns id, age, sex, birth_year, height (cm) and weight (kg).
    """
    if not 10 <= children <= MAX_CHILDREN:
        raise InputError(f"--children must be from 10 to {MAX_CHILDREN:,}.")
    rng = np.random.default_rng(seed)
    everyone = int(1.3 * children) + 50
    born = rng.uniform(FIRST_YEAR - 11, TARGET_YEAR - 3, (everyone, 1))
    shape = (everyone, len(YEARS_OF_AGE))
    near_birthday = np.minimum(np.abs(rng.normal(0, 0.15, shape)), 0.9)
    age = (
        YEARS_OF_AGE + np.where(YEARS_OF_AGE < SCHOOL_AGE, near_birthday, rng.uniform(0, 0.99, shape))
    ).round(2)
    year = np.floor(born + age)
    is_girl = rng.random((everyone, 1)) < 0.5
    height, weight = _grow(age, is_girl, born, rng)

    in_register = (year >= FIRST_YEAR) & (year < TARGET_YEAR) & (rng.random(shape) < ATTENDANCE)
    known = in_register.any(axis=1)
    known &= known.cumsum() <= children
    due = (year == TARGET_YEAR) & (age >= YOUNGEST_TARGET)
    due &= due.cumsum(axis=1) == 1
    targets = np.zeros(everyone, dtype=bool)
    for group, share in ((known, 1 - NEWCOMER_SHARE), (~known, NEWCOMER_SHARE)):
        targets[np.flatnonzero(group & due.any(axis=1))[: round(share * TARGET_SHARE * children)]] = True

    def table(visited: np.ndarray) -> pd.DataFrame:
        child = np.nonzero(visited)[0]
        return pd.DataFrame(
            {
                "id": child + 1,
                "age": age[visited],
                "sex": np.where(is_girl[child, 0], "female", "male"),
                "birth_year": born[child, 0].astype(int),
                "height": height[visited].round(),
                "weight": weight[visited].round(1),
            }
        )

    return table(in_register & known[:, None]), table(due & targets[:, None])


def _grow(
    age: np.ndarray, is_girl: np.ndarray, born: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Height in cm and weight in kg. The curves pass close to Table 2 of the paper."""
    stature = _wander(age, 25, rng)
    build = 0.3 * stature + np.sqrt(1 - 0.3**2) * _wander(age, 12, rng)
    mean_height = np.polynomial.Polynomial([73.0, 9.3, -0.28, 0.005])(age) - 1.0 * is_girl
    height = mean_height * np.exp(0.044 * stature)
    median_bmi = np.polynomial.Polynomial([17.9, -0.97, 0.125, -0.0031])(age) + 0.02 * (born - 2010)
    floor = 0.62 * median_bmi
    bmi = floor + (median_bmi - floor) * np.exp((0.13 + 0.026 * age) * build)
    weight = bmi * (height / 100) ** 2
    return height + rng.normal(0, 0.5, age.shape), weight * np.exp(rng.normal(0, 0.015, age.shape))


def _wander(age: np.ndarray, memory: float, rng: np.random.Generator) -> np.ndarray:
    """A standard normal for each child and age: a steady trend, and a drift that fades in `memory` years."""
    drift = rng.normal(size=age.shape)
    for visit in range(1, age.shape[1]):
        kept = np.exp(-(age[:, visit] - age[:, visit - 1]) / memory)
        drift[:, visit] = kept * drift[:, visit - 1] + np.sqrt(1 - kept**2) * drift[:, visit]
    level, trend = rng.normal(size=(2, len(age), 1))
    turn = 2 * age / memory
    return np.sqrt(0.7) * (level * np.cos(turn) + trend * np.sin(turn)) + np.sqrt(0.3) * drift


def write_register(
    file: OutputFile, target: Path | None, children: int, seed: int
) -> list[tuple[pd.DataFrame, Path]]:
    """Write a register, and its next year to `target` or else beside it."""
    if target is None or target.resolve() == file.beside(TARGET).resolve():
        file.check([TARGET])
        tables = simulate_register(children, seed)
        return list(zip(tables, file.write(tables[0], {TARGET: tables[1]}), strict=True))
    files = [file, replace(file, path=target, command=f"{file.command} --target", flag="--target")]
    files[1].check_apart_from([file.path])
    for own in files:
        own.check()
    tables = simulate_register(children, seed)
    return [(table, own.write(table)[0]) for table, own in zip(tables, files, strict=True)]
