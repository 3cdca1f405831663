"""Coordinates for importance proposals, where a program's own parameters do not suit them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from auxo.cmdstan.draws import Draws, Point, flatten
from auxo.sampling.modes import Mode
from auxo.sampling.screening import Features

NEARLY_SINGULAR = 1e-8  # Stan refuses a whole batch for one matrix that it cannot factorise
SMALL_STEP = 1e-4


class Coordinates:
    """The parameters themselves. Subclasses keep their names, and which of them are positive."""

    def of(self, parameters: Draws) -> Draws:
        return parameters

    def parameters(self, coordinates: Draws) -> tuple[Draws, np.ndarray]:
        """With this map's log Jacobian, up to a constant. It is not finite where no parameters fit."""
        return coordinates, np.zeros(len(flatten(coordinates)))

    def features(self, layout: Point) -> Features | None:
        """What to screen proposals by, where they are too poor without."""
        return None

    def covariance(self, mode: Mode, positive: Collection[str]) -> np.ndarray:
        """Of a peak's normal approximation, carried to these coordinates by the delta method."""
        assert mode.draws is not None
        near = {}
        for name, peak in mode.point.items():
            draws = mode.draws[name]
            near[name] = peak + SMALL_STEP * (
                peak * np.log(draws / peak) if name in positive else draws - peak
            )
        return np.cov(flatten(self.of(near)).T) / SMALL_STEP**2


@dataclass(frozen=True)
class FreeCorrelations(Coordinates):
    """An array of correlation matrices, by the entries below their diagonals."""

    name: str
    size: int

    def of(self, parameters: Draws) -> Draws:
        rows, columns = np.tril_indices(self.size, -1)
        return parameters | {self.name: parameters[self.name][..., rows, columns]}

    def parameters(self, coordinates: Draws) -> tuple[Draws, np.ndarray]:
        rows, columns = np.tril_indices(self.size, -1)
        matrices = np.tile(np.eye(self.size), (*coordinates[self.name].shape[:-1], 1, 1))
        matrices[..., rows, columns] = matrices[..., columns, rows] = coordinates[self.name]
        smallest = np.linalg.eigvalsh(matrices).reshape(len(matrices), -1).min(axis=1)
        return coordinates | {self.name: matrices}, np.where(smallest < NEARLY_SINGULAR, -np.inf, 0)
