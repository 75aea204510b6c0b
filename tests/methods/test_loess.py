"""`loess`, beyond R's recorded answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import operator

import batten as bt


@pytest.mark.parametrize("columns", ["x", "xz", "xzw"])
@pytest.mark.parametrize("surface", ["interpolate", "direct"])
def test_loess_statistics_are_those_of_its_operator(columns, surface, small):
    data = small[::3].assign(w=np.random.default_rng(0).uniform(1, 3, 67))
    x, y, w = data[list(columns)].to_numpy(), data["y"].to_numpy(), data["w"].to_numpy()
    model = bt.loess(x, y, span=0.8, surface=surface, weights=w)
    hat = operator(
        lambda own: bt.loess(x, own, span=0.8, surface=surface, weights=w).fitted, len(y)
    )
    square = (np.eye(len(y)) - hat) @ (np.eye(len(y)) - hat).T
    found = (
        model.statistics["edf"],
        model.statistics["df_residual"],
        model._fit.smoother.second_trace,
    )
    assert found == pytest.approx((hat.trace(), square.trace(), (square @ square).trace()))
    assert_allclose(model.interval(x)["se"] ** 2, model.statistics["scale"] * (hat**2 @ (1 / w)))


def test_loess_anova_is_rs(wage):
    table = bt.anova(*(bt.loess("wage ~ age", wage, span=span) for span in (0.7, 0.2)))
    assert (table["statistic"][1], table["p_value"][1]) == pytest.approx((0.7806, 0.688), abs=1e-3)
