"""The likelihood under any `Distribution`, with a linear predictor for each of its parameters."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.differences import derivatives
from batten.families.distribution import Distribution, Parameter, quadrature
from batten.families.family import Family
from batten.families.links import LINKS, Link
from batten.families.support import Support

# The least eigenvalue of a row's information for scoring, in units of `_curvature_scale`. It limits
# the step that a row on a straight part of the log density asks for.
_LEAST_CURVATURE = 0.01
_NEGLIGIBLE_GAIN = 1e-13  # in a row's log density, on the way to its greatest
_MOST_NEWTON_STEPS = 60  # a count of zero gains a factor of e in each


@dataclass(frozen=True)
class DistributionFamily(Family):
    """loss = -2 weight log_density(y, mu), where mu_k = inverse link_k(eta_k).

    `mu` holds the parameters' values, (K, n), or (n,) if there is one. `link` is the first's.
    """

    distribution: Distribution = field(kw_only=True)  # type: ignore[misc]

    links = tuple(LINKS)
    fits_the_mean = False
    reports_observed = True
    predicts_mean = False
    has_variance_function = False

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return self.distribution.name

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        return self.distribution.support

    @cached_property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.support.whole_numbers

    @cached_property
    def shares_formula(self) -> bool:  # type: ignore[override]
        return self.predictors == 1

    @property
    def boundaries(self) -> tuple[float, ...]:
        return ()

    @property
    def predictors(self) -> int:
        return len(self.distribution.parameters)

    @property
    def prefixes(self) -> tuple[str, ...]:
        return "", *(parameter.name for parameter in self.distribution.parameters[1:])

    def __str__(self) -> str:
        links = (f"{p.name}: {self.link_of(k)}" for k, p in enumerate(self.distribution.parameters))
        return f"{self.name}({', '.join(links)})"

    def link_of(self, predictor: int) -> str:
        return self.distribution.parameters[predictor].link if predictor else self.link

    @property
    def _links(self) -> list[Link]:
        return [LINKS[self.link_of(k)] for k in range(self.predictors)]

    def flat_eta(self, mean: float, variance: float) -> Array:
        pairs = zip(self._links, self.distribution.parameters, strict=True)
        sd = np.sqrt(variance or 1.0)
        return np.array([link.forward(_start(p, np.array(mean), sd)) for link, p in pairs])

    def first_eta(self, y: Array, weight: Array, mean: float) -> Array:
        """The first parameter starts as if the mean were halfway to y, and the others flat."""
        variance = float(np.square(y - mean).mean()) if len(y) else 0.0
        start = _start(self.distribution.parameters[0], (y + mean) / 2, np.sqrt(variance or 1.0))
        near = self.inverse_link.forward(start)
        eta = np.full((self.predictors, len(y)), np.nan)
        eta[0] = np.where(np.isfinite(near), near, self.flat_eta(mean, variance)[0])
        return eta

    def _values(self, eta: Array) -> list[Array]:
        return [link.inverse(row) for link, row in zip(self._links, eta, strict=True)]

    def mean(self, eta: Array) -> Array:
        values = self._values(eta)
        return np.array(values) if len(values) > 1 else values[0]

    def _split(self, mu: Array) -> tuple[Array, ...]:
        return tuple(mu) if self.predictors > 1 else (mu,)

    def row_parameters(self, mu: Array, weight: Array, scale: float) -> tuple[Array, ...]:
        return self._split(mu)

    def allowed(self, mu: Array) -> Array:
        return mu

    def predicted(self, eta: Array) -> Array:
        return self.inverse_link.inverse(eta[0])

    def errors(self, y: Array, mu: Array) -> Array:
        return y - self._split(mu)[0]

    def variance(self, mu: Array) -> Array:
        return self.distribution.variance(*self._split(mu))

    def loss(self, y: Array, mu: Array, weight: Array) -> Array:
        return -2 * weight * self.distribution.log_density(y, *self._split(mu))

    def deviance(self, y: Array, mu: Array, weight: Array) -> Array:
        """Against the best first parameter for each row, with the others held.

        Newton's method finds it. A step that gains nothing is tried again at a quarter its length.
        """
        first, *others = self._split(mu)
        link = self.inverse_link

        def log_density(y_and_others: Array, eta: Array) -> Array:
            y, *others = y_and_others.T
            return self.distribution.log_density(y, link.inverse(eta[0]), *others)

        given = np.column_stack([y, *others])
        eta = np.array([link.forward(first)])
        fitted = log_density(given, eta)
        best = fitted.copy()
        length = np.ones(len(y))
        rows = np.arange(len(y))
        for _ in range(_MOST_NEWTON_STEPS):
            point = eta[:, rows]
            gradient, hessian = derivatives(log_density, given[rows], point, self._reach(point))
            score = gradient[0]
            least = _LEAST_CURVATURE * _curvature_scale(best[rows], gradient, hessian)[0]
            step = length[rows] * score / np.maximum(abs(hessian[0, 0]), least)
            reached = log_density(given[rows], point + step)
            gains = reached > best[rows]
            eta[0, rows[gains]] += step[gains]
            best[rows[gains]] = reached[gains]
            length[rows] = np.where(gains, 1.0, length[rows] / 4)
            rows = rows[step * score > _NEGLIGIBLE_GAIN]
            if not len(rows):
                break
        return 2 * weight * (best - fitted)

    def _log_density(self, y: Array, eta: Array) -> Array:
        return self.distribution.log_density(y, *self._values(eta))

    def _reach(self, eta: Array) -> list[Array | float]:
        """Over what distance in each eta the log density keeps its shape, at the most.

        For a logarithm or a logit that is one. A location may have any unit. A later parameter
        with the identity link, such as a skewness, may hardly matter to a row, and yet bend soon.
        """
        reach: list[Array | float] = [np.inf, *np.maximum(abs(eta[1:]), 1)]
        return [
            far if link.has_units else 1.0 for far, link in zip(reach, self._links, strict=False)
        ]

    def _derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The gradient and Hessian in eta of l, the log density. From those in mu:

        dl / d eta_j            = l_j mu_j'
        d2l / d eta_j d eta_k   = l_jk mu_j' mu_k' + [j = k] l_j mu_j''
        """
        links = self._links
        values = self._values(eta)
        written = self.distribution.derivatives(y, *values)
        if written is None:
            return derivatives(self._log_density, y, eta, self._reach(eta))
        slopes = np.empty(eta.shape)
        for k, link in enumerate(links):
            slopes[k] = link.slope(eta[k], values[k])
        gradient = written[0] * slopes
        hessian = written[1] * slopes * slopes[:, None]
        for k, link in enumerate(links):
            hessian[k, k] += gradient[k] * link.log_slope_derivative(eta[k], values[k])
        return gradient, hessian

    def working(
        self, y: Array, eta: Array, mu: Array, weight: Array, expected: bool = False
    ) -> tuple[Array, Array]:
        """The expected information is E(score score'), by quadrature."""
        gradient, hessian = self._derivatives(y, eta)
        if not expected:
            return weight * gradient, -weight * hessian
        information = np.zeros(hessian.shape)
        for node, mass in quadrature(self.distribution, *self._split(mu)):
            score = np.nan_to_num(self._derivatives(node, eta)[0])
            information += mass * score * score[:, None]
        return weight * gradient, weight * information

    def scoring(self, y: Array, eta: Array, mu: Array, weight: Array) -> tuple[Array, Array]:
        """With each row's observed information Q diag(d) Q' made positive, as Q diag(|d|) Q'.

        That is far cheaper than its expectation. It is first scaled, so that units do not matter.
        """
        gradient, hessian = self._derivatives(y, eta)
        size = np.sqrt(_curvature_scale(self._log_density(y, eta), gradient, hessian))
        sizes = size * size[:, None]
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian / sizes, posinf=0, neginf=0).T)
        values = np.maximum(abs(values), _LEAST_CURVATURE)
        positive = np.einsum("nji,ni,nki->jkn", vectors, values, vectors, order="C")
        return weight * gradient, weight * positive * sizes


