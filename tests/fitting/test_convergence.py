"""Fits that must end, and end at the right place, on hard data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import MODELS, fitted, reference_data
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss

import batten as bt


def curve(rows=300, seed=0):
    random = np.random.default_rng(seed)
    x = random.random(rows)
    return pd.DataFrame({"x": x, "y": np.sin(6 * x) + 0.3 * random.normal(size=rows)}), random


@pytest.mark.parametrize("name", MODELS)
def test_every_fit_has_a_record_that_is_saved(name, tmp_path):
    record = fitted(name).convergence
    assert record.converged and record.reason and not record.gradient > 0.01
    fitted(name).save(tmp_path / "model")
    assert repr(bt.load(tmp_path / "model").convergence) == repr(record)


def test_changing_spread_on_the_motorcycle_data():
    data = reference_data("mcycle")
    model = bt.gam(["accel ~ s(times, k = 20)", "~ s(times)"], data, family="gaussian_ls")
    quiet, wild = model.spread({"times": [8, 32]})["fit"]
    assert model.convergence.converged and 1 < quiet < 2.5 and 20 < wild < 45


@pytest.mark.parametrize("seed", range(10))
def test_the_spread_does_not_collapse_at_a_lone_row(seed):
    random = np.random.default_rng([0, seed + 10])
    x = random.lognormal(size=100)
    data = {"x": x, "y": np.log(x) + 0.3 * random.normal(size=100)}
    model = bt.gam(["y ~ s(x)", "~ s(x)"], data, family="gaussian_ls")
    assert model.convergence.converged and model.spread()["fit"].min() > 0.03


@pytest.mark.parametrize("outlier", [0, 9999, -1e12])
@pytest.mark.parametrize("family", ["student_t", "quantile(0.5)"])
def test_robust_families_ignore_an_outlier(family, outlier):
    for seed in range(3):
        data, _ = curve(seed=seed)
        data.loc[0, "y"] += outlier
        model = bt.gam("y ~ s(x)", data, family=family)
        assert model.convergence.converged
        assert abs(model.fitted - np.sin(6 * data["x"])).mean() < 0.07


def test_quantreg_ignores_the_size_of_an_outlier():
    data, _ = curve()
    near, far = (bt.quantreg("y ~ x", data.assign(y=[big, *data["y"][1:]])) for big in (100, 1e12))
    assert_allclose(far.tidy().iloc[:, 1:3], near.tidy().iloc[:, 1:3], rtol=1e-6)


@pytest.mark.parametrize("family", ["tweedie", "student_t", "gamma(link = 'log')"])
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_of_the_response_does_not_matter(family, unit, simulated):
    response = {"tweedie": "claims", "student_t": "y_heavy"}.get(family, "positive")
    usual, scaled = (
        bt.gam(f"I({own} * {response}) ~ s(x1) + s(x2)", simulated, family=family)
        for own in (1, unit)
    )
    assert scaled.convergence.converged
    assert_allclose(scaled.fitted / unit, usual.fitted, rtol=2e-3)


@pytest.mark.parametrize(
    ("response", "family"),
    [("binary", "quasibinomial"), ("count", "quasipoisson"), ("claims", "tweedie")]
    + [("claims", "tweedie(1.4)"), ("positive", "gamma"), ("y", "quantile(0.7)")],
)
def test_the_unit_of_the_weights_does_not_matter_where_the_scale_is_free(
    response, family, simulated
):
    small, large = (
        bt.gam(f"{response} ~ s(x2)", simulated, family=family, weights=unit * simulated["w"])
        for unit in (1e-4, 365)
    )
    assert_allclose(small.interval(), large.interval(), rtol=2e-3)


def test_small_rates_are_not_oversmoothed():
    x = np.linspace(0, 1, 100)
    truth = expit(-7 + 1.5 * np.sin(8 * x))
    y = np.random.default_rng(0).binomial(100_000, truth) / 1e5
    model = bt.gam("y ~ s(x)", {"x": x, "y": y}, family="quasibinomial")
    assert abs(np.log(model.fitted / truth)).mean() < 0.06


@pytest.mark.parametrize("place", [1, 5, 19_999])
def test_lm_keeps_its_columns_wherever_an_outlier_is(place):
    data, _ = curve(20_000)
    data.loc[place, "x"] = 100.0
    columns = np.polynomial.legendre.legvander(data["x"] / 50 - 1, 5)
    model = bt.lm("y ~ poly(x, 5)", data)
    assert model.statistics["edf"] == 6
    exact = np.linalg.lstsq(columns, data["y"], rcond=1e-15)[1][0]
    assert model.statistics["deviance"] == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(("verb", "term"), [(bt.gam, "s(x{}, bs = 'cr', k = 5)"), (bt.glm, "x{}")])
@pytest.mark.filterwarnings("ignore:Some rows are outside")
def test_separable_data_give_no_certain_wrong_predictions(verb, term, tmp_path):
    x, y = load_breast_cancer(return_X_y=True)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    formula = "y ~ " + " + ".join(term.format(j) for j in range(30))
    with pytest.warns(bt.BattenWarning, match="held by a weak prior"):
        model = verb(formula, data[::2], family="binomial")
    assert log_loss(y[1::2], model.predict(data[1::2])) < 0.25
    model.save(tmp_path / "model")
    assert_allclose(bt.load(tmp_path / "model").interval(data), model.interval(data))


def test_a_fixed_sp_has_the_score_of_the_same_sp_estimated(simulated):
    model = bt.gam("count ~ s(x2) + poly(x1, 2)", simulated, family="quasipoisson")
    fixed = bt.gam(model.formula, simulated, family="quasipoisson", sp=model.sp)
    assert fixed.statistics["score"] == pytest.approx(model.statistics["score"], abs=1e-5)


@pytest.mark.parametrize(
    ("limit", "fit", "reason"),
    [
        (
            "elastic_net.solver.MOST_SWEEPS",
            lambda d: bt.glmnet("y ~ x + z", d, lam=0.05),
            "the descent did not settle",
        ),
        (
            "elastic_net.solver.MOST_STEPS",
            lambda d: bt.glmnet("high ~ x + z", d, family="binomial", lam=0.05),
            "too many steps",
        ),
        (
            "quantreg.solver._MOST_RESCALINGS",
            lambda d: bt.quantreg("y ~ x", d),
            "the errors' scale did not settle",
        ),
        (
            "smooth_spline.smoother._MOST_STEPS",
            lambda d: bt.smooth_spline("y ~ x", d, df=6),
            "no lam was found for this df",
        ),
    ],
)
def test_a_method_that_runs_out_of_steps_says_so(limit, fit, reason, small, monkeypatch):
    assert fit(small).convergence.converged
    monkeypatch.setattr(f"batten.methods.{limit}", 0)
    with pytest.warns(bt.BattenWarning, match="did not converge"):
        model = fit(small)
    assert model.convergence.reason == reason and not model.statistics["converged"]
