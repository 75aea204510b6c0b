"""Penalties that are diagonal only along turned axes, as those of correlated random effects are.

All algebra is done along those axes, so it stays exact as a variance falls to zero, or a
correlation rises to one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from batten.arrays import Array, unit_columns
from batten.engine.matrices import Arrow, LowRank, Symmetric
from batten.engine.pattern import Pattern
from batten.engine.penalties import PenaltyMatrix
from batten.engine.plan import Plan


@dataclass(frozen=True)
class Rotation:
    """The orthogonal matrix R that turns each level of some terms onto that term's `axes`."""

    plan: Plan
    axes: Mapping[int, Array]

    @cached_property
    def transposed(self) -> "Rotation":
        return Rotation(self.plan, {term: axes.T for term, axes in self.axes.items()})

    @cached_property
    def _of_core(self) -> Array | None:
        if not (terms := self.axes.keys() - self.plan.grouped):
            return None
        matrix = np.eye(self.plan.core_size)
        for term in terms:
            where = self.plan.by_level(term)
            matrix[where[:, :, None], where[:, None]] = self.axes[term]
        return matrix

    @cached_property
    def _of_groups(self) -> list[Array]:
        """For one level of each."""
        matrices = [np.eye(group.width) for group in self.plan.groups]
        for group, matrix in zip(self.plan.groups, matrices, strict=True):
            for term in self.axes.keys() & group.terms:
                within = self.plan.by_level(term)[0] - self.plan.slots[group.terms[0]][0]
                matrix[within[:, None], within] = self.axes[term]
        return matrices

    def _core_onto(self, x: Array) -> Array:
        return x if self._of_core is None else self._of_core.T @ x

    def _tail_onto(self, x: Array) -> list[Array]:
        parts: list[Array] = []
        end = 0
        for group, matrix in zip(self.plan.groups, self._of_groups, strict=True):
            part = x[end : (end := end + group.levels * group.width)]
            if x.ndim == 1:
                parts.append((part.reshape(group.levels, -1) @ matrix).ravel())
            else:
                by_level = part.reshape(group.levels, group.width, x.shape[1])
                parts.append((matrix.T @ by_level).reshape(part.shape))
        return parts

    def onto(self, x: Array) -> Array:
        """R'x."""
        core = self.plan.core_size
        return np.concatenate([self._core_onto(x[:core]), *self._tail_onto(x[core:])])

    def back(self, x: Array) -> Array:
        """R x."""
        return self.transposed.onto(x)

    def on_pattern(self, pattern: Pattern, values: Array) -> Array:
        """The values of R'MR, for those of a matrix M on the tail's pattern."""
        turned = []
        for piece, blocks in pattern.blocks(values.ravel()):
            both = np.einsum("ac,bd->abcd", *(self._of_groups[g] for g in piece[:2]))
            turned.append(np.tensordot(blocks, both).ravel())
        return np.concatenate(turned).reshape(values.shape)

    def of(self, gram: Arrow) -> Arrow:
        """R'GR."""
        core = self._core_onto(self._core_onto(gram.core).T)
        if gram.tail is None:
            return Arrow(core)
        border = np.vstack(self._tail_onto(self._core_onto(gram.border.T).T))
        values = self.on_pattern(gram.tail.pattern, gram.tail.values)
        return Arrow(core, border, replace(gram.tail, values=values))

    def settled(self) -> Plan:
        """The plan whose columns lie along these axes."""
        terms = list(self.plan.terms)
        for i, axes in self.axes.items():
            terms[i] = replace(terms[i], transform=terms[i].transform @ axes)
        return replace(self.plan, terms=tuple(terms))


@dataclass(frozen=True)
class Rotated:
    """R M R' for the `inner` matrix M, with the part of `Dense` that a search needs."""

    inner: Symmetric
    rotation: Rotation

    def __matmul__(self, x: Array) -> Array:
        return self.rotation.back(self.inner @ self.rotation.onto(x))

    def diagonal(self) -> Array:
        """Along the axes, as a penalty's is."""
        return self.inner.diagonal()

    def columns(self, positions: Array) -> Array:
        return self @ unit_columns(self.rotation.plan.size, positions)

    def among(self, positions: Array) -> Array:
        return self.columns(positions)[positions]

    def on_pattern(self, pattern: Pattern) -> Array:
        assert isinstance(self.inner, LowRank)
        return self.rotation.transposed.on_pattern(pattern, self.inner.on_pattern(pattern))


def along_axes(matrix: Any) -> Symmetric:
    return matrix.inner if isinstance(matrix, Rotated) else matrix


@dataclass(frozen=True, kw_only=True)
class RotatedPenalty(PenaltyMatrix):
    """R S R', for the S of a `PenaltyMatrix`. Diagonals are along the axes."""

    rotation: Rotation

    def __matmul__(self, x: Array) -> Array:
        return self.rotation.back(super().__matmul__(self.rotation.onto(x)))

    def quadratic(self, beta: Array) -> float:
        return super().quadratic(self.rotation.onto(beta))

    def inverse_with(self, gram: Arrow) -> tuple[Symmetric, float] | None:
        found = super().inverse_with(self.rotation.of(gram))
        return found and (cast(Symmetric, Rotated(found[0], self.rotation)), found[1])

    def times_diagonal(self, matrix: Symmetric) -> Array:
        return super().times_diagonal(along_axes(matrix))
