"""Properties of every family and link."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import batten as bt
from batten.families.quantile import Tuning
from batten.families.registry import FAMILIES, resolve
from batten.families.special import stirling_error, trigamma
from batten.inference.distributions import mixture_p

PAIRS = [(name, link) for name, make in FAMILIES.items() for link in make().links]


def example(name, link, n=40):
    """A family, responses, linear predictors and weights."""
    random, family = np.random.default_rng(0), resolve(name, link)
    weight = random.integers(1, 4, n).astype(float)
    if family.needs_levels:
        family = family.with_levels(tuple("abcd"), "y", "declared")
        return (
            family,
            random.integers(0, 4, n) * 1.0,
            random.normal(size=(family.predictors, n)),
            weight,
        )
    if name == "quantile":
        family = replace(family, tuning=(Tuning(0, 0.4, 0.3, 1, 0.7),))
    mu, y = random.uniform(0.2, 0.8, (2, n))
    eta = np.tile(family.inverse_link.forward(mu), (family.predictors, 1))
    return family, y, eta, weight


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_derivatives_are_those_of_the_loss(name, link):
    family, y, eta, weight = example(name, link)
    score, information = family.working(y, eta, family.mean(eta), weight)
    for k, step in enumerate(1e-6 * np.eye(len(eta))[:, :, None]):
        up, down = (family.loss(y, family.mean(e), weight) for e in (eta + step, eta - step))
        assert_allclose(score[k], (down - up) / 4e-6, rtol=1e-5, atol=1e-6)
        up, down = (
            family.working(y, e, family.mean(e), weight)[0] for e in (eta + step, eta - step)
        )
        assert_allclose(information[k], (down - up) / 2e-6, rtol=1e-4, atol=1e-5)


WITH_DISTRIBUTION = [
    "gaussian",
    "binomial",
    "poisson",
    "gamma",
    "inverse_gaussian",
    "nb(2)",
    "tweedie(1.4)",
    "beta(8)",
    "student_t(6, 0.5)",
]


@pytest.mark.parametrize("name", WITH_DISTRIBUTION)
def test_draws_follow_the_variance_and_the_distribution(name):
    family, n = resolve(name), 40_000
    mu, scale = np.full(n, 0.6), 1.0 if family.scale_known else 0.7
    weight = np.full(n, 5.0 if family.takes_trials else 1.0)
    y = family.draw(np.random.default_rng(0), mu, weight, scale)
    assert y.mean() == pytest.approx(0.6, abs=0.015)
    assert y.var() == pytest.approx(np.mean(scale * family.variance(mu) / weight), rel=0.06)
    for point in (0.0, 0.4, 1.0):
        assert family.cdf(np.array([point]), mu[:1], weight[:1], scale)[0] == pytest.approx(
            (y <= point).mean(), abs=0.01
        )


@pytest.mark.parametrize(
    ("name", "y", "density"),
    [
        ("gaussian", 1.3, stats.norm(2, 0.7**0.5).logpdf),
        ("poisson", 3.0, stats.poisson(2).logpmf),
        ("gamma", 1.3, stats.gamma(1 / 0.7, scale=1.4).logpdf),
        ("inverse_gaussian", 1.3, stats.invgauss(1.4, scale=1 / 0.7).logpdf),
        ("nb(4)", 30.0, stats.nbinom(4, 4 / 6).logpmf),
        ("student_t(5, 3)", 1.3, stats.t(5, 2, 3).logpdf),
    ],
)
def test_log_likelihood_is_scipys(name, y, density):
    family, one = resolve(name), np.ones(1)
    scale = 1.0 if family.scale_known else 0.7
    ours = family.log_constant(y * one, one, scale) - family.loss(y * one, 2 * one, one)[0] / (
        2 * scale
    )
    assert ours == pytest.approx(density(y), abs=1e-9)


@pytest.mark.parametrize("p", [1.1, 1.5, 1.9])
def test_tweedie_density_integrates_to_its_distribution(p):
    family, one = bt.families.tweedie(p), np.ones(1)

    def density(y):
        return np.exp(
            family.log_constant(y * one, one, 0.8) - family.loss(y * one, 2 * one, one)[0] / 1.6
        )

    expected = np.diff(family.cdf(np.array([0.5, 4.0]), 2 * one, one, 0.8))[0]
    assert integrate.quad(density, 0.5, 4, epsabs=1e-6)[0] == pytest.approx(expected, abs=1e-5)


def test_special_functions():
    from scipy.special import gammaln, polygamma

    x = np.geomspace(1e-3, 1e3, 50)
    assert_allclose(trigamma(x), polygamma(1, x), rtol=1e-9)
    stirling = (x + 0.5) * np.log(x) - x + np.log(2 * np.pi) / 2
    assert_allclose(stirling_error(x), gammaln(x + 1) - stirling, atol=1e-11)


@pytest.mark.parametrize("rank", [1, 3, 40, 900])
@pytest.mark.parametrize("df", [2, 30, 1e6, np.inf])
@pytest.mark.parametrize("tail", [0.99, 0.5, 1e-3, 1e-12])
def test_mixture_of_equal_chi_squares_is_f(rank, df, tail):
    law = stats.chi2(rank) if np.isinf(df) else stats.f(rank, df, scale=rank)
    statistic = law.isf(tail)
    assert mixture_p(statistic, np.ones(rank), df) == pytest.approx(law.sf(statistic), rel=1e-3)


def test_names():
    assert resolve("Gamma", "log").name == "gamma"
    assert resolve("binomial(link = 'probit')").link == "probit"
    assert resolve("quantile(c(0.9, 0.1))").taus == (0.1, 0.9)
    with pytest.raises(bt.BattenError, match="Did you mean 'binomial'"):
        resolve("binomal")
    with pytest.raises(bt.BattenError, match="link for poisson"):
        resolve("poisson", "logit")


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("nb(theta=3)", bt.families.negative_binomial(3)),
        (" nb ( '3', link = sqrt, ) ", resolve(bt.families.negative_binomial(3), "sqrt")),
        ("tw(p = +15e-1)", bt.families.tweedie(1.5)),
        ("scat(c(5, 2))", bt.families.student_t(5, 2)),
        ("student_t(sigma = .5)", bt.families.student_t(sigma=0.5)),
        ("quantile(0.1, 0.9)", bt.families.quantile([0.1, 0.9])),
        ("quantile(tau = c(0.1, 0.9))", bt.families.quantile([0.1, 0.9])),
        ("Gamma()", resolve("gamma")),
        ("inverse.gaussian(link = 1/mu^2)", resolve("inverse_gaussian")),
        ('stats::binomial(link="cloglog")', resolve("binomial", "cloglog")),
    ],
)
def test_text_is_read_as_a_call(text, family):
    assert resolve(text) == family


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("poisson(2)", "it has no parameter"),
        ("nb(size=3)", "size"),
        ("nb(-1)", "above 0"),
        ("nb(exp(1))", "exp"),
        ("nb(3) + 1", "write it as a call"),
        ("nb(3", "write it as a call"),
        ("nbb(3)", "Unknown family 'nbb'"),
    ],
)
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(bt.BattenError, match=f"Cannot read the family.*{cause}"):
        resolve(text)
