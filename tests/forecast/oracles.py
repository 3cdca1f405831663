"""Both forecast models written out densely, from docs/forecast.md and with none of the product's code."""

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.stats import multivariate_normal

BEND = 0.2


def skewed(u, skew):
    return BEND * (np.sinh(np.arcsinh(u / BEND) + np.arcsinh(skew)) - skew)


def condition(mean, covariance, known):
    """The last elements of a normal vector, given the first."""
    n = len(known)
    gain = covariance[n:, :n] @ np.linalg.inv(covariance[:n, :n])
    return mean[n:] + gain @ (known - mean[:n]), covariance[n:, n:] - gain @ covariance[:n, n:]


def cells(visits):
    """The age, kind and log value of each measurement in rows of (years, height, weight)."""
    row, kind = np.nonzero(~np.isnan(visits[:, 1:]))
    return visits[row, 0], kind, np.log(visits[row, 1 + kind])


def with_target(visits, target):
    ages, kinds, logs = cells(visits)
    return np.append(ages, [target, target]), np.append(kinds, [0, 1]), logs


class Continuous:
    def __init__(self, settings, parameters):
        self.settings, self.parameters = settings, parameters
        self.knots, self.power = np.array(settings["child_knots"]), settings["height_power"]
        # The state is the deviation and the step that led to it. Its covariance with the past is carried on.
        log_sds, link = parameters["start"][:2], parameters["start"][2]
        middles = (self.knots[1:] + self.knots[:-1]) / 2
        state, kept = block_diag(self.pair(log_sds, link), np.zeros((2, 2))), np.zeros(2)
        past, self.at_knots = state[:, :2], state[:2, :2]
        for age in middles:
            pull = np.array([[self.trend(f, age) for f in row] for row in parameters["pull"]])
            step = np.hstack([(1 - kept)[:, None] * pull, np.diag(kept)])
            shock = self.shock(age) * np.sqrt(np.outer(1 - kept**2, 1 - kept**2))
            move = np.vstack([step + np.eye(2, 4), step])
            state, past = move @ state @ move.T + np.tile(shock, (2, 2)), move @ past
            self.at_knots = np.block([[self.at_knots, past[:2].T], [past[:2], state[:2, :2]]])
            past, kept = np.hstack([past, state[:, :2]]), np.tanh(parameters["momentum"])

    def trend(self, values, age):
        return np.interp(age, self.settings["trend_knots"], values)

    @staticmethod
    def pair(log_sds, link):
        return np.exp(np.add.outer(log_sds, log_sds)) * [[1, np.tanh(link)], [np.tanh(link), 1]]

    def shock(self, age):
        log_sds = np.array([self.trend(f, age) for f in self.parameters["log_shock_sd"].T])
        return self.pair(log_sds, self.trend(self.parameters["shock_link"], age))

    def centre(self, ages, kinds, covariates):
        blocks = self.parameters["curve"].reshape(-1, self.settings["J"], 2)
        spline = BSpline(self.settings["curve_knots"], np.tensordot([1, *covariates], blocks, 1), 3)
        return spline(ages)[np.arange(len(ages)), kinds]

    def skew(self, ages, kinds):
        return kinds * self.trend(self.parameters["skew"], ages)

    def covariance(self, ages, kinds):
        weights = np.array([np.interp(ages, self.knots, unit) for unit in np.eye(len(self.knots))]).T
        loadings = np.array([np.kron(w, np.eye(2)[kind]) for w, kind in zip(weights, kinds, strict=True)])
        variances = np.exp(2 * self.parameters["log_noise_sd"])
        noise = [self.trend(variances[:, kind], age) for age, kind in zip(ages, kinds, strict=True)]
        return loadings @ self.at_knots @ loadings.T + np.diag(noise)

    def build_of(self, visits, covariates):
        """Each cell's deviation as the part that is normal already, and the part that is skewed."""
        ages, kinds, logs = cells(visits)
        deviation = logs - self.centre(ages, kinds, covariates)
        plain, heights = np.where(kinds, 0, deviation), np.flatnonzero(kinds == 0)
        row = np.nonzero(~np.isnan(visits[:, 1:]))[0]
        for cell in np.flatnonzero(kinds) if len(heights) else []:
            nearest = min(heights, key=lambda h, cell=cell: (row[h] != row[cell], abs(ages[h] - ages[cell])))
            plain[cell] = self.power * deviation[nearest]
        pairs = zip(deviation - plain, self.skew(ages, kinds), strict=True)
        build = [brentq(lambda u, d=d, s=s: skewed(u, s) - d, -20, 20, xtol=1e-14) for d, s in pairs]
        return plain, np.array(build)

    def log_likelihood(self, visits, covariates):
        (ages, kinds, logs), (plain, build) = cells(visits), self.build_of(visits, covariates)
        slope = skewed(build + 1e-20j, self.skew(ages, kinds)).imag * 1e20
        density = multivariate_normal(cov=self.covariance(ages, kinds)).logpdf(plain + build)
        return density - np.log(slope).sum() - logs.sum()

    def distribution(self, visits, covariates, target):
        ages, kinds, _ = with_target(visits, target)
        known = sum(self.build_of(visits, covariates))
        mean, covariance = condition(np.zeros(len(ages)), self.covariance(ages, kinds), known)
        height, weight = self.centre(ages, kinds, covariates)[-2:]
        turn = np.array([[1, 0], [-self.power, 1]])
        mean, covariance = turn @ mean + [height, 0], turn @ covariance @ turn.T
        return family(mean, covariance, weight - self.power * height, self.skew(target, 1))

    def simulate(self, ages, covariates, rng):
        ages, kinds = np.repeat(ages, 2), np.tile([0, 1], len(ages))
        u = np.linalg.cholesky(self.covariance(ages, kinds)) @ rng.normal(size=len(ages))
        for_height = self.power * kinds * np.repeat(u[::2], 2)
        deviation = for_height + skewed(u - for_height, self.skew(ages, kinds))
        return np.exp(self.centre(ages, kinds, covariates) + deviation).reshape(-1, 2)


