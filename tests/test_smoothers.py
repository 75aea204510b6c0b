"""The smoothing spline, loess and backfitting, beyond R's recorded answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

import batten as bt


def operator(fit, n):
    """The matrix that takes a response to its fit."""
    return np.column_stack([fit(y) for y in np.eye(n)])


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


def test_linear_terms_converge_to_least_squares(wage):
    model = bt.backfit("wage ~ age + year + logwage", wage, start={"age": 5.0})
    history = model.history
    assert history["age"][0] == pytest.approx(5.0) and len(history) > 4
    assert (np.diff(history["deviance"]) <= 1e-6).all()
    assert_allclose(
        history.iloc[-1, 3:], bt.lm("wage ~ age + year + logwage", wage).coef, rtol=1e-5
    )
    assert len(model.plot_history().axes) == 2


def test_backfit_is_made_of_the_two_smoothers(small):
    one = bt.backfit("y ~ s(x, 5)", small).interval()
    assert_allclose(one, bt.smooth_spline("y ~ x", small, df=6).interval(), atol=1e-6)
    text = str(bt.gam("y ~ s(x, df = 5) + lo(z) + g", small).summary())
    assert "Anova for parametric effects" in text and "Anova for nonparametric effects" in text


def test_backfit_tables_are_rs(wage):
    model = bt.backfit("I(wage > 250) ~ year + s(age, df = 5) + jobclass", wage, family="binomial")
    assert_allclose(bt.anova(model)["statistic"], [0.531, 4.226, 22.894], rtol=5e-3)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("positive", "Gamma(link = 'log')"),
        ("positive", "gamma"),
        ("count", "quasipoisson"),
        ("mpg", "inverse_gaussian"),
    ],
)
def test_local_scoring_improves_on_the_linear_fit(response, family, simulated):
    data = simulated.assign(mpg=simulated["positive"] + 5)
    curved, straight = (
        verb(f"{response} ~ {terms}", data, family=family)
        for verb, terms in ((bt.backfit, "s(x2, 4) + x1"), (bt.glm, "x2 + x1"))
    )
    assert (
        curved.statistics["converged"]
        and curved.statistics["deviance"] < straight.statistics["deviance"]
    )
    assert isinstance(curved.interval(data[:2]), pd.DataFrame)
