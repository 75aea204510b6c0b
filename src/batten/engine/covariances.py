"""The covariances of correlated random effects, as variables of the search for smoothness.

A level's b coefficients have the covariance scale * C, and so the penalty C^-1. C is
unit * sinh(A)^2, and the variables are the lower triangle of the symmetric matrix A. A large
variance then moves on a log scale, while a singular C lies inside the space and not at its edge,
where a search could stall with its axes in the wrong place.

The variables follow the log smoothing parameters, and like them are passed about as exp(x).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array
from batten.engine.crossed import probes
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.penalties import Penalties, PenaltyMatrix
from batten.engine.plan import Plan
from batten.engine.rotation import RotatedPenalty, Rotation, along_axes

_LEAST_VARIANCE = 1e-9  # in units; it is added to each, so that the penalty is finite
_LEAST_GAP = 1e-4  # between the ends of a second divided difference
_MOST_EXACT = 64  # levels, past which the curvature between levels is estimated from probes


@cache
def _triangle(width: int) -> tuple[Array, Array]:
    return np.tril_indices(width)


@cache
def _unit_moves(width: int) -> Array:
    """dA for each variable."""
    rows, columns = _triangle(width)
    moves = np.zeros((len(rows), width, width))
    moves[np.arange(len(rows)), rows, columns] = moves[np.arange(len(rows)), columns, rows] = 1.0
    return moves


def unit_skews(width: int) -> Array:
    """A small turn of the axes, I + K, for each angle: K is (b (b - 1) / 2, b, b)."""
    lower = np.tril(_unit_moves(width), -1)
    return (lower - lower.swapaxes(1, 2))[lower.any(axis=(1, 2))]


def _divided(a: Array, b: Array) -> Array:
    """(sinh(a)^2 - sinh(b)^2) / (a - b)."""
    gap = np.where(a == b, 1e-100, a - b)
    return np.sinh(a + b) * np.sinh(gap) / gap


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """One term's C, where A has the eigenvalues `roots` along `axes`, which C shares.

    `where` has the term's positions, (levels, b). Every matrix here is along the axes.
    """

    where: Array
    unit: float
    roots: Array
    axes: Array

    @classmethod
    def at(cls, where: Array, unit: float, x: Array) -> "Covariance":
        matrix = np.zeros((where.shape[1],) * 2)
        matrix[_triangle(len(matrix))] = x
        roots, axes = np.linalg.eigh(matrix)
        return cls(where=where, unit=unit, roots=roots, axes=axes)

    @cached_property
    def precisions(self) -> Array:
        return 1 / (self.unit * (np.sinh(self.roots) ** 2 + _LEAST_VARIANCE))

    @cached_property
    def _moves(self) -> Array:
        return self.axes.T @ _unit_moves(len(self.roots)) @ self.axes

    @cached_property
    def slopes(self) -> Array:
        """dC / dx_j, by the divided differences of sinh^2 (Daleckii and Krein 1965)."""
        return self.unit * _divided(self.roots[:, None], self.roots) * self._moves

    @cached_property
    def bends(self) -> Array:
        """d2C / dx_j dx_k, likewise."""
        first, middle, last = np.ix_(*[self.roots] * 3)
        gap = np.where(abs(first - last) < _LEAST_GAP, _LEAST_GAP, first - last)
        above, below = (_divided((first + last + d) / 2, middle) for d in (gap, -gap))
        divided = self.unit * (above - below) / gap
        half = np.einsum("acb,jac,kcb->jkab", divided, self._moves, self._moves)
        return half + half.swapaxes(0, 1)

    @cached_property
    def penalty_slopes(self) -> Array:
        """dS = -S dC S."""
        return -self.slopes * np.outer(self.precisions, self.precisions)

    @cached_property
    def penalty_bends(self) -> Array:
        """d2S = S (dC_j S dC_k + dC_k S dC_j - d2C) S."""
        half = (self.slopes * self.precisions)[:, None] @ self.slopes
        inner = half + half.swapaxes(0, 1) - self.bends
        return inner * np.outer(self.precisions, self.precisions)

    def in_own_terms(self) -> Array:
        """dx / d(rho, angles), for each axis's log precision and for `unit_skews` of the axes."""
        stretches = -1 / (self.precisions * self.unit * np.sinh(2 * self.roots))
        stretches = np.where(np.sinh(self.roots) ** 2 > _LEAST_VARIANCE, stretches, 0.0)
        on_diagonal = (
            stretches[:, None, None] * np.eye(len(self.roots))[:, None] * np.eye(len(self.roots))
        )
        turned = unit_skews(len(self.roots)) * (self.roots - self.roots[:, None])
        moves = self.axes @ np.concatenate([on_diagonal, turned]) @ self.axes.T
        return moves[:, *_triangle(len(self.roots))].T


