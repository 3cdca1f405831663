"""Posterior modes, with the curvature that weighs them and shapes the samplers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auxo.cmdstan.draws import Draws, Point, flatten, stack
from auxo.cmdstan.run import Data, Model, Optimum
from auxo.errors import AuxoError

LAPLACE_DRAWS = 1000
# On the unconstrained scale, no direction is taken to be flatter than a normal with this SD.
WIDEST_SD = 10.0


@dataclass(frozen=True)
class Mode:
    point: Point
    log_density: float
    covariance: np.ndarray  # of the normal approximation, on the unconstrained scale
    draws: Draws | None  # from that approximation; None at a saddle or on a ridge

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the posterior mass near the mode, up to a constant."""
        return self.log_density + 0.5 * float(np.linalg.slogdet(self.covariance)[1])


def describe_modes(
    model: Model, optima: Sequence[Optimum], changes: Sequence[Data] | None = None, draws: int = LAPLACE_DRAWS
) -> list[Mode]:
    """Add the curvature to each optimum; the mode with most mass comes first."""
    modes = []
    curvatures = model.curvature([optimum.point for optimum in optima], draws, changes)
    for optimum, curvature in zip(optima, curvatures, strict=True):
        precisions, axes = np.linalg.eigh(-np.nan_to_num(curvature.hessian, posinf=0, neginf=0))
        covariance = (axes / np.maximum(np.abs(precisions), WIDEST_SD**-2)) @ axes.T
        covariance = (covariance + covariance.T) / 2  # Stan refuses a metric with any asymmetry
        is_finite = curvature.draws is not None and np.isfinite(flatten(curvature.draws)).all()
        is_peak = is_finite and precisions.min() > WIDEST_SD**-2
        modes.append(
            Mode(optimum.point, optimum.log_density, covariance, curvature.draws if is_peak else None)
        )
    return sorted(modes, key=lambda mode: -mode.log_mass)


def find_mode(model: Model, start: Point, draws: int) -> Mode:
    """The mode of a posterior that has only one, with this many draws from its normal approximation."""
    (optimum,) = model.optimize([start], iterations=2000)
    if optimum is None:
        raise AuxoError(f"{model.program.name}.stan has no finite density at its starting values.")
    return describe_modes(model, [optimum], draws=draws)[0]


def distance(mode: Mode, point: Point) -> float:
    """The largest gap between a point and the mode in any parameter, in posterior SDs."""
    if mode.draws is None:
        return np.inf
    lower, upper = np.quantile(flatten(mode.draws), (0.16, 0.84), axis=0)
    here, there = flatten(stack([mode.point, point]))
    spread = (upper - lower) / 2
    return float((np.abs(here - there)[spread > 0] / spread[spread > 0]).max())


def mass_shares(modes: Sequence[Mode]) -> np.ndarray:
    log_masses = np.array([mode.log_mass for mode in modes])
    masses = np.exp(log_masses - log_masses.max())
    return masses / masses.sum()
