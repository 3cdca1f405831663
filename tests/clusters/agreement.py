"""How well a partition agrees with another."""

import numpy as np

from auxo.clusters.partition import cross_tables, expected_ari


def adjusted_rand_index(first, second):
    codes = [np.unique(labels, return_inverse=True)[1] for labels in (first, second)]
    return expected_ari(cross_tables(codes[0][None], codes[1]))