@dataclass(frozen=True, kw_only=True)
class Correlated(Penalties):
    """The `plain` penalties, and then dS / dx for each variable of the terms' `covariances`.

    It has the methods that REML and ML need.
    """

    plain: Penalties
    plan: Plan
    covariances: Mapping[int, Covariance]

    @classmethod
    def of(
        cls, plain: Penalties, plan: Plan, covariances: Mapping[int, Covariance]
    ) -> "Correlated":
        return cls(
            diagonals=plain.diagonals,
            where=plain.where,
            root=plain.root,
            owners=plain.owners,
            plain=plain,
            plan=plan,
            covariances=covariances,
        )

    @cached_property
    def _spans(self) -> list[tuple[slice, Covariance]]:
        spans = []
        end = len(self.plain)
        for covariance in self.covariances.values():
            spans.append(
                (slice(end, end := end + len(_unit_moves(len(covariance.roots)))), covariance)
            )
        return spans

    def __len__(self) -> int:
        return self._spans[-1][0].stop

    @cached_property
    def supports(self) -> Array:
        supports = np.pad(self.plain.supports, ((0, len(self) - len(self.plain)), (0, 0)))
        for span, covariance in self._spans:
            supports[span, covariance.where.ravel()] = True
        return supports

    def bounds_within(self, variance: float, mean_squares: Array) -> Array:
        bounds = [self.plain.bounds_within(variance, mean_squares)]
        for span, c in self._spans:
            reach = np.arcsinh(np.sqrt(variance / c.unit))
            bounds.append(np.tile([-reach, reach], (span.stop - span.start, 1)))
        return np.vstack(bounds)

    def log_ratios(self, gram: Arrow) -> list[Array]:
        """For a covariance, a start at which it is the unit."""
        starts = (np.eye(len(c.roots))[_triangle(len(c.roots))] for _, c in self._spans)
        return [*self.plain.log_ratios(gram), *np.arcsinh(np.concatenate(list(starts)))[:, None]]

    @cached_property
    def _rotation(self) -> Rotation:
        return Rotation(self.plan, {i: c.axes for i, c in self.covariances.items()})

    def _at(self, sp: Array, plain: Penalties) -> "Correlated":
        moved = (Covariance.at(c.where, c.unit, np.log(sp[span])) for span, c in self._spans)
        return self.of(plain, self.plan, dict(zip(self.covariances, moved, strict=True)))

    def scaled(self, sp: Array) -> "Correlated":
        return self._at(sp, self.plain.scaled(sp[: len(self.plain)]))

    def total(self, sp: Array, fixed: PenaltyMatrix | None = None) -> PenaltyMatrix:
        here = self._at(sp, self.plain)
        plain = self.plain.total(sp[: len(self.plain)], fixed)
        for covariance in here.covariances.values():
            plain.values[covariance.where] = covariance.precisions
        return RotatedPenalty(plain.values, plain.where, plain.root, rotation=here._rotation)

    def _by_level(self, x: Array) -> Iterator[Array]:
        return (x[covariance.where] @ covariance.axes for _, covariance in self._spans)

    def times(self, beta: Array) -> Array:
        products = np.zeros((len(self), len(beta)))
        products[: len(self.plain)] = self.plain.times(beta)
        for (span, c), levels in zip(self._spans, self._by_level(beta), strict=True):
            products[span, c.where] = levels @ c.penalty_slopes @ c.axes.T
        return products

    def quadratics(self, beta: Array) -> Array:
        pairs = zip(self._spans, self._by_level(beta), strict=True)
        values = ((c.penalty_slopes * (b.T @ b)).sum(axis=(1, 2)) for (_, c), b in pairs)
        return np.concatenate([self.plain.quadratics(beta), *values])

    def add_bends(self, hessian: Array, slopes: Array, left: Array, right: Array) -> None:
        self.plain.add_bends(hessian, slopes, left, right)
        for (span, c), a, b in zip(self._spans, *map(self._by_level, (left, right)), strict=True):
            hessian[span, span] += (c.penalty_bends * (a.T @ b)).sum(axis=(2, 3))

    def determinant_derivatives(
        self, inverse: Symmetric, total: PenaltyMatrix
    ) -> tuple[Array, Array]:
        """With V the inverse, and W = S - S V S on the correlated terms:

        d / dx_j = trace(W dC_j)
        d2 / dx_j dx_k = trace(W d2C) - trace(W dC_j W dC_k)
        d2 / dx_j d rho_k = trace(S V S_k V S dC_j)
        """
        inverse = along_axes(inverse)
        m = len(self.plain)
        gradient = np.zeros(len(self))
        hessian = np.zeros((len(self), len(self)))
        gradient[:m], hessian[:m, :m] = self.plain.determinant_derivatives(inverse, total)
        for span, c in self._spans:
            blocks = inverse.level_blocks(c.where)
            w = c.precisions[:, None] * (np.eye(len(c.roots)) - blocks * c.precisions)
            gradient[span] = (c.slopes * w.sum(axis=0)).sum(axis=(1, 2))
            hessian[span, span] = (c.bends * w.sum(axis=0)).sum(axis=(2, 3))
            hessian[span, span] -= _paired(c, c, w)
            between = _between_levels(inverse, blocks, c)
            for other_span, other in self._spans:
                of_other = between[other.where] * other.precisions[:, None, None]
                by_pair = of_other.transpose(0, 3, 1, 2).reshape(-1, *of_other.shape[1:3])
                hessian[other_span, span] -= _paired(other, c, by_pair)
            mixed = self.plain.sandwiched(between).reshape(m, len(c.roots) ** 2)
            hessian[:m, span] = mixed @ c.slopes.reshape(len(c.slopes), -1).T
            hessian[span, :m] = hessian[:m, span].T
        return gradient, (hessian + hessian.T) / 2

    def settled(self, rho: Array, size: int) -> tuple[Array, Array]:
        """The plan's estimated smoothing parameters, along the axes that these variables give.

        Also d(variables) / d(their logs, the angles), for a search of `size` variables in all.
        """
        here = self._at(np.exp(rho), self.plain)
        terms = enumerate(self.plan.terms)
        owners = np.array([i for i, term in terms for sp in term.sp if np.isnan(sp)])
        are_plain = ~np.isin(owners, list(self.covariances))
        sp = np.empty(len(owners))
        sp[are_plain] = np.exp(rho[: len(self.plain)])
        places = [np.flatnonzero(are_plain)]
        end = len(owners)
        for i, c in here.covariances.items():
            sp[owners == i] = c.precisions
            angles = np.arange(end, end := end + self.plan.angles[i])
            places += [np.flatnonzero(owners == i), angles]
        parts = (c.in_own_terms() for c in here.covariances.values())
        jacobian = block_diag(np.eye(len(self.plain)), *parts, np.eye(size - end))
        return sp, jacobian[:, np.argsort(np.concatenate([*places, np.arange(end, size)]))]


