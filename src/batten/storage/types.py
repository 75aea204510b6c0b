"""The types of a record's keys.

A dimension is a number, None for any size, or a name that stands for one size throughout a record.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.storage.schema import Scope, Tagged, Type
from batten.storage.tree import Invalid, Node, all_text, require

Dimension: TypeAlias = int | str | None

_LARGEST_EXACT = 2**53  # of whole numbers held as floats


def _require_size(size: int, dimension: Dimension, scope: Scope) -> None:
    needed = scope.sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
    if needed not in (None, size):
        raise Invalid(f"a size is {size} where {needed} is needed")


@dataclass(frozen=True)
class Scalar(Type):
    """A value of one of these Python `types` that is `allowed`. `wanted` says so in words."""

    wanted: str
    types: tuple[type, ...]
    allowed: Callable[[Any], bool] | None = None

    def read(self, node: Node, scope: Scope) -> Any:
        if type(node) not in self.types or (self.allowed and not self.allowed(node)):
            raise Invalid(f"{self.wanted} is needed, not {node!r:.40}")
        return node


TEXT = Scalar("text", (str,))
FLAG = Scalar("true or false", (bool,))
COUNT = Scalar("a whole number from 0", (int,), lambda value: 0 <= value <= _LARGEST_EXACT)
SIZE = Scalar("a whole number from 1", (int,), lambda value: 1 <= value <= _LARGEST_EXACT)
NUMBER = Scalar("a number", (int, float))
FINITE = Scalar("a finite number", (int, float), math.isfinite)
NOT_NEGATIVE = Scalar("a number that is not negative", (int, float), lambda value: not value < 0)


def between(low: float, high: float) -> Scalar:
    wanted = f"a number above {low:g} and below {high:g}"
    return Scalar(wanted, (int, float), lambda value: low < value < high)


POSITIVE = between(0, math.inf)


def among(choices: Collection[str]) -> Scalar:
    return Scalar(f"one of {', '.join(choices)}", (str,), choices.__contains__)


@dataclass(frozen=True)
class Maybe(Type):
    """A value, or null for the one that means `nothing`."""

    type: Type
    nothing: float | None = None

    def write(self, value: Any, scope: Scope) -> Node:
        if isinstance(value, type(self.nothing)) and value == self.nothing:
            return None
        return self.type.write(value, scope)

    def read(self, node: Node, scope: Scope) -> Any:
        return self.nothing if node is None else self.type.read(node, scope)


@dataclass(frozen=True)
class Many(Type):
    """A list in the file, and a tuple in the object."""

    type: Type
    length: Dimension = None

    def write(self, value: Any, scope: Scope) -> Node:
        if self.type is TEXT:
            return list(value)
        return [self.type.write(item, scope) for item in value]

    def read(self, node: Node, scope: Scope) -> tuple[Any, ...]:
        require(isinstance(node, list), "a list is needed")
        _require_size(len(node), self.length, scope)
        if self.type is TEXT and all_text(node):
            return tuple(node)
        return tuple(self.type.read(item, scope) for item in node)


TEXTS = Many(TEXT)


@dataclass(frozen=True)
class Named(Type):
    """A mapping from names, in order."""

    type: Type

    def write(self, value: Any, scope: Scope) -> Node:
        return {"dict": {str(name): self.type.write(item, scope) for name, item in value.items()}}

    def read(self, node: Node, scope: Scope) -> dict[str, Any]:
        require(isinstance(node, dict) and "dict" in node, "a mapping is needed")
        return {name: self.type.read(item, scope) for name, item in node["dict"].items()}


class _Array(Type):
    """An array with these dimensions; with none, of any shape."""

    _wanted: str
    _dtypes: str

    def __init__(self, *shape: Dimension) -> None:
        self._shape = shape

    def read(self, node: Node, scope: Scope) -> Array:
        if not isinstance(node, np.ndarray) or node.dtype.kind not in self._dtypes:
            raise Invalid(f"an array of {self._wanted} is needed")
        require(node.ndim == (len(self._shape) or node.ndim), "an array has other dimensions")
        for size, dimension in zip(node.shape, self._shape, strict=False):
            _require_size(size, dimension, scope)
        return node


class Flags(_Array):
    _wanted = "booleans"
    _dtypes = "b"


class Integers(_Array):
    _wanted = "whole numbers"
    _dtypes = "i"


class Floats(_Array):
    """Whole numbers may stand for floats that equal them."""

    _wanted = "numbers"
    _dtypes = "fi"

    def read(self, node: Node, scope: Scope) -> Array:
        array = super().read(node, scope)
        if array.dtype.kind == "i":
            require_within(array, -_LARGEST_EXACT, _LARGEST_EXACT, "a whole number")
        return array.astype(float, copy=False)


class Finite(Floats):
    def read(self, node: Node, scope: Scope) -> Array:
        array = super().read(node, scope)
        require(np.isfinite(array).all(), "finite numbers are needed")
        return array


def require_within(values: Array, low: int, stop: int, what: str) -> None:
    """Refuse values that are not from `low` and below `stop`."""
    if values.size and not low <= values.min() <= values.max() < stop:
        raise Invalid(f"{what} is out of range")


class Anything(Type):
    """A user's own value: a scalar, an array, a record, or a list or mapping of these."""

    def write(self, value: Any, scope: Scope) -> Node:
        if type(value) in scope.schema.by_class:
            return Tagged(*scope.schema.by_tag).write(value, scope)
        if isinstance(value, dict):
            return Named(self).write(value, scope)
        return Many(self).write(value, scope) if isinstance(value, tuple | list | range) else value

    def read(self, node: Node, scope: Scope) -> Any:
        if isinstance(node, dict):
            form = Named(self) if "dict" in node else Tagged(*scope.schema.by_tag)
            return form.read(node, scope)
        return Many(self).read(node, scope) if isinstance(node, list) else node
