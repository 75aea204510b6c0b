"""Several models on one table, and their plots."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from samples import fitted

import batten as bt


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
