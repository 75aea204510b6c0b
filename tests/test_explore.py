"""Grids, comparisons, and the neighbouring model families."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from samples import fitted, reference_data

import batten as bt
from batten.methods.quantreg import solver as robust


def test_seq_range():
    assert_allclose(bt.seq_range([0.0123, 0.923423], 5, pretty=True), [0, 0.2, 0.4, 0.6, 0.8, 1])
    assert_allclose(bt.seq_range([0, 1], 5, expand=0.5), [-0.25, 0.125, 0.5, 0.875, 1.25])
    assert_allclose(bt.seq_range(np.arange(101), 3, trim=0.1), [5, 50, 95])
    assert_allclose(bt.seq_range([1, np.nan, 2], by=0.5), [1, 1.5, 2])
    assert bt.seq_range(pd.to_datetime(["2020-01-01", "2020-01-03"]), 3)[1] == np.datetime64(
        "2020-01-02"
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_data_grid_holds_the_rest_at_typical_values(convert, wage):
    data = convert(wage)
    model = bt.gam("wage ~ s(age) + factor(year) + education + logwage", data)
    grid = bt.data_grid(data, "jobclass", model=model, age=[20, 30, 40])
    assert type(grid) is type(data) and list(grid["age"]) == [20, 30, 40] * 2
    assert (grid["year"][0], grid["education"][0]) == (2003, "2. HS Grad")
    assert grid["logwage"][0] == pytest.approx(wage["logwage"].median())
    assert len(model.interval(bt.data_grid(data, "age", model=model))) == 61


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_long_and_wide(convert, small):
    data, models = convert(small), {"line": fitted("lm"), "curve": fitted("gam")}
    long, wide = bt.predictions(data, **models), bt.residuals(data, wide=True, **models)
    assert list(long.columns) == ["model", *small, "pred"] and list(long["model"][199:201]) == [
        "line",
        "curve",
    ]
    assert_allclose(small["y"] - np.asarray(wide["curve"]), long["pred"][200:])
    assert bt.rmse(fitted("gam"), data) == pytest.approx(
        np.sqrt(np.mean(np.square(wide["curve"].to_numpy())))
    )
    assert bt.mae(fitted("gam")) == pytest.approx(np.mean(np.abs(wide["curve"].to_numpy())))
    with pytest.raises(bt.BattenError, match="already have a column 'x'"):
        bt.predictions(data, wide=True, x=fitted("lm"))


def test_plot_fits_is_a_view_of_the_intervals(small):
    model = bt.lm("y ~ ns(x, 4)", small)
    ax = bt.plot_fits(small, spline=model, trees=fitted("tree")).axes[0]
    x, y = next(line for line in ax.lines if line.get_label() == "spline").get_data()
    assert_allclose(y, model.predict({"x": x}))
    assert sum(line.get_linestyle() == ":" for line in ax.lines) == 3
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["spline", "trees"]
    assert len(bt.plot_fits(small, by="g", a=fitted("lm"), b=fitted("gam")).axes) == 2
    for name in ("logistic", "ordinal", "quantiles"):
        assert bt.plot_fits(small, model=fitted(name)).axes[0].lines
    assert bt.plot_fits(small, "g", model=fitted("lm")).axes[0].get_xlabel() == "g"
    assert (
        len(bt.plot_residuals(small, a=model, b=fitted("gam")).axes[0].get_legend().get_texts())
        == 2
    )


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


def test_quantile_regression_on_many_rows_is_still_exact():
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(20_000), random.normal(size=(20_000, 2))])
    y = x.sum(axis=1) + random.standard_t(2, 20_000) * np.exp(x[:, 1])
    assert_allclose(
        robust.quantile_coefficients(x, y, 0.8), robust._linear_programme(x, y, 0.8), atol=1e-6
    )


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


@pytest.mark.parametrize("method", ["cart", "forest", "boosting"])
def test_trees(method, small):
    model = bt.tree("y ~ x + z + g", small, method=method, trees=50)
    assert model.statistics["r_squared"] > 0.75 and model.importance["term"][0] == "x"
    curve = model.effects("x")
    assert np.corrcoef(curve["fit"], np.sin(2 * np.pi * curve["x"]))[0, 1] > 0.9
    chances = bt.tree("high ~ x", small, method=method, trees=50).fitted
    assert ((chances > 0.5) == small["high"]).mean() > 0.7


@pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("CI"), reason="needs Chromium"
)
@pytest.mark.parametrize("width", [1200, 380])
def test_the_report_fits_a_browser(width, tmp_path):
    fitted("gam_terms").report(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(
        f'<iframe src="report.html" width="{width}" onload="const page = this.contentDocument;'
        "document.title = [page.documentElement.scrollWidth <= this.width,"
        '[...page.images].filter(i => i.naturalWidth > 0).length]"></iframe>'
    )
    flags = [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "allow-file-access-from-files",
        "dump-dom",
    ]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "probe.html").as_uri(),
    ]
    assert (
        "<title>true,7</title>"
        in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    )
