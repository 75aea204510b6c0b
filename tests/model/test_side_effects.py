"""What leaves batten: scored files, pickles, and no change to the process."""

import csv
import decimal
import pickle
import warnings
from zipfile import ZipFile

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from samples import MODELS, fitted

import batten as bt

TEXT = {
    "zip": ["00501", "10001", "02134"],
    "id": [str(2**60 + 1), None, str(2**60 + 2)],
    "code": ["1.1", "1.10", "NA"],
    "country": ["NA", "NA", "NA"],
    "note": ["  b", "c\r\nd", 'e, "f"\r'],
}


@pytest.fixture(params=["128", "0"], ids=["loaded", "streamed"])
def either_way(request, monkeypatch):
    monkeypatch.setenv("BATTEN_MEMORY_MB", request.param)
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 1)


@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet", "feather"])
def test_scoring_leaves_text_as_it_is(source, either_way, small, tmp_path):
    columns = TEXT | ({"note": ["  b", "c\nd", 'e, "f"']} if source == "xlsx" else {})
    frame, path = (
        pd.DataFrame({"x": [0.25, 0.5, 0.75], "n": [1, 2, 3], **columns}),
        tmp_path / f"in.{source}",
    )
    save = getattr(frame, "to_" + source.replace("xlsx", "excel"))
    save(path, **({} if source == "feather" else {"index": False}))
    model = bt.lm("y ~ x", small)
    model.write_predictions(path, tmp_path / "out.parquet")
    model.write_predictions(path, tmp_path / "out.csv")
    stored = pq.read_table(tmp_path / "out.parquet")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert stored["n"].to_pylist() == [1, 2, 3]
    assert_allclose([float(row[".fitted"]) for row in rows], model.predict(frame), rtol=1e-15)
    for name, cells in columns.items():
        assert stored[name].to_pylist() == cells == [row[name] or None for row in rows]
    pd.testing.assert_frame_equal(model.augment(path)[list(frame)], frame, check_dtype=False)
    assert list(bt.predictions(frame, line=model)["zip"]) == TEXT["zip"]


def test_scoring_keeps_parquets_types(either_way, small, tmp_path):
    table = pa.table(
        {
            "x": [0.25, 0.5],
            "id": [2**60 + 1, None],
            "price": [decimal.Decimal("1.10"), None],
            "list": [list(range(2000)), None],
        }
    )
    pq.write_table(table, path := tmp_path / "in.parquet", row_group_size=1)
    model = bt.lm("y ~ x", small)
    for data in (path, table, pl.from_arrow(table), pl.scan_parquet(path), table.to_pylist()):
        model.write_predictions(data, tmp_path / "out.parquet")
        assert (
            pq.read_table(tmp_path / "out.parquet").drop([".fitted"]).to_pydict()
            == table.to_pydict()
        )
        model.write_predictions(data, tmp_path / "out.csv")
        assert f'0.25,{2**60 + 1},1.10,"{list(range(2000))}",' in (tmp_path / "out.csv").read_text()
    assert model.augment(path)["id"][0] == 2**60 + 1


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_holds_no_unused_column(name, small):
    secrets = [f"SECRET-{i}" for i in range(200)]
    pickled = pickle.dumps(MODELS[name](small.assign(name=secrets).set_axis(secrets)))
    assert b"SECRET" not in pickled
    assert_allclose(pickle.loads(pickled).fitted, fitted(name).fitted)


def test_nor_does_one_from_any_source(either_way, small, tmp_path):
    frame = small.assign(name="SECRET", w=np.arange(200) % 4)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (path, tmp_path / "a.parquet", pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        pickled = pickle.dumps(model := bt.lm("y ~ x + g", data, weights="w"))
        assert b"SECRET" not in pickled
        new = frame if model._fit.sample.rows.streamed else None
        assert_allclose(pickle.loads(pickled).predict(new), model.fitted)


def test_nor_does_a_workflows(small, tmp_path):
    small.assign(name="SECRET", z=small["z"].shift()).to_csv(path := tmp_path / "a.csv")
    model = bt.Workflow(bt.lm, "y ~ x + z", weights=small["w"]).imputed().fit(path)
    assert b"SECRET" not in (pickled := pickle.dumps(model))
    assert_allclose(pickle.loads(pickled).augment()[".fitted"], model.fitted)


def test_glmnet_leaves_the_process_alone():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 30))).add_prefix("v")
    wide["y"] = wide.sum(axis=1) + np.sin(np.arange(100))
    bt.glmnet("y ~ .", wide, lam=0.1)  # modules add their own filters as they are imported
    filters, state = list(warnings.filters), pickle.dumps(np.random.get_state())  # noqa: NPY002
    with joblib.parallel_config("threading", n_jobs=4):
        bt.glmnet("y ~ .", wide)
    assert warnings.filters == filters
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential", "loky"])
def test_tuning_under_any_backend(backend, small):
    flow = bt.Workflow(bt.lm, "y ~ poly(x, {k})").tuned({"k": [1, 3]}, folds=2)
    with joblib.parallel_config(backend, n_jobs=2):
        found = flow.cross_validate(small, folds=3).mean
    assert found == pytest.approx(flow.cross_validate(small, folds=3, jobs=1).mean)


def test_a_workbooks_styles_raise_no_warning(small, tmp_path):
    small.to_excel(tmp_path / "a.xlsx", index=False)
    extension = b'<extLst><ext uri="{CCE6A557-97BC-4B89-ADB6-D9C93CAAB3DF}"/></extLst></worksheet>'
    with ZipFile(tmp_path / "a.xlsx") as plain, ZipFile(tmp_path / "b.xlsx", "w") as validated:
        for name in plain.namelist():
            validated.writestr(name, plain.read(name).replace(b"</worksheet>", extension))
    with pytest.warns(UserWarning, match="Data Validation"):
        pd.read_excel(tmp_path / "b.xlsx")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        filters = list(warnings.filters)
        assert len(bt.read(tmp_path / "b.xlsx")) == len(small)
        assert warnings.filters == filters


def test_a_workbooks_unused_numbers_keep_their_point(small, tmp_path):
    new = pd.DataFrame({"x": [0.5, 0.7], "choices": ["1,2", "3,4"], "dose": [2.5, "unknown"]})
    new.to_excel(tmp_path / "a.xlsx", index=False)
    bt.lm("y ~ x", small).write_predictions(tmp_path / "a.xlsx", tmp_path / "b.csv")
    assert list(pd.read_csv(tmp_path / "b.csv")["dose"]) == ["2.5", "unknown"]


def test_scoring_writes_binned_columns(small, tmp_path):
    new = pd.DataFrame({"x": [0.5, 1.5], "bin": pd.cut([0.5, 1.5], [0, 1, 2])})
    bt.lm("y ~ x", small).write_predictions(new, tmp_path / "a.parquet")
    assert list(pd.read_parquet(tmp_path / "a.parquet")["bin"]) == ["(0, 1]", "(1, 2]"]
