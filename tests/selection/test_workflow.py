"""Workflows: resampling, tuning, imputation and selection."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import reference_data
from sklearn import metrics, model_selection

import batten as bt


def by_hand(fit, data, labels, response="y"):
    """Each fold's RMSE, with nothing shared between fits."""
    errors = (
        data[labels == k][response] - fit(data[labels != k]).predict(data[labels == k])
        for k in np.unique(labels)
    )
    return [np.sqrt(np.mean(own**2)) for own in errors]


@pytest.mark.filterwarnings("ignore:Some rows are outside")
@pytest.mark.parametrize(
    ("verb", "formula", "option", "values"),
    [
        (bt.gamboost, "y ~ x + z", "mstop", [0, 7, 60]),
        (bt.gam, "y ~ s(x) + s(z)", "gamma", [1, 3]),
        (bt.glmnet, "y ~ poly(x, 5) + z", "lam", [0.001, 0.1]),
        (bt.loess, "y ~ x", "span", [0.3, 0.9]),
    ],
)
def test_tuning_an_option_is_refitting_by_hand(verb, formula, option, values, small):
    labels = np.arange(200) % 4
    table = bt.Workflow(verb, formula).tune(small, {option: values}, folds=labels).table
    expected = [
        np.mean(by_hand(lambda d, v=v: verb(formula, d, **{option: v}), small, labels))
        for v in values
    ]
    assert_allclose(table["mean"], expected, rtol=1e-5)


def test_rules_choose_the_simplest(wage):
    tuning = bt.Workflow(bt.lm, "wage ~ poly(age, {degree})").tune(
        wage, {"degree": range(10, 0, -1)}
    )
    assert tuning.best()["degree"] >= 3 and tuning.best("one_se") == {"degree": 2}
    assert tuning.best("pct_loss", limit=5) == {"degree": 1}
    assert tuning.fit("one_se").formula == "wage ~ poly(age, 2)"
    assert (
        (np.diff(tuning.table["training"]) > 0).all()
        and tuning.plot().axes
        and "degree" in str(tuning)
    )


def test_bins_can_be_tuned(small):
    table = bt.Workflow(bt.lm, "y ~ cut(x, {bins})").tune(small, {"bins": [2, 8]}).table
    assert table["mean"][1] < table["mean"][0]


def test_a_failed_fold_is_reported_not_averaged(small):
    with pytest.warns(bt.BattenWarning, match="10 fits failed"):
        tuning = bt.Workflow(bt.lm, "y ~ poly(w, {degree})").tune(small, {"degree": [1, 4]})
    assert list(tuning.table["failed"]) == [0, 10] and np.isnan(tuning.table["mean"][1])
    assert "4 distinct values" in tuning.failures["message"][0]
    small.loc[0, "g"] = "rare"
    with pytest.warns(bt.BattenWarning, match="1 fits failed"):
        assert np.isnan(bt.Workflow(bt.lm, "y ~ g").cross_validate(small).mean)


@pytest.mark.filterwarnings("ignore:Some rows are outside")
@pytest.mark.parametrize("terms", ["poly(x, 3) + g", "ns(x, 3)"])
def test_leave_one_out_is_exact(terms, small):
    data = small[::5]
    expected = np.sqrt(
        np.mean(np.square(by_hand(lambda d: bt.lm(f"y ~ {terms}", d), data, np.arange(40))))
    )
    assert bt.Workflow(bt.lm, f"y ~ {terms}").cross_validate(
        data, folds=bt.leave_one_out()
    ).mean == pytest.approx(expected)


def seen(scheme, data, seed=0):
    """The training rows of each fold."""
    parts = []

    def verb(formula, rows):
        parts.append(data.iloc[rows.origin])
        return bt.lm(formula, rows)

    bt.Workflow(verb, "high ~ x").cross_validate(data, folds=scheme, seed=seed)
    return parts


