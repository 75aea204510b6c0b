"""Smoothness selection and inference for `gam`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

THREE = "{} ~ s(x0) + s(x1) + s(x2)"


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"method": "ML"}),
        ("y", {"method": "GCV", "gamma": 1.4}),
        ("binary", {"family": "binomial", "link": "probit"}),
        ("count", {"family": "poisson", "method": "GCV"}),
        ("positive", {"family": "gamma", "link": "log"}),
        ("overdispersed", {"family": "nb"}),
        ("y_heavy", {"family": "student_t"}),
    ],
)
def test_the_fit_is_a_minimum_of_its_criterion(response, options, simulated):
    best = bt.gam(THREE.format(response), simulated, **options)
    for factors in np.exp(0.1 * np.vstack([np.eye(3), -np.eye(3)])):
        near = bt.gam(THREE.format(response), simulated, sp=best.sp * factors, **options)
        assert near.statistics["score"] > best.statistics["score"]


def test_figures_from_mgcv(simulated):
    small, large = (
        bt.gam(formula, simulated) for formula in ("y ~ s(x0) + s(x2)", THREE.format("y"))
    )
    table = bt.anova(small, large)
    assert_allclose(table["df_residual"], [585.14, 579.76], atol=0.05)
    assert table["statistic"][1] == pytest.approx(138.86, rel=0.01)
    with_null = bt.gam(THREE.format("y") + " + s(x3)", simulated)
    assert with_null.statistics["aic"] == pytest.approx(2333.199, abs=0.1)
    assert_allclose(with_null.sp[:3], [0.70346, 0.59096, 0.00349], rtol=1e-3)
    counts = [
        bt.gam(f"overdispersed ~ {terms}", simulated, family="nb")
        for terms in ("s(x2)", "s(x1) + s(x2)")
    ]
    assert bt.anova(*counts)["deviance_change"][1] == pytest.approx(192.68, abs=0.05)


def test_anova_within_one_model(simulated):
    sequential = bt.anova(bt.lm("y ~ x1 + g", simulated))
    nested = bt.anova(*(bt.lm(f"y ~ {terms}", simulated) for terms in ("1", "x1", "x1 + g")))
    assert_allclose(sequential["statistic"], nested["statistic"])
    wald = bt.anova(bt.gam("y ~ x1 + g", simulated)).set_index("term")
    assert wald.loc["g", "p_value"] == pytest.approx(nested["p_value"][2])
    with pytest.raises(bt.BattenError, match="numbers of rows"):
        bt.anova(bt.lm("y ~ 1", simulated), bt.lm("y ~ x1", simulated[1:]))


@pytest.mark.parametrize("levels", [20, 2000])
def test_the_test_for_a_random_effect_holds_its_level(levels):
    def p_value(seed, spread):
        random = np.random.default_rng(seed)
        group = np.arange(4 * levels) % levels
        y = random.normal(size=len(group)) + spread * random.normal(size=levels)[group]
        return bt.gam("y ~ s(factor(id), bs = 're')", {"y": y, "id": group}).smooths()["p_value"][0]

    null = np.array([p_value(seed, 0) for seed in range(100)])
    assert 0.01 <= (null < 0.05).mean() <= 0.1 and 0.4 < null.mean() < 0.6
    assert p_value(0, 1.0) < 1e-3


def test_excluded_terms_need_no_columns(simulated):
    model = bt.gam("y_mixed ~ s(x0) + x1 + s(id, bs = 're')", simulated)
    population = model.predict(simulated[["x0", "x1"]], exclude="s(id)")
    with pytest.warns(bt.BattenWarning, match="has not seen"):
        assert_allclose(model.predict(simulated.assign(id="new")), population)
    assert_allclose(
        model.predict(exclude=["s(id)", "x1"]), population - model.coef["x1"] * simulated["x1"]
    )
    with pytest.raises(bt.BattenError, match=r"Did you mean 's\(id\)'"):
        model.predict(exclude="s(idd)")


def test_prediction_matrix_penalties_and_draws(simulated):
    model = bt.gam("y ~ s(x0, bs = 'cr') + te(x1, x2) + poly(x3, 2)", simulated)
    x, new = model.model_matrix(), simulated[:5]
    total = sum(
        model.sp[name] * S.reindex_like(model.vcov).fillna(0) for name, S in model.penalties.items()
    )
    assert_allclose(np.linalg.solve(x.T @ x + total, x.T @ simulated["y"]), model.coef, atol=1e-7)
    assert_allclose(
        model.knots["s(x0)"], np.quantile(simulated["x0"].unique(), np.linspace(0, 1, 10))
    )
    draws = model.posterior_predict(new, 4000, seed=1)
    assert_allclose(draws, model.model_matrix(new) @ model.posterior(4000, seed=1).T, atol=1e-8)
    assert_allclose(draws.std(axis=1), model.interval(new)["se"], rtol=0.05)
    assert_allclose(model.simulate(draws=2, seed=3), model.simulate(draws=2, seed=3))
    assert (model.simulate(draws=50) - model.fitted[:, None]).var() == pytest.approx(
        model.statistics["scale"], rel=0.03
    )


def test_difference_between_levels(simulated):
    model = bt.gam("y_by ~ g + s(x0, by = g)", simulated)
    gap = model.difference("x0", "g", "a", "c", points=5, unconditional=False)
    first, second = (
        model.model_matrix(pd.DataFrame({"x0": gap["x"], "g": level})) for level in "ac"
    )
    assert_allclose(gap["fit"], (first - second) @ model.coef)
    assert_allclose(gap["se"] ** 2, np.diag((first - second) @ model.vcov @ (first - second).T))


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("positive", "Gamma(link = 'log')"),
        ("share", "beta"),
        ("y_heavy", "student_t"),
        ("claims", "tweedie"),
        ("overdispersed", "nb"),
        ("cbind(successes, trials - successes)", "binomial"),
    ],
)
def test_prediction_intervals_cover(response, family, simulated):
    model = bt.gam(THREE.format(response), simulated, family=family)
    band, y = (
        model.interval(simulated, kind="prediction", level=0.9),
        model.fitted + model.residuals(),
    )
    assert 0.87 < ((y >= band["lower"] - 1e-9) & (y <= band["upper"] + 1e-9)).mean() < 0.98


def test_a_quasi_family_has_no_prediction_interval(simulated):
    with pytest.raises(bt.BattenError, match="no distribution"):
        bt.glm("count ~ x1", simulated, family="quasipoisson").interval(kind="prediction")


def test_glm_estimates_a_familys_parameter(simulated):
    estimated = bt.glm("overdispersed ~ ns(x2, 6) + x1", simulated, family="nb").statistics
    for factor in (0.95, 1.05):
        fixed = bt.families.negative_binomial(estimated["theta"] * factor)
        assert (
            bt.glm("overdispersed ~ ns(x2, 6) + x1", simulated, family=fixed).statistics["loglik"]
            < estimated["loglik"]
        )


def concerns(model):
    findings = model.check().findings
    return dict(findings.loc[~findings["ok"], ["topic", "message"]].to_numpy())


def test_check_says_what_to_do(small, simulated):
    assert bt.gam("y ~ s(x) + s(z)", small).check().ok
    assert "Double k" in concerns(bt.gam("I(y + sin(30 * x)) ~ s(x, k = 5)", small))["basis size"]
    assert "can mimic" in concerns(bt.gam("y ~ s(x) + s(I(x^2 + z / 50))", small))["concurvity"]
    assert (
        "negative_binomial"
        in concerns(bt.gam(THREE.format("overdispersed"), simulated, family="poisson"))[
            "dispersion"
        ]
    )
    assert (
        "gaussian_ls"
        in concerns(bt.gam("I(x + (y - sin(2 * pi * x)) * (0.1 + z)) ~ s(x) + z", small))[
            "variance"
        ]
    )
    small.loc[0, ["z", "y"]] = 4.0, 6.0
    assert "from 1: 1 (" in concerns(bt.gam("y ~ s(x) + z", small))["influence"]
