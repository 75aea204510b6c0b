"""Random responses of every family about a known linear predictor, for the studies."""

import numpy as np
from numpy.typing import NDArray

CUTS = np.array([-1.0, 0.3, 1.5])  # of the ordinal family


def draw(family: str, mean: NDArray, weight: NDArray, random: np.random.Generator) -> NDArray:
    """`weight` is the number of trials, or divides the variance where the family has a scale."""
    noise = random.normal(size=len(mean))
    match family:
        case "gaussian":
            return mean + 0.7 * noise / np.sqrt(weight)
        case "student_t":
            return mean + 0.5 * random.standard_t(4, len(mean))
        case "binomial":
            return random.binomial(weight.astype(int), mean) / weight
        case "quasibinomial":
            return random.beta(6 * weight * mean, 6 * weight * (1 - mean))
        case "beta":
            return np.clip(random.beta(12 * mean, 12 * (1 - mean)), 1e-9, 1 - 1e-9)
        case "poisson":
            return random.poisson(mean).astype(float)
        case "quasipoisson":
            return 2 * random.poisson(weight * mean / 2) / weight
        case "negative_binomial":
            return random.poisson(random.gamma(3, mean / 3)).astype(float)
        case "gamma":
            return random.gamma(4 * weight, mean / (4 * weight))
        case "inverse_gaussian":
            return random.wald(mean, 10 * weight)
        case "tweedie":  # of power 1.5 and scale 1
            return random.gamma(random.poisson(2 * weight * mean**0.5), mean**0.5 / (2 * weight))
        case "ordinal":
            return 1.0 + CUTS.searchsorted(mean + random.logistic(size=len(mean)))
    raise ValueError(family)


def draw_level(log_odds: NDArray, random: np.random.Generator) -> NDArray:
    """A multinomial response, from each later level's log odds against the first, (K, n)."""
    utilities = np.vstack([np.zeros(log_odds.shape[1]), log_odds])
    return (utilities + random.gumbel(size=utilities.shape)).argmax(axis=0).astype(float)
