"""A distribution, as a statistician would write it. It knows nothing of models or fitting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from batten.arrays import Array
from batten.errors import one_of
from batten.families.inversion import inverse_cdf
from batten.families.links import LINKS
from batten.families.support import REAL, Support

# An expectation is a sum over the quantiles at these normal scores. They leave out 0.3% of a
# Gaussian's fourth moment, and put a count's variance out by up to 5%.
_NORMAL_SCORES = np.linspace(-4, 4, 17)
_HIGHEST = 1 - 1e-10  # a probability whose quantile rounding still lets a search find


@dataclass(frozen=True)
class Parameter:
    """A distribution's parameter, and the name of its `link`.

    `start` is a rough value, or a function that gives one from the response's mean and standard
    deviation.
    """

    name: str
    link: str
    start: float | Callable[[Array, float], Array | float]

    def __post_init__(self) -> None:
        one_of("link", self.link, LINKS)


class Distribution(ABC):
    """Set `name`, `parameters` and `support`, and write `log_density`, `cdf` and `draw`.

    Each method takes the parameters' `values` in order, as arrays that broadcast. The first
    parameter should say where the response lies, since it is what a model predicts.
    The other methods have defaults, and writing them only makes a fit faster.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]]
    support: ClassVar[Support] = REAL

    @abstractmethod
    def log_density(self, y: Array, *values: Any, **named: Any) -> Array:
        """The log density or log probability of each y, with every constant."""

    @abstractmethod
    def cdf(self, y: Array, *values: Any, **named: Any) -> Array:
        """P(Y <= y), for y in the support."""

    @abstractmethod
    def draw(self, random: np.random.Generator, *values: Any, **named: Any) -> Array:
        """A random response for each row."""

    def derivatives(self, y: Array, *values: Any, **named: Any) -> tuple[Array, Array] | None:
        """The gradient, (K, n), and Hessian, (K, K, n), of `log_density` in the K parameters.

        With None, they are found by differences.
        """
        return None

    def quantile(self, p: Array | float, *values: Any, **named: Any) -> Array:
        """The least y with P(Y <= y) >= p. By default it is found by inverting `cdf`."""
        shares, *by_row = (np.ravel(v).astype(float) for v in np.broadcast_arrays(p, *values))

        def cdf(y: Array, rows: Array) -> Array:
            return cdf_anywhere(self, y, *(value[rows] for value in by_row))

        centre = by_row[0]
        y = inverse_cdf(cdf, shares, centre, abs(centre) / 4 + (centre == 0), self.support)
        return y.reshape(np.broadcast(p, *values).shape)

    def variance(self, *values: Any, **named: Any) -> Array:
        """Var(Y). By default it is found by quadrature."""
        nodes, masses = map(np.array, zip(*quadrature(self, *values), strict=True))
        return (masses * np.square(nodes - (masses * nodes).sum(axis=0))).sum(axis=0)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))


def cdf_anywhere(distribution: Distribution, y: Array, *values: Array | float) -> Array:
    """P(Y <= y), whether or not y is in the support."""
    support = distribution.support
    y = np.floor(y) if support.whole_numbers else y
    inside = distribution.cdf(np.clip(y, support.low, support.high), *values)
    return np.where(support.is_below(y), 0.0, np.where(y >= support.high, 1.0, inside))


def quadrature(distribution: Distribution, *values: Array) -> Iterator[tuple[Array, Array]]:
    """Nodes y_j and masses m_j for each row, such that E f(Y) is about sum_j m_j f(y_j).

    A point mass p_0 at the low end is a node of its own. The rest is the trapezoid rule in z, where
    y = quantile(p_0 + (1 - p_0) Phi(z)). A whole number instead has the probability of the numbers
    that are nearest to it.
    """
    support = distribution.support
    has_mass = support.low in support.ends
    low = np.full(np.broadcast(*values).shape, support.low)
    at_low = cdf_anywhere(distribution, low, *values) if has_mass else np.zeros(low.shape)
    shares = [np.minimum(at_low + (1 - at_low) * p, _HIGHEST) for p in ndtr(_NORMAL_SCORES)]
    nodes = [distribution.quantile(p, *values) for p in shares]
    if support.whole_numbers:
        middles = np.add(nodes[:-1], nodes[1:]) / 2  # a number at a middle is shared
        through = sum(cdf_anywhere(distribution, y, *values) for y in (middles, middles - 0.5)) / 2
        masses = np.diff(np.maximum(through, at_low), axis=0, prepend=at_low[None], append=1)
    else:
        density = np.exp(-np.square(_NORMAL_SCORES) / 2)
        masses = np.multiply.outer(density / density.sum(), 1 - at_low)
    if has_mass:
        yield low, at_low
    yield from zip(nodes, masses, strict=True)
