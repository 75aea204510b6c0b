"""Properties of every basis."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import batten as bt
from batten.bases.eigenpairs import by_decomposition, by_lanczos
from batten.bases.knots import spread
from batten.bases.penalised import Request
from batten.bases.radial import kernel
from batten.bases.registry import BASES
from batten.data.rows import Block, Rows
from batten.data.summaries import Numbers

X = np.random.default_rng(0).gamma(2, size=300)


def built(name, x=X, k=9):
    ends = np.array([x.min(), x.max()]) if BASES[name].cyclic else None
    rows = Rows(Block({"x": x}, range(len(x))))
    return BASES[name].build(Request(rows, [Numbers.of(x)], k, knots=ends))


@pytest.mark.parametrize("name", BASES)
def test_the_constant_is_in_the_basis_and_unpenalised(name):
    penalised = built(name)
    constant = np.linalg.lstsq(penalised.basis(X), np.ones(len(X)), rcond=None)[0]
    assert_allclose(penalised.basis(np.array([-50.0, 2.0, 80.0])) @ constant, 1, atol=1e-7)
    assert_allclose(penalised.root @ constant, 0, atol=1e-8)
    assert np.linalg.matrix_rank(penalised.root) == penalised.basis.size - penalised.null_size


@pytest.mark.parametrize("name", ["tp", "cr", "cc"])
def test_the_penalty_is_the_integrated_squared_curvature(name):
    penalised, grid = built(name), np.linspace(X.min(), X.max(), 40_001)
    beta = np.random.default_rng(1).normal(size=penalised.basis.size)
    integral = np.trapezoid((penalised.basis(grid, derivative=2) @ beta) ** 2, grid)
    assert np.sum((penalised.root @ beta) ** 2) == pytest.approx(integral, rel=1e-3)


@pytest.mark.parametrize("name", BASES)
def test_beyond_the_data_it_is_a_line_or_repeats(name):
    basis = built(name).basis
    low, high = basis.boundary
    if name in ("cc", "cp"):
        for order in range(3):
            assert_allclose(
                basis(np.array([low + 1e-9]), order),
                basis(np.array([high - 1e-9]), order),
                atol=1e-5,
            )
        assert_allclose(basis(X + 3 * (high - low)), basis(X), atol=1e-9)
    else:
        assert_allclose(np.diff(basis(high + np.arange(4.0)), 2, axis=0), 0, atol=1e-9)
        assert_allclose(
            basis(np.array([high + 5]), 1), basis(np.array([high - 1e-9]), 1), atol=1e-6
        )


def test_thin_plate_on_few_knots_is_close_to_that_on_all(monkeypatch):
    x = np.random.default_rng(0).normal(size=4000)
    data = {"x": x, "y": np.sin(2 * x) + np.random.default_rng(1).normal(size=4000)}
    coarse = bt.gam("y ~ s(x)", data).interval()
    monkeypatch.setattr("batten.bases.thin_plate._MOST_KNOTS", 5000)
    assert (abs(coarse["fit"] - bt.gam("y ~ s(x)", data).fitted) < 0.03 * coarse["se"]).all()


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_bs_is_scipys(degree):
    basis = bt.bs(X, knots=[1, 2, 2, 4][: degree + 1], degree=degree, intercept=True)
    knots = np.concatenate([[X.min()] * (degree + 1), basis.knots, [X.max()] * (degree + 1)])
    new = np.linspace(-1, 15, 50)
    assert_allclose(
        basis(new), BSpline.design_matrix(new, knots, degree, extrapolate=True).toarray(), atol=1e-7
    )


def test_bases_as_functions():
    assert_allclose(bt.poly(X, 6).T @ bt.poly(X, 6), np.eye(6), atol=1e-12)
    assert_allclose(bt.poly([1, 2, np.nan], 2, raw=True), [[1, 1], [2, 4], [np.nan] * 2])
    natural = bt.ns(X, 4)
    assert_allclose(natural.knots, np.quantile(X, [0.25, 0.5, 0.75]))
    assert_allclose(pickle.loads(pickle.dumps(natural))(X[:3]), natural[:3])
    assert_allclose(bt.model_matrix("~ ns(x, 4) - 1", {"x": X}), natural)
    assert len(natural.plot().axes[0].lines) == 3 + 4


def test_bins():
    binned = bt.cut(np.arange(18, 81), 4)
    assert list(binned.categories) == ["(17.9,33.5]", "(33.5,49]", "(49,64.5]", "(64.5,80.1]"]
    assert list(binned([49, 49.1, 99]).codes) == [1, 2, -1]
    assert list(bt.cut([0, 1, 2], [0, 1, 2], right=False, include_lowest=True)) == [
        "[0,1)",
        "[1,2]",
        "[1,2]",
    ]
    assert list(pd.Series(bt.ntile(X[:10], 4)).value_counts(sort=False)) == [3, 3, 2, 2]
    assert binned.plot().axes


def test_lanczos_finds_repeated_eigenvalues_of_a_lattice():
    knots = np.indices((30, 30)).reshape(2, -1).T / 30
    matrix = kernel(knots, knots, 2)
    start = np.random.default_rng(0).normal(size=(900, 24))
    values, vectors = by_lanczos(lambda block: matrix @ block, start, 100, least=150, residual=3e-4)
    assert_allclose(values, by_decomposition(matrix, 100)[0], rtol=1e-5)
    assert_allclose(vectors.T @ vectors, np.eye(100), atol=1e-12)
    assert_allclose(matrix @ vectors / values, vectors, atol=3e-4)


def test_knots_spread_over_points_that_differ_only_in_their_last_digits():
    points = np.random.default_rng(0).random((5000, 2)) * [4, 1e-3] + [1e15, 0]
    knots, counts = spread(points, 300)
    assert len(np.unique(knots, axis=0)) == 300 and counts.sum() == 5000
