"""Fits that never hold their rows: Parquet, large CSV, lazy frames and Dask."""

import os
import pickle
import signal
import subprocess
import sys
import threading

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from samples import reference_data

import batten as bt
from batten.data.opening import as_table
from batten.data.streams.sources import LocalReader
from batten.data.summaries import Numbers

DATA = reference_data("simulated").sort_values("id", ignore_index=True)
DATA.loc[::50, "x0"], DATA.loc[::41, "w"] = np.nan, 0.0
CUTS = [0, 0, 25, 25, 310, 600]  # some parts are empty, and most levels of id are in only one


@pytest.fixture(autouse=True)
def stream_everything(monkeypatch):
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0")
    monkeypatch.setattr("batten.data.streams.sources._CHUNK_ROWS", 160)
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 160)
    monkeypatch.setattr("batten.data.files.parquet.PIECE_ROWS", 200)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    parts = [DATA[a:b] for a, b in zip(CUTS, CUTS[1:], strict=False)]
    (folder / "parts").mkdir()
    for j, part in enumerate(parts):
        part.to_parquet(folder / "parts" / f"{j}.parquet")
    DATA.to_parquet(folder / "one.parquet", row_group_size=170)
    DATA.to_parquet(folder / "hive", partition_cols=["g"])
    DATA.to_csv(folder / "large.csv", index=False)
    return {
        "file": folder / "one.parquet",
        "folder": folder / "parts",
        "glob": str(folder / "parts" / "*.parquet"),
        "hive": folder / "hive",
        "csv": folder / "large.csv",
        "lazy": pl.scan_parquet(folder / "one.parquet"),
        "dask": dd.from_map(pd.DataFrame.copy, parts[::-1]),
    }


FITS = [
    (bt.lm, "y ~ ns(x0, 4) + poly(x1, 3) + scale(x2) * g + ntile(x3, 3) + factor(trials)", {}),
    (
        bt.glm,
        "cbind(successes, trials - successes) ~ bs(x2, df = 6) + cut(x0, 3) + id",
        {"family": "binomial"},
    ),
    (
        bt.gam,
        "y ~ s(x0) + te(x1, x2) + s(x3, by = g, bs = 'cr') + s(hour, id, bs = 'fs', k = 4)",
        {"weights": "w"},
    ),
    (bt.gam, "overdispersed ~ s(x0, x1, k = 12) + s(x2) + offset(log(exposure))", {"family": "nb"}),
    (bt.gam, "y ~ s(x2) + s(x1, shape = 'increasing')", {"family": "quantile(0.8)"}),
    (bt.gam, ["y ~ s(x2)", "~ s(x0)"], {"family": "gaussian_ls"}),
    (bt.gam, "g ~ s(x2) + y_by", {"family": "multinomial"}),
]


@pytest.mark.parametrize("source", ["file", "folder", "glob", "hive", "csv", "lazy", "dask"])
@pytest.mark.parametrize(("verb", "formula", "options"), FITS, ids=range(len(FITS)))
def test_the_source_does_not_change_the_model(source, verb, formula, options, sources):
    streamed, held = (
        verb(formula, data, missing="drop", **options) for data in (sources[source], DATA)
    )
    assert streamed._fit.sample.rows.streamed
    used = DATA[DATA["w"] > 0][5:-5:7].query("0.05 < x0 < 0.95")
    assert_allclose(streamed.predict(used), held.predict(used), rtol=1e-6, atol=1e-6)
    assert streamed.statistics == pytest.approx(held.statistics, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("source", ["file", "csv", "lazy", "dask"])
def test_members_of_a_streamed_model(source, sources, tmp_path):
    model = bt.gam("y ~ s(x2) + log(x1) + g", sources[source])
    model.report(tmp_path / "page.html")
    model.save(tmp_path / "model")
    assert len(model.check().findings) >= 4 and model.plot(residuals=True).axes
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(DATA), bt.load(tmp_path / "model").predict(DATA)
    )
    collect = {
        "lazy": lambda own: own.collect().to_pandas(),
        "dask": lambda own: own.compute().sort_index(),
    }.get(source, lambda own: own)
    assert_allclose(np.ravel(collect(model.fitted)), model.predict(DATA))
    assert_allclose(np.ravel(collect(model.residuals())), DATA["y"] - model.predict(DATA))
    assert_allclose(collect(model.interval(sources[source])), model.interval(DATA))
    assert_allclose(collect(model.augment())[".resid"], DATA["y"] - model.predict(DATA))


