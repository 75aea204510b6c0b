"""How far a surrogate of the criterion is trusted, and the curvature that it is found to lack.

A trust region with symmetric rank-one updates (Nocedal and Wright 2006, sections 4.1 and 6.2).
"""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.fitting.criteria.surrogate import Derivatives, Point, Surrogate
from batten.fitting.newton import minimise

_THETA_SHARE = 0.25  # of the radius, for a family's parameter
_POOR, _GOOD = 0.25, 0.6  # shares of the predicted fall at which the region shrinks, or grows
_REACH = 4.0  # how many times the length of its step a learnt curvature is trusted
_LONGEST_SECANT = 1.5  # a longer step says little about the curvature at its end


@dataclass(frozen=True)
class _Corrected:
    """A surrogate plus (x - origin)' curvature (x - origin) / 2."""

    surrogate: Surrogate
    origin: Array
    curvature: Array

    def at(self, x: Array) -> Point | None:
        if (point := self.surrogate.at(x)) is None:
            return None
        step = point.x - self.origin
        return replace(point, value=point.value + step @ self.curvature @ step / 2)

    def derivatives(self, point: Point) -> Derivatives:
        gradient, hessian, _ = self.surrogate.derivatives(point)
        gradient = gradient + self.curvature @ (point.x - self.origin)
        return Derivatives(gradient, hessian + self.curvature)


class TrustRegion:
    """A box about the current point. It starts unbounded, since surrogates are mostly good."""

    def __init__(self, surrogate: Surrogate, size: int) -> None:
        self.radius = np.inf
        self._shape = np.ones(size)
        self._shape[surrogate.m :][: surrogate.t] = _THETA_SHARE
        self._curvature = np.zeros((size, size))

    def length(self, step: Array) -> float:
        return float((abs(step) / self._shape).max(initial=0))

    def optimum(self, surrogate: Surrogate, point: Point, low: Array, high: Array) -> Point:
        """The best point of the model, within the region and these bounds."""
        reach = self.radius * self._shape
        model = (
            _Corrected(surrogate, point.x, self._curvature) if self._curvature.any() else surrogate
        )
        return minimise(model, point, *np.clip([point.x - reach, point.x + reach], low, high))

    def learn(self, surrogate: Surrogate, origin: Array, target: Point, gradient: Array) -> None:
        """Add the curvature that explains the true `gradient` at the end of a step s.

        For the part r of that gradient which the model missed, B += r r' / (r's).
        """
        step = target.x - origin
        missed = gradient - _Corrected(surrogate, origin, self._curvature).derivatives(target)[0]
        along = missed @ step
        is_stable = abs(along) > 0.01 * np.linalg.norm(missed) * np.linalg.norm(step)
        if is_stable and self.length(step) < _LONGEST_SECANT:
            self._curvature = self._curvature + np.outer(missed, missed) / along
            self.radius = min(self.radius, _REACH * self.length(step))

    def resize(self, length: float, agreement: float) -> None:
        """After a step on which the criterion fell by this share of what was predicted."""
        if not agreement > _POOR:
            self.radius = min(length, 8.0) / 3
        elif agreement > _GOOD:
            self.radius = max(self.radius, 2 * length)
