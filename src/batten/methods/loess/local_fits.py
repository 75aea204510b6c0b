"""Weighted polynomial fits in the neighbourhoods of chosen centres (Cleveland and Devlin 1988)."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType

import numpy as np

from batten.arrays import Array
from batten.data.threads import in_parallel

_BRACKET = 2.0  # times the root of a sample's size: at least four standard errors of a rank
_DEPENDENT = 1e-10  # a monomial that keeps less of its sum of squares is not determined
_NEGLIGIBLE = 1e-14  # nor is one with less than this share of the total weight


def kernels() -> ModuleType:
    from batten.methods.loess import loess_kernels

    return loess_kernels


def blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@dataclass(frozen=True)
class Cloud:
    """Points, (d, n), sorted by their first coordinate, with the span and degree of their fits."""

    points: Array
    span: float
    degree: int

    @property
    def neighbours(self) -> int:
        n = self.points.shape[1]
        return min(n, math.floor(n * self.span + 1e-5))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        return self.points.min(axis=1), self.points.max(axis=1)

    @cached_property
    def powers(self) -> list[tuple[int, ...]]:
        """Each monomial, as the coordinates that it multiplies."""
        axes = range(len(self.points))
        orders = (itertools.combinations_with_replacement(axes, k) for k in range(self.degree + 1))
        return [factors for order in orders for factors in order]

    @cached_property
    def recipe(self) -> Array:
        """Each monomial, as an earlier one and the coordinate that multiplies it."""
        later = [(self.powers.index(factors[:-1]), factors[-1]) for factors in self.powers[1:]]
        return np.array([(0, 0), *later], dtype=np.intp)

    def around(self, centres: Array) -> "Neighbourhoods":
        """The neighbourhoods of centres, (v, d).

        Where ties leave no row strictly inside one, it widens to take in the nearest rows.
        """
        line = len(self.points) == 1
        nearest, radii = self._along_line(centres[:, 0]) if line else self._in_space(centres)
        radii = radii * math.sqrt(max(self.span, 1))
        least = 1e-9 * float((self.box[1] - self.box[0]).max())
        radii = np.where(radii > nearest * (1 + 1e-9) + least / 100, radii, nearest * 1.001 + least)
        reach = self.points[0].searchsorted(centres[:, :1] + np.outer(radii, [-1, 1]))
        return Neighbourhoods(
            cloud=self, centres=np.ascontiguousarray(centres), radii=radii, reach=reach
        )

    def _along_line(self, centres: Array) -> tuple[Array, Array]:
        x = self.points[0]
        q = self.neighbours
        low = np.zeros(len(centres), dtype=np.intp)
        high = np.full(len(centres), len(x) - q)
        for _ in range((len(x) - q).bit_length()):
            middle = (low + high) // 2
            rightward = (low < high) & (
                centres - x[middle] > x.take(middle + q, mode="clip") - centres
            )
            low = np.where(rightward, middle + 1, low)
            high = np.where(rightward, high, middle)
        beside = x.take(x.searchsorted(centres) - np.array([[0], [1]]), mode="clip")
        radii = np.maximum(centres - x[low], x[low + q - 1] - centres)
        return abs(beside - centres).min(axis=0), radii

    def _in_space(self, centres: Array) -> tuple[Array, Array]:
        """A sample brackets each radius, so that only the few distances within need ranking."""
        count = self.points.shape[1]
        rank = self.neighbours - 1
        sample = self.points[:, :: math.ceil(count ** (1 / 3))]
        size = sample.shape[1]
        places = size * rank / count + _BRACKET * math.sqrt(size) * np.array([-1, 1])
        ends = np.clip(places, 0, size - 1).astype(np.intp)

        def distances(part: Array) -> Array:
            squares = np.square(part[:, :, None] - sample).sum(axis=1)
            squares.partition(ends, axis=1)
            brackets = np.where(places == places.clip(0, size), squares.take(ends, 1), [0, np.inf])
            found = np.empty((2, len(part)))
            kernels().ranked_squares(self.points, np.ascontiguousarray(part), rank, brackets, found)
            return np.sqrt(found)

        parts = [centres[part] for part in blocks(len(centres), max(1, 2**19 // count))]
        nearest, radii = np.hstack([np.empty((2, 0)), *in_parallel(distances, parts)])
        return nearest, radii


@dataclass(frozen=True)
class Neighbourhoods:
    cloud: Cloud
    centres: Array
    radii: Array
    reach: Array

    def __getitem__(self, chosen: Array | slice) -> "Neighbourhoods":
        return replace(
            self, centres=self.centres[chosen], radii=self.radii[chosen], reach=self.reach[chosen]
        )

    @cached_property
    def _origins(self) -> Array:
        """Polynomials are expanded inside the data, which keeps extrapolation well conditioned."""
        return np.clip(self.centres, *self.cloud.box)

    def reaching(self, points: Array) -> Array:
        """Which neighbourhoods meet the box around these points."""
        nearest = np.clip(self.centres, points.min(axis=1), points.max(axis=1))
        return np.square(nearest - self.centres).sum(axis=1) < self.radii**2

    def _arguments(self, points: Array, weights: Array, reach: Array) -> tuple[Array, ...]:
        return points, weights, self.centres, self._origins, self.radii, reach, self.cloud.recipe

    def _moments(self, weights: Array, y: Array) -> Array:
        terms = len(self.cloud.powers)
        sums = np.zeros((len(self.centres), terms, terms + 1))
        kernels().moments(*self._arguments(self.cloud.points, weights, self.reach), y, sums)
        return sums

    def fit(self, weights: Array, y: Array) -> "LocalFits":
        """Each centre's value and gradient."""
        work = int(np.diff(self.reach).sum())
        pieces = np.array_split(
            np.arange(len(self.centres)), min(len(self.centres), 1 + work // 2**19) or 1
        )
        parts = [self[piece] for piece in pieces] if len(pieces) > 1 else [self]
        sums = np.concatenate(list(in_parallel(lambda part: part._moments(weights, y), parts)))
        inverses, full_rank = _inverses(sums[:, :, :-1])
        solvers = self._outputs @ inverses
        return LocalFits(
            neighbourhoods=self,
            weights=weights,
            solvers=solvers,
            values=(solvers @ sums[:, :, -1:])[:, :, 0],
            full_rank=full_rank,
        )

    @cached_property
    def _outputs(self) -> Array:
        """The value and the gradient of each monomial at the centre, (v, 1 + d, terms)."""
        u = (self.centres - self._origins) / self.radii[:, None]
        outputs = np.zeros((len(u), 1 + u.shape[1], len(self.cloud.powers)))
        for k, factors in enumerate(self.cloud.powers):
            outputs[:, 0, k] = u[:, list(factors)].prod(axis=1)
            for i, axis in enumerate(factors):
                outputs[:, 1 + axis, k] += (
                    u[:, [*factors[:i], *factors[i + 1 :]]].prod(axis=1) / self.radii
                )
        return outputs


def _inverses(lower: Array) -> tuple[Array, Array]:
    """Sweep each matrix in order, leaving out a monomial that the rows cannot determine."""
    matrices = np.tril(lower) + np.tril(lower, -1).swapaxes(1, 2)
    floors = np.maximum(
        _DEPENDENT * lower.diagonal(axis1=1, axis2=2), _NEGLIGIBLE * lower[:, :1, 0]
    )
    full_rank = np.ones(len(lower), dtype=bool)
    for k in range(lower.shape[1]):
        usable = matrices[:, k, k] > floors[:, k]
        full_rank &= usable
        slack = np.where(usable, 1 / matrices[:, k, k], 0.0)
        row = matrices[:, k] * slack[:, None]
        matrices -= matrices[:, :, k, None] * row[:, None, :]
        matrices[:, k] = row
        matrices[:, :, k] = row
        matrices[:, k, k] = -slack
    return -matrices, full_rank


@dataclass(frozen=True)
class LocalFits:
    """`values`, (v, 1 + d), are `solvers` @ X'Wy for each neighbourhood."""

    neighbourhoods: Neighbourhoods
    weights: Array
    solvers: Array
    values: Array
    full_rank: Array

    def operator(self, chosen: Array | slice, start: int, stop: int) -> Array:
        """The weights of rows `start` to `stop` in the values at the chosen centres."""
        near = self.neighbourhoods[chosen]
        rows = np.zeros((len(near.centres), 1, stop - start))
        arguments = near._arguments(near.cloud.points, self.weights, near.reach)
        kernels().operator(*arguments, self.solvers[chosen], start, rows)
        return rows.reshape(-1, stop - start)

    def unit_operator(self, chosen: Array, points: Array) -> Array:
        """What rows at these points, with prior weight one, would weigh in values and slopes."""
        near = self.neighbourhoods[chosen]
        count = points.shape[1]
        rows = np.zeros((len(near.centres), self.values.shape[1], count))
        arguments = near._arguments(points, np.ones(count), np.full(near.reach.shape, [0, count]))
        kernels().operator(*arguments, self.solvers[chosen], 0, rows)
        return rows.reshape(-1, count)
