"""smooth.stan against dense normals that share no code with it."""

import numpy as np
import pytest
from scipy import fft, interpolate, linalg, special, stats

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import stack
from auxo.cmdstan.run import Model
from auxo.divergence.coding import read_visits
from auxo.divergence.options import Options
from auxo.divergence.smooth.model import pose_smooth
from auxo.visits import Selection
from divergence.cases import awkward_table, steep_cohort

EVERYTHING = {"cohort": "born", "baseline": "weight", "time_varying": ["x", "gappy"], "effect_by_group": True}


def posed(table, **options):
    options = Options(**{"outcome": "y", "group": "group", "model": "smooth"} | options)
    return pose_smooth(read_visits(table, Selection(keep_suspect=True), options), options)


def random_point(model, seed, **chosen):
    rng = np.random.default_rng(seed)
    point = {name: value + rng.normal(0, 0.4, np.shape(value)) for name, value in model.start().items()}
    point |= {"score": rng.normal(0, 0.3, model.coefficients)}
    return point | {name: point[name] * 0 + value for name, value in chosen.items()}


def generated(model, point, **changes):
    with Model(build("smooth")[0], model.stan_data() | {"log_lik_size": model.rows["N"]}) as program:
        return {name: draws[0] for name, draws in program.generate(stack([point]), changes).items()}


def basis(clock, size):
    splines = interpolate.BSpline.design_matrix(
        clock, np.arange(-3, size + 1) / (size - 3), 3, extrapolate=True
    )
    waves = fft.idct(np.eye(size - 2), norm="ortho", axis=0) / (size - 3) ** 1.5
    return np.c_[
        np.ones(len(clock)), clock - 0.5, splines @ np.linalg.pinv(np.diff(np.eye(size), 2, axis=0)) @ waves
    ]


class Dense:
    """The model at a point whose scores are the coefficients over their prior SDs, as without a pilot."""

    def __init__(self, data, point):
        self.data, self.point, self.person, self.group = data, point, data["person"] - 1, data["group"] - 1
        bends = np.exp(point["log_bend"])[data["smoothness"] - 1]
        self.prior_sd = np.concatenate(
            [
                *(
                    np.r_[sd, 2 * sd, np.full(n, bend)][:n]
                    for sd, bend, n in zip(data["prior_level_sd"], bends, data["terms"], strict=True)
                ),
                np.full(data["E"] * data["V"], data["prior_effect_sd"]),
            ]
        )
        self.coefficients = point["score"] * self.prior_sd
        filled = data["covariate"].copy()
        filled[:, : data["W"]] += data["missing"] * (data["covariate_design"] @ point["covariate_mean"])
        by_group = np.eye(data["E"])[data["effect_group"] - 1]
        covariates = (filled[:, :, None] * by_group[:, None]).reshape(len(filled), -1)
        self.predictors = np.c_[self.curve_predictors(data["clock"], self.person), covariates]
        self.residual = data["outcome"] - data["prior_mean"] - self.predictors @ self.coefficients
        effects = self.coefficients[sum(data["terms"]) :].reshape(data["V"], data["E"])
        unseen = data["missing"] * (by_group @ effects[: data["W"]].T) * np.exp(point["log_covariate_sd"])
        self.noise = self.sd("log_sigma", data["clock"], self.group) ** 2 + np.square(unseen).sum(axis=1)

    def curve_predictors(self, clock, person):
        splines = basis(clock, self.data["K"])
        return np.hstack(
            [self.data["design"][person, d, None] * splines[:, :n] for d, n in enumerate(self.data["terms"])]
        )

    def sd(self, name, clock, group):
        by_age = np.interp(clock, np.linspace(0, 1, self.data["J"]), self.point[name])
        return np.exp(by_age + np.r_[0, self.point[f"{name}_ratio"]][group])

    def deviations(self, clock, group):
        apart = np.exp(self.point["log_rate"]) * np.abs(np.subtract.outer(clock, clock))
        lasting, sd = special.expit(self.point["logit_lasting"]), self.sd("log_sd", clock, group)
        return np.outer(sd, sd) * (lasting + (1 - lasting) * (1 + apart) * np.exp(-apart))

    def covariance(self, person):
        own = self.person == person
        return self.deviations(self.data["clock"][own], self.group[own]) + np.diag(self.noise[own])

    def log_lik(self):
        return np.array(
            [
                stats.multivariate_normal.logpdf(self.residual[self.person == i], cov=self.covariance(i))
                for i in range(self.data["N"])
            ]
        )


