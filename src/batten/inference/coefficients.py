"""The table of coefficients."""

import numpy as np

from batten.arrays import Array
from batten.inference.distributions import two_sided_p
from batten.tables import Columns


def coefficient_table(terms: list[str], estimate: Array, error: Array, df: float) -> Columns:
    """The columns of `tidy()`."""
    statistic = estimate / error
    return {
        "term": np.array(terms, dtype=object),
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": two_sided_p(statistic, df),
    }
