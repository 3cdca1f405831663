import numpy as np
import pytest
from scipy import stats

from auxo.cmdstan.build import build
from auxo.cmdstan.draws import flatten, stack, unflatten
from auxo.cmdstan.run import Model
from auxo.divergence.quadrature import Rule
from auxo.errors import AuxoError
from divergence import oracle
from divergence.cases import awkward_table, generated, problem_for, values_for

COVARIATES = {"time_varying": ["x", "gappy"], "effect_by_group": True, "variance_breaks": [7]}
MODELS = {
    "type1": {"model": "I"},
    "type2": {"model": "II"},
    "type3": {"model": "III"},
    "cohort": {"model": "H", "cohort": "born", "baseline": ["weight"]},
    "covariate": {"model": "II", **COVARIATES},
    "autocorrelated": {"model": "II", **COVARIATES, "time_varying": ["x"], "autocorrelation": True},
}


def case(program, covariance="block", seed=0, **chosen):
    problem = problem_for(
        awkward_table(seed, ties=program != "autocorrelated"), covariance=covariance, **MODELS[program]
    )
    assert problem.program == program
    return problem, values_for(problem, seed, **chosen)


def at_one_node(problem, values):
    """A grid of one point has its node at each person's mean change point, with weight one."""
    expected = [person.log_lik_at(person.mean[3]) for person in oracle.people(problem.rows, values)]
    return generated(problem, values, grid_size=1)["log_lik"], expected


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.parametrize("change_point", [-30, 0, 2, 7.3, 15, 60])
def test_log_likelihood_at_a_node_is_the_dense_normal(program, change_point):
    found, expected = at_one_node(*case(program, seed=abs(int(change_point)), change_point=change_point))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-8)


@pytest.mark.parametrize("tiny", [[0], [1], [2], [3], [0, 1, 2], [0, 1, 2, 3]])
def test_log_likelihood_stays_exact_as_sds_near_zero(tiny):
    own_sd = np.array([1.5, 0.1, 0.2, 2])
    own_sd[tiny] = 1e-9
    found, expected = at_one_node(*case("type2", own_sd=own_sd, shared_sd=[1e-10]))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("covariance", ["independent", "block", "unstructured"])
@pytest.mark.parametrize("program", ["type3", "covariate", "autocorrelated"])
def test_each_covariance_is_the_dense_normal_at_nodes_off_the_mean(program, covariance):
    # The two points of this grid lie symmetrically, at the standard scores below, with equal weight.
    score = 3 * np.sinh(np.arcsinh(0.5 / 3) / 2)
    problem, values = case(program, covariance)
    expected = [
        np.logaddexp(*(person.log_lik_at(person.mean[3] + side * score * 2) for side in (-1, 1))) - np.log(2)
        for person in oracle.people(problem.rows, values)
    ]
    np.testing.assert_allclose(
        generated(problem, values, grid_size=2)["log_lik"], expected, rtol=0, atol=1e-8
    )


@pytest.mark.parametrize(
    ("program", "covariance", "chosen"),
    [
        ("type2", "block", {}),
        (
            "type2",
            "block",
            {"change_point": 22, "own_sd": [1.5, 0.1, 0.2, 6]},
        ),  # most lie beyond the last visit
        ("type2", "block", {"change_point": -4, "own_sd": [1.5, 0.1, 0.2, 4]}),  # or before the first
        ("type2", "block", {"own_sd": [1.5, 0.1, 0.2, 1e-4]}),  # they hardly vary
        ("cohort", "unstructured", {}),
        ("covariate", "block", {}),
        ("autocorrelated", "unstructured", {}),
    ],
)
def test_integral_over_the_change_point_matches_adaptive_quadrature(program, covariance, chosen):
    problem, values = case(program, covariance, **chosen)
    expected = [person.log_lik() for person in oracle.people(problem.rows, values)]
    np.testing.assert_allclose(
        generated(problem, values, grid_size=8192)["log_lik"], expected, rtol=0, atol=1e-5
    )
    np.testing.assert_allclose(
        generated(problem, values, grid_size=128)["log_lik"], expected, rtol=0, atol=0.02
    )


@pytest.mark.parametrize("program", MODELS)
def test_gauss_rule_is_exact_at_its_pilot_and_close_nearby(program):
    problem, values = case(program)
    rule = Rule(6, 256, flatten(stack([problem.from_general(values)]))).data
    on_grid = generated(problem, values, grid_size=256)["log_lik"]
    np.testing.assert_allclose(generated(problem, values, **rule)["log_lik"], on_grid, rtol=0, atol=1e-9)
    nearby = values | {
        "change_point": np.array(8.3),
        "slope": np.array(0.82),
        "own_sd": values["own_sd"] * 1.08,
    }
    expected = generated(problem, nearby, grid_size=256)["log_lik"]
    assert np.abs(expected - on_grid).max() > 0.1
    np.testing.assert_allclose(generated(problem, nearby, **rule)["log_lik"], expected, rtol=0, atol=0.01)


