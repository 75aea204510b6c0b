"""`nls`."""

import warnings

import numpy as np
import pytest
from samples import reference_data

import batten as bt


def test_nls_under_other_losses():
    sim1 = reference_data("sim1")
    known = np.abs(sim1["y"] - 4.364852 - 2.048918 * sim1["x"]).sum()
    exact = np.abs(bt.quantreg("y ~ x", sim1).residuals()).sum()
    for loss in ("absolute", np.abs, lambda y, fit: np.abs(y - fit).sum()):
        model = bt.nls("y ~ a + b * x", sim1, start={"a": 0, "b": 0}, loss=loss)
        assert np.abs(model.residuals()).sum() <= known
        assert model.statistics["score"] == pytest.approx(exact)


@pytest.mark.parametrize("start", [(0, 40), list(range(1, 40))])
def test_nls_searches_for_its_start(start, small):
    model = bt.nls("y ~ a * sin(b * x)", small, start={"a": 1, "b": start})
    assert model.coef["b"] == pytest.approx(2 * np.pi, abs=0.1)


def test_nls_names_what_cannot_be_told_apart(small):
    with pytest.raises(bt.BattenError, match="'a', 'c' cannot be told apart"):
        bt.nls("y ~ a + b * x + c", small, start=dict.fromkeys("abc", 0))
    with pytest.raises(bt.BattenError, match="give it a value in start"):
        bt.nls("y ~ a + b * x", small, start={"a": 0})


@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("a * (1 - exp(-b * x))", {"a": 10, "b": 0.1}),
        ("a * exp(b * x) + c", {"a": 1, "b": 0.1, "c": 0}),
    ],
)
def test_nls_does_not_call_a_runaway_converged(formula, start):
    """Each curve reaches these data only as its parameters go to infinity."""
    x = np.linspace(1, 10, 60)
    y = x + x * x / 20 * ("c" not in start) + 0.1 * np.random.default_rng(0).normal(size=60)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            model = bt.nls(f"y ~ {formula}", {"x": x, "y": y}, start=start)
        except bt.BattenError as error:  # if it has run so far that the parameters merge
            assert "cannot be told apart" in str(error)
        else:
            assert not model.convergence.converged and "still falling" in str(said[0].message)
