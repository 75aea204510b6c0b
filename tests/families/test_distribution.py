"""What a distribution gets by default, against exact values."""

import numpy as np
import pytest
import user_distributions as users
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from batten.families.distributional import DistributionFamily, family_of
from batten.families.links import LINKS
from batten.families.registry import resolve

ONES = np.ones(200)


@pytest.fixture(autouse=True)
def as_in_a_verb():
    with np.errstate(all="ignore"):
        yield


def normal_rows(unit=1.0):
    random = np.random.default_rng(0)
    eta = np.array([unit * random.normal(50, 1, 200), np.log(unit) + random.normal(0, 2, 200)])
    return random.normal(eta[0], np.exp(eta[1])), eta


@pytest.mark.parametrize("unit", [1e-20, 1.0, 1e20])
def test_differences_give_the_exact_derivatives(unit):
    y, eta = normal_rows(unit)
    exact, family = resolve("gaussian_ls"), family_of(users.Normal)
    mu = exact.mean(eta)
    units = np.array([mu[1], ONES])
    for expected, tolerance in ((False, 1e-6), (True, 0.01)):
        ours, known = (f.working(y, eta, mu, ONES, expected) for f in (family, exact))
        assert_allclose(ours[0] * units, known[0] * units, atol=1e-5)
        squares = units * units[:, None]
        assert_allclose(ours[1] * squares, known[1] * squares, atol=tolerance)


def test_the_information_is_smooth_enough_to_difference():
    """In log(sd), the derivative of 2 r^2 / sd^2 is minus twice itself."""
    y, eta = normal_rows()
    family, step = family_of(users.Normal), np.array([[0], [1e-5]])
    up, at, down = (
        family.working(y, e, family.mean(e), ONES)[1][1, 1] for e in (eta + step, eta, eta - step)
    )
    assert_allclose((up - down) / 2e-5, -2 * at, atol=1e-4, rtol=1e-4)


def test_written_derivatives_take_the_place_of_differences():
    class Quick(users.Normal):
        def derivatives(self, y, mean, sd):
            z = (y - mean) / sd
            hessian = np.array([[-np.ones(len(y)), -2 * z], [-2 * z, 1 - 3 * z * z]]) / sd**2
            return np.array([z, z * z - 1]) / sd, hessian

    y, eta = normal_rows()
    exact = resolve("gaussian_ls")
    ours, known = (f.working(y, eta, exact.mean(eta), ONES) for f in (family_of(Quick), exact))
    assert_allclose(ours[0], known[0], rtol=1e-12, atol=1e-14)
    assert_allclose(ours[1], known[1], rtol=1e-12, atol=1e-14)


def test_the_information_for_scoring_is_positive():
    y, eta = normal_rows()
    family = family_of(users.Gumbel)
    assert np.linalg.eigvalsh(family.scoring(y, eta, family.mean(eta), ONES)[1].T).min() > 0


@pytest.mark.parametrize(
    "name", ["poisson", "binomial", "gamma", "inverse_gaussian", "nb", "beta(8)", "tweedie", "scat"]
)
def test_each_built_in_is_the_likelihood_of_its_distribution(name):
    random, family = np.random.default_rng(0), resolve(name)
    scale, mu = 1.0 if family.scale_known else 0.7, random.uniform(0.2, 0.8, 200)
    y = family.draw(random, mu, ONES, scale)
    values = np.broadcast_arrays(*family.row_parameters(mu, ONES, scale))
    by_hand = family.log_constant(y, ONES, scale) - family.loss(y, mu, ONES).sum() / (2 * scale)
    assert family.distribution.log_density(y, *values).sum() == pytest.approx(by_hand, abs=1e-6)

    general = DistributionFamily(family.link, distribution=family.distribution)
    links = [LINKS[general.link_of(k)] for k in range(general.predictors)]
    eta = np.array([link.forward(v) for link, v in zip(links, values, strict=False)])
    ours = general.working(y, eta, general.mean(eta), ONES)
    score, information = family.working(y, eta[:1], mu, ONES)
    assert_allclose(ours[0][0], score[0] / scale, rtol=1e-5, atol=1e-6)
    assert_allclose(ours[1][0, 0], information[0, 0] / scale, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("p", [1e-4, 0.3, 0.999])
def test_quantiles_are_scipys(p):
    size = np.geomspace(1e-9, 1e9, 7)
    gumbel = users.Gumbel().quantile(p, 0 * size, size)
    assert_allclose(gumbel, stats.gumbel_r.ppf(p, 0, size), rtol=1e-6)
    log_logistic = users.LogLogistic().quantile(p, size, 0.8)
    assert_allclose(log_logistic, stats.fisk.ppf(p, 0.8, 0, size), rtol=1e-6)
    means = np.geomspace(1e-3, 1e4, 30)
    assert_array_equal(users.Poisson().quantile(p, means), stats.poisson.ppf(p, means))


def test_variances_are_near_the_exact_ones():
    means = np.geomspace(0.01, 1e4, 60)
    assert_allclose(users.Poisson().variance(means), means, rtol=0.04)
    assert_allclose(users.Gumbel().variance(means, means), (np.pi * means) ** 2 / 6, rtol=0.005)


def test_rows_far_from_their_fit_keep_their_information():
    family, mu = family_of(users.Poisson), np.geomspace(3e5, 3e6, 200)
    information = family.working(2e6 * ONES, np.log(mu)[None], mu, ONES)[1]
    assert_allclose(information[0, 0], mu, rtol=0.1)
