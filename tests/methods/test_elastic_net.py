"""`glmnet`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import reference_data

import batten as bt
from batten.families import resolve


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


def wide_data(family, rows=60, columns=200):
    """Correlated columns in any units, among them a constant and a factor; weights and offsets."""
    random = np.random.default_rng(3)
    x = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    eta = (x[:, 0] - x[:, 1] + x[:, 2]) / 2
    x = x * random.lognormal(0, 3, columns) + 100 * random.normal(size=columns)
    y = {
        "gaussian": 5 * (eta + random.normal(size=rows) / 2),
        "binomial": 2 * eta + random.logistic(size=rows) > 0,
        "poisson": random.poisson(np.exp(eta)),
    }[family]
    others = {"flat": 0.1, "g": np.resize(list("abc"), rows), "y": y.astype(float)}
    others |= {"w": random.integers(1, 4, rows), "o": random.normal(0, 0.2, rows)}
    return pd.concat([pd.DataFrame(x).add_prefix("x"), pd.DataFrame(others)], axis=1)


WIDE = "y ~ . - o + offset(o)"


@pytest.mark.parametrize("alpha", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_wide_fit_meets_the_conditions_for_a_minimum(family, alpha):
    data = wide_data(family)
    lam = 0.03
    model = bt.glmnet(WIDE, data, family=family, alpha=alpha, lam=lam, weights="w")
    shares = data["w"].to_numpy() / data["w"].sum()
    x = model.model_matrix().drop(columns=["(Intercept)", "flat"])
    sds = np.sqrt(shares @ (x - shares @ x) ** 2)
    slopes = (model.coef[x.columns] * sds).to_numpy()
    errors = shares * (data["y"] - model.predict(data))
    rest = (data["y"] - data["o"]).to_numpy()
    unit = np.sqrt(shares @ (rest - shares @ rest) ** 2) if family == "gaussian" else 1
    scores = (errors @ (x - shares @ x) / sds).to_numpy() - lam * (1 - alpha) * slopes / unit
    active = slopes != 0
    assert model.statistics["converged"] and model.coef["flat"] == 0 and active.sum() > 3
    assert errors.sum() == pytest.approx(0, abs=1e-7)
    assert_allclose(scores[active], lam * alpha * np.sign(slopes[active]), atol=1e-7)
    assert (abs(scores[~active]) < lam * alpha + 1e-7).all()
    assert_allclose(model.fitted, model.predict(data), atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson", resolve("binomial", "probit")])
def test_columns_and_cross_products_give_one_path(family, monkeypatch):
    data = wide_data(getattr(family, "name", family), rows=400, columns=40)
    options = {"family": family, "alpha": 0.8, "weights": "w", "folds": 3}
    by_columns = bt.glmnet(WIDE, data, **options)
    path = by_columns.path
    monkeypatch.setattr("batten.methods.elastic_net.wide._LEAST_COLUMNS", 100)
    by_products = bt.glmnet(WIDE, data, **options)
    assert by_columns.statistics["lam"] == pytest.approx(by_products.statistics["lam"])
    assert_allclose(by_columns.fitted, by_products.fitted, rtol=1e-4, atol=1e-5)
    assert_allclose(path.iloc[1:, :3], by_products.path.iloc[1:, :3], rtol=1e-5)
    assert path["df"][0] == 0


@pytest.mark.parametrize("folds", [4, "loo", bt.time_ordered(3), bt.kfold(3, groups="g")])
def test_wide_cross_validation_chooses_as_a_workflow_does(folds):
    data = wide_data("gaussian", rows=24, columns=35)
    data.loc[5, "x3"] = np.nan
    formula = "y ~ . - g - o"
    options = {"weights": "w", "missing": "drop"}
    model = bt.glmnet(formula, data, folds=folds, **options)
    flow = bt.Workflow(bt.glmnet, formula, **options)
    scores = flow.tune(data, {"lam": model.default_path()}, folds=folds, metric="deviance", jobs=1)
    assert model.statistics["lam"] == pytest.approx(scores.best()["lam"])


def test_only_glmnet_takes_any_number_of_columns_from_a_dot(tmp_path):
    data = wide_data("gaussian", rows=30, columns=5_100)
    model = bt.glmnet("y ~ .", data, lam=0.5)
    model.save(tmp_path / "wide.batten")
    assert_allclose(bt.load(tmp_path / "wide.batten").predict(data), model.fitted, atol=1e-8)
    with pytest.raises(bt.BattenError, match="limit is 5,000 terms"):
        bt.lm("y ~ .", data)