def test_resampling_schemes(small):
    assert [len(part) for part in seen(bt.kfold(4, repeats=2), small)] == [150] * 8
    assert seen(5, small)[0].equals(seen(5, small)[0]) and not seen(5, small)[0].equals(
        seen(5, small, 1)[0]
    )
    assert np.ptp([part["high"].sum() for part in seen(bt.kfold(5, strata="high"), small)]) <= 1
    assert [part["w"].nunique() for part in seen(bt.kfold(4, groups="w"), small)] == [3] * 4
    assert [part["z"].max() < 0.8 for part in seen(bt.time_ordered(3, by="z"), small)] == [True] * 3
    assert [len(part) for part in seen(bt.holdout(0.8), small)] == [160]
    assert len(seen(model_selection.StratifiedKFold(3), small)) == 3
    training, test = bt.split(small, 0.7, strata="g")
    assert len(training) == 140 and sorted([*training.index, *test.index]) == list(range(200))


def test_a_grouping_column_is_not_a_predictor(small):
    data, scheme = small[["y", "x", "w"]], bt.kfold(4, groups="w")
    assert bt.Workflow(bt.lm, "y ~ . - w").cross_validate(data, folds=scheme).mean == pytest.approx(
        bt.Workflow(bt.lm, "y ~ x").cross_validate(data, folds=scheme).mean
    )


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        ("auc", metrics.roc_auc_score),
        ("log_loss", metrics.log_loss),
        ("r_squared", metrics.r2_score),
        ("mae", metrics.mean_absolute_error),
        ("mse", metrics.mean_squared_error),
        ("accuracy", lambda y, p: metrics.accuracy_score(y, p > 0.5)),
        ("deviance", lambda y, p: 2 * metrics.log_loss(y, p)),
    ],
)
def test_metrics_are_scikit_learns(metric, theirs, small):
    flow = bt.Workflow(bt.glm, "high ~ x + g", family="binomial")
    assert flow.cross_validate(small, metric=metric).mean == pytest.approx(
        flow.cross_validate(small, metric=theirs).mean
    )


def test_weights_offsets_and_missing_rows_go_through_the_folds(small):
    small.loc[5, "z"] = np.nan
    options = {"family": "poisson", "missing": "drop"}
    named, given = (
        bt.Workflow(bt.glm, "count ~ z + offset(y)", weights=w, **options)
        .cross_validate(small)
        .mean
        for w in ("w", small["w"])
    )
    assert named == pytest.approx(given) and named < 0.2


@pytest.mark.parametrize("method", ["tree", "median", "mode"])
def test_imputation(method, small):
    data = small.assign(z=np.round(small["x"], 1))
    data.loc[::9, "z"], data.loc[::13, "g"] = np.nan, None
    model = bt.Workflow(bt.lm, "y ~ x + z + g").imputed(method).fit(data)
    assert model.statistics["nobs"] == 200 and model.augment(data)["z"].isna().sum() == 23
    assert_allclose(model.predict(data[:1]), model.fitted[:1])
    error = np.abs(model.model_matrix()["z"] - small["x"])[::9].mean()
    assert (error < 0.08) == (method == "tree")


@pytest.mark.parametrize("method", ["sfs", "sbs", "sffs", "sfbs"])
@pytest.mark.parametrize("verb", [bt.lm, bt.gamboost])
def test_selection_keeps_what_matters(method, verb, simulated):
    flow = bt.Workflow(verb, "y ~ x1 + x2 + x3 + hour")
    assert flow.selected(method, folds=4, size=2).fit(simulated).workflow.selected == ("x1", "x2")
    assert {"x1", "x2"} <= set(flow.selected(method, folds=4).fit(simulated).workflow.selected)


def test_a_filters_size_can_be_tuned(simulated):
    tuning = (
        bt.Workflow(bt.lm, "y ~ x3 + g + ns(x2, 5) + x1")
        .filtered()
        .tune(simulated, {"size": [1, 2]})
    )
    assert tuning.fit().formula == "y ~ ns(x2, 5) + x1"


