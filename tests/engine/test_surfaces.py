"""Tabulated thin plate bases, and the layout of surfaces, against exact dense evaluation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
from batten.bases.radial import Radial
from batten.bases.tabulated import Tabulated
from batten.data.rows import Rows
from batten.engine.model_matrix import choose_layout
from batten.engine.surface import SurfaceLayout


def scattered(rows, kind="even"):
    random = np.random.default_rng(0)
    x, z, t, u = random.random((4, rows))
    if kind == "clustered":
        spots = random.random((3, 6))[:, random.integers(6, size=rows)]
        x, z = spots[:2] + 0.1 * spots[2] * random.normal(size=(2, rows))
    elif kind == "skewed":
        x, z = random.lognormal(-2, 0.8, (2, rows))
    elif kind == "stations":
        x, z = random.random((2, 300))[:, random.integers(300, size=rows)]
    elif kind == "lattice":
        x, z = random.integers(20, size=(2, rows)) / 20
    y = np.sin(6 * x) * np.cos(5 * z) + t + random.normal(size=rows)
    factors = {"g": random.choice(list("abc"), rows), "id": random.integers(90, size=rows)}
    data = pd.DataFrame({"x": x, "z": z, "t": t, "u": u, "y": y, **factors})
    return data.assign(id=data["id"].astype(str), rank=pd.Categorical(data["g"], ordered=True))


def basis_of(model):
    return model._fit.penalised.design.terms[-1].margins[-1].basis


@pytest.mark.parametrize(
    ("formula", "kind", "family"),
    [
        ("y ~ 0 + s(x, z, k = 60)", "even", "gaussian"),
        ("y ~ g + s(x) + s(x, z, k = 40) + s(t, u, k = 10) + z", "skewed", "gaussian"),
        ("y ~ s(x, z, t, k = 40) + s(u)", "even", "gaussian"),
        ("y ~ s(x, z, by = rank) + s(t)", "even", "gaussian"),
        ("y ~ s(x, z, by = t) + s(id, bs = 're')", "clustered", "gaussian"),
        ("y ~ s(x, z, by = g) + s(t)", "stations", "gaussian"),
        ("y ~ s(x, z) + s(t, id, bs = 'fs', k = 4)", "lattice", "gaussian"),
        ("g ~ s(x, z) + s(t)", "even", "multinomial"),
    ],
)
def test_products_with_stencils_are_the_dense_ones(formula, kind, family):
    model = bt.gam(formula, scattered(7000, kind), family=family, grow=False)
    fit = model._fit.penalised
    plan = fit.plan
    block = model._fit.sample.block
    x = np.zeros((plan.predictors, len(block), plan.size))
    for term, where in zip(plan.terms, plan.slots, strict=True):
        x[term.predictor][:, where] = term(block)
    x = plan.whitened_rows(x)
    layout = choose_layout(plan, Rows(block))
    assert isinstance(layout.core if plan.grouped else layout, SurfaceLayout)

    rows = layout.encode(block)
    random = np.random.default_rng(0)
    beta = random.normal(size=plan.size)
    assert_allclose(rows.times(layout.scatter_vector(beta)), x @ beta, atol=1e-9)
    v = random.normal(size=x.shape[:2])
    sums = layout.gather_vector(rows.transposed_times(v))
    assert_allclose(sums, np.einsum("knp,kn->p", x, v), atol=1e-8)
    w = random.normal(size=(len(x), *x.shape[:2]))
    w += w.swapaxes(0, 1)
    gram = layout.gather_matrix(rows.gram(w)) @ np.eye(plan.size)
    weighted = np.einsum("kln,lnq->knq", w, x)
    assert_allclose(gram, (x.swapaxes(1, 2) @ weighted).sum(axis=0), atol=1e-7)
    expected = np.einsum("knp,lnp->kln", x @ (fit.inverse @ np.eye(plan.size)), x)
    assert_allclose(rows.quadratic(layout.scatter_matrix(fit.inverse)), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("term", "kind"),
    [
        ("s(x, z, k = 30)", "even"),
        ("s(x, z, k = 100)", "clustered"),
        ("s(x, z, k = 100)", "skewed"),
        ("s(x, z, t, k = 60)", "even"),
    ],
)
def test_tabulating_moves_a_fit_by_little_of_its_error_even_far_out(term, kind, monkeypatch):
    data = scattered(8000, kind)
    beyond = data[:500].assign(x=data["x"] * 20 - 5, z=data["z"] * 3 - 1)
    new = pd.concat([data[:2000], beyond], ignore_index=True)
    quick = bt.gam(f"y ~ {term}", data)
    monkeypatch.setattr("batten.bases.tabulated._MOST_ERROR", 0)
    exact = bt.gam(f"y ~ {term}", data)
    assert isinstance(basis_of(quick), Tabulated) and isinstance(basis_of(exact), Radial)
    with pytest.warns(bt.BattenWarning):
        ours, theirs = quick.interval(new), exact.interval(new)
    moves = (ours["fit"] - theirs["fit"]) / theirs["se"]
    assert np.sqrt(np.mean(moves**2)) < 0.02 and abs(moves).max() < 0.15
    assert_allclose(ours["se"], theirs["se"], rtol=0.03)


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@pytest.mark.parametrize("kind", ["even", "stations"])
def test_a_prediction_does_not_depend_on_the_other_rows_or_on_saving(kind, tmp_path):
    data = scattered(8000, kind)
    model = bt.gam("y ~ s(t) + s(x, z, k = 50)", data)
    whole = model.interval(data)[["fit", "se"]]
    assert_allclose(whole["fit"], model.fitted, atol=1e-10)
    assert_allclose(model.interval(data[:3])[["fit", "se"]], whole[:3], atol=1e-10)
    with_outlier = pd.concat([data, data[:1].assign(x=7.0)], ignore_index=True)
    assert_allclose(model.interval(with_outlier)[["fit", "se"]][:-1], whole, atol=1e-10)
    model.save(tmp_path / "model")
    assert_array_equal(
        bt.load(tmp_path / "model").predict(with_outlier), model.predict(with_outlier)
    )


def test_a_tabulated_basis_is_continuous_at_the_edge_of_its_grid():
    basis = basis_of(bt.gam("y ~ s(x, z, k = 50)", scattered(5000)))
    z = np.linspace(-1, 2, 50)
    inside, outside = (basis(np.full(50, basis.breaks[0][-1] + h), z) for h in (-1e-9, 1e-9))
    assert_allclose(inside, outside, atol=1e-6)


def test_a_surface_on_few_knots_is_close_to_that_on_all(monkeypatch):
    data = scattered(2500, "clustered")
    few = bt.gam("y ~ s(x, z, k = 60)", data).interval()
    monkeypatch.setattr("batten.bases.thin_plate._MOST_KNOTS", 5000)
    moves = (few["fit"] - bt.gam("y ~ s(x, z, k = 60)", data).fitted) / few["se"]
    assert np.sqrt(np.mean(moves**2)) < 0.1


def test_lone_points_in_a_long_tail_do_not_stop_a_surface_from_being_tabulated(monkeypatch):
    monkeypatch.setattr("batten.bases.tabulated._CELL_WIDTHS", (0.85, 0.85))
    random = np.random.default_rng(0)
    x, z = np.exp(0.8 * random.normal(size=(2, 30_000)))
    model = bt.gam("y ~ s(x, z, k = 200)", {"y": random.normal(size=30_000), "x": x, "z": z})
    assert isinstance(basis_of(model), Tabulated)