def _curvature_scale(log_density: Array, gradient: Array, hessian: Array) -> Array:
    """|l''| + l'^2 / (1 + |l|) in each eta: about l'' far out on a parabola, and not zero."""
    return abs(hessian.diagonal().T) + np.square(gradient) / (1 + abs(log_density))


def family_of(cls: type[Distribution]) -> DistributionFamily:
    """The family for a user's distribution, which must be complete."""
    lacking = [name for name in ("name", "parameters") if not getattr(cls, name, None)]
    lacking += sorted(cls.__abstractmethods__)
    if lacking:
        raise BattenError(f"{cls.__name__} lacks {', '.join(lacking)}.")
    listed = cls.parameters if isinstance(cls.parameters, tuple | list) else ()
    names = {parameter.name for parameter in listed if isinstance(parameter, Parameter)}
    if not names or len(names) < len(listed):
        raise BattenError(
            f"{cls.__name__}.parameters must be a tuple of Parameter, each with its own name."
        )
    if not isinstance(cls.support, Support):
        raise BattenError(f"{cls.__name__}.support must be a Support, such as Support(0, 1).")
    distribution = cls()
    with np.errstate(all="ignore"):
        _try_out(distribution)
    return DistributionFamily(cls.parameters[0].link, distribution=distribution)


def _try_out(distribution: Distribution) -> None:
    """Refuse mistakes that show at the starting values for a typical response."""
    name = type(distribution).__name__
    support = distribution.support
    low = support.low if np.isfinite(support.low) else min(support.high - 5, 0.0)
    y = low + min(support.high - low, 5) * np.array([0.2, 0.4, 0.8])
    y = np.floor(y) if support.whole_numbers else y
    values = [np.full(3, _start(parameter, y.mean(), 1.0)) for parameter in distribution.parameters]
    if np.shape(distribution.log_density(y, *values)) != y.shape:
        raise BattenError(f"{name}.log_density must give a value for each row, and not their sum.")
    if (np.diff(distribution.cdf(y, *values)) < -1e-9).any():
        raise BattenError(f"{name}.cdf must rise with y.")
    written = distribution.derivatives(y, *values)
    count = len(values)
    if written is not None and list(map(np.shape, written)) != [(count, 3), (count, count, 3)]:
        raise BattenError(
            f"{name}.derivatives must give a (K, n) gradient and a (K, K, n) Hessian."
        )


def _start(parameter: Parameter, mean: Array, sd: float) -> Array:
    start = parameter.start
    return np.asarray(start(mean, sd) if callable(start) else start, dtype=float)
