"""The training rows: levels, slips in them, and missing values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import reference_data

import batten as bt


def test_levels(small):
    declared = small.assign(g=pd.Categorical(small["g"], ["unused", "c", "b", "a"]))
    assert list(bt.lm("y ~ g", declared).coef.index) == ["(Intercept)", "g[b]", "g[a]"]
    cased = small.assign(g=small["g"].map({"a": "B", "b": "a", "c": "None"}))
    assert list(bt.lm("y ~ g", cased).coef.index) == ["(Intercept)", "g[B]", "g[None]"]
    coded = bt.lm("y ~ factor(code)", small.assign(code=np.array([10, 1, 2])[np.arange(200) % 3]))
    assert list(coded.coef.index[1:]) == ["factor(code)[2]", "factor(code)[10]"]
    assert_allclose(coded.predict({"code": ["10"]}), coded.predict({"code": [10.0]}))
    long = small.assign(code=2**60 + np.arange(200) % 3)
    assert_allclose(bt.lm("y ~ factor(code)", long).fitted, coded.fitted)


def test_an_unseen_level(small):
    with pytest.raises(bt.BattenError, match="'d' in row 2.*'a', 'b', 'c'"):
        bt.lm("y ~ g", small).predict({"g": ["a", "d"]})


@pytest.mark.parametrize(("drop", "numbers"), [("FALSE", [1, 6, 11, 16]), ("TRUE", [1, 2, 3, 4])])
def test_an_interactions_levels_are_numbered_as_in_r(drop, numbers):
    data = {"a": [1, 2, 3, 4], "b": list("abcd")}
    table = bt.model_matrix(f"~ as.numeric(interaction(a, b, drop = {drop}))", data)
    assert table.iloc[:, 1].tolist() == numbers


@pytest.mark.parametrize("slip", ["A", "a.", "ａ"])
def test_a_rare_spelling_of_a_level_is_named(slip, small):
    small.loc[0, "g"] = slip
    with pytest.warns(bt.BattenWarning, match=f"level 'a', and in 1 of its rows '{slip}'"):
        bt.lm("y ~ g", small)
    assert len(bt.lm("y ~ factor(g)", small).coef) == 4


def test_stray_text_in_a_number_column():
    auto = reference_data("Auto").astype({"horsepower": str})
    auto.loc[32, "horsepower"] = "?"
    with pytest.raises(bt.BattenError, match=r"row 33 has '\?'.*factor\(horsepower\)"):
        bt.lm("mpg ~ horsepower", auto)
    assert len(bt.lm("mpg ~ factor(horsepower)", auto).coef) > 90
    with pytest.raises(bt.BattenError, match="row 1 has '130%'"):
        bt.lm("mpg ~ horsepower", auto.assign(horsepower=auto["horsepower"] + "%"))


@pytest.mark.parametrize(
    "fit",
    [
        lambda data, **options: bt.lm("y ~ x", data, **options),
        lambda data, **options: bt.Workflow(bt.lm, "y ~ x", **options).cross_validate(data),
    ],
)
def test_fits_and_folds_have_one_policy_for_missing_values(fit, small):
    data = small[:12]
    gappy = data.assign(x=data.x.where(data.index > 0))
    with pytest.warns(bt.BattenWarning, match=r"1 of 12 rows .*\(x: 1\), and were dropped"):
        fit(gappy)
    with pytest.raises(bt.BattenError, match=r"1 of 12 rows .*\(x: 1\)\. Fill them in"):
        fit(gappy, missing="raise")
    with pytest.raises(bt.BattenError, match="No row is complete"):
        fit(data.assign(x=np.nan), missing="drop")