@pytest.mark.parametrize("source", ["file", "csv", "dask"])
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_predictions_stream_to_a_file(source, ending, sources, tmp_path):
    model = bt.gam("y ~ s(x2) + g", DATA)
    model.write_predictions(
        sources[source], path := tmp_path / f"out.{ending}", interval="confidence"
    )
    written = bt.read(path)
    assert list(written) == [*DATA, ".fitted", ".se", ".lower", ".upper"] and len(written) == len(
        DATA
    )
    assert_allclose(written[".upper"], model.interval(written)["upper"])


@pytest.mark.parametrize("draw", ["normal", "poisson"])
def test_summaries_of_many_values_are_exact_and_merge(draw, tmp_path, monkeypatch):
    monkeypatch.setattr("batten.data.summaries.MOST_DISTINCT", 5000)
    x = getattr(np.random.default_rng(0), draw)(3, size=100_000).astype(float)
    pd.DataFrame({"x": x}).to_parquet(path := tmp_path / "x.parquet", row_group_size=7000)
    streamed, shares = (
        Numbers.at(as_table(path, streams=True).rows(["x"]), "x"),
        np.linspace(0, 1, 14),
    )
    assert_allclose(streamed.quantiles(shares), np.quantile(x, shares), rtol=1e-13)
    assert_allclose(streamed.distinct, Numbers.of(x[::-1]).distinct)
    assert len(streamed.distinct) < 6000


def test_passes_are_few_and_read_only_what_is_used(sources, monkeypatch):
    passes, reduce = [], LocalReader.reduce
    monkeypatch.setattr(
        LocalReader,
        "reduce",
        lambda self, *work: (
            passes.append(list(next(iter(self.loaders[0]())).columns)) or reduce(self, *work)
        ),
    )
    bt.gam("y ~ s(x1, bs = 'cr') + s(x2, bs = 'cr') + s(x3, bs = 'cr') + g", sources["file"])
    assert len(passes) == 10 and all(names == ["y", "x1", "x2", "x3", "g"] for names in passes)


def test_errors_name_the_row_and_interrupts_leave_no_threads(sources, monkeypatch):
    with pytest.raises(bt.BattenError, match=f"row {DATA['y_heavy'].lt(0).argmax() + 1} has"):
        bt.gam("y_heavy ~ s(x1)", sources["file"], family="poisson")
    with pytest.raises(bt.BattenError, match="partition"):
        bt.gam("y_heavy ~ s(x1)", sources["dask"], family="poisson")
    before, calls, reduce = set(threading.enumerate()), [], LocalReader.reduce

    def interrupted(self, *work):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return reduce(self, *work)

    monkeypatch.setattr(LocalReader, "reduce", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bt.gam("y ~ s(x1) + s(x2)", sources["file"])
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


def test_spooled_rows_go_with_a_killed_process(sources, tmp_path):
    code = f"import os, batten; m = batten.lm('y ~ x1', {str(sources['csv'])!r}); "
    code += "assert m._fit.sample.rows.streamed; os.kill(os.getpid(), 15)"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == -signal.SIGTERM and not list(tmp_path.iterdir())


@pytest.mark.parametrize("source", ["file", "csv", "lazy", "dask"])
def test_a_verb_that_needs_all_rows_says_so(source, sources):
    with pytest.raises(bt.BattenError, match="needs all rows"):
        bt.loess("y ~ x1", sources[source])


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_survives_a_killed_worker(sources, monkeypatch):
    from distributed import Client, LocalCluster

    from batten.data.streams.cluster import DaskReader

    formula, calls, reduce = "binary ~ s(x1) + s(x2) + g", [], DaskReader.reduce
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())

        def killing(self, *work):
            calls.append(1)
            if len(calls) == 6:
                threading.Timer(0.01, os.kill, (victim, signal.SIGKILL)).start()
            return reduce(self, *work)

        monkeypatch.setattr(DaskReader, "reduce", killing)
        model = bt.gam(formula, dd.read_parquet(sources["folder"]), family="binomial")
        assert victim not in client.run(os.getpid).values()
        flow = bt.Workflow(bt.lm, "y ~ x1")
        with joblib.parallel_config("dask"):
            assert flow.cross_validate(DATA).mean == pytest.approx(
                flow.cross_validate(DATA, jobs=1).mean
            )
    assert_allclose(model.predict(DATA), bt.gam(formula, DATA, family="binomial").fitted, rtol=1e-6)


def test_a_pickled_model_says_that_its_stream_is_gone(sources):
    model = pickle.loads(pickle.dumps(bt.lm("y ~ x1", sources["lazy"])))
    with pytest.raises(bt.BattenError, match="no link to its streamed rows"):
        model.residuals()
