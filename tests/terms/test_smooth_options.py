"""Every option of a smooth is honoured or refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import batten as bt


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(x, bs = 'cc')", "needs its period"),
        ("te(x, z, bs = c('cp', 'cr'))", "needs its period"),
        ("s(x, period = 1)", "period is for a cyclic basis"),
        ("s(x, bs = 'cc', period = -1)", "period must be a number above 0"),
        ("s(x, bs = 'cr', m = 1)", "has only m = 2"),
        ("te(x, z, m = 3)", "has only m = 2"),
        ("s(x, m = c(2, 1))", "m takes at most"),
        ("s(x, bs = 'ps', m = c(2, 2, 2))", "m takes at most"),
        ("s(x, xt = 'cr')", "xt does not apply"),
        ("s(g, bs = 're', k = 3)", "k does not apply"),
        ("s(x, g, bs = 'fs', fx = TRUE)", "always penalised"),
        ("s(x, shape = 'convex', m = 3)", "m does not apply"),
        ("te(x, z, w, d = c(2, 1), bs = c('ps', 'cr'))", "takes one variable"),
        ("s(x, shape = 'increasing') + I(x^2)", r"I\(x \^ 2\) could undo|I\(x\^2\) could undo"),
        ("s(x, shape = 'increasing') + s(x, z)", "could undo"),
        ("s(log(x), shape = 'increasing') + x", "could undo"),
        ("s(x, shape = 'increasing') + s(g, x, bs = 're')", "could undo"),
        ("s(x, shape = 'increasing', by = I(z - 0.5))", "could reverse"),
    ],
)
def test_refusals(term, message, small):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(f"y ~ {term}", small)


@pytest.mark.parametrize(
    "term", ["s(x, bs = 'cc'{})", "s(x, bs = 'cp'{})", "te(x, z, bs = c('cc', 'cr'){})"]
)
def test_a_period_is_two_knots_and_holds_over_many_cycles(term, small):
    small["x"] = np.floor(24 * small["x"])
    model = bt.gam(f"y ~ {term.format(', period = 24')}", small)
    by_knots = bt.gam(f"y ~ {term.format('')}", small, knots={"x": [0, 24]})
    assert_allclose(model.fitted, by_knots.fitted)
    days = small.assign(x=small["x"] + 24 * (np.arange(len(small)) % 7 - 2))
    assert_allclose(bt.gam(model.formula, days).fitted, model.fitted, atol=1e-4)
    with pytest.raises(bt.BattenError, match="knots span 23, but the period is 24"):
        bt.gam(model.formula, small, knots={"x": [0, 23]})


@pytest.mark.parametrize("others", ["s(z) + ti(x, z)", "te(x, z)", "g + x:g", "g + s(x, by = g)"])
@pytest.mark.parametrize(("shape", "order", "sign"), [("increasing", 1, 1), ("concave", 2, -1)])
def test_a_shape_holds_for_the_sum_of_the_terms(shape, order, sign, others):
    random = np.random.default_rng(0)
    x, z = random.random((2, 300))
    y = x**2 * (3 * z - 1) + 0.1 * random.normal(size=300)
    data = pd.DataFrame({"x": x, "z": z, "g": np.where(z < 0.3, "low", "high"), "y": y})
    model = bt.gam(f"y ~ s(x, shape = '{shape}') + {others}", data)
    for held in np.linspace(z.min(), z.max(), 23):
        line = pd.DataFrame({"x": np.linspace(x.min(), x.max(), 301), "z": held})
        fit = model.predict(line.assign(g="low" if held < 0.3 else "high"))
        assert (sign * np.diff(fit, order)).min() > -1e-9
    assert model.statistics["r_squared"] > 0.4


def test_a_shape_is_that_of_the_mean_under_a_falling_link(small):
    small["y"] = np.exp(small["x"] + small["y"] / 5)
    fit = bt.gam("y ~ s(x, shape = 'increasing')", small, family="gamma").fitted
    assert np.diff(fit).min() > -1e-12 and fit[-1] > 1.5 * fit[0]


def test_a_shape_survives_one_far_x():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=999), 10)
    data = {"x": x, "y": expit(4 * x) + 0.1 * random.normal(size=1000)}
    assert np.std(bt.gam("y ~ s(x, shape = 'increasing')", data).fitted - expit(4 * x)) < 0.015


@pytest.mark.parametrize(
    ("terms", "needs"),
    [
        ("s(x) + te(x, z, k = 1500)", "2,250,000"),
        ("te(x, z, bs = c('cc', 'tp'), period = 1, k = c(41, 51))", "2,040"),
        ("s(x, z, k = 1002, by = g)", "10,010"),
        (" + ".join(f"s(I(x + {j} * z), k = 1501)" for j in range(7)), "10,500"),
        ("s(x, k = 2001, shape = 'increasing')", "2,001"),
    ],
)
def test_a_term_past_a_limit_is_refused_before_any_basis_is_built(terms, needs, monkeypatch):
    monkeypatch.delattr("batten.terms.smooths.margins.SizedMargin.built")
    x, z, y = np.random.default_rng(0).random((3, 3000))
    data = {"x": x, "z": z, "y": y, "g": (np.arange(3000) % 10).astype(str)}
    with pytest.raises(bt.BattenError, match=f"The limit is .* needs {needs}"):
        bt.gam(f"y ~ {terms}", data)
