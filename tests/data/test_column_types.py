"""A column has one type in the whole source, which suits its use, loaded or streamed."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import small_table

import batten as bt

CELLS = [
    ["1", "2", "10", "-3"],
    ["1.1", "1.10", "2.5", "3.0"],
    ["007", "07", "012"],
    ["1.830", "2.400", "930"],
    ["1.830", "2.400"],
    ["2021-01-05T10:00Z", "2021-01-06 10:00+02:00"],
    ["1,5", "2,25", "1,234"],
    ["1,234.5", "1,234", "12.25"],
    ["1.234,5", "1.234", "12,25"],
    [str(2**60 + j) for j in range(3)],
    ["true", "FALSE"],
    ["a", "b", " b", "X1"],
    ["2021-01-05", "2021-02-10 08:30", "5 Mar 2021"],
    ["01/02/2021", "03/04/2021", "13/04/2021"],
    ["", "NA"],
]
ANY_CELL = st.sampled_from([cell for kind in CELLS for cell in kind])


@st.composite
def columns(draw):
    """Cells of one kind, with a few of any kind anywhere among them."""
    cells = draw(st.lists(st.sampled_from(draw(st.sampled_from(CELLS))), min_size=16, max_size=16))
    for row, cell in draw(st.dictionaries(st.integers(0, 15), ANY_CELL, max_size=2)).items():
        cells[row] = cell
    return cells


def loaded_and_streamed(work, monkeypatch):
    """What the work gives each way, with None for a refusal."""
    found = []
    for megabytes in ("128", "0"):
        monkeypatch.setenv("BATTEN_MEMORY_MB", megabytes)
        try:
            with warnings.catch_warnings(action="ignore", category=bt.BattenWarning):
                found.append(work())
        except bt.BattenError:
            found.append(None)
    return found


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    columns(),
    st.sampled_from(["z", "factor(z)", "I(2 * z)", "as.numeric(z)", "interaction(z, y > 0)"]),
    st.sampled_from(",;\t"),
    st.integers(1, 9),
)
def test_a_streamed_file_is_the_loaded_file(tmp_path, monkeypatch, cells, term, sep, chunk):
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", chunk)
    frame = pd.DataFrame({"y": np.arange(16) * 7 % 11 - 5, "z": cells})
    frame.to_csv(path := tmp_path / "a.csv", sep=sep, index=False)

    def fit():
        model = bt.lm(f"y ~ {term}", path)
        return model.coef, model.predict(path)

    loaded, streamed = loaded_and_streamed(fit, monkeypatch)
    assert (loaded is None) == (streamed is None)
    if loaded is not None:
        assert list(loaded[0].index) == list(streamed[0].index)
        assert_allclose(loaded[1], streamed[1], atol=1e-6)

    def score():
        for ending in ("parquet", "csv"):
            bt.lm("x ~ y", frame.assign(x=frame.index)).write_predictions(
                path, tmp_path / f"b.{ending}"
            )
        written = pd.read_csv(tmp_path / "b.csv", sep=sep, dtype=str, na_filter=False)
        assert list(written["z"]) == cells
        return pd.read_parquet(tmp_path / "b.parquet")["z"]

    loaded, streamed = loaded_and_streamed(score, monkeypatch)
    pd.testing.assert_series_equal(loaded, streamed)
    assert loaded.nunique() >= len({cell for cell in cells if cell not in CELLS[-1]})


@pytest.fixture(params=["a.csv", "a.xlsx", "hive"])
def saved(request, tmp_path, monkeypatch):
    """Saves a frame, whose column g is the folders' key in Parquet."""
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 7)
    path = tmp_path / request.param

    def save(frame):
        if path.suffix:
            (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, index=False)
        else:
            frame.to_parquet(path, partition_cols=["g"])
        return path

    return save


