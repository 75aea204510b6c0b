"""Sparse algebra for random effects, against dense NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.engine.blocks import Blocks
from batten.engine.crossed import Crossed
from batten.engine.matrices import Arrow
from batten.engine.ordering import ordering_of
from batten.engine.pattern import Pattern

ROWS = 450


def structures(random):
    """By name, each grouping factor's codes and its coefficients for a level."""
    row = np.arange(ROWS)

    def scattered(levels):
        return random.permutation(row % levels)

    return {
        "one": [(row % 50, 1)],
        "one wide": [(row % 30, 3)],
        "nested": [(row // 3, 1), (row // 9, 2), (row // 90, 1)],
        "crossed": [(scattered(ROWS // 3), 1), (scattered(120), 1)],
        "fully crossed": [(scattered(12), 4), (scattered(20), 3)],
        "chained": [(row // 4, 1), ((row + 2) // 4, 2)],
        "nested and crossed": [(row // 6, 1), (scattered(40), 2), (row // 2, 1)],
    }


def pattern_of(groups):
    levels = [codes.max() + 1 for codes, _ in groups]
    pairs = (
        np.unique(groups[g][0] * levels[h] + groups[h][0])
        for g in range(len(groups))
        for h in range(g)
    )
    return Pattern(tuple(levels), tuple(width for _, width in groups), tuple(pairs))


def arrow_of(groups, random):
    """X'X for four dense columns and these groups, as an arrow and whole."""
    columns = [random.normal(size=(ROWS, 4))]
    for codes, width in groups:
        z = np.eye(codes.max() + 1)[codes][:, :, None] * random.normal(1, 1, (ROWS, 1, width))
        columns.append(z.reshape(ROWS, -1))
    whole = np.hstack(columns).T @ np.hstack(columns)
    pattern = pattern_of(groups)
    values = whole[4:, 4:][pattern.entries]
    tail = Crossed(pattern, values)
    if len(groups) == 1:
        tail = Blocks(values.reshape(pattern.pieces[0].shape))
    return Arrow(whole[:4, :4], whole[4:, :4], tail), whole


@pytest.mark.parametrize("name", structures(np.random.default_rng(0)))
def test_elimination_is_the_dense_algebra(name):
    random = np.random.default_rng(0)
    groups = structures(random)[name]
    arrow, whole = arrow_of(groups, random)
    every = np.arange(len(whole))
    assert_allclose(arrow @ np.eye(len(whole)), whole, atol=1e-10)
    penalty = random.uniform(1, 2, len(whole))
    owners = arrow.tail.pattern.starts.searchsorted(every - 4, side="right")
    diagonals = penalty * (owners == np.arange(len(groups) + 1)[:, None])
    inverse, log_det = arrow.inverse(penalty)
    dense, expected = Arrow(whole).inverse(penalty)
    assert log_det == pytest.approx(expected)
    muting = penalty * (every % 3 > 0)
    for ours, plain in (
        (inverse, dense),
        (pickle.loads(pickle.dumps(inverse)), dense),
        (inverse.around(penalty), dense.around(penalty)),
        (inverse.scaled(muting), dense.scaled(muting)),
    ):
        assert_allclose(ours.among(every[::2]), plain.matrix[::2, ::2], atol=1e-8)
        assert_allclose(ours.columns(every[::7]), plain.matrix[:, ::7], atol=1e-12)
        assert_allclose(ours.diagonal(), plain.diagonal(), atol=1e-8)
        pattern = arrow.tail.pattern
        assert_allclose(ours.on_pattern(pattern), plain.matrix[4:, 4:][pattern.entries], atol=1e-8)
        traces = plain.paired_traces(dense, diagonals)
        sizes = np.sqrt(np.outer(traces.diagonal(), traces.diagonal()))
        error = (ours.paired_traces(inverse, diagonals) - traces) / sizes
        assert abs(error).max() < (0.03 if len(groups) > 1 else 1e-10)
    scales = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))
    assert abs((np.cov(inverse.draws(random, 10_000)) - dense.matrix) / scales).max() < 0.06


@pytest.mark.parametrize("name", ["nested", "crossed", "nested and crossed"])
def test_probes_give_the_curvature_of_large_effects(name, monkeypatch):
    monkeypatch.setattr(f"{__name__}.ROWS", 2700)
    random = np.random.default_rng(0)
    arrow, whole = arrow_of(structures(random)[name], random)
    owners = arrow.tail.pattern.starts.searchsorted(np.arange(len(whole)) - 4, side="right")
    diagonals = 1.0 * (owners == np.unique(owners)[:, None])
    inverses = (matrix.inverse(np.ones(len(whole)))[0] for matrix in (arrow, Arrow(whole)))
    estimated, exact = (inverse.paired_traces(inverse, diagonals) for inverse in inverses)
    counts = diagonals.sum(axis=1)
    assert abs((estimated - exact) / np.sqrt(np.outer(counts, counts))).max() < 0.01


@pytest.mark.parametrize(("levels", "width"), [(300, 1), (12, 25), (1, 300)])
def test_a_large_core_is_inverted_whatever_its_zeros(levels, width):
    random = np.random.default_rng(0)
    by_level = np.eye(levels)[np.arange(3000) % levels, :, None] * random.random((3000, 1, width))
    x = np.hstack([random.random((3000, 20)), by_level.reshape(3000, -1)])
    x = x[:, random.permutation(320)]
    penalty = random.random(320)
    arrow = Arrow(x.T @ x)
    inverse, log_det = arrow.inverse(penalty)
    assert (arrow._in_blocks is None) == (levels == 1)
    assert_allclose(inverse.matrix, np.linalg.inv(x.T @ x + np.diag(penalty)), atol=1e-12)
    assert log_det == pytest.approx(np.linalg.slogdet(x.T @ x + np.diag(penalty))[1])
    assert arrow.inverse(penalty - 1e4) is None


def test_nested_factors_leave_no_fill():
    row = np.arange(60_000)
    pattern = pattern_of([(row // 20, 1), (row // 5, 1), (row // 200, 1)])
    ordering = ordering_of(pattern)
    assert ordering.end_size == 0
    assert len(ordering.rows) == sum(map(len, pattern.pairs))


@pytest.fixture(scope="module")
def pupils():
    random = np.random.default_rng(1)
    room = random.integers(150, size=1500)
    item = random.integers(90, size=1500)
    x = random.random(1500)
    effects = (random.normal(size=150)[codes] for codes in (room, room // 3, item))
    eta = np.sin(5 * x) + 0.6 * sum(effects)
    return pd.DataFrame(
        {
            "x": x,
            "room": room.astype(str),
            "school": (room // 3).astype(str),
            "item": item.astype(str),
            "y": random.normal(eta),
            "count": random.poisson(np.exp(eta)),
        }
    )


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"method": "ML"}),
        ("y", {"method": "GCV"}),
        ("count", {"family": "poisson"}),
        ("count", {"family": "poisson", "method": "GCV"}),
    ],
)
def test_a_sparse_fit_is_the_dense_one(response, options, pupils, monkeypatch, tmp_path):
    effects = " + ".join(f"s({name}, bs = 're')" for name in ("room", "school", "item"))
    formula = f"{response} ~ s(x, k = 8) + {effects}"
    monkeypatch.setattr("batten.engine.plan._DEAR_CORE", 0)
    monkeypatch.setattr("batten.inference.smooth_tests._MOST_EXACT", 80)
    bt.gam(formula, pupils, **options).save(tmp_path / "sparse.batten")
    sparse = bt.load(tmp_path / "sparse.batten")
    assert len(sparse._fit.penalised.plan.groups) == 3
    monkeypatch.setattr("batten.engine.plan._LEAST_GROUPED", 10**9)
    dense = bt.gam(formula, pupils, **options)
    assert_allclose(sparse.sp, dense.sp, rtol=1e-4)
    new = pupils[:200].assign(item=pupils["item"][200:400].to_numpy())
    for how in ({}, {"unconditional": False}, {"exclude": "s(room)"}):
        assert_allclose(sparse.interval(new, **how), dense.interval(new, **how), 1e-4, 1e-5)
    columns = ["edf", "ref_df", "statistic"]
    assert_allclose(sparse.smooths()[columns], dense.smooths()[columns], rtol=1e-4)
    p_values = (np.log(model.smooths()["p_value"] + 1e-12) for model in (sparse, dense))
    assert_allclose(*p_values, rtol=0.1)
    assert sparse.glance()["aic"][0] == pytest.approx(dense.glance()["aic"][0], abs=0.01)
