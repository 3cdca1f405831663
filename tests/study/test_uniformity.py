import itertools

import numpy as np
import pytest
from scipy import stats

from auxo.studies.uniformity import DRAWS, SHARES, band, counts_below, p_value


def is_inside(ranks, level):
    lower, upper = band(len(ranks), level)
    return ((lower <= counts_below(ranks)) & (counts_below(ranks) <= upper)).all()


def test_the_p_value_of_two_ranks_is_that_of_enumeration():
    pairs = np.array(list(itertools.product(range(DRAWS + 1), repeat=2)))
    counts = (pairs[:, :, None] <= np.arange(DRAWS)).sum(axis=1)
    tails = np.minimum(stats.binom.cdf(counts, 2, SHARES), stats.binom.sf(counts - 1, 2, SHARES)).min(axis=1)
    for index in (0, 99, 1234, 5050, 9898):
        assert p_value(pairs[index]) == pytest.approx((tails <= tails[index] * (1 + 1e-9)).mean())


@pytest.mark.parametrize("level", [0.05, 0.005])
def test_uniform_ranks_leave_the_band_as_often_as_it_says(level):
    samples = 40_000
    counts = np.random.default_rng(1).multinomial(200, [0.01] * 100, samples).cumsum(axis=1)[:, :-1]
    lower, upper = band(200, level)
    outside = ((counts < lower) | (counts > upper)).any(axis=1).mean()
    assert outside == pytest.approx(level, abs=4 * np.sqrt(level / samples))


def test_the_band_and_the_p_value_agree():
    rng = np.random.default_rng(2)
    samples = [(rng.beta(1, 1.3, 200) * (DRAWS + 1)).astype(int) for _ in range(40)]
    verdicts = [(is_inside(ranks, 0.004), p_value(ranks) > 0.004) for ranks in samples]
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize(("shift", "scale"), [(0.5, 1), (0, 1.6), (0, 0.5), (50, 1)])
def test_bias_and_wrong_widths_fail(shift, scale):
    truths = np.random.default_rng(3).normal(shift, scale, 200)
    ranks = np.minimum(stats.norm.cdf(truths) * (DRAWS + 1), DRAWS).astype(int)
    assert p_value(ranks) < 0.05 / 100
