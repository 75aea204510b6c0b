"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import batten as bt
from batten.sklearn import FormulaTransformer, GAMClassifier, GAMRegressor

PRIOR_WEIGHTS = {"check_sample_weight_equivalence_on_dense_data": "weights are not copies of rows"}


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@parametrize_with_checks(
    [GAMRegressor(), GAMClassifier(), FormulaTransformer()],
    expected_failed_checks=lambda _: PRIOR_WEIGHTS,
)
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


@pytest.mark.parametrize("unit", [1, 0.5, 10**6])
def test_sample_weight_is_gams_weights(unit, small):
    model = GAMRegressor("s(x)").fit(small[["x"]], small["y"], unit * small["w"]).model_
    expected = bt.gam("y ~ s(x)", small, weights="w")
    assert_allclose(model.interval(small), expected.interval(), atol=1e-6)


def test_the_left_side_names_y(small):
    table = small[["x", "y"]]
    assert list(GAMRegressor("y ~ .").fit(table, small["y"]).model_.coef.index[1:]) == ["x"]
    assert list(FormulaTransformer("y ~ .").fit(table).get_feature_names_out()) == ["x"]
    with pytest.raises(bt.BattenError, match=r"log\(y \+ 9\) would not be applied"):
        GAMRegressor("log(y + 9) ~ s(x)").fit(table, small["y"])


def test_errors_name_what_an_estimator_can_do(small):
    with pytest.raises(bt.BattenError, match=r"\(x: 1\)\. Drop those rows, or put an imputer"):
        GAMRegressor().fit(small[["x"]].shift(), small["y"])
    with pytest.raises(bt.BattenError, match="'sample_weight' cannot be negative"):
        GAMRegressor().fit(small[["x"]], small["y"], -small["w"])
    with pytest.raises(bt.BattenError, match="index of sample_weight"):
        GAMRegressor().fit(small[["x"]][::-1], small["y"][::-1], small["w"])


def test_a_pickled_estimator_holds_no_rows(small):
    x = small[["x"]].assign(name="SECRET")
    estimator = GAMRegressor("s(x)").fit(x, small["y"])
    pickled = pickle.dumps(estimator)
    assert b"SECRET" not in pickled and small["y"].to_numpy()[17].tobytes() not in pickled
    assert_allclose(pickle.loads(pickled).predict(x), estimator.model_.fitted)
