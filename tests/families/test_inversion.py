"""The search for quantiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from batten.families.inversion import inverse_cdf
from batten.families.support import COUNTS, POSITIVE, REAL, Support

P = np.array([1e-6, 0.025, 0.3, 0.5, 0.975, 1 - 1e-6])


def searched(cdf, support, centre=1.0, sd=1.0):
    return inverse_cdf(lambda y, rows: cdf(y), P, centre + 0 * P, sd + 0 * P, support)


@pytest.mark.parametrize(
    ("known", "support"),
    [
        (stats.norm(1e30, 1e28), REAL),
        (stats.norm(-3e-30, 1e-31), REAL),
        (stats.t(0.5, 7), REAL),
        (stats.gamma(0.03), POSITIVE),
        (stats.lognorm(20), POSITIVE),
        (stats.beta(0.1, 0.1), Support(0, 1)),
    ],
)
def test_a_poor_guess_still_finds_a_far_quantile(known, support):
    assert_allclose(searched(known.cdf, support), known.ppf(P), rtol=1e-7)


@pytest.mark.parametrize(
    "known", [stats.poisson(0.01), stats.poisson(1e9), stats.nbinom(0.1, 1e-4)]
)
def test_counts_are_exact(known):
    found = searched(known.cdf, COUNTS)
    assert_array_equal(found % 1, 0)
    assert (known.cdf(found) >= P).all() and (known.cdf(found - 1) < P).all()


def test_a_point_mass_at_either_end_is_exact():
    found = searched(lambda y: np.where(y < 1, 0.1 + 0.8 * y, 1.0), Support(0, 1, closed=True))
    assert_allclose(found, [0, 0, 0.25, 0.5, 1, 1], rtol=1e-9)
    assert found[-1] == 1


def test_a_cdf_that_is_not_a_number_gives_none():
    assert np.isnan(searched(lambda y: np.nan * y, Support(0, 1))).all()


def test_a_fair_guess_needs_few_evaluations():
    known = stats.gamma(5)
    sizes = []

    def cdf(y):
        sizes.append(len(y))
        return known.cdf(y)

    assert_allclose(searched(cdf, POSITIVE, known.mean(), known.std()), known.ppf(P), rtol=1e-9)
    assert sum(sizes) < 10 * len(P)
