"""Levels of a random effect that the model has not seen, and near misses of those that it has."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.sklearn import GAMRegressor

CODES = np.arange(60) % 12
DATA = pd.DataFrame({"k": CODES, "y": np.sin(CODES) + np.cos(np.arange(60) ** 2) / 4})
DATA["zip"], DATA["name"] = [f"{k:05}" for k in CODES], [f"S{k:02}" for k in CODES]
NEW = DATA.assign(name=[f"new{i}" for i in range(60)])
FORMULA = "y ~ s(name, bs = 're')"


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.predict(NEW),
        lambda m: m.augment(NEW),
        lambda m: m.interval("new.csv", "prediction"),
        lambda m: m.write_predictions("new.csv", "out.csv"),
        lambda m: m.predict(dd.from_pandas(NEW, 4)).compute(),
        lambda m: m.predict(pl.from_pandas(NEW).lazy()).collect(),
        lambda m: bt.predictions(NEW, one=m, two=m),
        lambda _: bt.Workflow(bt.gam, FORMULA).cross_validate(
            DATA, folds=bt.kfold(3, groups="name")
        ),
        lambda _: GAMRegressor(FORMULA).fit(DATA, DATA["y"]).predict(NEW),
    ],
)
def test_new_groups_get_one_warning(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0")
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 7)
    NEW.to_csv("new.csv", index=False)
    model = bt.gam(FORMULA, DATA)
    for _ in range(2):
        with pytest.warns(bt.BattenWarning, match="has not seen, such as name = ") as caught:
            call(model)
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("term", "value"),
    [("zip", 7), ("zip", 7.0), ("zip", "00007 "), ("factor(k)", "007"), ("factor(k)", " 7.0")],
)
def test_another_type_or_outer_spaces_are_matched(term, value):
    model = bt.gam(f"y ~ s({term}, bs = 're')", DATA)
    assert_allclose(model.predict({"zip": [value], "k": [value]}), model.fitted[7])


@pytest.mark.parametrize(
    ("column", "value"), [("zip", "7"), ("name", "s07"), ("name", "S7"), ("name", "S 07")]
)
def test_other_near_misses_are_refused(column, value):
    with pytest.raises(bt.BattenError, match=f"'{value}' in row 2.*nearly '{DATA[column][7]}'"):
        bt.gam(f"y ~ s({column}, bs = 're')", DATA).predict({column: [DATA[column][0], value]})
