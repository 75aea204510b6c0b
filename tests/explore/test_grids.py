"""Grids of predictor values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten as bt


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
