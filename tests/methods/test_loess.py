"""`loess`, beyond R's recorded answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import operator

import batten as bt
from batten.methods.loess.local_fits import Cloud


@pytest.mark.parametrize("columns", ["x", "xz", "xzw"])
@pytest.mark.parametrize("surface", ["interpolate", "direct"])
def test_loess_statistics_are_those_of_its_operator(columns, surface, small):
    data = small[::3].assign(w=np.random.default_rng(0).uniform(1, 3, 67))
    x, y, w = data[list(columns)].to_numpy(), data["y"].to_numpy(), data["w"].to_numpy()
    model = bt.loess(x, y, span=0.8, surface=surface, weights=w)
    hat = operator(
        lambda own: bt.loess(x, own, span=0.8, surface=surface, weights=w).fitted, len(y)
    )
    square = (np.eye(len(y)) - hat) @ (np.eye(len(y)) - hat).T
    found = (
        model.statistics["edf"],
        model.statistics["df_residual"],
        model._fit.smoother.second_trace,
    )
    assert found == pytest.approx((hat.trace(), square.trace(), (square @ square).trace()))
    assert_allclose(model.interval(x)["se"] ** 2, model.statistics["scale"] * (hat**2 @ (1 / w)))
    assert_allclose(model._fit.leverages(), hat.diagonal(), atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "ties"])
def test_many_rows_have_the_statistics_of_their_operator(kind, weighted):
    """From some thousands of rows in one variable, the sums are taken at quadrature nodes."""
    random = np.random.default_rng(1)
    x = random.standard_cauchy(30_000) if kind == "heavy tails" else random.normal(size=30_000)
    x = x.round(1) if kind == "ties" else x
    w = random.uniform(0.1, 3, len(x)) if weighted else np.full(len(x), 2.0)
    model = bt.loess(x, np.sin(x) + random.normal(size=len(x)), span=0.4, weights=w)
    surface = model._fit.smoother
    assert np.array_equal(model._fit.order, x.argsort(kind="stable"))
    _, b = surface.tree.dense_interpolation(surface.cloud.points)
    local = surface.vertex_fits.unit_operator(slice(None), surface.cloud.points) * surface.prior
    edf = np.vdot(b, local)
    assert model.statistics["edf"] == pytest.approx(edf, rel=1e-9)
    squares = model.statistics["df_residual"] - len(x) + 2 * edf
    assert squares == pytest.approx(np.vdot(b @ b.T, local @ local.T), rel=1e-8)
    rows = b[:, ::1000].T @ local
    errors = model.interval(x[model._fit.order[::1000]])["se"]
    assert_allclose(errors**2, model.statistics["scale"] * (rows**2 @ (1 / surface.prior)))


@pytest.mark.parametrize("span", [0.001, 0.3, 1.0])
@pytest.mark.parametrize("period", [1, 20])
def test_a_radius_is_the_distance_of_its_rank(span, period):
    """With a period of 20, the sample that brackets it sees only the rows that are far away."""
    random = np.random.default_rng(2)
    points = np.array([np.sort(random.random(8000)), random.random(8000)])
    points[1, ::period] += 5
    cloud = Cloud(points, span, 2)
    centres = random.random((7, 2))
    distances = np.sort(np.linalg.norm(points.T - centres[:, None], axis=2))
    assert_allclose(cloud.around(centres).radii, distances[:, cloud.neighbours - 1], rtol=1e-13)


def test_a_surface_from_vertices_far_from_the_rows_is_flagged():
    x, off, noise = np.random.default_rng(0).normal(size=(3, 300))
    points = np.column_stack([x, x**3 + off / 30])
    with pytest.warns(bt.BattenWarning, match='surface="direct"'):
        bt.loess(points, np.sin(x) + noise, span=0.3)
    direct = bt.loess(points, np.sin(x) + noise, span=0.3, surface="direct")
    assert direct.statistics["deviance"] < direct.statistics["null_deviance"]


def test_loess_anova_is_rs(wage):
    table = bt.anova(*(bt.loess("wage ~ age", wage, span=span) for span in (0.7, 0.2)))
    assert (table["statistic"][1], table["p_value"][1]) == pytest.approx((0.7806, 0.688), abs=1e-3)
