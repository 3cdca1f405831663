"""Posteriors of a few unbounded parameters and, last, many scores that are standard normal given them.

Only the few need a Hessian or a fitted proposal. The scores follow them along a straight line.
"""

from dataclasses import dataclass

import numpy as np

from auxo.cmdstan.draws import Draws, Point, flatten, stack, unflatten
from auxo.cmdstan.run import Model
from auxo.sampling.coordinates import SMALL_STEP, Coordinates
from auxo.sampling.modes import LAPLACE_DRAWS, Mode

WIDEST_SD = 2.0  # of the few, whose priors are narrower than this


def describe_with_scores(model: Model, point: Point, name: str) -> tuple[Mode, np.ndarray]:
    """The mode at this point, and the change in the scores for a unit change in each other parameter."""
    centre, scores = flatten(stack([point]))[0], point[name].size
    few = len(centre) - scores
    steps = np.vstack([np.zeros(len(centre)), SMALL_STEP * np.eye(few, len(centre))])
    output = model.log_density(unflatten(centre + steps, point))
    gradient = flatten({own: output[f"g_{own}"] for own, value in point.items() if np.size(value)})
    change = (gradient[1:] - gradient[0]) / SMALL_STEP
    hessian, pull = (change[:, :few] + change[:, :few].T) / 2, change[:, few:].T

    precisions, axes = np.linalg.eigh(-hessian - pull.T @ pull)  # with the scores integrated out
    own_factor = axes / np.sqrt(np.maximum(np.abs(precisions), WIDEST_SD**-2))
    factor = np.block([[own_factor, np.zeros((few, scores))], [pull @ own_factor, np.eye(scores)]])
    draws = centre + np.random.default_rng(0).standard_normal((LAPLACE_DRAWS, len(centre))) @ factor.T
    return Mode(point, float(output["lp__"][0]), factor @ factor.T, unflatten(draws, point)), pull


@dataclass(frozen=True)
class Scores(Coordinates):
    """The few parameters alone. Each proposal of them gets scores of its own."""

    name: str
    mode: Point
    pull: np.ndarray
    rng: np.random.Generator

    def of(self, parameters: Draws) -> Draws:
        return {name: values for name, values in parameters.items() if name != self.name}

    def parameters(self, coordinates: Draws) -> tuple[Draws, np.ndarray]:
        offsets = flatten(coordinates) - flatten(self.of(stack([self.mode])))
        own = self.rng.standard_normal((len(offsets), len(self.pull)))
        return coordinates | {self.name: own + offsets @ self.pull.T}, np.square(own).sum(axis=1) / 2

    def covariance(self, mode: Mode, positive: object) -> np.ndarray:
        few = self.pull.shape[1]
        return mode.covariance[:few, :few]