@pytest.mark.parametrize(
    ("levels", "terms"),
    [
        (["1.1", "1.10", "10.0"], "factor(g)"),
        (["1", "2", "010"], ". - g + factor(g)"),
        (["1", "2", "10"], "factor(g)"),
        ([str(2**60 + j) for j in range(3)], "g"),
    ],
)
def test_codes_stay_apart_and_in_order(levels, terms, saved, monkeypatch):
    frame = small_table(30)[["y"]].assign(g=np.repeat(levels[::-1], 10))
    path, means = saved(frame), frame.groupby("g")["y"].transform("mean")
    for model in loaded_and_streamed(lambda: bt.lm(f"y ~ {terms}", path), monkeypatch):
        assert [name.partition("[")[2][:-1] for name in model.coef.index[1:]] == levels[1:]
        assert_allclose(model.predict(frame), means)


def test_a_workflow_reads_codes_as_its_verb_does(saved):
    path = saved(small_table(30)[["y", "x"]].assign(g=["1.1", "1.10", "2.1"] * 10))
    assert len(bt.Workflow(bt.lm, "y ~ factor(g)").imputed().fit(path).coef) == 3
    scores = bt.Workflow(bt.lm, "y ~ x").cross_validate(path, folds=bt.kfold(3, groups="g"))
    assert len(scores.folds) == 3


def test_a_level_that_the_model_knows_is_not_missing(saved, monkeypatch):
    frame = small_table(30)[["y"]].assign(g=["AS"] * 10 + ["EU"] * 10 + ["NA"] * 10)
    model, path = bt.lm("y ~ g", frame), saved(frame)
    assert_allclose(
        loaded_and_streamed(lambda: model.predict(path), monkeypatch), [model.fitted] * 2
    )
    assert bt.rmse(model, bt.read(path, na=[])) == pytest.approx(bt.rmse(model))


def test_a_late_word_among_numbers_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 7)
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0")
    (path := tmp_path / "a.csv").write_text(
        small_table(30)[["x", "y"]].to_csv(index=False) + "oops,1"
    )
    for terms in ("x", "log(x)", "s(x)"):
        with pytest.raises(bt.BattenError, match="row 31 has 'oops'"):
            bt.gam(f"y ~ {terms}", path)


def test_parquet_files_that_declare_their_levels_differently(tmp_path, monkeypatch):
    frame = small_table(30)[["y"]].assign(g=["b", "c"] * 15)
    frame.astype({"g": pd.CategoricalDtype(["c", "b"])}).to_parquet(tmp_path / "0.parquet")
    frame.replace("c", "a").astype({"g": "category"}).to_parquet(tmp_path / "1.parquet")
    names = loaded_and_streamed(lambda: list(bt.lm("y ~ g", tmp_path).coef.index[1:]), monkeypatch)
    assert names == [["g[b]", "g[c]"]] * 2


@pytest.mark.parametrize(
    "lazy", [lambda d: pl.from_pandas(d).lazy(), lambda d: dd.from_pandas(d, 3)]
)
def test_long_identifiers_in_a_late_part(lazy, monkeypatch):
    monkeypatch.setattr("batten.data.streams.sources._CHUNK_ROWS", 10)
    frame = small_table(30)[["y"]].assign(g=[1, 2] * 5 + [2**60, 2**60 + 1] * 10)
    model = bt.lm("y ~ factor(g)", lazy(frame))
    assert_allclose(model.predict(frame), frame.groupby("g")["y"].transform("mean"))


def test_less_usual_columns(small):
    y, codes = small["y"], np.arange(200) % 3
    for data in (
        {"y": y, "z": pd.arrays.SparseArray(codes)},
        pl.DataFrame({"y": y, "z": pl.Series(codes).cast(pl.Int128)}),
        small.assign(z=codes).to_dict("records"),
    ):
        model = bt.lm("y ~ z", data)
        assert_allclose(model.coef, np.polyfit(codes, y, 1)[::-1])
        assert_allclose(model.predict(data), model.fitted)
    text = pa.array(np.array(["a", None, "c"])[codes]).dictionary_encode(null_encoding="encode")
    model = bt.lm("y ~ z", pa.table({"y": y, "z": text}), missing="drop")
    assert model.coef["z[c]"] == pytest.approx(y[codes == 2].mean() - y[codes == 0].mean())


