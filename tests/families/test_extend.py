"""Distributions and families that a user adds."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import user_distributions as users
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import batten as bt
from batten.extend import COUNTS, Distribution, Parameter, register
from batten.families.negative_binomial import NegativeBinomial
from batten.families.poisson import Poisson
from batten.families.registry import REGISTERED, resolve


@pytest.fixture(autouse=True)
def registered():
    before = REGISTERED.copy()
    for cls in users.ALL:
        register(cls)
    yield
    REGISTERED.clear()
    REGISTERED.update(before)


def truth(name, x, z):
    curve, scale = np.sin(6 * x), np.exp(z - 1)
    return {
        "my_gumbel": (curve, scale),
        "my_normal": (curve, scale),
        "my_poisson": (np.exp(curve + 1),),
        "my_log_logistic": (np.exp(curve), 2 / scale),
        "my_extreme_value": (curve, scale, np.full(len(x), 0.15)),
        "gamma": (np.exp(curve), scale / 2),
        "negative_binomial": (np.exp(curve + 2), 1 / scale),
    }[name]


def simulated(name, n=500, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.random((2, n))
    y = resolve(name).distribution.draw(random, *truth(name, x, z))
    return pd.DataFrame({"x": x, "z": z, "y": y, "w": random.integers(1, 4, n)})


def formulas(name):
    return "y ~ s(x)" if name == "my_poisson" else ["y ~ s(x)", "~ z"]


NAMES = [cls.name for cls in users.ALL]


@pytest.mark.parametrize(
    ("verb", "formula", "name", "built_in", "weights"),
    [
        (bt.gam, ["y ~ s(x)", "~ z"], "my_normal", "gaussian_ls", None),
        (bt.glm, "y ~ ns(x, 4)", "my_normal", "gaussian_ls", None),
        (bt.gam, "y ~ s(x) + z", "my_poisson", "poisson", "w"),
        (bt.glm, "y ~ ns(x, 4) + offset(z)", "my_poisson", "poisson", None),
    ],
)
def test_a_users_distribution_gives_the_built_in_fit(verb, formula, name, built_in, weights):
    data = simulated(name)
    ours, known = (verb(formula, data, family=f, weights=weights) for f in (name, built_in))
    assert_allclose(ours.coef, known.coef, rtol=1e-6, atol=1e-6)
    products = np.sqrt(np.outer(np.diag(known.vcov), np.diag(known.vcov)))
    assert_allclose(ours.vcov / products, known.vcov / products, atol=1e-4)
    assert_allclose(ours.glance().astype(float), known.glance().astype(float), rtol=1e-6)
    assert_allclose(ours.interval(), known.interval(), atol=1e-5)
    for kind in ("quantile", "deviance", "working"):
        assert_allclose(ours.residuals(kind), known.residuals(kind), rtol=0.005, atol=1e-4)
    assert_allclose(ours.augment()[".hat"], known.augment()[".hat"], rtol=0.05)
    ends = [fit.interval(kind="prediction")[["lower", "upper"]] for fit in (ours, known)]
    assert np.mean(abs(ends[0] - ends[1]).to_numpy()) < 0.01


@pytest.mark.parametrize("name", NAMES)
def test_the_truth_is_recovered(name):
    data = simulated(name, 1500)
    new = simulated(name, 3000, seed=1).query("0.01 < x < 0.99").reset_index()
    fit = bt.gam(formulas(name), data, family=name)
    assert fit.convergence.converged
    assert "Needs attention" not in str(fit.check())
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    band = fit.interval(new, kind="prediction", level=0.8)
    assert (new.y < band.lower).mean() < 0.12 and (new.y > band.upper).mean() < 0.12
    assert (new.y <= band.lower).mean() > 0.08 and (new.y >= band.upper).mean() > 0.08
    assert stats.ks_2samp(fit.simulate(new)[:, 0], new.y).pvalue > 0.01
    whole, first = fit.interval(new[:50], kind="simultaneous"), truth(name, new.x, new.z)[0][:50]
    assert ((whole.lower < first) & (first < whole.upper)).all()


def test_bands_cover_the_truth():
    covered = []
    for seed in range(25):
        data = simulated("my_gumbel", 300, seed)
        fit = bt.gam(["y ~ s(x)", "~ s(z)"], data, family="my_gumbel")
        curve, scale = fit.interval(), fit.effects("z", scale="response")
        true_curve, true_scale = np.sin(6 * data.x), np.exp(scale.x - 1)
        covered.append(
            [
                ((curve.lower < true_curve) & (true_curve < curve.upper)).mean(),
                ((scale.lower < true_scale) & (true_scale < scale.upper)).mean(),
            ]
        )
    assert_allclose(np.mean(covered, axis=0), 0.96, atol=0.03)


def test_constant_parameters_are_those_of_maximum_likelihood():
    data = simulated("my_gumbel")
    location, log_scale = bt.glm("y ~ 1", data, family="my_gumbel").coef
    assert_allclose([location, np.exp(log_scale)], stats.gumbel_r.fit(data.y), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    data = simulated("my_gumbel")
    plain, scaled = (
        bt.gam(formulas("my_gumbel"), data.assign(y=times * (data.y + 100)), family="my_gumbel")
        for times in (1, unit)
    )
    assert_allclose(scaled.interval() / unit, plain.interval(), rtol=1e-4)


def test_effects_use_each_parameters_link():
    class Skewed(users.Gumbel):
        name = "skewed"
        parameters = (users.Gumbel.parameters[0], Parameter("scale", "sqrt", lambda mean, sd: sd))

    register(Skewed)
    fit = bt.glm(["y ~ ns(x, 5)", "~ z"], simulated("my_gumbel", 2000), family="skewed")
    effect = fit.effects("z", scale="response")
    root = fit.coef["scale: (Intercept)"] + fit.coef["scale: z"] * effect.x
    assert_allclose(effect.fit, root**2)
    drawn = fit.plot("z", scale="response").axes[0].lines[0]
    assert_allclose(drawn.get_ydata(), effect.fit)


@pytest.mark.parametrize("name", ["gamma", "negative_binomial"])
def test_a_built_in_distribution_takes_a_formula_for_each_parameter(name, tmp_path):
    data = simulated(name, 2000)
    fit = bt.gam(["y ~ s(x)", "~ z"], data, family=name, link="log")
    slope = fit.tidy().iloc[-1]
    assert abs(abs(slope.estimate) - 1) < 3 * slope.std_error < 0.6
    fit.save(tmp_path / "model")
    assert_array_equal(bt.load(tmp_path / "model").predict(data, "link"), fit.predict(data, "link"))


def test_a_constant_theta_is_the_same_by_either_route():
    data = simulated("negative_binomial")
    shared, listed = (bt.glm(f, data, family="nb") for f in ("y ~ x", ["y ~ x", "~ 1"]))
    assert_allclose(listed.coef, [*shared.coef, np.log(shared.glance().theta[0])], atol=1e-5)
    assert listed.glance().aic[0] == pytest.approx(shared.glance().aic[0])


@pytest.mark.parametrize("family", ["my_normal", "gaussian_ls", "gaussian"])
def test_fits_are_compared_by_their_likelihoods(family):
    data = simulated("my_normal")
    small, large = (bt.glm(["y ~ ns(x, 4)", f], data, family=family) for f in ("~ 1", "~ z"))
    gain = 2 * (large.glance().loglik[0] - small.glance().loglik[0])
    assert bt.anova(small, large).deviance_change[1] == pytest.approx(gain)
    assert bt.anova(large).statistic.iloc[-1] == pytest.approx(large.tidy().statistic.iloc[-1] ** 2)


def test_cross_validation_scores_the_likelihood_in_any_process():
    data = simulated("my_gumbel")
    flow = bt.Workflow(bt.glm, ["y ~ ns(x, 4)", "~ {scale}"], family="my_gumbel")
    here, elsewhere = (flow.tune(data, {"scale": ["1", "z"]}, jobs=jobs) for jobs in (1, 2))
    assert here.best() == {"scale": "z"}
    pd.testing.assert_frame_equal(here.table, elsewhere.table)


def test_a_stream_gives_the_same_fit(tmp_path, monkeypatch):
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0")
    monkeypatch.setattr("batten.data.files.parquet.PIECE_ROWS", 200)
    data = simulated("my_log_logistic", 1200)
    for part in range(3):
        data[400 * part : 400 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    held, streamed = (
        bt.gam(formulas("my_log_logistic"), rows, family="my_log_logistic")
        for rows in (data, tmp_path)
    )
    assert_allclose(streamed.interval(data), held.interval(data), rtol=1e-5)
    assert_allclose(streamed.glance().astype(float), held.glance().astype(float), rtol=1e-5)


@pytest.mark.parametrize("name", ["my_poisson", "my_log_logistic"])
def test_it_pickles_saves_and_loads(name, tmp_path):
    data = simulated(name)
    fit = bt.gam(formulas(name), data, family=name, link="sqrt")
    fit.save(tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(fit)), bt.load(tmp_path / "model")):
        assert_allclose(copy.interval(data, "prediction"), fit.interval(data, "prediction"))
        assert str(copy.summary()) == str(fit.summary())


def test_a_file_needs_its_distribution_as_it_was(tmp_path):
    bt.glm("y ~ x", simulated("my_gumbel"), family="my_gumbel").save(tmp_path / "model")
    del REGISTERED["my_gumbel"]
    with pytest.raises(bt.BattenError, match="^The model needs the family 'my_gumbel', which is"):
        bt.load(tmp_path / "model")

    @register
    class Changed(users.Gumbel):
        parameters = (users.Gumbel.parameters[0], Parameter("scale", "sqrt", 1.0))

    with pytest.raises(bt.BattenError, match="not registered with the parameters and links"):
        bt.load(tmp_path / "model")


def test_a_subclass_of_a_built_in_keeps_its_checks():
    @register
    class Counts(Poisson):
        name = "counts"

    data = simulated("negative_binomial")
    assert "overdispersed" in str(bt.gam("y ~ s(x)", data, family="counts").check())
    with pytest.raises(bt.BattenError, match="counts family the response 'y' cannot be negative"):
        bt.glm("y ~ x", data.assign(y=data.y - 1), family="counts")


def test_a_subclass_of_a_built_in_is_saved_once_registered(tmp_path):
    class Clumped(NegativeBinomial):
        name = "clumped"

    data = simulated("negative_binomial")
    fit = bt.glm("y ~ x", data, family=Clumped())
    with pytest.raises(bt.BattenError, match="cannot be saved.*batten.extend.register"):
        fit.save(tmp_path / "model")
    register(Clumped)
    fit.save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    assert type(loaded.family) is Clumped
    assert loaded.family.size == pytest.approx(bt.glm("y ~ x", data, family="nb").family.size)
    del REGISTERED["clumped"]
    with pytest.raises(bt.BattenError, match="needs the family 'clumped'"):
        bt.load(tmp_path / "model")


def test_a_subclass_with_a_field_that_no_record_holds_is_not_saved(tmp_path):
    @register
    @dataclass(frozen=True)
    class Shifted(Poisson):
        shift: float = 0.0
        name = "shifted"

    with pytest.raises(bt.BattenError, match="A Shifted cannot be saved"):
        bt.glm("y ~ x", simulated("my_poisson"), family="shifted").save(tmp_path / "model")


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (type("Bare", (Distribution,), {}), "Bare lacks name, parameters, cdf, draw, log_density"),
        (type("Taken", (users.Gumbel,), {"name": "gamma"}), "'gamma' is a built-in family"),
        (type("Nameless", (Poisson,), {}), "'poisson' is a built-in family"),
        (type("Spaced", (users.Gumbel,), {"name": "a (b)"}), "letters, digits"),
        (type("Loose", (users.Gumbel,), {"parameters": ("a", "b")}), "a tuple of Parameter"),
        (users.Gumbel(), "takes a subclass of .*Distribution"),
    ],
)
def test_an_unsound_class_is_refused(cls, message):
    with pytest.raises(bt.BattenError, match=message):
        register(cls)


def test_bad_input_names_its_cause():
    data = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1, 2.5, 0, 3]})
    with pytest.raises(bt.BattenError, match="must be a whole number, but row 2 has 2.5"):
        bt.glm("y ~ x", data, family="my_poisson")
    with pytest.raises(bt.BattenError, match="must be above zero.*but row 3 has 0"):
        bt.glm("y ~ x", data, family="my_log_logistic")
    with pytest.raises(bt.BattenError, match="2 linear predictors, not 3"):
        bt.glm(["y ~ x", "~ 1", "~ 1"], data, family="my_gumbel")
    with pytest.raises(bt.BattenError, match="GCV is not defined"):
        bt.gam(["y ~ x", "~ 1"], data, family="gaussian", method="GCV")
    with pytest.raises(bt.BattenError, match="Did you mean 'log'"):
        Parameter("scale", "logg", 1.0)


def test_large_counts_give_the_built_in_fit():
    data = simulated("my_poisson", 300)
    data["y"] = np.random.default_rng(0).poisson(1e5 * np.exp(np.sin(6 * data.x)))
    ours, known = (bt.gam("y ~ s(x)", data, family=name) for name in ("my_poisson", "poisson"))
    assert_allclose(ours.interval(), known.interval(), rtol=1e-4)
    assert ours.glance().null_deviance[0] == pytest.approx(known.glance().null_deviance[0])


@pytest.mark.parametrize("noise", [1e-2, 1e-5])
def test_a_strong_signal_gives_the_built_in_fit(noise):
    data = simulated("my_normal", 300)
    data["y"] = data.x + noise * np.random.default_rng(0).normal(0, np.exp(data.z))
    ours, known = (
        bt.gam(["y ~ s(x)", "~ z"], data, family=f) for f in ("my_normal", "gaussian_ls")
    )
    assert len(ours.coef) == len(known.coef)
    assert_allclose(ours.predict(), known.predict(), atol=noise / 100)


class ZeroInflated(Distribution):
    name = "my_zero_inflated"
    support = COUNTS
    parameters = (
        Parameter("rate", "log", lambda mean, sd: mean + 1),
        Parameter("zero", "logit", 0.5),
    )

    def log_density(self, y, rate, zero):
        counted = np.log1p(-zero) + stats.poisson.logpmf(y, rate)
        return np.where(y == 0, np.logaddexp(np.log(zero), counted), counted)

    def cdf(self, y, rate, zero):
        return zero + (1 - zero) * stats.poisson.cdf(y, rate)

    def draw(self, random, rate, zero):
        return random.poisson(rate) * (random.random(rate.shape) > zero)


@pytest.mark.parametrize(("rate", "zero"), [(3, 0.3), (100, 0.7), (1e4, 0.9)])
def test_leverages_add_up_beside_a_point_mass(rate, zero):
    register(ZeroInflated)
    random = np.random.default_rng(0)
    x = random.random(600)
    y = ZeroInflated().draw(random, rate * np.exp(x), zero)
    fit = bt.glm("y ~ poly(x, 2)", {"x": x, "y": y}, family="my_zero_inflated")
    assert fit.augment()[".hat"].sum() == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"support": (0, 1)}, "must be a Support"),
        ({"log_density": lambda self, y, rate, zero: 0.0}, "a value for each row"),
        ({"cdf": lambda self, y, rate, zero: stats.poisson.sf(y, rate)}, "cdf must rise"),
        ({"derivatives": lambda self, y, rate, zero: (y, y)}, "gradient and a"),
    ],
)
def test_a_mistake_that_shows_at_the_start_is_named(members, message):
    with pytest.raises(bt.BattenError, match=message):
        register(type("Faulty", (ZeroInflated,), members))


def test_families_are_not_compared_by_rules_that_differ():
    flow, data = bt.Workflow(bt.glm, "y ~ x"), simulated("my_poisson")
    with pytest.raises(bt.BattenError, match="a deviance of its own"):
        flow.tune(data, {"family": ["poisson", "nb"]}, metric="deviance")
    with pytest.raises(bt.BattenError, match="need not be the mean"):
        flow.tuned({"family": ["poisson", "my_poisson"]})
    assert len(flow.tune(data, {"family": ["poisson", "nb"]}, folds=3).table) == 2
