"""A formula's expressions: their values, and what they learn once and then keep."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

DATA = pd.DataFrame(
    {"y": [1.0, 4, 2, 8, 5, 7], "x": [1.0, 2, 3, 4, 5, 6], "a": list("pqpqpq"), "b": list("uuvvww")}
)
QUARTER = {"x": [0.25]}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-2^2 + x", [-3, -2, -1, 0, 1, 2]),
        ("x %% 3 + x %/% 3", [1, 2, 1, 2, 3, 2]),
        ("ifelse(a == 'p' & x > 1, x, 0)", [0, 0, 3, 0, 5, 0]),
        ("as.numeric(x %in% c(1:2, seq(5, 9, by = 4)))", [1, 1, 0, 0, 1, 0]),
        ("as.numeric(!(b %in% ['u', 'w']) | x == 1)", [1, 0, 1, 1, 0, 0]),
        ("pmax(x - median(x), 0) * log(8, base = 2)", [0, 0, 0, 1.5, 4.5, 7.5]),
        ("scale(x, scale = FALSE) / diff", None),
        ("as.numeric(factor(x, levels = 6:1))", [6, 5, 4, 3, 2, 1]),
        ("as.numeric(interaction(a, b))", [1, 2, 3, 4, 5, 6]),
        ("cut(x, quantile(x, 0:2 / 2), include.lowest = T, labels = FALSE)", [1, 1, 1, 2, 2, 2]),
    ],
)
def test_arithmetic(expression, expected):
    if expected is None:
        with pytest.raises(bt.BattenError, match="Unknown column 'diff'"):
            bt.model_matrix(f"~ I({expression})", DATA)
    else:
        assert_allclose(bt.model_matrix(f"~ 0 + I({expression})", DATA).iloc[:, 0], expected)


def test_polynomials_in_two_variables(small):
    joint = bt.lm("y ~ poly(x, z, degree = 2)", small)
    assert_allclose(joint.fitted, bt.lm("y ~ x * z + I(x^2) + I(z^2)", small).fitted)


@pytest.mark.parametrize(
    "terms",
    [
        "s(scale(x))",
        "I(x - mean(x))",
        "I(ns(x, 5))",
        "cut(x, 4)",
        "ntile(x, 4)",
        "poly(x / max(x), 2)",
    ],
)
def test_statistics_are_frozen(terms, small):
    model = bt.gam(f"y ~ {terms}", small)
    assert_allclose(model.predict(small[50:53]), model.fitted[50:53])
    if terms == "I(ns(x, 5))":
        assert model.predict(QUARTER)[0] == pytest.approx(1.004968, abs=1e-6)


def test_an_offset_is_always_used(small):
    model = bt.gam("count ~ s(x) + offset(log(w))", small, family="poisson")
    assert_allclose(model.predict(small.assign(w=2 * small["w"])), 2 * model.fitted)
    with pytest.raises(bt.BattenError, match="Unknown column 'w'"):
        model.predict(QUARTER)
