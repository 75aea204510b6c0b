"""Awkward but ordinary input. What every verb must do is in the contract."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import reference_data, small_table
from scipy.special import ndtri

import batten as bt

QUARTER = {"x": [0.25]}


def test_rs_answer_on_the_small_table(small):
    model = bt.gam("y ~ s(x, bs = 'cr')", small)
    found = model.statistics["edf"], model.statistics["scale"], model.predict(QUARTER)[0]
    assert found == pytest.approx((7.97894, 0.0925378, 1.004579), rel=2e-5)
    assert bt.smooth_spline("y ~ x", small).statistics["edf"] == pytest.approx(7.446, abs=2e-3)
    weighted = bt.lm("y ~ ns(x, 5)", small, weights="w").statistics
    assert (weighted["loglik"], weighted["aic"]) == pytest.approx((-54.81731, 123.63461), abs=1e-5)


@given(
    st.integers(-9, 9),
    st.integers(-9, 12),
    st.floats(-1e4, 1e4),
    st.sampled_from(["tp", "cr", "ps"]),
    st.randoms(use_true_random=True),
)
def test_units_shifts_and_order_leave_the_inference_alone(x_power, y_power, shift, basis, random):
    data, formula = small_table(), f"y ~ s(x, bs = '{basis}') + s(z, bs = '{basis}')"
    changed = data.assign(
        x=(data["x"] + shift) * 10.0**x_power, y=(data["y"] + shift) * 10.0**y_power
    )
    ours, plain = (
        bt.gam(formula, own).smooths()
        for own in (changed.sample(frac=1, random_state=random.randrange(99)), data)
    )
    assert_allclose(ours[["edf", "p_value"]], plain[["edf", "p_value"]], atol=1e-4)


def test_a_quadratic_in_timestamps_keeps_both_terms(small):
    model = bt.lm("y ~ x + I(x^2)", small.assign(x=1.7e9 + 86400 * small["x"]))
    plain = bt.lm("y ~ x + I(x^2)", small)
    assert_allclose(model.interval()[["fit", "se"]], plain.interval()[["fit", "se"]], atol=1e-5)
    assert model.tidy()["p_value"][2] == pytest.approx(plain.tidy()["p_value"][2], rel=1e-3)


@pytest.mark.parametrize(
    "dtype", ["int32", "float32", "Int64", "Float64", "int64[pyarrow]", object]
)
def test_any_numeric_type(dtype, small):
    data = small.assign(x=np.arange(200))
    assert_allclose(
        bt.gam("y ~ s(x)", data.astype({"x": dtype})).fitted, bt.gam("y ~ s(x)", data).fitted
    )


@pytest.mark.parametrize(
    ("verb", "formula"),
    [
        (bt.gam, "y ~ s(x, k = 8)"),
        (bt.gam, "y ~ s(x, bs = 'cr')"),
        (bt.smooth_spline, "y ~ x"),
        (bt.loess, "y ~ x"),
        (bt.backfit, "y ~ s(x, 4) + lo(x)"),
    ],
)
def test_near_ties_are_ties(verb, formula, small):
    tied = small.assign(x=np.round(small["x"] * 20) / 20)
    near = tied.assign(x=tied["x"] + 1e-13 * (np.arange(200) % 2))
    assert_allclose(verb(formula, near).fitted, verb(formula, tied).fitted, atol=1e-7)


def test_text_and_booleans_as_by_or_as_a_random_effect(small):
    labels = bt.gam("y ~ high + s(x, by = high) + s(g, bs = 're')", small).smooths()["term"]
    assert list(labels) == ["s(x):high[FALSE]", "s(x):high[TRUE]", "s(g)"]


@pytest.mark.parametrize(
    ("terms", "degree"),
    [("s(x)", 1), ("ns(x, 4)", 1), ("s(x, 4)", 1), ("bs(x, 5)", 3), ("poly(x, 2)", 2)],
)
def test_outside_the_range(terms, degree, small):
    with pytest.warns(bt.BattenWarning, match="outside the training range of 'x'") as caught:
        band = bt.gam(f"y ~ {terms}", small).interval({"x": np.arange(2.0, 8)})
    assert len(caught) == 1 and (np.diff(band["se"]) > 0).all()
    assert_allclose(np.diff(band["fit"], degree + 1), 0, atol=1e-6)


def test_cut_and_loess_outside_the_range(small):
    with pytest.warns(bt.BattenWarning, match="outside"):
        assert list(np.isnan(bt.lm("y ~ cut(x, 4)", small).predict({"x": [0.5, 2]}))) == [
            False,
            True,
        ]
    with pytest.warns(bt.BattenWarning, match="outside"):
        values = [
            bt.loess("y ~ x", small, surface=own).predict({"x": [1.5]})
            for own in ("interpolate", "direct")
        ]
    assert_allclose(*values)


def test_few_distinct_values(small):
    with pytest.warns(bt.BattenWarning, match="k is lowered to 4"):
        assert len(bt.gam("y ~ s(w)", small).coef) == 4
    with pytest.warns(bt.BattenWarning, match="straight line"):
        assert_allclose(bt.gam("y ~ s(w %% 2)", small).fitted, bt.lm("y ~ I(w %% 2)", small).fitted)


@pytest.mark.parametrize("skew", [lambda x: np.append(x[:-1], 1e6), lambda x: np.exp(3 * ndtri(x))])
def test_skewed_predictors_are_still_resolved(skew, small):
    data, truth = small.assign(x=skew(small["x"].to_numpy())), np.sin(2 * np.pi * small["x"])
    default, cubic = (bt.gam(f"y ~ s(x{basis})", data) for basis in ("", ", bs = 'cr'"))
    assert np.std(default.fitted - truth) <= 1.5 * np.std(cubic.fitted - truth) < 0.2
    assert 'bs = "cr"' in str(default.summary())
    assert bt.smooth_spline("y ~ x", data, df=8).statistics["edf"] == pytest.approx(8)


@pytest.mark.parametrize(
    ("verb", "formula"),
    [
        (bt.lm, "x"),
        (bt.gam, "s(x)"),
        (bt.smooth_spline, "x"),
        (bt.loess, "x"),
        (bt.backfit, "s(x, 4)"),
        (bt.rlm, "x"),
        (bt.quantreg, "x"),
    ],
)
def test_an_exact_line(verb, formula, small):
    model = verb(f"I(2 + 3 * x) ~ {formula}", small)
    assert_allclose(model.fitted, 2 + 3 * small["x"], atol=1e-8)
    assert model.statistics["converged"] and str(model.summary())


@pytest.mark.parametrize(
    ("terms", "aliased"),
    [
        ("x + s(x)", "x"),
        ("x + z + I(x + z)", "I(x + z)"),
        ("g + I(g == 'b')", 'I(g == "b")[TRUE]'),
        ("x + I(0 * x + 2)", "I(0 * x + 2)"),
    ],
)
def test_redundant_columns_are_aliased_and_named(terms, aliased, small):
    model = bt.gam(f"y ~ {terms}", small)
    assert model.tidy().set_index("term").loc[aliased].isna().all()
    assert f"Aliased with other terms, and so not estimated: {aliased!r}" in str(model.summary())
    assert_allclose(model.predict(small), model.fitted)


def test_what_the_data_leave_open_is_not_predicted(small):
    model = bt.lm("y ~ x + z", small.assign(z=2 * small["x"]))
    with pytest.warns(bt.BattenWarning, match="aliased"):
        assert list(np.isnan(model.predict({"x": [0.2, 0.2], "z": [0.4, 0.9]}))) == [False, True]


def test_more_coefficients_than_rows(small):
    few = small[::14]
    assert bt.gam("y ~ s(x) + s(z)", few).statistics["converged"]
    assert np.isfinite(bt.glmnet("y ~ poly(x, 9) + poly(z, 9)", few).fitted).all()
    with pytest.raises(bt.BattenError, match="19 unpenalised coefficients but only 15 rows"):
        bt.lm("y ~ poly(x, 9) + poly(z, 9)", few)


def test_separation(wage):
    formula = "I(wage > 250) ~ year + s(age) + education"
    with pytest.warns(bt.BattenWarning, match="always 0 where education is '1. < HS Grad'"):
        model = bt.gam(formula, wage, family="binomial")
    rest = wage[wage["education"] != "1. < HS Grad"]
    assert np.isfinite(model.predict(scale="link")).all()
    assert_allclose(model.predict(rest), bt.gam(formula, rest, family="binomial").fitted, rtol=1e-3)
    panels = [*model.plot("education").axes, *model.plot(unconditional=False).axes]
    assert all(np.ptp(ax.get_ylim()) < 12 for ax in panels)


@pytest.mark.parametrize(
    ("verb", "family"),
    [(bt.glm, "poisson"), (bt.gam, "nb"), (bt.gam, "tweedie"), (bt.backfit, "poisson")],
)
def test_a_level_whose_counts_are_all_zero(verb, family, small):
    small.loc[small["g"] == "b", "count"] = 0
    with pytest.warns(bt.BattenWarning, match="always 0 where g is 'b'"):
        model = verb("count ~ g + z", small, family=family)
    without = verb("count ~ g + z", small[small["g"] != "b"], family=family)
    assert model.coef["z"] == pytest.approx(without.coef["z"], abs=2e-3)


def test_heavy_ties_in_loess_give_group_means(small):
    with pytest.warns(bt.BattenWarning, match="too few distinct values"):
        model = bt.loess("y ~ w", small, span=0.1)
    assert_allclose(model.fitted, small.groupby("w")["y"].transform("mean"))


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: bt.gam("y ~ z", d),
        lambda d: bt.gam("y ~ 1", d),
        lambda d: bt.gamboost("y ~ x", d, mstop=0),
    ],
)
def test_a_model_with_nothing_smooth_has_every_member(fit, small, tmp_path):
    model = fit(small)
    model.report(tmp_path / "page.html")
    model.save(tmp_path / "model")
    assert_allclose(bt.load(tmp_path / "model").predict(small), model.augment()[".fitted"])
    assert model.fitted.mean() == pytest.approx(small["y"].mean())
    assert len(model.effects()) in (0, 200)


def test_counts_that_are_not_whole(small):
    with pytest.warns(bt.BattenWarning, match="quasipoisson") as caught:
        assert np.isfinite(bt.gam("exp(y) ~ s(x)", small, family="poisson").statistics["aic"])
    assert len(caught) == 1


def test_no_convergence_is_never_silent(small, monkeypatch):
    monkeypatch.setattr("batten.fitting.irls.Irls.advance", lambda *_: None)
    with pytest.warns(bt.BattenWarning, match="did not converge"):
        model = bt.glm("count ~ x", small, family="poisson")
    assert not model.glance()["converged"][0] and not model.check().ok


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("mpg ~ .", "Auto", {}, r"'name'.*identifier.*- name"),
        ("bikers ~ s(hr, bs = 'cc')", "Bikeshare", {}, r'knots=\{"hr": \[0, 24\]\}'),
        ("wage ~ region", "Wage", {}, "'region' has only one level"),
        ("wage ~ s(0 * age)", "Wage", {}, r"'0 \* age' is constant"),
        (
            "I(wage - 80) ~ age",
            "Wage",
            {"family": "poisson"},
            "cannot be negative, but row 1 has -4.9",
        ),
        ("wage ~ age", "Wage", {"family": "binomial"}, "between 0 and 1.*row 1 has 75"),
        ("maritl ~ age", "Wage", {"family": "binomial"}, "needs two levels, and 'maritl' has 5"),
        ("weathersit ~ temp", "Bikeshare", {"family": "ordinal"}, "no order of their own"),
        ("wage ~ s(agee)", "Wage", {}, "Did you mean 'age'"),
        ("wage ~ s(age)", "Wage", {"knots": {"aeg": [1]}}, "Did you mean 'age'"),
        ("wage ~ s(year, bs = 're')", "Wage", {}, r"factor\(id\)"),
        ("wage ~ factor(wage):factor(age)", "Wage", {}, "limit is 10,000 coefficients"),
    ],
)
def test_clear_refusals(formula, data, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(formula, reference_data(data), **options)


def test_users_text_stays_text(small, tmp_path):
    names = {"a": "<script>alert(1)</script>", "b": r"$\frac{$", "c": "_\x1b[31m[bold]"}
    data = small.assign(g=small["g"].map(names)).rename(columns={"x": "$x_{$"})
    model = bt.gam("y ~ g + s(`$x_{$`, by = g)", data)
    model.report(tmp_path / "page.html")
    assert "<script>" not in (tmp_path / "page.html").read_text() + model.summary()._repr_html_()
    assert "\x1b" not in str(model.summary())
