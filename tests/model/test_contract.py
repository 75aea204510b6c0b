"""One contract that every model passes."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from samples import GAUSSIAN, MODELS, fitted

import batten as bt

every_model = pytest.mark.parametrize("name", MODELS)
every_verb = pytest.mark.parametrize("name", GAUSSIAN)
WITHOUT_ERRORS = {"gamboost", "glmnet", "tree", "forest", "boosted_trees"}
WITHOUT_COEFFICIENTS = {"smooth_spline", "loess", "tree", "forest", "boosted_trees"}


@every_model
def test_predictions_do_not_depend_on_the_batch(name, small):
    model = fitted(name)
    assert_allclose(model.predict(small), model.fitted, atol=1e-9)
    assert_allclose(model.predict(small.iloc[[7], ::-1]), model.fitted[[7]], atol=1e-9)
    assert_allclose(model.predict(small[["x", "z", "g", "w"]]), model.fitted, atol=1e-9)
    assert len(model.predict(small.iloc[:0])) == 0


@every_model
def test_a_missing_predictor_gives_nan_in_that_row_only(name, small):
    small.loc[3, "x"] = np.nan
    unknown = np.isnan(fitted(name).predict(small).reshape(len(small), -1)).any(axis=1)
    assert list(np.flatnonzero(unknown)) == ([] if name == "workflow" else [3])


@every_model
def test_tables(name, small):
    model = fitted(name)
    assert list(model.tidy()) == ["term", "estimate", "std_error", "statistic", "p_value"]
    assert (model.glance()["nobs"] == [200]).all()
    assert list(model.effects()) == ["term", "x", "x2", "level", "fit", "se", "lower", "upper"]
    assert np.isfinite(model.effects()["fit"]).all()
    assert_allclose(model.augment()[".resid"], model.residuals())
    assert_allclose(model.augment(small)[".resid"], model.residuals(), atol=1e-9)
    assert list(model.augment())[: small.shape[1]] == list(small)
    assert np.isfinite(model.residuals("deviance")).all()
    assert len(model.diagnostics()) == len(small)
    if name == "gamboost":
        with pytest.raises(bt.BattenError, match="importance"):
            model.smooths()
    else:
        assert list(model.smooths()) == ["term", "edf", "ref_df", "statistic", "p_value"]


@every_model
def test_intervals(name, small):
    model = fitted(name)
    if name in WITHOUT_ERRORS:
        with pytest.raises(bt.BattenError, match=r"no meaning.*predict\(\)"):
            model.interval(small)
        return
    narrow, usual, whole = (
        model.interval(small, **own) for own in ({"level": 0.5}, {}, {"kind": "simultaneous"})
    )
    assert_allclose(usual["fit"], model.fitted.ravel(), atol=1e-9)
    assert (usual["se"] > 0).all()
    assert (whole["lower"] < usual["lower"]).all() and (usual["lower"] < narrow["lower"]).all()
    assert (usual["fit"] < narrow["upper"]).all()
    assert len(model.interval(small.iloc[:0])) == 0


@every_model
def test_coefficients(name):
    model = fitted(name)
    if name in WITHOUT_COEFFICIENTS:
        with pytest.raises(bt.BattenError, match="no meaning"):
            _ = model.coef
        return
    tidy = model.tidy().set_index("term")
    assert_allclose(model.coef[tidy.index], tidy["estimate"])
    if name not in WITHOUT_ERRORS:
        assert_allclose(np.diag(model.vcov.loc[tidy.index, tidy.index]), tidy["std_error"] ** 2)


@every_model
def test_derivative_is_the_slope_of_the_prediction(name):
    model = fitted(name)
    if model.verb == "tree":
        with pytest.raises(bt.BattenError, match="step functions"):
            model.derivative("x")
        return
    slope = model.derivative("x", points=9).iloc[1:8]
    held = {
        "z": model._fit.frame.columns.get("z", model._fit.frame.columns["x"]).typical,
        "g": "a",
        "w": 1.0,
    }
    up, down = (
        model.predict(pd.DataFrame({"x": slope["x"] + h, **held}), scale="link")
        for h in (1e-5, -1e-5)
    )
    assert_allclose(slope["fit"], (up - down).reshape(7, -1)[:, 0] / 2e-5, atol=2e-3)


@every_model
def test_reading_and_plotting(name, tmp_path):
    model = fitted(name)
    assert model.formula in str(model.summary()) and "<h3>" in model.summary()._repr_html_()
    assert "The fit converged." in str(model.check())
    for figure in (
        model.plot(residuals=True),
        model.plot_diagnostics(),
        model.plot_diagnostics(predictors=True),
    ):
        assert isinstance(figure, Figure) and figure.axes[0].has_data()
    _, ax = pyplot.subplots()
    assert fitted("smooth_spline").plot(ax=ax) is ax.figure


@pytest.mark.parametrize(
    "name", ["gam_terms", "smooth_spline", "backfit", "gamboost", "multinomial", "tree", "nls"]
)
def test_report_is_one_page(name, tmp_path):
    fitted(name).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/png") >= 5 and "The fit converged." in page
    assert "http" not in page.replace("http-equiv", "").partition("base64,")[0]
    assert not pyplot.get_fignums()


def assert_same_model(copy, model, data, rtol=0.0):
    assert_allclose(copy.predict(data), model.predict(data), rtol=rtol, atol=rtol)
    if model._fit.predictor.has_errors:
        assert_allclose(copy.interval(data)["se"], model.interval(data)["se"], rtol=rtol + 1e-12)
    assert_allclose(
        copy.effects()["fit"], model.effects()["fit"], rtol=rtol + 1e-12, atol=rtol + 1e-12
    )
    assert copy.formula in str(copy.summary())
    assert copy.plot().axes


@every_model
def test_saving_and_pickling(name, small, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model.batten")
    for copy in (bt.load(tmp_path / "model.batten"), pickle.loads(pickle.dumps(model))):
        assert_same_model(copy, model, small)
        assert str(copy.summary()) == str(model.summary())


@every_model
def test_a_model_never_changes(name, small):
    model = MODELS[name](small)
    before = model.fitted.copy(), model.residuals().copy()
    small.loc[:, ["x", "y"]] = 0.0
    model.fitted[:] = 0
    assert_array_equal(model.fitted, before[0])
    assert_array_equal(model.residuals(), before[1])
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.formula = "y ~ 1"


@every_verb
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_tables_are_of_the_kind_given(name, convert, small):
    data = convert(small)
    model = GAUSSIAN[name](data)
    assert_allclose(model.fitted, fitted(name).fitted, atol=1e-9)
    for table in (model.glance(), model.tidy(), model.augment(), model.effects()):
        assert type(table) is type(data)


@every_verb
def test_row_order_does_not_matter(name, small):
    order = np.random.default_rng(0).permutation(len(small))
    assert_allclose(GAUSSIAN[name](small.iloc[order]).fitted, fitted(name).fitted[order], atol=1e-6)


@every_verb
def test_a_zero_weight_is_a_row_left_out(name, small):
    small.loc[::5, "w"] = 0.0
    weighted, kept = GAUSSIAN[name](small, weights="w"), small[small["w"] > 0]
    without = GAUSSIAN[name](kept, weights=kept["w"].to_numpy())
    assert_allclose(weighted.fitted[kept.index], without.fitted, atol=1e-9)
    assert_allclose(weighted.glance().to_numpy(float), without.glance().to_numpy(float), rtol=1e-8)
    assert np.isfinite(weighted.fitted[5::5]).all()


@every_verb
def test_missing_rows(name, small):
    small.loc[[2, 9], "x"] = np.nan
    with pytest.warns(bt.BattenWarning, match=r"2 of 200 rows.*x: 2") as caught:
        model = GAUSSIAN[name](small)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert list(np.flatnonzero(np.isnan(model.residuals()))) == [2, 9]
    assert GAUSSIAN[name](small, missing="drop").glance()["nobs"][0] == 198
    with pytest.raises(bt.BattenError, match="x: 2"):
        GAUSSIAN[name](small, missing="raise")


@every_verb
def test_bad_values_are_refused_by_row(name, small):
    for column, value, options, message in (
        ("x", np.inf, {}, r"'x' is inf in row 5"),
        ("y", -np.inf, {}, r"'y' is -inf in row 5"),
        ("w", -1.0, {"weights": "w"}, r"row 5 has -1"),
        ("x", "?", {}, r"row 5 has '\?'"),
    ):
        data = small.astype({column: type(value) if value != "?" else object})
        data.loc[4, column] = value
        with pytest.raises(bt.BattenError, match=message):
            GAUSSIAN[name](data, **options)


@every_verb
def test_no_rows_and_misspelt_names(name, small):
    with pytest.raises(bt.BattenError, match="no rows"):
        GAUSSIAN[name](small.iloc[:0])
    with pytest.raises(bt.BattenError, match=r"No row is complete.*y: 200"):
        GAUSSIAN[name](small.assign(y=np.nan))
    with pytest.raises(bt.BattenError, match="Did you mean 'X'"):
        GAUSSIAN[name](small.rename(columns={"x": "X"}))
    with pytest.raises(bt.BattenError, match="Did you mean 'weights'"):
        GAUSSIAN[name](small, wieghts="w")


@pytest.mark.parametrize("name", [name for name in GAUSSIAN if name != "nls"])
@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [(1e-9, 0, 1e12, 0), (1e6, 0, 1e-9, 0), (86400, 1.7e9, 1, 1e9)],
)
def test_units_do_not_matter(name, x_scale, x_shift, y_scale, y_shift, small):
    data = small.assign(x=x_shift + x_scale * small["x"], y=y_shift + y_scale * small["y"])
    model = GAUSSIAN[name](data, **({"lam": 0.01 * y_scale} if name == "glmnet" else {}))
    assert_allclose((model.fitted - y_shift) / y_scale, fitted(name).fitted, atol=2e-4)


@pytest.mark.parametrize("name", [name for name in GAUSSIAN if name != "nls"])
def test_dates_are_numbers_in_any_unit_or_zone(name, small, tmp_path):
    dates = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(
        np.round(small["x"] * 400), unit="D"
    )
    model = GAUSSIAN[name](small.assign(x=dates))
    assert_allclose(model.fitted, fitted(name).fitted, atol=2e-4)
    other = dates.dt.tz_convert("Asia/Tokyo").dt.as_unit("s")
    assert_allclose(model.predict(small.assign(x=other)), model.fitted, atol=1e-9)
    model.save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    assert_allclose(loaded.predict(small.assign(x=other)), model.fitted, atol=1e-9)
    assert any(
        "2020" in ax.xaxis.get_major_formatter().format_data_short(18400)
        for ax in loaded.plot().axes
    )
    with pytest.raises(bt.BattenError, match="held dates"):
        model.predict(small)


@pytest.mark.parametrize(
    "name", [n for n in GAUSSIAN if n not in ("nls", "gam_quantile", "gaussian_ls")]
)
def test_a_constant_response_is_fitted_exactly(name, small):
    model = GAUSSIAN[name](small.assign(y=3.0))
    assert_allclose(model.fitted, 3.0, atol=1e-9)
    assert str(model.summary()) and str(model.check())
