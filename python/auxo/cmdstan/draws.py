"""Values of a program's variables, as named arrays.

A `Point` holds one value of each variable, and `Draws` the same with a leading axis. Parameters keep the
order in which the program declares them.
"""

from collections.abc import Sequence

import numpy as np

type Point = dict[str, np.ndarray]
type Draws = dict[str, np.ndarray]


def point_at(draws: Draws, index: int) -> Point:
    return {name: values[index] for name, values in draws.items()}


def take(draws: Draws, index: np.ndarray | slice) -> Draws:
    return {name: values[index] for name, values in draws.items()}


def stack(points: Sequence[Point]) -> Draws:
    return {name: np.stack([point[name] for point in points]) for name in points[0]}


def concatenate(blocks: Sequence[Draws]) -> Draws:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def parameters_of(draws: Draws, like: Point) -> Draws:
    """The variables of `like`, with those of length zero, which Stan's output leaves out."""
    count = len(next(iter(draws.values())))
    return {
        name: draws[name] if np.size(value) else np.empty((count, *np.shape(value)))
        for name, value in like.items()
    }


def flatten(draws: Draws) -> np.ndarray:
    """One row per draw, in Stan's column-major order."""
    return np.column_stack(
        [values.reshape(len(values), values[0].size, order="F") for values in draws.values()]
    )


def unflatten(rows: np.ndarray, like: Point) -> Draws:
    blocks = np.split(rows, np.cumsum([np.size(value) for value in like.values()])[:-1], axis=1)
    return {
        name: block.reshape(len(rows), *np.shape(value), order="F")
        for (name, value), block in zip(like.items(), blocks, strict=True)
    }
