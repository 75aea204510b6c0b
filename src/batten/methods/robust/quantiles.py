"""The constant that minimises the check loss."""

import numpy as np

from batten.arrays import Array, are_unit


def weighted_quantile(values: Array, weight: Array, share: float) -> float:
    if are_unit(weight):
        return float(np.quantile(values, share))
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))
