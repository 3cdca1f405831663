"""A mixture that imitates a posterior, on the parameters' own scale, where an SD near zero has no long tail.

Each component is a linear map of independent Student-t scores. Posteriors stray from the normal one
direction at a time, and such tails cover that far better than a multivariate t's.
"""

import itertools
from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np

from auxo.sampling.shear import Shear, along_arcs

EM_STEPS = 15
MOST_FOLDS = 3
ARC_COMPONENTS = 2
LIGHT_TAILS = 30  # degrees of freedom


@dataclass(frozen=True)
class Proposal:
    shares: np.ndarray
    locations: np.ndarray
    factors: np.ndarray  # lower Cholesky factors
    positive: np.ndarray  # which parameters are bounded by zero
    shear: Shear  # the components describe the straightened draws
    nearly_normal: np.ndarray | bool = False  # which parameters need only light tails

    @classmethod
    def at_modes(
        cls,
        shares: np.ndarray,
        locations: np.ndarray,
        covariances: np.ndarray,
        positive: np.ndarray,
        rng: np.random.Generator,
        nearly_normal: np.ndarray | bool = False,
    ) -> Self:
        """From Laplace's approximation at each mode."""
        shares, factors = np.maximum(shares, 0.1), np.linalg.cholesky(covariances)  # its masses are rough
        proposal = cls(
            shares / shares.sum(), locations, factors, positive, Shear.none(len(positive)), nearly_normal
        )
        if len(shares) > 1 or (bent := along_arcs(locations[0], factors[0], positive, rng)) is None:
            return proposal
        return proposal.refitted(bent, np.ones(len(bent)), ARC_COMPONENTS, rng)

    def refitted(
        self, draws: np.ndarray, weights: np.ndarray, components: int, rng: np.random.Generator
    ) -> Self:
        """A mixture for these weighted draws, by expectation-maximisation."""
        weights = weights / weights.sum()
        size, effective = draws.shape[1], 1 / (weights @ weights)
        shear = Shear.fitted(draws, weights)
        draws = draws - shear.bend(draws)
        overall = np.cov(draws.T, aweights=weights)
        seeds = draws[rng.choice(len(draws), components, replace=False, p=weights)]
        factors = np.tile(np.linalg.cholesky(overall), (components, 1, 1))
        mixture = type(self)(
            np.full(components, 1 / components), seeds, factors, self.positive, shear, self.nearly_normal
        )
        for _ in range(EM_STEPS if components > 1 else 1):
            log_parts = mixture._log_parts(draws)
            owned = weights * np.exp(log_parts - np.logaddexp.reduce(log_parts)) + 1e-300
            shares = owned.sum(axis=1)
            locations = owned @ draws / shares[:, None]
            for index, (own, share, location) in enumerate(zip(owned, shares, locations, strict=True)):
                centred = draws - location
                # A component with few effective draws leans on the overall covariance.
                scatter = effective * (own * centred.T) @ centred + size * overall
                factors[index] = np.linalg.cholesky(scatter / (effective * share + size))
            mixture = type(self)(
                shares / shares.sum(), locations, factors, self.positive, shear, self.nearly_normal
            )
        return mixture

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The draws that respect the bounds, out of `count`. Near a bound, most are mirrored in it."""
        part = rng.choice(len(self.shares), count, p=self.shares)
        scores = rng.standard_t(self._degrees_of_freedom, (count, len(self.positive)))
        draws = self.locations[part]
        for index, factor in enumerate(self.factors):
            draws[part == index] += scores[part == index] @ factor.T
        draws[:, self._folded] = np.abs(draws[:, self._folded])
        draws += self.shear.bend(draws)
        return draws[(draws[:, self.positive] > 0).all(axis=1)]

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        draws, images = draws - self.shear.bend(draws), []
        for signs in itertools.product((1, -1), repeat=len(self._folded)):
            image = draws.copy()
            image[:, self._folded] *= signs
            images.append(self._log_parts(image))
        parts = np.concatenate(images)
        top = parts.max(axis=0)
        return top + np.log(np.exp(parts - top).sum(axis=0))

    @property
    def _degrees_of_freedom(self) -> np.ndarray:
        """More with more parameters, so that heavy tails waste a constant share of the draws."""
        light = np.broadcast_to(self.nearly_normal, self.positive.shape)
        return np.where(light, LIGHT_TAILS, 1.6 * np.sqrt(np.sum(~light)))

    @property
    def _folded(self) -> np.ndarray:
        """The positive parameters that come closest to zero."""
        clearance = (self.locations / np.linalg.norm(self.factors, axis=2)).min(axis=0)
        unbent = ~self.shear.coefficients.any(axis=0)
        near = np.flatnonzero(self.positive & unbent & (clearance < 2.5))
        return near[np.argsort(clearance[near])][:MOST_FOLDS]

    def _log_parts(self, draws: np.ndarray) -> np.ndarray:
        freedom = self._degrees_of_freedom
        constant = sum(lgamma((df + 1) / 2) - lgamma(df / 2) - np.log(df * np.pi) / 2 for df in freedom)
        parts = []
        for share, location, factor in zip(self.shares, self.locations, self.factors, strict=True):
            scores = np.linalg.inv(factor) @ (draws - location).T
            log_tails = 0.0
            for df in np.unique(freedom):
                with np.errstate(over="ignore"):  # one log of a product is far faster than a sum of logs
                    product = (1 + np.square(scores[freedom == df]) / df).prod(axis=0)
                log_tails += (df + 1) / 2 * np.log(np.minimum(product, 1e300))
            parts.append(constant + np.log(share) - np.log(np.diag(factor)).sum() - log_tails)
        return np.array(parts)
