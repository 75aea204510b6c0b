"""Distributions as a user would write them."""

import numpy as np
from scipy import special, stats

from batten.extend import COUNTS, POSITIVE, Distribution, Parameter


class Gumbel(Distribution):
    name = "my_gumbel"
    parameters = (
        Parameter("location", "identity", lambda mean, sd: mean),
        Parameter("scale", "log", lambda mean, sd: sd),
    )

    def log_density(self, y, location, scale):
        z = (y - location) / scale
        return -np.log(scale) - z - np.exp(-z)

    def cdf(self, y, location, scale):
        return np.exp(-np.exp((location - y) / scale))

    def draw(self, random, location, scale):
        return random.gumbel(location, scale)


class Normal(Distribution):
    name = "my_normal"
    parameters = (
        Parameter("mean", "identity", lambda mean, sd: mean),
        Parameter("spread", "log", lambda mean, sd: sd),
    )

    def log_density(self, y, mean, sd):
        return -np.square((y - mean) / sd) / 2 - np.log(sd * np.sqrt(2 * np.pi))

    def cdf(self, y, mean, sd):
        return special.ndtr((y - mean) / sd)

    def draw(self, random, mean, sd):
        return random.normal(mean, sd)


class Poisson(Distribution):
    name = "my_poisson"
    parameters = (Parameter("mean", "log", lambda mean, sd: mean),)
    support = COUNTS

    def log_density(self, y, mean):
        return special.xlogy(y, mean) - mean - special.gammaln(y + 1)

    def cdf(self, y, mean):
        return special.pdtr(y, mean)

    def draw(self, random, mean):
        return random.poisson(mean)


class LogLogistic(Distribution):
    name = "my_log_logistic"
    parameters = (Parameter("median", "log", lambda mean, sd: mean), Parameter("shape", "log", 2.0))
    support = POSITIVE

    def log_density(self, y, median, shape):
        z = shape * np.log(y / median)
        return np.log(shape / y) + z - 2 * np.logaddexp(0, z)

    def cdf(self, y, median, shape):
        return 1 / (1 + (y / median) ** -shape)

    def draw(self, random, median, shape):
        return median * np.exp(random.logistic(0, 1 / shape))


class ExtremeValue(Distribution):
    """Three parameters, and a support that depends on them."""

    name = "my_extreme_value"
    parameters = (*Gumbel.parameters, Parameter("shape", "identity", 0.01))

    def log_density(self, y, location, scale, shape):
        return stats.genextreme.logpdf(y, -shape, location, scale)

    def cdf(self, y, location, scale, shape):
        return stats.genextreme.cdf(y, -shape, location, scale)

    def draw(self, random, location, scale, shape):
        return stats.genextreme.rvs(-shape, location, scale, random_state=random)


ALL = (Gumbel, Normal, Poisson, LogLogistic, ExtremeValue)
