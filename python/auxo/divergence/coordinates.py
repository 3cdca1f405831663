"""Coordinates in which the posterior of correlated effects' covariance is nearly normal.

Data fix the variances of a few combinations of the effects, such as the level in childhood, and say little
about the rest. Among the entries of the programs' factor that leaves thin, curved sheets. In a factor that
starts from the best-measured combination, each of those variances has entries of its own.
"""

from dataclasses import dataclass

import numpy as np

from auxo.cmdstan.draws import Draws, Point, flatten, stack, unflatten
from auxo.divergence.options import EFFECTS
from auxo.divergence.problem import CORRELATED
from auxo.sampling.coordinates import Coordinates
from auxo.sampling.modes import Mode
from auxo.sampling.screening import Features

ROWS, COLUMNS = np.transpose(CORRELATED)
DIAGONAL = np.arange(len(EFFECTS))


@dataclass(frozen=True)
class CombinedEffects(Coordinates):
    """own_sd and shared_sd, for the effects times `combinations`, which mixes only those that correlate."""

    combinations: np.ndarray

    def of(self, parameters: Draws) -> Draws:
        return _refactored(parameters, self.combinations)

    def parameters(self, coordinates: Draws) -> tuple[Draws, np.ndarray]:
        parameters = _refactored(coordinates, np.linalg.inv(self.combinations))
        # From a factor to its covariance, the Jacobian has the kth diagonal entry to the power k.
        return parameters, np.log(coordinates["own_sd"] / parameters["own_sd"]) @ (DIAGONAL + 1)

    def features(self, layout: Point) -> Features:
        """The likelihood is nearly normal in the covariance. The prior and the Jacobian are powers of SDs."""

        def columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            combined = unflatten(values, layout)
            own, _ = self.parameters(combined)
            covariance = _factors(combined) @ _factors(combined).mT
            others = flatten(
                {name: part for name, part in own.items() if name not in ("own_sd", "shared_sd")}
            )
            scales = [combined["own_sd"], own["own_sd"], np.linalg.norm(_factors(own), axis=2)]
            return np.hstack([others, covariance[:, DIAGONAL, DIAGONAL], covariance[:, *_free(own)]]), np.log(
                np.hstack(scales)
            )

        return columns


def coordinates_for(mode: Mode) -> Coordinates:
    correlated = np.unique(CORRELATED[: len(mode.point["shared_sd"])])
    if mode.draws is None or not len(correlated):
        return Coordinates()
    # The means' posterior covariance is in proportion to the effects' own plus the error in measuring them.
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov([mode.draws[EFFECTS[at]] for at in correlated])))
    factor = whitening @ _factors(stack([mode.point]))[0, correlated]
    combinations = np.eye(len(EFFECTS))
    combinations[np.ix_(correlated, correlated)] = (
        np.linalg.eigh(factor @ factor.T).eigenvectors.T @ whitening
    )
    return CombinedEffects(combinations)


def _free(draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of shared_sd."""
    count = draws["shared_sd"].shape[1]
    return ROWS[:count], COLUMNS[:count]


def _factors(draws: Draws) -> np.ndarray:
    factors = np.zeros((len(draws["own_sd"]), len(EFFECTS), len(EFFECTS)))
    factors[:, DIAGONAL, DIAGONAL], factors[:, *_free(draws)] = draws["own_sd"], draws["shared_sd"]
    return factors


def _refactored(draws: Draws, combinations: np.ndarray) -> Draws:
    """An RQ decomposition, which unlike Cholesky's stays exact as an SD nears zero."""
    reversed_rows = (combinations @ _factors(draws))[:, ::-1]
    factors = np.linalg.qr(reversed_rows.mT, mode="r").mT[:, ::-1, ::-1]
    factors = factors * np.sign(factors[:, None, DIAGONAL, DIAGONAL])
    return draws | {"own_sd": factors[:, DIAGONAL, DIAGONAL], "shared_sd": factors[:, *_free(draws)]}
