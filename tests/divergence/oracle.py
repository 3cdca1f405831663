"""The divergence model written out with dense matrices and adaptive quadrature, sharing nothing with Stan."""

from dataclasses import dataclass

import numpy as np
from scipy import integrate, stats


@dataclass
class Person:
    ages: np.ndarray  # centred
    outcomes: np.ndarray
    mean: np.ndarray  # of the four effects; the change point centred
    covariance: np.ndarray
    noise: np.ndarray  # covariance of the rows

    def given(self, corner):
        """The design, and the three linear effects' mean and covariance, at one change point."""
        design = np.column_stack([np.ones(len(self.ages)), self.ages, np.maximum(self.ages - corner, 0)])
        pull = self.covariance[:3, 3] / self.covariance[3, 3]
        mean = self.mean[:3] + pull * (corner - self.mean[3])
        return design, mean, self.covariance[:3, :3] - np.outer(pull, self.covariance[3, :3])

    def log_lik_at(self, corner):
        design, mean, covariance = self.given(corner)
        total, residual = design @ covariance @ design.T + self.noise, self.outcomes - design @ mean
        return -0.5 * (np.linalg.slogdet(2 * np.pi * total)[1] + residual @ np.linalg.solve(total, residual))

    def log_lik(self):
        sd = np.sqrt(self.covariance[3, 3])

        def log_joint(score):
            return self.log_lik_at(self.mean[3] + sd * score) - score**2 / 2 - np.log(2 * np.pi) / 2

        top = max(map(log_joint, np.linspace(-8, 8, 65)))
        kinks = [score for score in np.unique((self.ages - self.mean[3]) / sd) if abs(score) < 12]
        area = integrate.quad(lambda z: np.exp(log_joint(z) - top), -12, 12, points=[*kinks, 0], limit=300)
        return top + np.log(area[0])

    def effect_moments(self):
        """The posterior means and SDs of the four effects."""
        scores = np.linspace(-7, 7, 701)
        weights, means, variances = [], [], []
        for corner, score in zip(self.mean[3] + np.sqrt(self.covariance[3, 3]) * scores, scores, strict=True):
            design, mean, covariance = self.given(corner)
            gain = np.linalg.solve(design @ covariance @ design.T + self.noise, design @ covariance).T
            means.append([*(mean + gain @ (self.outcomes - design @ mean)), corner])
            variances.append([*np.diag(covariance - gain @ design @ covariance), 0])
            weights.append(self.log_lik_at(corner) + stats.norm.logpdf(score))
        weights = np.exp(np.array(weights) - max(weights))
        mean = np.average(means, axis=0, weights=weights)
        return mean, np.sqrt(np.average(variances + np.square(means - mean), axis=0, weights=weights))


def effect_covariance(own_sd, shared_sd):
    factor = np.diag(own_sd).astype(float)
    for place, value in zip([(1, 2), (0, 1), (0, 2), (0, 3), (1, 3), (2, 3)], shared_sd, strict=False):
        factor[place] = value
    return factor @ factor.T


def people(rows, values):
    """Everyone in Stan data, at parameter values named as in the most general program."""
    found = []
    for i in range(rows["N"]):
        own = rows["person"] == i + 1
        ages, outcomes = rows["age"][own], rows["outcome"][own].astype(float)
        mean = np.array([values[name] for name in ("intercept", "slope", "slope_change", "change_point")])
        np.add.at(mean, rows["acts_on"] - 1, rows["design"][i] * values["diff"])
        variance = np.atleast_1d(values["sigma"])[rows["band"][own] - 1] ** 2
        for v in range(rows["V"]):
            effect, covariate = values["effect"][rows["effect_group"][own] - 1, v], rows["covariate"][own, v]
            if v < rows["W"]:
                unseen = rows["missing"][own, v] == 1
                covariate = np.where(
                    unseen, rows["covariate_design"][own] @ values["covariate_mean"][:, v], covariate
                )
                variance = variance + unseen * (effect * values["covariate_sd"][v]) ** 2
            outcomes = outcomes - effect * covariate
        noise = np.diag(variance)
        if "correlation_time" in values:
            correlation = np.exp(-np.abs(ages[:, None] - ages) / values["correlation_time"])
            noise = np.sqrt(np.outer(variance, variance)) * correlation
        covariance = effect_covariance(values["own_sd"], values["shared_sd"])
        centre = rows["centre"]
        found.append(Person(ages - centre, outcomes, mean - [0, 0, 0, centre], covariance, noise))
    return found