def test_gauss_rule_is_finite_far_from_its_pilot_and_with_more_nodes_than_support():
    problem, values = case("type2", sigma=0.003)
    rule = Rule(16, 64, flatten(stack([problem.from_general(values)]))).data
    np.testing.assert_allclose(
        generated(problem, values, **rule)["log_lik"], generated(problem, values)["log_lik"], atol=1e-3
    )
    far = values | {"intercept": np.array(-5000.0), "sigma": np.array(40.0), "change_point": np.array(300.0)}
    assert np.isfinite(generated(problem, far, **rule)["log_lik"]).all()


@pytest.mark.parametrize("program", MODELS)
@pytest.mark.parametrize("nodes", [0, 4])
def test_model_block_and_generated_density_agree_and_so_do_their_gradients(program, nodes):
    problem, values = case(program, "unstructured")
    point = flatten(stack([problem.from_general(values)]))
    steps = 1e-6 * np.eye(point.size)
    draws = unflatten(np.concatenate([point, point + steps, point - steps]), problem.layout)
    with Model(build(program)[0], problem.stan_data() | Rule(nodes, 64, point).data) as model:
        target, density = model.log_density(draws), model.generate(draws, {"log_lik_size": 1})["log_density"]
    np.testing.assert_allclose(target["lp__"], density, rtol=1e-11)
    # Stan's gradient is on the unconstrained scale, where own_sd is its log.
    slopes = unflatten(np.subtract(*density[1:].reshape(2, 1, -1)) / 2e-6, problem.layout)
    np.testing.assert_allclose(
        target["g_own_sd"][0], slopes["own_sd"][0] * values["own_sd"], rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize(
    ("model", "programs"),
    [("I", ["type1", "cohort"]), ("II", ["type2", "cohort", "covariate"]), ("III", ["type3", "cohort"])],
)
def test_programs_that_express_the_same_model_have_equal_log_densities(model, programs):
    problems = [problem_for(awkward_table(), program, model=model) for program in programs]
    for seed in range(2):
        values = {"effect": 0, "covariate_mean": 0, "covariate_sd": 0} | values_for(problems[0], seed)
        first, *others = [generated(problem, values)["log_density"] for problem in problems]
        np.testing.assert_allclose(others, first, rtol=1e-12)


def test_autocorrelation_that_vanishes_is_the_covariate_model():
    table, options = awkward_table(ties=False), {"model": "II", "time_varying": ["x"]}
    plain, correlated = problem_for(table, **options), problem_for(table, autocorrelation=True, **options)
    values = values_for(plain) | {"correlation_time": 1e-6}
    np.testing.assert_allclose(
        generated(correlated, values)["log_lik"], generated(plain, values)["log_lik"], rtol=1e-11
    )


def test_observed_covariates_have_their_normal_density():
    problem, values = case("covariate")
    rows, seen = problem.rows, problem.rows["missing"][:, 0] == 0

    def covariate_term(at):
        output = generated(problem, at)
        mean, sd = at["covariate_mean"][:, 0], at["covariate_sd"][0]
        expected = stats.norm.logpdf(
            rows["covariate"][seen, 0], rows["covariate_design"][seen] @ mean, sd
        ).sum()
        return output["log_density"] - output["log_lik"].sum(), expected + stats.norm.logpdf(
            [*mean, sd], 0, 2.5
        ).sum()

    moved = values | {
        "covariate_mean": values["covariate_mean"] + 0.3,
        "covariate_sd": values["covariate_sd"] * 2,
    }
    found, expected = np.subtract(covariate_term(moved), covariate_term(values))
    assert found == pytest.approx(expected, abs=1e-8)


def test_programs_take_rows_in_any_order():
    problem, values = case("covariate")
    order = np.random.default_rng(1).permutation(problem.rows["R"])
    by_row = ["person", "age", "outcome", "band", "covariate", "effect_group", "missing", "covariate_design"]
    shuffled = generated(problem, values, **{name: problem.rows[name][order] for name in by_row})
    np.testing.assert_allclose(shuffled["log_lik"], generated(problem, values)["log_lik"], rtol=1e-11)


def test_reported_quantities_follow_from_the_parameters():
    problem, values = case("type3", "unstructured", diff=[0.2, 0, 3, -20])
    output, covariance = (
        generated(problem, values),
        oracle.effect_covariance(values["own_sd"], values["shared_sd"]),
    )
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(output["effect_sd"], sd)
    pairs = tuple(np.array([(1, 2), (0, 1), (0, 2), (0, 3), (1, 3), (2, 3)]).T)
    np.testing.assert_allclose(output["correlation"], (covariance / np.outer(sd, sd))[pairs])
    np.testing.assert_allclose(output["parting_age"], [8, -12])
    np.testing.assert_allclose(output["vertex"][0], [[0, 8, 16], [0, 11, 16], [0, 0, 16]])
    np.testing.assert_allclose(output["vertex"][1, 1], [20 - 6.4, 20 + 2.4, 20 + 6.4 - 0.4 * 5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: {"group": np.arange(rows["R"]) % 3 + 1}, "row 2 puts person 1 in group"),
        (lambda rows: {"person": np.maximum(rows["person"], 2)}, "person 1 has no rows"),
        (lambda _: {"nodes": 4}, "needs a pilot"),
        (lambda _: {"correlations": 2}, "not 0, 1 or 6"),
    ],
)
def test_programs_refuse_bad_data_without_the_driver(change, message):
    problem, values = case("type2")
    with pytest.raises(AuxoError, match=message):
        generated(problem, values, **change(problem.rows))
