"""Values that go with the coefficients of a design, held in the file by term.

The solver's order of the coefficients is thus no part of the format. Each type here refers to the
nearest key `design` that is declared before it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.engine.blocks import Blocks
from batten.engine.crossed import Crossed, CrossedInverse
from batten.engine.matrices import Arrow, Dense, LowRank
from batten.engine.pattern import Pattern
from batten.engine.plan import Plan
from batten.storage.schema import Key, Record, Scope, Tagged, Type
from batten.storage.tree import Node, require
from batten.storage.types import SIZE, Dimension, Floats, Integers, Many, require_within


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
    pattern = matrix.tail.pattern if matrix.tail else Pattern((), ())
    sizes = [(group.levels, group.width) for group in plan.groups]
    if list(zip(pattern.levels, pattern.widths, strict=True)) != sizes:
        return False
    if isinstance(matrix, LowRank):
        return bool(sizes) and len(matrix.left) == plan.size
    bordered = not sizes or matrix.border.shape == (pattern.size, plan.core_size)
    return bordered and len(matrix.core) == plan.core_size


def _reordered(matrix: Any, rows: Array) -> Any:
    """The matrix whose row i is `rows[i]` of this one. Its tail stays where it is."""
    if isinstance(matrix, Dense):
        return Dense(_reordered(matrix.matrix, rows))
    if isinstance(matrix, LowRank):
        return replace(matrix, left=matrix.left[rows], right=matrix.right[rows])
    if isinstance(matrix, Arrow):
        head = rows[: len(matrix.core)]
        border = matrix.border[:, head] if matrix.tail else matrix.border
        return replace(matrix, core=_reordered(matrix.core, head), border=border)
    return matrix[np.ix_(rows, rows)]


@dataclass(frozen=True)
class _Tail(Type):
    """One group's blocks as an array, which is empty for no group; or for several, a record."""

    tag: str

    def write(self, value: Any, scope: Scope) -> Node:
        if value is None:
            return np.empty((0, 1, 1))
        return value.values if isinstance(value, Blocks) else Tagged(self.tag).write(value, scope)

    def read(self, node: Node, scope: Scope) -> Any:
        if isinstance(node, dict):
            return Tagged(self.tag).read(node, scope)
        values = Floats(None, "b", "b").read(node, scope)
        return Blocks(values) if len(values) else None


def _check_pattern(pattern: Pattern, scope: Scope) -> None:
    count = len(pattern.levels)
    require(len(pattern.widths) == count > 1, "each of several groups needs a width")
    require(len(pattern.pairs) == count * (count - 1) // 2, "each two groups need their pairs")
    sizes = (
        first * second for g, first in enumerate(pattern.levels) for second in pattern.levels[:g]
    )
    for pairs, size in zip(pattern.pairs, sizes, strict=True):
        require_within(pairs, 0, size, "a pair of levels")
        require((np.diff(pairs) > 0).all(), "the pairs must rise")


RECORDS = (
    Record("dense", Dense, matrix=Floats("p", "p")),
    Record(
        "low_rank",
        LowRank,
        blocks=Key(_Tail("crossed_inverse"), "tail"),
        left=Floats("p", "rank"),
        right=Floats("p", "rank"),
    ),
    Record(
        "arrow",
        Arrow,
        core=Floats("c", "c"),
        border=Floats(None, None),
        blocks=Key(_Tail("crossed"), "tail"),
    ),
    Record(
        "crossed",
        Crossed,
        pattern=Tagged("pattern"),
        values=Floats(None),
        check=lambda matrix, scope: require(
            len(matrix.values) == matrix.pattern.count, "the values do not fill the pattern"
        ),
    ),
    Record(
        "crossed_inverse",
        CrossedInverse,
        information=Key(Tagged("crossed"), "gram"),
        penalty=Floats(None),
        check=lambda inverse, scope: require(
            len(inverse.penalty) == inverse.pattern.size, "the penalty has another size"
        ),
    ),
    Record(
        "pattern",
        Pattern,
        levels=Many(SIZE),
        widths=Many(SIZE),
        pairs=Many(Integers(None)),
        check=_check_pattern,
    ),
)