def test_nested_cross_validation_finds_no_skill_in_noise():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(
        random.normal(size=(120, 601)), columns=["y", *(f"x{j}" for j in range(600))]
    )
    flow = bt.Workflow(bt.lm, "y ~ .").imputed().filtered("{size}")
    honest = flow.tuned({"size": [5, 10]}, folds=3).cross_validate(
        noise, folds=5, metric="r_squared"
    )
    chosen = bt.Workflow(bt.lm, "y ~ .").filtered(10).fit(noise).formula
    leaky = bt.Workflow(bt.lm, chosen).cross_validate(noise, folds=5, metric="r_squared")
    assert honest.mean < 0 < 0.1 < leaky.mean


def test_boosting_with_selection_beats_the_linear_model_on_ozone():
    training, test = bt.split(reference_data("Ozone"), 2 / 3)
    boosted = (
        bt.Workflow(bt.gamboost, "Ozone ~ .")
        .imputed("tree")
        .selected("sfbs", folds=10)
        .fit(training)
    )
    linear = bt.Workflow(bt.lm, "Ozone ~ .").imputed("tree").fit(training)
    with pytest.warns(bt.BattenWarning, match="outside"):
        assert bt.rmse(boosted, test) < bt.rmse(linear, test)


def test_folds_in_parallel_give_the_same_scores(small):
    flow = bt.Workflow(bt.lm, "y ~ ns(x, {df})")
    serial = flow.tune(small, {"df": [2, 4]}).table
    assert_allclose(flow.tune(small, {"df": [2, 4]}, jobs=2).table, serial)
    with joblib.parallel_config("threading", n_jobs=2):
        assert_allclose(flow.tune(small, {"df": [2, 4]}).table, serial)


def test_workflow_mistakes(small):
    flow = bt.Workflow(bt.lm, "y ~ poly(x, {degree})")
    with pytest.raises(bt.BattenError, match="Did you mean 'degree'"):
        flow.tune(small, {"degre": [1]})
    with pytest.raises(bt.BattenError, match="has no value"):
        flow.fit(small)
    with pytest.raises(bt.BattenError, match="limit is 100,000"):
        flow.tune(small, {"degree": range(10**12)})


@pytest.mark.parametrize(
    ("verb", "formula", "grid"),
    [
        (bt.gam, "y ~ s(x) + offset(z)", {"gamma": [1, 30]}),
        (bt.glmnet, "y ~ x + z", {"lam": [0.01, 0.3]}),
        (bt.gamboost, "y ~ x + z", {"mstop": [5, 50]}),
    ],
)
def test_scores_from_cross_products_are_those_from_rows(verb, formula, grid):
    x, z, noise, w = np.random.default_rng(0).random((4, 9000))
    data = pd.DataFrame({"x": x, "z": z, "w": w, "y": 1e6 + np.sin(6 * x) + z + noise})
    flow = bt.Workflow(verb, formula, weights="w")
    quick = flow.tune(data, grid, folds=3, metric="mse").table["mean"]
    plain = [
        flow.tune(data, {key: [v]}, folds=3, metric="mse").mean for key in grid for v in grid[key]
    ]
    assert_allclose(quick, plain, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Some rows are outside")
@pytest.mark.parametrize(
    ("verb", "options", "metric"),
    [
        (bt.lm, {}, "rmse"),
        (bt.glm, {"family": "student_t"}, "deviance"),
        (bt.quantreg, {}, "deviance"),
        (bt.loess, {"family": "symmetric"}, "rmse"),
        (bt.gamboost, {"family": "huber"}, "rmse"),
        (bt.gamboost, {"family": "absolute"}, "deviance"),
    ],
)
def test_the_default_metric_suits_the_method(verb, options, metric, small):
    assert bt.Workflow(verb, "y ~ x", **options).cross_validate(small, folds=2).metric == metric