def _between_levels(inverse: Symmetric, blocks: Array, covariance: Covariance) -> Array:
    """V S Z less each level's own block, (p, b, probes). Z probes a coefficient of every level."""
    where = covariance.where
    levels, width = where.shape
    signs = probes(np.ones(levels), _MOST_EXACT)
    probed = np.diag(covariance.precisions)[:, :, None] * signs[:, None, None]
    whole = np.zeros((len(inverse.diagonal()), width, signs.shape[1]))
    whole[where] = probed
    product = (inverse @ whole.reshape(len(whole), -1)).reshape(whole.shape)
    product[where] -= (blocks * covariance.precisions)[..., None] * signs[:, None, None]
    return product


def _paired(left: Covariance, right: Covariance, blocks: Array) -> Array:
    """The sum over blocks B of trace(B' dC_j B dC_k), for j of `left` and k of `right`."""
    flat = blocks.reshape(len(blocks), -1)
    moments = (flat.T @ flat).reshape(blocks.shape[1:] * 2).transpose(0, 2, 1, 3)
    slopes = (c.slopes.reshape(len(c.slopes), -1) for c in (left, right))
    return next(slopes) @ moments.reshape(len(left.roots) ** 2, -1) @ next(slopes).T


def with_covariances(plan: Plan, free: Penalties, gram: Arrow) -> Correlated:
    """The penalties to estimate, with those of correlated terms as covariances.

    A term's unit is the sampling variance of a level's coefficient, given the information `gram`.
    """
    information = abs(gram.diagonal())
    covariances = {}
    for i, angles in plan.angles.items():
        where = plan.by_level(i)
        zero = np.zeros(angles + where.shape[1])
        covariances[i] = Covariance.at(where, 1 / information[where].mean(), zero)
    are_plain = np.asarray(~free.supports[:, plan.positions(plan.angles)].any(axis=1))
    return Correlated.of(free[are_plain], plan, covariances)
