"""`glmnet`."""

import pytest
from numpy.testing import assert_allclose
from samples import reference_data

import batten as bt


def test_glmnet_path_and_cross_validation():
    boston = reference_data("Boston")
    model = bt.glmnet("medv ~ .", boston)
    path = model.path
    assert path["lam"][0] == pytest.approx(6.7777, abs=1e-4) and list(path["df"][[0, 99]]) == [
        0,
        12,
    ]
    assert_allclose(
        path.iloc[40, 3:], bt.glmnet("medv ~ .", boston, lam=path["lam"][40]).coef, atol=1e-7
    )
    assert model.statistics["lam"] < 0.2 and model.plot_path().axes
    assert_allclose(bt.glmnet("medv ~ .", boston, lam=0).coef, bt.lm("medv ~ .", boston).coef)