def test_times_with_and_without_a_zone(small):
    zoned = small.assign(t=pd.date_range("2024", periods=200, freq="h", tz="America/New_York"))
    local = zoned.assign(t=zoned["t"].dt.tz_localize(None))
    model = bt.lm("y ~ ns(t, 2)", zoned)
    assert_allclose(model.predict(zoned.assign(t=zoned["t"].dt.tz_convert("UTC"))), model.fitted)
    grid = bt.data_grid(zoned, t=bt.seq_range(zoned["t"], 2))
    assert_allclose(model.predict(grid), model.fitted[[0, -1]])
    for mixing in (
        lambda: model.predict(local),
        lambda: bt.lm("y ~ t", local).predict(zoned),
        lambda: bt.lm("y ~ I(t - u)", zoned.assign(u=local["t"])),
        lambda: bt.lm("y ~ t", {"y": [1, 2], "t": [zoned["t"][0], local["t"][1]]}),
    ):
        with pytest.raises(bt.BattenError, match="zone"):
            mixing()


def test_a_series_is_not_paired_against_its_index(small):
    shuffled, labels = small.sample(frac=1, random_state=0), pd.Series(np.arange(200) // 50)
    for pairing in (
        lambda: bt.lm("y ~ x", shuffled, weights=small["w"]),
        lambda: bt.Workflow(bt.lm, "y ~ x", weights=small["w"]).fit(shuffled),
        lambda: bt.Workflow(bt.lm, "y ~ x").cross_validate(shuffled, folds=labels),
        lambda: bt.split(shuffled, strata=small["g"]),
        lambda: bt.smooth_spline(small["x"], shuffled["y"]),
    ):
        with pytest.raises(bt.BattenError, match="index of .* differs"):
            pairing()
    expected = bt.lm("y ~ x", small, weights="w").coef
    assert_allclose(bt.lm("y ~ x", shuffled, weights=shuffled["w"]).coef, expected)
    assert_allclose(
        bt.lm("y ~ x", small.set_axis(small.index + 7), weights=small["w"]).coef, expected
    )


@pytest.mark.parametrize("memory", ["128", "0"])
def test_a_note_below_the_rows_makes_no_factor_of_numbers(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 7)
    monkeypatch.setenv("BATTEN_MEMORY_MB", memory)
    frame = small_table(30)[["x", "y"]]
    (path := tmp_path / "a.csv").write_text(frame.to_csv(index=False) + "Source: a survey\n")
    with pytest.raises(bt.BattenError, match="row 31 has 'Source: a survey'.*--footer"):
        bt.lm("y ~ x", path, missing="drop")
    with pytest.raises(bt.BattenError, match="beside 'Source: a survey'"):
        bt.lm("y ~ x", pd.read_csv(path), missing="drop")
    assert_allclose(bt.lm("y ~ x", bt.read(path, footer=1)).coef, bt.lm("y ~ x", frame).coef)


def test_a_workflow_keeps_classes_apart(saved):
    classes = ("1.1", "1.2", "1.10")
    path = saved(small_table(30)[["x"]].assign(g=classes * 10))
    model = bt.Workflow(bt.glm, "g ~ x", family="multinomial").imputed().fit(path)
    assert set(model._fit.frame.response.domain.levels) == set(classes)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("values", [[True, False], ["a", "b"]])
def test_a_first_part_with_no_values(name, values, tmp_path, monkeypatch):
    monkeypatch.setattr("batten.data.files.delimited.CHUNK_ROWS", 10)
    monkeypatch.setattr("batten.data.files.parquet.PIECE_ROWS", 10)
    frame = small_table(30)[["y"]].assign(g=[None] * 10 + values * 10)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=10)
    expected = bt.lm("y ~ g", frame, missing="drop").coef
    for model in loaded_and_streamed(
        lambda: bt.lm("y ~ g", tmp_path / name, missing="drop"), monkeypatch
    ):
        pd.testing.assert_series_equal(model.coef, expected)


@pytest.mark.parametrize("verb", [bt.glm, bt.gam])
@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_a_responses_classes_stay_apart(verb, family, saved, monkeypatch):
    classes = ("1.1", "1.10", "1.2")
    path = saved(small_table(30)[["x"]].assign(g=classes * 10))
    for model in loaded_and_streamed(lambda: verb("g ~ x", path, family=family), monkeypatch):
        assert model._fit.frame.response.domain.levels == classes
