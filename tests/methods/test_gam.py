"""`gam` with shapes, quantiles, changing spread and categorical outcomes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

SIGNS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
SHAPES = [[name] for name in SIGNS] + [[a, b] for a in list(SIGNS)[:2] for b in list(SIGNS)[2:]]


@pytest.mark.filterwarnings("ignore:Some rows are outside")
@pytest.mark.parametrize("shape", SHAPES, ids="-".join)
@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "gaussian"), ("high", "binomial"), ("count", "nb"), ("y", "quantile(0.3)")],
)
def test_a_shape_holds_everywhere_even_against_the_data(shape, response, family, small):
    model = bt.gam(f"{response} ~ s(x, shape = {shape}) + s(z) + g", small, family=family)
    band = model.interval(
        {"x": np.linspace(-1, 2, 601), "z": [0.5] * 601, "g": ["a"] * 601}, scale="link"
    )
    assert model.statistics["converged"] and (band["se"] > 0).all()
    for order, sign in map(SIGNS.get, shape):
        assert (sign * np.diff(band["fit"], order) >= -1e-12).all()


def test_a_true_shape_helps(small):
    truth = np.maximum(small["x"] - 0.6, 0) * 3
    data = small.assign(y=truth + small["y"] - np.sin(2 * np.pi * small["x"]))
    held, free = (
        np.std(bt.gam(f"y ~ s(x{shape})", data).fitted - truth) for shape in (", bs = 'mpi'", "")
    )
    assert held < free


def noisy(n, seed, draw):
    random = np.random.default_rng(seed)
    x = random.random(n)
    return pd.DataFrame({"x": x, "y": np.sin(6 * x) + (0.1 + x) * draw(random, n)})


def test_quantiles_are_calibrated_and_never_cross():
    training, test = (
        noisy(n, n, lambda random, n: random.gamma(2, size=n)) for n in (4000, 20_000)
    )
    model = bt.gam("y ~ s(x)", training, family=bt.families.quantile([0.1, 0.5, 0.9]))
    with pytest.warns(bt.BattenWarning, match="outside"):
        below, far = (
            test[["y"]].to_numpy() < model.predict(test),
            model.predict({"x": np.linspace(-5, 5, 99)}),
        )
    assert_allclose(below.mean(axis=0), [0.1, 0.5, 0.9], atol=0.02)
    assert (np.diff(far, axis=1) >= 0).all()


def test_prediction_intervals_follow_the_spread():
    training, test = (noisy(n, n, lambda random, n: random.normal(size=n)) for n in (2000, 20_000))
    test = test[test["x"].between(0.01, 0.99)].reset_index()
    model = bt.gam(["y ~ s(x)", "~ s(x)"], training, family="gaussian_ls")
    band = model.interval(test, kind="prediction")
    inside = test["y"].between(band["lower"], band["upper"])
    assert inside.groupby(test["x"] > 0.5).mean().between(0.93, 0.97).all()
    assert (model.spread(test)["fit"] / (0.1 + test["x"]) - 1).abs().mean() < 0.05


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_two_levels_are_the_binomial_model(family, small):
    chances = bt.gam("high ~ s(x) + z", small, family=family).predict(small)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(
        chances[:, 1], bt.gam("high ~ s(x) + z", small, family="binomial").fitted, atol=1e-4
    )


def test_levels_keep_their_declared_order(small):
    names = ["low", "middle", "high", "top"]
    declared = small.assign(grade=pd.Categorical.from_codes(small["grade"], names))
    model = bt.gam("grade ~ s(x)", declared, family="ordinal")
    assert_allclose(model.fitted, bt.gam("grade ~ s(x)", small, family="ordinal").fitted)
    assert list(model.interval(small[:1])["level"]) == names
    assert [f".fitted_{name}" for name in names] == list(model.augment().filter(like=".fitted"))
