"""Bases from outside the package, and the dense penalties that they can bring."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from user_bases import Plain, even_knots

import batten as bt
from batten.bases import custom
from batten.engine.matrices import Dense
from batten.engine.penalties import Penalties
from batten.extend import Basis, register


def assert_same_fit(ours, theirs, rtol):
    assert_allclose(ours.fitted, theirs.fitted, rtol=rtol, atol=rtol)
    plain = [model.interval(unconditional=False)["se"] for model in (ours, theirs)]
    assert_allclose(*plain, rtol=rtol)
    for name in ("edf", "ref_df", "statistic"):
        assert_allclose(ours.smooths()[name], theirs.smooths()[name], rtol=10 * rtol)
    assert ours.glance()["aic"][0] == pytest.approx(theirs.glance()["aic"][0], rel=rtol)


@pytest.mark.parametrize(
    "terms",
    [
        "s(x2, bs = '{}') + x0",
        "g + s(x2, by = g, bs = '{}', k = 6)",
        "s(x2, by = x0, bs = '{}')",
        "te(x1, x2, bs = '{}')",
        "s(x2, g, bs = 'fs', xt = '{}', k = 6)",
    ],
)
def test_a_written_p_spline_is_the_built_in_one(terms, simulated):
    ours, theirs = (bt.gam(f"y ~ {terms.format(name)}", simulated) for name in ("plain", "ps"))
    assert_same_fit(ours, theirs, 1e-5)


@pytest.mark.parametrize("more", ["", " + s(x3, id, bs = 'fs', k = 4) + s(x0, bs = 'cs', sp = 1)"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"method": "GCV"}),
        ("y", {"select": True}),
        ("count", {"family": "negative_binomial"}),
        ("count", {"family": "poisson", "method": "GCV"}),
    ],
)
def test_dense_penalties_give_what_diagonal_ones_do(response, options, more, simulated):
    terms = "s(x1, x2, bs = 'product', k = 25)", "te(x1, x2, bs = 'ps', np = FALSE, k = 5)"
    ours, theirs = (bt.gam(f"{response} ~ {t}{more}", simulated, **options) for t in terms)
    assert ours.convergence.converged
    assert_same_fit(ours, theirs, 5e-3)


def test_the_determinant_is_stable_for_far_apart_smoothing_parameters():
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(8, 8)))[0]
    diagonals = np.array([[1.0] * 4 + [0] * 4, [0, 0, 2, 2, 2, 2, 0, 0], [0] * 5 + [3] * 3])
    owners, columns = np.nonzero(diagonals)
    root = np.sqrt(diagonals[owners, columns])[:, None] * rotation[columns]
    penalties = Penalties(np.zeros((3, 8)), np.arange(8), root, owners)
    for sp in np.array([[1e-10, 1e10, 1], [1e10, 1, 1e-10]]):
        total = penalties.total(sp)
        shares = sp[:, None] * diagonals / (sp @ diagonals)
        assert total.log_determinant() == pytest.approx(np.log(sp @ diagonals).sum(), abs=1e-9)
        of_nothing = Dense(np.zeros((8, 8)))
        slopes = penalties.scaled(sp).determinant_derivatives(of_nothing, total)[0]
        assert_allclose(-slopes, shares.sum(axis=1), atol=1e-9)


def spike(x):
    return x + 2 * np.exp(-np.square((x - 0.8) / 0.04))


def test_an_adaptive_penalty_beats_a_plain_one_and_its_band_covers():
    errors, covered = [], []
    for seed in range(20):
        random = np.random.default_rng(seed)
        x = random.random(400)
        data = pd.DataFrame({"x": x, "y": random.normal(spike(x), 0.4)})
        models = [bt.gam(f"y ~ s(x, bs = '{name}', k = 40)", data) for name in ("adaptive", "ps")]
        assert models[0].convergence.converged
        errors.append([np.mean(np.square(model.fitted - spike(x))) for model in models])
        band = models[0].interval()
        covered.append(np.mean((band["lower"] < spike(x)) & (spike(x) < band["upper"])))
    adaptive, plain = np.mean(errors, axis=0)
    assert adaptive < 0.7 * plain
    assert 0.92 < np.mean(covered) < 0.99


def test_it_grows_streams_checks_and_plots(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.random(30_000)})
    data["y"] = random.normal(np.sin(30 * data["x"]))
    data.to_parquet(tmp_path / "data.parquet")
    model = bt.gam("y ~ s(x, bs = 'plain')", data)
    assert np.std(model.fitted - np.sin(30 * data["x"])) < 0.05
    assert "grew" in model.notes[0] and model.check().ok
    streamed = bt.gam(model.formula, tmp_path / "data.parquet")
    assert_allclose(streamed.predict(data[:50]), model.fitted[:50], atol=1e-6)
    curve = model.plot().axes[0].lines[0].get_ydata()
    assert_allclose(curve, model.effects()["fit"])


@pytest.mark.parametrize(
    "term", ["s(x2, by = g, bs = 'adaptive', k = 12)", "s(x1, x2, bs = 'product')"]
)
def test_it_is_saved_and_needs_its_class_to_load(term, simulated, tmp_path, monkeypatch):
    model = bt.gam(f"y ~ g + {term}", simulated)
    model.save(tmp_path / "model")
    for copy in (bt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.interval(simulated), model.interval(simulated))
        pd.testing.assert_frame_equal(copy.smooths(), model.smooths())
    for name in list(custom.REGISTERED):
        monkeypatch.delitem(custom.REGISTERED, name)
    with pytest.raises(bt.BattenError, match="needs the basis '.*', which is not registered"):
        bt.load(tmp_path / "model")


def test_it_reaches_other_processes(simulated):
    flow = bt.Workflow(bt.gam, "y ~ s(x2, bs = 'plain', k = {k})")
    here, elsewhere = (flow.tune(simulated, {"k": [4, 12]}, jobs=jobs) for jobs in (1, 2))
    assert here.best() == {"k": 12}
    pd.testing.assert_frame_equal(here.table, elsewhere.table)


def test_the_penalties_and_sp_give_the_coefficients(simulated):
    model = bt.gam("y ~ s(x2, bs = 'adaptive', k = 15)", simulated, sp=[0.1, 10, -1, 1])
    x = model.model_matrix().to_numpy()
    total = sum(model.sp[name] * np.pad(S, (1, 0)) for name, S in model.penalties.items())
    assert_allclose(np.linalg.solve(x.T @ x + total, x.T @ simulated["y"]), model.coef, atol=1e-6)
    fixed = bt.gam(model.formula, simulated, sp=model.sp)
    assert_allclose(fixed.fitted, model.fitted, atol=1e-3)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("te(x0, x1, bs = 'adaptive')", "several penalties, so it cannot be in a tensor"),
        ("s(x0, g, bs = 'fs', xt = 'adaptive')", "cannot be in a factor smooth"),
        ("s(x0, bs = 'product')", "takes 2 variables"),
        (
            "s(x0, bs = 'adaptive', sp = c(0, 1, 1, 1))|s(x0, x1, bs = 'product', sp = c(0, 1))",
            "cannot be zero for only some",
        ),
    ],
)
def test_what_dense_penalties_cannot_do_is_refused(term, message, simulated):
    for one in term.split("|"):
        with pytest.raises(bt.BattenError, match=message):
            bt.gam(f"y ~ {one}", simulated)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"columns": lambda self, x: x}, "must give a row for each"),
        (
            {"columns": lambda self, x: np.where(x > 0.5, np.nan, np.ones((10, 1))).T},
            "not finite at 0.5",
        ),
        ({"penalties": lambda self: np.eye(10)}, "a list of finite 10 by 10"),
        ({"penalties": lambda self: [-np.eye(10)]}, "positive semi-definite"),
        ({"penalties": lambda self: []}, "needs a penalty"),
        ({"columns": lambda self, x: x[:, None] ** np.arange(1, 3)}, "Add a column of ones"),
        ({"learn": classmethod(lambda cls, k, x: None)}, "must return a Faulty"),
        ({"name": "cr"}, "built-in basis"),
    ],
)
def test_a_mistake_in_a_basis_is_named(members, message, simulated):
    with pytest.raises(bt.BattenError, match=message):
        register(dataclass(frozen=True)(type("Faulty", (Plain,), {"name": "faulty"} | members)))
        bt.gam("y ~ s(x0, bs = 'faulty')", simulated)
    with pytest.raises(bt.BattenError, match="must be a dataclass"):
        register(type("Bare", (Basis,), {"name": "bare"}))


def test_a_basis_of_one_size_is_not_said_to_grow():
    learn = classmethod(lambda cls, k, x: cls(even_knots(x, 6)))
    register(type("Rigid", (Plain,), {"name": "rigid", "learn": learn}))
    x = np.random.default_rng(0).random(2000)
    model = bt.gam("y ~ s(x, bs = 'rigid')", {"x": x, "y": np.sin(30 * x) + np.cos(1e4 * x)})
    assert len(model.coef) == 6 and not model.notes
