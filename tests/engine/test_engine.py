"""The kernels and the block algebra, against dense NumPy."""

import re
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
from batten.engine.dense import DenseLayout
from batten.engine.grouped import GroupedLayout
from batten.engine.likelihood import working_pass
from batten.engine.local import LocalLayout
from batten.engine.runs import CellSearch
from batten.fitting.pilot import Pilot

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
    monkeypatch.setattr("batten.fitting.starts._LEAST_PILOTED", 10**9)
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


def skewed(rows, seed=1):
    """A wiggly truth on a lognormal column, whose few outer rows are nearly separated."""
    random = np.random.default_rng(seed)
    x = np.exp(0.8 * random.normal(size=rows))
    z = random.gamma(2, 1.5, rows)
    eta = np.sin(2 * np.log(x)) + 0.7 * np.cos(z)
    y = (random.random(rows) < 1 / (1 + np.exp(-eta))).astype(float)
    codes = random.integers(0, 150, rows)
    counts = random.poisson(np.exp(eta / 2 + np.sin(codes) / 3))
    return pd.DataFrame({"x": x, "z": z, "y": y, "counts": counts, "id": codes.astype(str)})


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ s(x, k = 40) + s(z, k = 20)", "binomial"),
        ("counts ~ s(x, k = 20) + s(z, k = 10) + s(id, bs = 're')", "poisson"),
    ],
)
def test_a_pilot_saves_passes_and_leaves_the_fit_alone(formula, family, monkeypatch):
    data = skewed(120_000)
    passes = []
    sums = model_matrix.ModelMatrix.sums

    def counted(matrix, task):
        passes.append(len(matrix.rows) == len(data))
        return sums(matrix, task)

    monkeypatch.setattr(model_matrix.ModelMatrix, "sums", counted)
    piloted = bt.gam(formula, data, family=family)
    with_pilot = sum(passes)
    monkeypatch.setattr("batten.fitting.starts._LEAST_PILOTED", 10**9)
    plain = bt.gam(formula, data, family=family)
    assert with_pilot <= min(8, sum(passes) - with_pilot - 1)
    assert_allclose(piloted.fitted, plain.fitted, atol=2e-4)
    assert_allclose(piloted.smooths().edf, plain.smooths().edf, atol=2e-3)


def test_a_pilot_has_the_outer_rows_and_stands_for_all():
    data = skewed(200_000)
    fit = bt.gam("y ~ s(x, k = 5)", data, family="binomial")._fit
    plan = fit.penalised.plan
    (key,) = plan.terms[-1].keys
    pilot = Pilot.of(plan, Rows(Block({key: data.x.to_numpy()}, range(len(data)))), 10_000)
    assert set(np.argsort(data.x.to_numpy())[-1000:]) <= set(pilot.block.index[pilot.counts == 1])
    assert len(set(pilot.block.index)) == len(pilot.block)
    assert pilot.counts.sum() == pytest.approx(len(data))
    assert pilot.counts @ pilot.block[key] ** 2 == pytest.approx((data.x**2).sum(), rel=0.03)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_loss_follows_the_score_where_the_mean_is_held_still(link):
    data = pd.DataFrame({"x": [-1.0, -0.5, 0.5, 1.0, 100.0], "y": [0.0, 1.0, 0.0, 1.0, 0.0]})
    model = bt.glm("y ~ 0 + x", data, family="binomial", link=link)
    plan = model._fit.penalised.plan
    matrix = model_matrix.ModelMatrix(plan, Rows(model._fit.sample.block))
    work, above, below = (
        working_pass(matrix, model._fit.penalised.family, np.array([30.0 + step]))
        for step in (0, 1e-4, -1e-4)
    )
    assert abs(matrix.eta(work.beta)).max() > 40
    assert (above.loss - below.loss) / 2e-4 == pytest.approx(-2 * work.score[0], rel=1e-5)


def test_many_smooths_are_fitted_by_few_cross_products(monkeypatch):
    random = np.random.default_rng(0)
    data = pd.DataFrame({f"x{j}": random.random(10_000) for j in range(24)})
    data["y"] = random.random(10_000) < 1 / (1 + np.exp(-np.sin(3 * data).sum(axis=1) + 16))
    formula = "y ~ " + " + ".join(f"s(x{j}, k = 10)" for j in range(24))
    quick = bt.gam(formula, data, family="binomial")
    rows = Rows(quick._fit.sample.block)
    assert isinstance(model_matrix.choose_layout(quick._fit.penalised.plan, rows), DenseLayout)
    monkeypatch.setattr("batten.fitting.irls._MOST_CHORDS", 0)
    monkeypatch.setattr("batten.fitting.starts._DEAR_GRAM", np.inf)
    monkeypatch.setattr("batten.fitting.search._FEW_PENALTIES", np.inf)
    assert_allclose(quick.fitted, bt.gam(formula, data, family="binomial").fitted, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_grown_fit_is_the_one_that_starts_at_its_size(family):
    data = skewed(20_000)
    grown = bt.gam("y ~ s(x) + s(z, k = 8)", data, family=family)
    k = int(re.search(r"to (\d+)", " ".join(grown.notes))[1])
    direct = bt.gam(f"y ~ s(x, k = {k}) + s(z, k = 8)", data, family=family)
    assert_allclose(grown.fitted, direct.fitted, atol=1e-4)


@pytest.mark.parametrize("spread", [0.1, 1.0, 8.0])
def test_cells_are_those_of_a_sorted_search(spread):
    random = np.random.default_rng(0)
    breaks = np.sort(np.exp(spread * random.normal(size=500)))
    x = np.concatenate([np.exp(spread * random.normal(size=5000)), breaks, [-np.inf, np.inf]])
    assert (CellSearch(breaks)(x) == breaks.searchsorted(x, side="right")).all()