@pytest.mark.parametrize(
    "options", [{}, {"group": None}, EVERYTHING, {"cohort": "born", "cohort_on": "intercept"}]
)
@pytest.mark.parametrize(
    "chosen",
    [{}, {"logit_lasting": 12}, {"logit_lasting": -12, "log_rate": 6}, {"log_rate": -5}, {"log_sd": -9}],
)
def test_each_persons_likelihood_is_the_dense_normals(options, chosen):
    model = posed(awkward_table(), **options)
    point = random_point(model, seed=len(options), **chosen)
    expected = Dense(model.stan_data(), point).log_lik()
    np.testing.assert_allclose(generated(model, point)["log_lik"], expected, rtol=0, atol=1e-6)


def test_rows_may_come_in_any_order():
    model = posed(awkward_table(), **EVERYTHING)
    point, rows = random_point(model, 1), model.rows
    order = np.random.default_rng(0).permutation(rows["R"])
    shuffled = {name: value[order] for name, value in rows.items() if np.shape(value)[:1] == (rows["R"],)}
    del shuffled["age"]
    before, after = generated(model, point, save_people=1), generated(model, point, save_people=1, **shuffled)
    np.testing.assert_allclose(after["log_lik"], before["log_lik"])
    np.testing.assert_allclose(after["own_visit"], before["own_visit"][:, order])


def test_the_sampled_density_is_the_reported_one_over_several_blocks():
    model = posed(steep_cohort(people=200), outcome="bmi")
    assert model.rows["R"] > 4000
    points = stack([random_point(model, seed) for seed in range(3)])
    with Model(build("smooth")[0], model.stan_data() | {"log_lik_size": 1}) as program:
        np.testing.assert_allclose(
            program.log_density(points)["lp__"], program.generate(points)["log_density"]
        )


def test_under_its_own_pilot_the_scores_are_standard_normal_and_the_rest_is_the_marginal_likelihood():
    model = posed(awkward_table(), cohort="born", time_varying="x")
    point, data = random_point(model, 2), model.stan_data()
    dense = Dense(data, point)
    covariance = linalg.block_diag(*map(dense.covariance, range(data["N"])))
    columns = np.c_[dense.predictors, data["outcome"] - data["prior_mean"]]
    pilot = generated(model, point, save_information=1)["information"]
    np.testing.assert_allclose(pilot, columns.T @ np.linalg.solve(covariance, columns), atol=1e-7)

    def without_scores(score, **changes):
        return (
            generated(model, point | {"score": score}, **changes)["log_density"]
            - stats.norm.logpdf(score).sum()
        )

    spread = (dense.predictors * dense.prior_sd**2) @ dense.predictors.T
    marginal = stats.multivariate_normal.logpdf(columns[:, -1], cov=covariance + spread)
    prior = without_scores(point["score"], prior_only=1)
    for score in (point["score"], 0 * point["score"], 5 * point["score"]):
        assert without_scores(score, pilot=(pilot + pilot.T) / 2) - prior == pytest.approx(marginal, abs=1e-6)


def test_a_persons_own_curve_is_the_dense_conditional():
    model = posed(awkward_table(), **EVERYTHING)
    point, data, wanted = random_point(model, 3), model.stan_data(), np.linspace(0, 1, 7)
    dense, found = Dense(data, point), generated(model, point, save_people=1, A=7, curve_clock=wanted)
    for person in range(data["N"]):
        own = dense.person == person
        joint = dense.deviations(np.r_[wanted, data["clock"][own]], dense.group[own][0])
        gain = np.linalg.solve(dense.covariance(person), joint[7:, :7]).T
        curves = dense.curve_predictors(wanted, np.full(7, person))
        mean = (
            data["prior_mean"] + curves @ dense.coefficients[: curves.shape[1]] + gain @ dense.residual[own]
        )
        sd = np.sqrt(np.diag(joint[:7, :7] - gain @ joint[7:, :7]))
        np.testing.assert_allclose(found["own_curve"][:, person], [mean, sd], atol=1e-7)
