"""`smooth_spline`, beyond R's recorded answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import operator
from scipy.interpolate import make_smoothing_spline

import batten as bt


def test_the_spline_is_scipys_where_scipy_can_find_it(small):
    x, y, w = (small[name].to_numpy() for name in "xyw")
    ours = bt.smooth_spline(x, y, lam=1e-4, all_knots=True, weights=w)
    theirs = make_smoothing_spline(x, y, w, 1e-4 * w.mean() * np.ptp(x) ** 3)
    assert_allclose(ours.fitted, theirs(x), atol=1e-8)
    for order in (1, 2):
        assert_allclose(ours.predict_derivative(x[1:-1], order), theirs(x[1:-1], order), atol=1e-5)


def test_spline_leverages_bands_and_leave_one_out(small):
    x, y = small["x"][::5].to_numpy(), small["y"][::5].to_numpy()
    model = bt.smooth_spline(x, y, cv=True)
    hat = operator(lambda own: bt.smooth_spline(x, own, lam=model.statistics["lam"]).fitted, len(x))
    assert_allclose(model.augment()[".hat"], hat.diagonal())
    assert_allclose(model._fit.smoother.covariance([[x]], [1.0]), hat, atol=1e-10)
    assert model.statistics["score"] == pytest.approx(
        np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2)
    )
    assert_allclose(bt.smooth_spline(x, y, spar=model.spar).fitted, model.fitted)


@pytest.mark.parametrize("n", [5_000, 50_000])
def test_a_knot_at_each_of_many_points(n):
    random = np.random.default_rng(0)
    x = random.random(n)
    y = np.sin(6 * x) + random.normal(0, 0.3, n)
    every, usual = (bt.smooth_spline(x, y, all_knots=own) for own in (True, False))
    assert every.statistics["edf"] == pytest.approx(usual.statistics["edf"], rel=1e-2)
    assert_allclose(every.fitted, usual.fitted, atol=1e-3)


def test_extreme_lambda(small):
    line, through = (
        bt.smooth_spline("y ~ x", small, lam=lam, all_knots=True) for lam in (1e30, 1e-30)
    )
    assert_allclose(line.fitted, bt.lm("y ~ x", small).fitted, atol=1e-10)
    assert_allclose(through.fitted, small["y"], atol=1e-5)
