"""lme4's terms and variance components. R's answers are in `reference/cases/mixed.jsonl`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import reference_data
from scipy import stats

import batten as bt
from batten.data.threads import computing
from batten.families import resolve
from batten.fitting.compiling import compile_terms
from batten.fitting.criteria.marginal import Marginal
from batten.fitting.newton import minimise
from batten.fitting.penalised import approach
from batten.methods.gam.additive import Additive

SIGMA = np.array([[0.64, 0.2], [0.2, 0.25]])


def grouped(seed=0, levels=60, rows=1500, sigma=SIGMA):
    random = np.random.default_rng(seed)
    g = np.arange(rows) % levels
    x = random.normal(1, 1, rows)
    z = random.random(rows)
    effects = random.multivariate_normal([0, 0], sigma, levels)
    eta = np.sin(6 * z) - 0.5 + effects[g, 0] + effects[g, 1] * x
    mu = np.exp(eta / 2)
    return pd.DataFrame(
        {
            "g": g,
            "x": x,
            "z": z,
            "y": random.normal(eta),
            "count": random.poisson(5 * mu),
            "success": random.random(rows) < 1 / (1 + np.exp(-2 * eta)),
            "cost": random.gamma(4, mu / 4),
            "tiny": 1e-4 * (eta + random.standard_t(5, rows)),
        }
    )


@pytest.fixture(scope="module")
def sleep():
    return bt.gam("Reaction ~ Days + (Days | Subject)", reference_data("sleepstudy"))


@pytest.mark.parametrize(
    ("written", "terms"),
    [
        ("(x || g)", ["(1 | g)", "(0 + x | g)"]),
        ("(0 + x + z || g)", ["(0 + x | g)", "(0 + z | g)"]),
        ("(1 | a/b/g)", ["(1 | g:b:a)", "(1 | b:a)", "(1 | a)"]),
        ("(1 | a:b) + (1 | g) - (1 | g)", ["(1 | a:b)"]),
    ],
)
def test_bars_expand_as_in_lme4(written, terms):
    data = grouped().assign(a=lambda d: d["g"] % 3, b=lambda d: d["g"] % 10)
    assert list(bt.gam(f"y ~ {written}", data).smooths()["term"]) == terms


def test_a_bar_is_the_same_model_as_a_random_effect_smooth():
    data = grouped()
    bars = bt.gam("y ~ s(z) + (x || g)", data)
    smooths = bt.gam("y ~ s(z) + s(factor(g), bs = 're') + s(factor(g), x, bs = 're')", data)
    assert_allclose(bars.interval(), smooths.interval(), atol=1e-8)
    columns = ["term", "sd", "lower", "upper"]
    pd.testing.assert_frame_equal(*(m.variance_components()[columns] for m in (bars, smooths)))


@pytest.mark.parametrize(
    ("response", "options", "unit"),
    [
        ("y", {}, 1),
        ("count", {"family": "negative_binomial"}, 0.5),
        ("success", {"family": "binomial"}, 2),
        ("cost", {"family": "gamma", "link": "log"}, 0.5),
        ("tiny", {"family": "student_t"}, 1e-4),
    ],
)
def test_every_family_recovers_the_covariance(response, options, unit):
    model = bt.gam(f"{response} ~ s(z) + x + (1 + x | g)", grouped(1, 300, 12_000), **options)
    found = model.variance_components()
    assert model.convergence.converged
    assert_allclose(found["sd"][:2] / unit, np.sqrt(SIGMA.diagonal()), rtol=0.12)
    assert found["correlation"][1] == pytest.approx(0.5, abs=0.15)


def test_a_search_leaves_a_variance_of_zero_that_should_be_larger():
    family = resolve("gaussian")
    with computing():
        additive = Additive.read(["y ~ x + (x | g)"], grouped(), family, None, "raise")
        compiled = compile_terms(additive.build().terms, family, additive.training.rows)
        best = approach(compiled, family, "REML", 1.0).finish()[0]
        bounds = np.full(4, 20.0)
        found = minimise(best.surrogate, best.surrogate.at(np.zeros(4)), -bounds, bounds)
    assert found.value == pytest.approx(best.point.value, abs=1e-6)


def test_strong_uncorrelated_effects_are_not_taken_for_noise():
    for seed in range(20):
        random = np.random.default_rng(seed)
        g = random.integers(100, size=600)
        x = random.normal(3, 1, 600)
        y = 5 * random.normal(size=100)[g] * (x - 3) + random.normal(size=600)
        found = bt.gam("y ~ x + (x || g)", {"y": y, "x": x, "g": g}).variance_components()
        assert found["sd"][2] < 1.3


def test_rare_events_need_few_steps(monkeypatch):
    random = np.random.default_rng(2)
    data = grouped(levels=500, rows=6000)
    data["rare"] = random.random(6000) < 0.004 * np.exp(2 * random.normal(size=500))[data["g"]]
    seen = []
    at = Marginal.at
    monkeypatch.setattr(Marginal, "at", lambda self, x: seen.append(x) or at(self, x))
    model = bt.gam("rare ~ x + (x | g)", data, family="binomial")
    assert model.convergence.converged
    assert 1 < model.variance_components()["sd"][0] < 3.5
    assert len(seen) < 150


def test_the_origin_and_unit_of_a_slope_do_not_matter():
    data = grouped()
    plain = bt.gam("y ~ x + (x | g)", data)
    stamped = bt.gam("y ~ x + (x | g)", data.assign(x=1.7e9 + 1e4 * data["x"]))
    assert_allclose(stamped.fitted, plain.fitted, atol=1e-6)
    slopes = [m.variance_components().loc[1, ["sd", "lower", "upper"]] for m in (stamped, plain)]
    assert_allclose(1e4 * slopes[0].astype(float), slopes[1].astype(float), rtol=1e-5)


def test_sparse_and_dense_fits_agree_with_two_correlated_terms(monkeypatch):
    data = grouped(2, 100).assign(h=np.random.default_rng(0).integers(70, size=1500))
    formula = "count ~ s(z) + (x | g) + (z | h)"
    monkeypatch.setattr("batten.engine.plan._DEAR_CORE", 0)
    sparse = bt.gam(formula, data, family="poisson")
    monkeypatch.setattr("batten.engine.plan._LEAST_GROUPED", 10**9)
    dense = bt.gam(formula, data, family="poisson")
    assert_allclose(sparse.interval(), dense.interval(), rtol=1e-4)
    assert_allclose(sparse.effects()["se"], dense.effects()["se"], rtol=1e-3, atol=1e-4)


def test_effects_are_each_groups_intercept_and_slope(sleep):
    rows = pd.DataFrame({"Subject": 308, "Days": [0, 1]})
    own = sleep.predict(rows) - sleep.predict(rows, exclude="(Days | Subject)")
    effects = sleep.effects("(Days | Subject)").query("level == '308'")
    assert list(effects["term"]) == ["(Days | Subject): (Intercept)", "(Days | Subject): Days"]
    assert_allclose(effects["fit"], [own[0], own[1] - own[0]])
    assert_allclose(effects["fit"], [2.2586, 9.1990], atol=1e-3)  # lme4's ranef


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
def test_a_new_group_has_the_fitted_covariance(sleep):
    draws = sleep.simulate(pd.DataFrame({"Subject": 1, "Days": [0, 9]}), 20_000)
    intercept, slope, residual = sleep.variance_components()["sd"]
    between = sleep.variance_components()["correlation"][1] * intercept * slope
    z = np.array([[1, 0], [1, 9]])
    expected = z @ [[intercept**2, between], [between, slope**2]] @ z.T + residual**2 * np.eye(2)
    assert_allclose(np.cov(draws), expected, rtol=0.06)


def test_the_summary_prints_the_components(sleep):
    lines = [line.split() for line in str(sleep.summary()).splitlines()]
    assert ["Subject", "Days", "5.922", "3.983", "9.312", "0.07"] in lines


def test_anova_is_lme4s():
    data = reference_data("sleepstudy")
    terms = "", "+ (1 | Subject)", "+ (Days || Subject)", "+ (Days | Subject)"
    table = bt.anova(*(bt.gam(f"Reaction ~ Days {term}", data) for term in terms))
    assert_allclose(table["deviance"], [1900.293, 1794.079, 1752.003, 1751.939], atol=1e-3)
    assert_allclose(table["df"][1:], 1)
    assert table["p_value"][3] == pytest.approx(0.8004, abs=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_anova_of_a_correlation_holds_its_size_and_has_power(family):
    response = "y" if family == "gaussian" else "count"

    def p_value(seed, sigma, levels):
        data = grouped(seed, levels, 15 * levels, sigma)
        formulas = (f"{response} ~ s(z, k = 8) + x + (x {bar} g)" for bar in ("||", "|"))
        return bt.anova(*(bt.gam(f, data, family=family) for f in formulas))["p_value"][1]

    assert sum(p_value(seed, np.diag(SIGMA.diagonal()), 30) < 0.1 for seed in range(30)) <= 7
    assert p_value(0, SIGMA, 200) < 1e-3


def test_variances_that_were_not_estimated_have_no_interval():
    data = grouped()
    fixed = bt.gam("y ~ (1 | g)", data, sp=[4.0]).variance_components()
    assert fixed["sd"][0] == pytest.approx(fixed["sd"][1] / 2)
    assert fixed["lower"].isna().all()
    exact = bt.gam("y ~ (1 | g)", data.assign(y=np.sin(data["g"]))).variance_components()
    assert exact["sd"][0] == pytest.approx(np.std(np.sin(np.arange(60)), ddof=1))


def test_a_balanced_residual_has_the_exact_interval():
    model = bt.gam("diameter ~ (1 | plate) + (1 | sample)", reference_data("Penicillin"))
    residual = model.variance_components(0.9).iloc[-1]
    expected = residual["sd"] * np.sqrt(115 / stats.chi2.isf([0.05, 0.95], 115))
    assert_allclose([residual["lower"], residual["upper"]], expected, rtol=1e-4)


def test_a_variance_of_zero_has_a_finite_interval():
    batch = bt.gam("Yield ~ (1 | Batch)", reference_data("Dyestuff2")).variance_components().iloc[0]
    assert batch["sd"] == batch["lower"] == 0
    assert 2 < batch["upper"] < 5


@pytest.mark.parametrize("sigma", [SIGMA, np.diag([0.04, 0.25])], ids=["plain", "small"])
def test_intervals_cover(sigma):
    truth = np.append(np.sqrt(sigma.diagonal()), 1.0)
    covered = []
    for seed in range(150):
        data = grouped(seed, 15, 180, sigma).assign(y=lambda d: d["y"] - np.sin(6 * d["z"]))
        found = bt.gam("y ~ x + (x | g)", data).variance_components()
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
    assert np.mean(covered, axis=0).min() > 0.9
    assert np.mean(covered) < 0.985


def test_levels_from_a_file_keep_their_spelling(tmp_path):
    data = grouped(levels=4).assign(g=lambda d: np.array(["1.1", "1.10", "2", "3"])[d["g"]])
    data.to_csv(tmp_path / "data.csv", index=False)
    levels = bt.gam("y ~ (1 | g)", tmp_path / "data.csv").effects()["level"]
    assert sorted(levels) == ["1.1", "1.10", "2", "3"]


@pytest.mark.parametrize(
    ("verb", "terms", "options", "message"),
    [
        ("gam", "x | g", {}, "in brackets"),
        ("gam", "(1 | g):x", {}, "can only be added"),
        ("gam", "(1 | g + z)", {}, "cannot follow a bar"),
        ("gam", "(0 | g)", {}, "1 for an intercept"),
        ("gam", "(x + I(2 * x) | g)", {}, r"I\(2 \* x\) is zero, or a combination"),
        ("gam", "(1 | z)", {}, "cannot be told from the residuals"),
        ("gam", "(x | g)", {"method": "GCV"}, "need method 'REML' or 'ML'"),
        ("gam", "(x | g)", {"sp": [1, 1]}, "give it sp = -1"),
        ("gam", "s(x, 4) + (1 | g)", {}, "with any smooths written as s"),
        ("gam", "I(x > 0 || z > 0)", {}, r"Unknown function '\|\|'"),
        *((verb, "x + (1 | g)", {}, r"needs gam\(\)") for verb in ("lm", "glm", "gamboost")),
    ],
)
def test_mistakes_are_named(verb, terms, options, message):
    with pytest.raises(bt.BattenError, match=message):
        getattr(bt, verb)(f"y ~ {terms}", grouped(), **options)
