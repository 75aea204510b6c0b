"""`quantreg`."""

import numpy as np
from numpy.testing import assert_allclose

from batten.methods.quantreg import solver


def test_quantile_regression_on_many_rows_is_still_exact():
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(20_000), random.normal(size=(20_000, 2))])
    y = x.sum(axis=1) + random.standard_t(2, 20_000) * np.exp(x[:, 1])
    assert_allclose(
        solver.quantile_coefficients(x, y, 0.8), solver._linear_programme(x, y, 0.8), atol=1e-6
    )