class Banded:
    def __init__(self, settings, parameters):
        self.starts = np.array(settings["band_start"])
        self.means, self.noise = parameters["mean_effects"], parameters["noise"]
        self.between = parameters["correlation"] * np.einsum("bi,bj->bij", *[parameters["spread"]] * 2)

    def band(self, ages):
        return np.maximum(np.searchsorted(self.starts, ages, side="right") - 1, 0)

    def loadings(self, band, ages, kinds):
        picks = np.eye(2)[kinds]
        return np.hstack([picks, picks * (ages - self.starts[band])[:, None]])

    def joint(self, band, ages, kinds):
        z = self.loadings(band, ages, kinds)
        return z @ self.means[band], z @ self.between[band] @ z.T + np.diag(self.noise[band][kinds])

    def log_likelihood(self, visits, covariates):
        total = 0
        for band in range(len(self.starts)):
            own = visits[(self.band(visits[:, 0]) == band) & ~np.isnan(visits).any(axis=1)]
            if len(set(own[:, 0])) > 1:
                ages, kinds, logs = cells(own)
                total += multivariate_normal(*self.joint(band, ages, kinds)).logpdf(logs) - logs.sum()
        return total

    def distribution(self, visits, covariates, target):
        band, bands = self.band(target), self.band(visits[:, 0])
        if band in bands or band - 1 not in bands:
            ages, kinds, logs = with_target(visits[bands == band], target)
            return family(*condition(*self.joint(band, ages, kinds), logs))
        ages, kinds, logs = with_target(visits[bands == band - 1], self.starts[band])
        level, level_covariance = condition(*self.joint(band - 1, ages, kinds), logs)
        level_covariance -= np.diag(self.noise[band - 1])
        # The laws of total mean and variance, over the level that is handed on.
        mean, between, time = self.means[band], self.between[band], target - self.starts[band]
        slope, slope_covariance = condition(mean, between, level)
        reach = np.eye(2) + time * between[2:, :2] @ np.linalg.inv(between[:2, :2])
        covariance = reach @ level_covariance @ reach.T + time**2 * slope_covariance
        return family(level + time * slope, covariance + np.diag(self.noise[band]))

    def simulate(self, ages, covariates, rng):
        sizes = np.empty((len(ages), 2))
        for band in set(self.band(ages)):
            own = self.band(ages) == band
            mean, covariance = self.joint(band, np.repeat(ages[own], 2), np.tile([0, 1], own.sum()))
            sizes[own] = np.exp(mean + np.linalg.cholesky(covariance) @ rng.normal(size=len(mean))).reshape(
                -1, 2
            )
        return sizes


ORACLES = {"continuous": Continuous, "banded": Banded}


def family(mean, covariance, offset=0, skew=0):
    sds = np.sqrt(np.diag(covariance))
    return np.array([*mean, *sds, covariance[0, 1] / sds.prod(), offset, skew])


def draw_from_family(rows, power, count, rng):
    """Heights, weights and BMIs from an equal mixture of rows of `family`."""
    height_mean, u_mean, height_sd, u_sd, rho, offset, skew = np.repeat(rows, count // len(rows), axis=0).T
    first, second = rng.normal(size=(2, len(rho)))
    height = np.exp(height_mean + height_sd * first)
    weight = np.exp(offset + skewed(u_mean + u_sd * (rho * first + np.sqrt(1 - rho**2) * second), skew))
    weight *= height**power
    return pd.DataFrame({"height": height, "weight": weight, "bmi": weight / (height / 100) ** 2})


def regrow(visits, oracle, rng):
    """The same children at the same ages, with measurements from the oracle's model."""
    sizes = [oracle.simulate(own["age"].to_numpy(), [], rng) for _, own in visits.groupby("id", sort=False)]
    return visits.assign(**dict(zip(["height", "weight"], np.vstack(sizes).T, strict=True)))
