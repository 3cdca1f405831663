"""The simulation design of Chin et al. (2019): four patterns of height-for-age over the first year."""

import numpy as np
import pandas as pd

from auxo.clusters.outcome import MAX_CHILDREN, stick_basis
from auxo.errors import InputError

GROUP_SLOPES = np.array([[-3, -3, -3], [-7.5, -5, 0], [-3, -1, 3], [4, 1, -3]])
SLOPE_COVARIANCE = 0.2 * np.array([[1, -0.5, 0], [-0.5, 1, -0.5], [0, -0.5, 1]])
LEVEL, LEVEL_VARIANCE, NOISE_VARIANCE = 0.75, 0.5, 0.15
FEWEST_VISITS, MOST_VISITS = 10, 20


def simulate_clusters(
    children: int = 400, *, groups: int = 4, fixed_knots: bool = False, seed: int = 1
) -> pd.DataFrame:
    """Columns id, age, haz and the true group. Knots are at thirds, or uniform in each half of the year."""
    if not 1 <= groups <= len(GROUP_SLOPES):
        raise InputError(f"--groups is {groups}; the design has 1 to {len(GROUP_SLOPES)}.")
    if not 1 <= children <= MAX_CHILDREN:
        raise InputError(f"--children is {children:,}; it must be from 1 to {MAX_CHILDREN:,}.")
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.arange(children) % groups)
    level = rng.normal(LEVEL, np.sqrt(LEVEL_VARIANCE), children)
    slopes = GROUP_SLOPES[group] + rng.multivariate_normal(
        np.zeros(3), SLOPE_COVARIANCE, children, method="cholesky"
    )
    own_knots = (np.arange(2) + rng.random((children, 2))) / 2
    knots = np.tile(np.linspace(0, 1, 4), (children, 1))
    if not fixed_knots:
        knots[:, 1:-1] = own_knots

    child = np.repeat(np.arange(children), rng.integers(FEWEST_VISITS, MOST_VISITS + 1, children))
    age = rng.random(len(child)).round(4)
    haz = level[child] + (stick_basis(age, knots[child]) * slopes[child]).sum(axis=1)
    haz += rng.normal(0, np.sqrt(NOISE_VARIANCE), len(child))
    visits = pd.DataFrame({"id": child + 1, "age": age, "haz": haz.round(3), "group": group[child] + 1})
    return visits.sort_values(["id", "age"], ignore_index=True)
