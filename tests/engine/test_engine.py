"""The kernels and the block algebra, against dense NumPy."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import reference_data

import batten as bt
from batten.data.rows import Block, Rows
from batten.engine import model_matrix
from batten.engine.grouped import GroupedLayout
from batten.engine.local import LocalLayout

FORMULAS = [
    "y ~ s(x0) + s(x1, bs = 'cr') + s(hour, bs = 'cc', period = 24) + g + ns(x2, 4) * g"
    " + bs(x3, degree = 2, "
    "df = 4)",
    "y ~ te(x0, x1, by = g, k = 4) + s(x2, by = x3) + s(x0, x3, k = 30) + poly(x1, 3)",
    "y ~ s(x0, id, bs = 'fs', k = 5) + s(id, x1, bs = 're') + s(g, bs = 're') + s(x2)",
    "y ~ 0 + id + x0:g + bs(x1, df = 7, degree = 5)",
]


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        *((f, "gaussian") for f in FORMULAS),
        ("g ~ s(x0) + s(x1, x2) + id", "multinomial"),
        ("g ~ s(x0) + s(x1, id, bs = 'fs', k = 5)", "multinomial"),
    ],
)
def test_local_products_are_the_dense_ones(formula, family, simulated, monkeypatch):
    monkeypatch.setattr("batten.engine.plan._DEAR_CORE", 0)
    model = bt.gam(formula, simulated, family=family)
    design, block, random = (
        model._fit.penalised.design,
        model._fit.sample.block,
        np.random.default_rng(0),
    )
    owners = np.zeros(design.size)
    for term, where in zip(design.terms, design.slots, strict=True):
        owners[where] = term.predictor
    whole = np.zeros((len(block), design.size))
    for term, where in zip(design.terms, design.slots, strict=True):
        whole[:, where] = term(block)
    x = np.array([whole * (owners == k) for k in range(design.predictors)])
    for whitening in design.whitening:
        where = design.positions(whitening.terms)
        x[:, :, where] = x[:, :, where] @ whitening.matrix
    layout = GroupedLayout(design, Rows(block)) if design.grouped else LocalLayout(design, 10**6)
    rows, beta = layout.encode(block), random.normal(size=design.size)
    v, w = random.normal(size=x.shape[:2]), random.normal(size=(len(x), *x.shape[:2]))
    w += w.swapaxes(0, 1)
    assert_allclose(rows.times(layout.scatter_vector(beta)), x @ beta, atol=1e-9)
    assert_allclose(
        layout.gather_vector(rows.transposed_times(v)), np.einsum("knp,kn->p", x, v), atol=1e-8
    )
    gram = layout.gather_matrix(rows.gram(w)) @ np.eye(design.size)
    assert_allclose(gram, np.einsum("knp,kln,lnq->pq", x, w, x, optimize=True), atol=1e-7)
    inverse = model._fit.penalised.inverse
    expected = np.einsum("knp,lnp->kln", x @ (inverse @ np.eye(design.size)), x)
    assert_allclose(rows.quadratic(layout.scatter_matrix(inverse)), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("binary", "binomial"), ("claims", "tweedie")]
)
def test_blocks_threads_and_layout_do_not_change_the_fit(response, family, monkeypatch):
    data = pd.concat([reference_data("simulated")] * 150, ignore_index=True)
    data["x2"] += np.random.default_rng(0).normal(0, 0.01, len(data))
    formula = f"{response} ~ s(x0, bs = 'cr') + s(x2) + g"
    usual = bt.gam(formula, data, family=family)
    monkeypatch.setenv("BATTEN_THREADS", "1")
    monkeypatch.setattr(model_matrix, "_MOST_DENSE_WORK", np.inf)
    monkeypatch.setattr("batten.fitting.iteration._PILOT_ROWS", 10**9)
    assert_allclose(
        bt.gam(formula, data[::-1], family=family).fitted[::-1], usual.fitted, rtol=1e-6
    )


@pytest.mark.parametrize("rows", [2001, 3000, 50_000])
def test_a_sample_takes_no_row_twice(rows):
    assert len(set(Rows(Block({}, range(rows))).sample(2000).index)) == 2000


def test_a_textbook_fit_does_not_wait_for_numba():
    code = (
        "import sys, batten as bt; bt.gam('wage ~ s(age) + year + education', "
        "bt.datasets.load('Wage')).summary();"
        "print([m for m in ('numba', 'matplotlib', 'sklearn', 'scipy.stats', 'dask') if m in "
        "sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
