"""Bases as a user would write them, registered for the tests."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from batten.extend import Basis, register


def even_knots(x, k):
    """Those of mgcv's cubic P-spline."""
    margin = np.ptp(x) / 1000
    low, high = x.min() - margin, x.max() + margin
    return low + (high - low) / (k - 3) * np.arange(-3, k + 1)


def b_splines(x, knots):
    return BSpline(knots, np.eye(len(knots) - 4), 3)(x)


def differences(k):
    return np.diff(np.eye(k), 2, axis=0)


@register
@dataclass(frozen=True)
class Plain(Basis):
    """The same as bs = "ps"."""

    name = "plain"
    least_k = 4
    knots: np.ndarray

    @classmethod
    def learn(cls, k, x):
        return cls(even_knots(x, k))

    def columns(self, x):
        return b_splines(x, self.knots)

    def penalties(self):
        root = differences(len(self.knots) - 4)
        return [root.T @ root]


@register
@dataclass(frozen=True)
class Adaptive(Plain):
    """The weight of the penalty changes along x, so its parts overlap and do not commute."""

    name = "adaptive"
    k = 30

    def penalties(self):
        root = differences(len(self.knots) - 4)
        place = np.linspace(0, 3, len(root))
        return [root.T * np.maximum(1 - abs(place - peak), 0) @ root for peak in range(4)]


@register
@dataclass(frozen=True)
class Product(Basis):
    """The same as te(bs = "ps", np = FALSE), with penalties that batten takes to be dense."""

    name = "product"
    variables = 2
    k = 25
    knots: tuple

    @classmethod
    def learn(cls, k, x, z):
        return cls((even_knots(x, round(k**0.5)), even_knots(z, round(k**0.5))))

    def columns(self, x, z):
        first, second = map(b_splines, (x, z), self.knots)
        return (first[:, :, None] * second[:, None]).reshape(len(x), -1)

    def penalties(self):
        k = len(self.knots[0]) - 4
        penalty = differences(k).T @ differences(k)
        return [np.kron(penalty, np.eye(k)), np.kron(np.eye(k), penalty)]
