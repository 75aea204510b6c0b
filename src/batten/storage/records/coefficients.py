"""Values that go with the coefficients of a design, held in the file by term.

The solver's order of the coefficients is thus no part of the format. Each type here refers to the
nearest key `design` that is declared before it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.engine.matrices import Arrow, Dense, LowRank
from batten.engine.plan import Plan
from batten.storage.schema import Record, Scope, Type
from batten.storage.tree import Node, require
from batten.storage.types import Dimension, Floats, Integers, require_within


def _working_positions(plan: Plan) -> Array:
    """Of the coefficients, term after term."""
    return plan.positions(range(len(plan.terms)))


def _joined(node: Node, part: Type, scope: Scope) -> Array:
    """One array in working order along its last axis, from a `part` for each term."""
    plan = scope.earlier["design"]
    require(isinstance(node, list) and len(node) == len(plan.terms), "each term needs an array")
    parts = [part.read(array, scope) for array in node]
    joined = np.empty((*parts[0].shape[:-1], plan.size), parts[0].dtype)
    for values, slots in zip(parts, plan.slots, strict=True):
        require(values.shape[-1] == len(slots), "a term and its values differ in size")
        joined[..., slots] = values
    return joined


class ByTerm(Type):
    """A number for each coefficient, after any `leading` dimensions: an array for each term."""

    def __init__(self, *leading: Dimension) -> None:
        self._part = Floats(*leading, None)

    def write(self, value: Array, scope: Scope) -> Node:
        return [value[..., slots] for slots in scope.earlier["design"].slots]

    def read(self, node: Node, scope: Scope) -> Array:
        return _joined(node, self._part, scope)


class Columns(Type):
    """Some of the coefficients, by their number when counted term after term."""

    def write(self, value: Array, scope: Scope) -> Node:
        return np.argsort(_working_positions(scope.earlier["design"]))[value]

    def read(self, node: Node, scope: Scope) -> Array:
        positions = _working_positions(scope.earlier["design"])
        numbers = Integers(None).read(node, scope)
        require_within(numbers, 0, len(positions), "a column")
        return positions[numbers]


@dataclass(frozen=True)
class Indexed(Type):
    """A symmetric `matrix`, and an `index` that gives the rows of each term's coefficients."""

    matrix: Type

    def write(self, value: Any, scope: Scope) -> Node:
        index = list(scope.earlier["design"].slots)
        return {"index": index, "matrix": self.matrix.write(value, scope)}

    def read(self, node: Node, scope: Scope) -> Any:
        whole = isinstance(node, dict) and node.keys() == {"index", "matrix"}
        require(whole, "a matrix and its index are needed")
        plan = scope.earlier["design"]
        rows = _joined(node["index"], Integers(None), scope)
        in_order = np.arange(plan.size)
        require(np.array_equal(np.sort(rows), in_order), "the index must name each row once")
        core = plan.core_size
        require(np.array_equal(rows[core:], in_order[core:]), "the blocks must come last, by level")
        matrix = self.matrix.read(node["matrix"], scope)
        require(_suits(matrix, plan), "the matrix does not suit the terms")
        return matrix if np.array_equal(rows, in_order) else _reordered(matrix, rows)


def _suits(matrix: Array | Dense | LowRank | Arrow, plan: Plan) -> bool:
    if isinstance(matrix, Dense):
        return _suits(matrix.matrix, plan)
    if isinstance(matrix, np.ndarray):
        return not plan.grouped and matrix.shape == (plan.size, plan.size)
    levels, width, _ = matrix.blocks.shape
    blocked = plan.size - plan.core_size
    if (levels, levels * width) != (plan.levels, blocked):
        return False
    if isinstance(matrix, LowRank):
        return levels > 0 and len(matrix.left) == plan.size
    bordered = not levels or matrix.border.shape == (blocked, plan.core_size)
    return bordered and len(matrix.core) == plan.core_size


def _reordered(matrix: Any, rows: Array) -> Any:
    """The matrix whose row i is `rows[i]` of this one. Its blocks stay where they are."""
    if isinstance(matrix, Dense):
        return Dense(_reordered(matrix.matrix, rows))
    if isinstance(matrix, LowRank):
        return replace(matrix, left=matrix.left[rows], right=matrix.right[rows])
    if isinstance(matrix, Arrow):
        head = rows[: len(matrix.core)]
        border = matrix.border[:, head] if len(matrix.blocks) else matrix.border
        return replace(matrix, core=_reordered(matrix.core, head), border=border)
    return matrix[np.ix_(rows, rows)]


RECORDS = (
    Record("dense", Dense, matrix=Floats("p", "p")),
    Record(
        "low_rank",
        LowRank,
        blocks=Floats(None, "b", "b"),
        left=Floats("p", "rank"),
        right=Floats("p", "rank"),
    ),
    Record(
        "arrow",
        Arrow,
        core=Floats("c", "c"),
        border=Floats(None, None),
        blocks=Floats(None, "b", "b"),
    ),
)
