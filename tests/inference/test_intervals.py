"""What intervals, effects, slopes and diagnostics include."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from responses import draw
from samples import fitted
from scipy import stats
from scipy.special import expit
from trials import covered

import batten as bt

pytestmark = pytest.mark.filterwarnings("ignore:.*has not seen")


def groups(count=100, each=10, seed=0):
    random, member = np.random.default_rng(seed), np.arange(count).repeat(each)
    level, slope = random.normal(size=(2, count))[:, member]
    x, noise = random.uniform(-1, 1, len(member)), random.normal(size=len(member))
    data = pd.DataFrame({"id": [f"g{i}" for i in member], "x": x, "z": random.random(len(x))})
    return data.assign(y=3 * level + 2 * slope * x + noise, count=random.poisson(np.exp(3 + level)))


MIXED = "y ~ z + s(id, bs = 're') + s(id, x, bs = 're')"


@pytest.mark.parametrize("count", [20, 100])
def test_a_new_or_excluded_group_adds_its_variance(count):
    data = groups(count)
    model, new = bt.gam(MIXED, data), pd.DataFrame({"id": "new", "x": [0.0, 2.0], "z": 0.5})
    scale, (level, slope) = model.statistics["scale"], model.statistics["scale"] / model.sp
    expected = model.interval(new)["se"] ** 2 + scale + level + slope * new["x"] ** 2
    assert_allclose(model.interval(new, kind="prediction")["se"] ** 2, expected)
    both = ["s(id)", "s(id,x)"]
    excluded = model.interval(new.drop(columns="id"), kind="prediction", exclude=both)
    assert_allclose(excluded["se"] ** 2, expected)
    known = data[:3]
    assert_allclose(
        model.interval(known, kind="prediction")["se"] ** 2,
        model.interval(known)["se"] ** 2 + scale,
    )


def test_simulated_rows_of_one_new_group_share_its_effect():
    model = bt.gam("y ~ s(id, bs = 're')", data := groups())
    scale = model.statistics["scale"]
    between = scale / model.sp.iloc[0]
    expected = between * np.array(
        [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0] * 4]
    ) + scale * np.eye(4)
    draws = model.simulate({"id": ["new", "new", "newer", "g1"]}, draws=4000)
    assert_allclose(np.cov(draws), expected, atol=0.07 * between)
    again = model.simulate(draws=400, exclude="s(id)")[[0, 1, 10]]
    assert_allclose(np.cov(again), expected[:3, :3], atol=0.2 * between)
    assert covered(model.interval(data, kind="prediction", exclude="s(id)"), data["y"]) > 0.92


def test_counts_of_new_groups_are_covered():
    model = bt.gam("count ~ s(id, bs = 're')", groups(300), family="poisson")
    band = model.interval({"id": ["new"]}, kind="prediction", level=0.8).iloc[0]
    draws = model.simulate({"id": ["new"]}, draws=4000)[0]
    assert_allclose([band["lower"], band["upper"]], np.quantile(draws, [0.1, 0.9]), rtol=0.15)


@pytest.mark.parametrize(
    ("verb", "terms"),
    [(bt.gam, "s(x)"), (bt.glm, "ns(x, 3)"), (bt.backfit, "s(x, 4)"), (bt.gam, "s(g, bs = 're')")],
)
def test_the_response_scale_effect_of_the_only_term_is_the_mean(verb, terms, small):
    small["g"] = np.array(list("abcdefgh"))[(8 * small["x"]).astype(int)]
    model = verb(f"count ~ {terms}", small, family="poisson")
    effect = model.effects(scale="response", points=9)
    band = model.interval({"x": effect["x"], "g": effect["level"]})
    assert_allclose(effect[list(band)], band, rtol=1e-7)


def test_an_effect_holds_the_other_terms_at_their_plain_means(small):
    model = bt.gam("count ~ s(z) + x", small, family="poisson")
    effect = model.effects("z", scale="response", points=5)
    band = model.interval({"z": effect["x"], "x": [small["x"].mean()] * 5})
    assert_allclose(effect[list(band)], band, rtol=1e-7)


def test_ordinal_probabilities_allow_for_the_cut_points(small):
    """With no predictor they are shares, whose errors are binomial."""
    band = bt.glm("grade ~ 1", small, family="ordinal").interval(small[:1])
    assert_allclose(band["se"], np.sqrt(band["fit"] * (1 - band["fit"]) / len(small)), rtol=1e-4)


@pytest.mark.parametrize("count", [5, 120])
@pytest.mark.parametrize("term", ["s(x, id, bs = 'fs', k = 4)", "x + s(id, x, bs = 're')"])
def test_each_group_has_its_own_slope(term, count):
    model = bt.gam(f"y ~ {term} + z", groups(count))
    slope = model.derivative("x", points=11, unconditional=False)
    assert slope["level"].nunique() == count
    slope = slope[slope["x"].abs() < 0.9]
    up, down = (
        model.model_matrix({"x": slope["x"] + h, "id": slope["level"], "z": 0 * slope["x"]})
        for h in (1e-5, -1e-5)
    )
    rows = (up - down).to_numpy() / 2e-5
    assert_allclose(slope["fit"], rows @ model.coef, atol=1e-5)
    assert_allclose(slope["se"] ** 2, (rows @ model.vcov.to_numpy() * rows).sum(axis=1), rtol=1e-4)


def test_the_populations_slope():
    model = bt.gam("y ~ x + s(id, x, bs = 're')", groups())
    assert_allclose(model.derivative("x", exclude="s(id,x)")["fit"], model.coef["x"], rtol=1e-6)


def test_the_slope_of_the_mean(small):
    model = bt.gam("high ~ s(x) + z", small, family="binomial")
    slope = model.derivative("x", scale="response", points=7, unconditional=False)[1:-1]
    ends = [{"x": slope["x"] + h, "z": [small["z"].mean()] * 5} for h in (1e-5, -1e-5)]
    up, down = map(model.predict, ends)
    assert_allclose(slope["fit"], (up - down) / 2e-5, atol=1e-6)
    up, down = (
        model.model_matrix(new).to_numpy() * (p * (1 - p))[:, None]
        for new, p in zip(ends, (up, down), strict=True)
    )
    rows = (up - down) / 2e-5
    assert_allclose(slope["se"] ** 2, (rows @ model.vcov.to_numpy() * rows).sum(axis=1), rtol=1e-4)


def test_every_output_has_its_slope():
    assert list(fitted("quantiles").derivative("x", points=2)["term"]) == [
        *["0.2: x"] * 2,
        *["0.8: x"] * 2,
    ]


def test_every_band_is_unconditional_unless_told(small, tmp_path):
    model = bt.gam("y ~ g + s(z, by = g) + s(x)", small)

    def written(**options):
        model.write_predictions(small, tmp_path / "out.csv", interval="confidence", **options)
        return pd.read_csv(tmp_path / "out.csv")[".se"]

    for errors in (
        lambda **options: model.interval(**options)["se"],
        lambda **options: model.augment(**options)[".se"],
        lambda **options: model.effects(**options)["se"],
        lambda **options: model.derivative("z", **options)["se"],
        lambda **options: model.difference("z", "g", "a", "b", **options)["se"],
        lambda **options: model.posterior_predict(small, **options).std(axis=1),
        written,
    ):
        assert errors().mean() > 1.05 * errors(unconditional=False).mean()
    assert_allclose(written(), model.interval()["se"])
    assert (model.tidy(unconditional=True)["std_error"] > model.tidy()["std_error"]).all()


def test_a_simultaneous_band_for_a_line_is_working_and_hotellings(small):
    with pytest.warns(bt.BattenWarning, match="outside"):
        far = {"x": 0.5 + 0.29 * np.tan(np.linspace(-1.56, 1.56, 200))}
        band = bt.lm("y ~ ns(x, 1)", small[::10]).interval(far, kind="simultaneous")
    multiplier = (band["upper"] - band["fit"]) / band["se"]
    assert_allclose(multiplier, np.sqrt(2 * stats.f.ppf(0.95, 2, 18)), rtol=0.02)


@pytest.mark.parametrize(
    "family",
    ["binomial", "poisson", "negative_binomial", "tweedie", "gamma", "beta", "ordinal"]
    + ["quasipoisson", "student_t"],
)
def test_quantile_residuals_of_a_right_model_are_gaussian(family):
    random = np.random.default_rng(1)
    x = random.random(2000)
    mean = expit(2 * x - 1) if family in ("binomial", "beta") else np.exp(2 * x - 1)
    y = draw(family.replace("quasipoisson", "poisson"), mean, np.ones(2000), random)
    link = "log" if family in ("gamma", "student_t") else None
    model = bt.gam("y ~ s(x)", {"x": x, "y": y}, family=family, link=link)
    residuals, table = model.residuals("quantile"), model.diagnostics()
    assert stats.kstest(residuals, "norm").statistic < 0.025
    assert_allclose(table["residual"], residuals)
    assert_allclose(model.residuals("quantile"), residuals)
    assert table["standardised"].between(table["lower"], table["upper"]).mean() > 0.995


def test_the_envelope_holds_right_models_and_not_wrong_ones():
    def is_inside(noise):
        table = bt.lm("y ~ x", {"x": np.arange(len(noise)), "y": noise}).diagnostics()
        return table["standardised"].between(table["lower"], table["upper"]).all()

    random = np.random.default_rng(0)
    assert np.mean([is_inside(random.normal(size=200)) for _ in range(100)]) >= 0.95
    assert np.mean([is_inside(random.gamma(3, size=200)) for _ in range(30)]) < 0.3


def test_a_quasi_proportion_has_no_quantile_residuals(simulated):
    model = bt.glm("share ~ x1", simulated, family="quasibinomial")
    assert model.diagnostics()["lower"].isna().all()
    with pytest.raises(bt.BattenError, match="need a distribution"):
        model.residuals("quantile")


def test_partial_residuals_are_the_effect_plus_the_working_residuals(small):
    model = bt.gam("count ~ s(x) + z", small, family="poisson")
    effect = model.predict(scale="link") - model.predict(scale="link", exclude="s(x)")
    axes = model.plot("x", residuals=True, rug=False).axes[0]
    drawn = [line.get_ydata() for line in axes.lines] + [
        c.get_offsets()[:, 1] for c in axes.collections
    ]
    expected = effect + model.residuals("working")
    assert any(len(y) == len(expected) and np.allclose(y, expected) for y in drawn)


def test_a_line_against_a_smooth():
    rejected = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        x = random.random(200)
        data = {"x": x, "y": 2 * x + random.normal(size=200) / 2}
        rejected.append(
            bt.anova(bt.lm("y ~ x", data), bt.gam("y ~ s(x)", data))["p_value"][1] < 0.05
        )
    assert np.mean(rejected) <= 0.08
    data["y"] += np.sin(6 * x)
    assert bt.anova(bt.lm("y ~ x", data), bt.gam("y ~ s(x)", data))["p_value"][1] < 1e-6


def test_a_far_tweedie_interval_is_found(simulated):
    model = bt.glm("claims ~ x1", simulated, family="tweedie")
    band = model.interval({"x1": [-40.0, 20, 40, 80]}, kind="prediction")
    assert (band["lower"] <= band["fit"]).all() and (band["fit"][1:] <= band["upper"][1:]).all()


def test_a_weight_divides_a_changing_variance(small):
    model = bt.gam(["y ~ s(x)", "~ z"], small, family="gaussian_ls", weights="w")
    noise = model.interval(small, kind="prediction")["se"] ** 2 - model.interval(small)["se"] ** 2
    assert_allclose(noise, model.spread(small)["fit"] ** 2 / small["w"])


def test_a_basis_that_is_used_to_the_full_gets_a_wider_band():
    """With this many rows the smoothing parameter no longer matters, and only the basis does."""
    random = np.random.default_rng(0)
    x = random.random(20_000)
    model = bt.gam(
        "y ~ s(x, k = 10)", {"x": x, "y": np.sin(9 * x) + random.normal(size=len(x)) / 5}
    )
    default, plain = (model.interval(unconditional=own)["se"] ** 2 for own in (True, False))
    assert default.mean() / plain.mean() == pytest.approx(13 / 10, abs=0.03)


def test_the_simultaneous_bands_of_several_outputs_share_their_level(small):
    def multiplier(taus, level):
        model = bt.gam("y ~ x", small, family=bt.families.quantile(taus))
        band = model.interval(small, kind="simultaneous", level=level)
        return ((band["upper"] - band["fit"]) / band["se"]).max()

    assert multiplier([0.2, 0.8], 0.9) == pytest.approx(multiplier([0.2], 0.95), rel=0.02)


def test_a_null_factor_smooth_is_seldom_significant():
    p = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        data = {"x": random.random(60), "g": list("ab") * 30, "y": random.normal(size=60)}
        p.append(bt.gam("y ~ s(x, g, bs = 'fs', k = 5)", data).smooths()["p_value"][0])
    assert 0.03 < np.mean(np.less(p, 0.1)) < 0.14


def test_tweedie_fits_are_compared_by_their_likelihoods(simulated):
    fits = [bt.glm(f"claims ~ {terms}", simulated, family="tweedie") for terms in ("x1", "x1 + x0")]
    gain = 2 * (fits[1].statistics["loglik"] - fits[0].statistics["loglik"])
    assert bt.anova(*fits)["statistic"][1] == pytest.approx(gain)


def test_each_estimated_variance_counts_as_a_chance(small):
    model = bt.gam("y ~ s(z, g, bs = 'fs', k = 5) + s(x)", small)
    given = bt.gam(model.formula, small, sp=model.sp).smooths()["p_value"][0]
    assert model.smooths()["p_value"][0] == pytest.approx(1 - (1 - given) ** 3)
    assert given < 0.9


@pytest.mark.parametrize("shape", [0.03, 0.1, 2])
def test_a_prediction_interval_reaches_far_into_a_skewed_tail(shape):
    data = pd.DataFrame({"y": np.random.default_rng(0).gamma(shape, size=20_000)})
    model = bt.glm("y ~ 1", data, family="gamma", link="log")
    band, scale = model.interval(data[:1], kind="prediction"), model.statistics["scale"]
    ends = band[["lower", "upper"]].to_numpy()[0]
    shares = stats.gamma.cdf(ends, 1 / scale, scale=band["fit"][0] * scale)
    assert_allclose(shares, [0.025, 0.975], atol=5e-4)


def test_a_random_effect_has_a_simultaneous_band():
    model = bt.gam("y ~ x + s(id, bs = 're')", groups())
    whole, each = (model.effects("s(id)", kind=kind) for kind in ("simultaneous", "confidence"))
    assert_allclose(whole["se"], each["se"], rtol=0.02)
    multiplier = (whole["upper"] - whole["fit"]) / whole["se"]
    assert_allclose(multiplier, stats.norm.isf(0.025 / 100), rtol=0.03)  # nearly independent
