"""The scikit-learn estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import batten as bt
from batten.sklearn import FormulaTransformer, GAMClassifier, GAMRegressor


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@parametrize_with_checks([GAMRegressor(), GAMClassifier(), FormulaTransformer()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_with_no_formula_every_number_is_smoothed(small):
    x = small[["x", "z", "g"]]
    assert_allclose(
        GAMRegressor().fit(x, small["y"]).predict(x), bt.gam("y ~ s(x) + s(z) + g", small).fitted
    )


def test_grid_search_and_pipeline(small):
    search = GridSearchCV(GAMRegressor("y ~ s(x0)"), {"gamma": [1, 2]}, cv=3).fit(
        small[["z"]].to_numpy(), small["y"]
    )
    assert search.best_estimator_.model_.formula == "y ~ s(x0)"
    pipeline = make_pipeline(FormulaTransformer("ns(x, 4) + g"), LinearRegression()).fit(
        small, small["y"]
    )
    assert_allclose(pipeline.predict(small[:3]), bt.lm("y ~ ns(x, 4) + g", small).fitted[:3])


def test_many_classes(small):
    labels = np.array(list("dcba"))[small["grade"]]
    chances = GAMClassifier("s(x)").fit(small[["x"]], labels).predict_proba(small[["x"]])
    assert_allclose(
        chances, bt.gam("y ~ s(x)", small.assign(y=labels), family="multinomial").fitted
    )
