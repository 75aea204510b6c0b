"""A plain tree, and its two halves in a file: JSON, and the bytes of its arrays.

A plain tree holds None, booleans, numbers, text, arrays, lists and dicts. A mapping whose keys are
the user's is wrapped as {"dict": mapping}, so that no key of theirs is taken for one of ours.
"""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError

Node: TypeAlias = Any

_TYPES = ("<f8", "<i8", "<i4", "<i2", "|i1", "|b1")
_ALIGNMENT = 8


class Invalid(ValueError):
    """A part of a file that breaks a rule of its format. `path` leads to it from the top."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Invalid(problem)


def all_text(values: Iterable[object]) -> bool:
    """Quick enough for a factor with millions of levels."""
    return set(map(type, values)) <= {str}


class Packer:
    """Makes JSON of a tree, and gathers its arrays in `buffer`, each once."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self._arrays: dict[int, tuple[Array, Node]] = {}

    def pack(self, node: Node) -> Node:
        if isinstance(node, np.generic):
            node = node.item()
        if isinstance(node, float) and not math.isfinite(node):
            return {"float": repr(node)}
        if node is None or isinstance(node, str | int | float):
            return node
        if isinstance(node, dict):
            return {key: self.pack(value) for key, value in node.items()}
        if isinstance(node, list):
            return node if all_text(node) else [self.pack(item) for item in node]
        if isinstance(node, np.ndarray):
            return self._array(node)
        raise BattenError(f"A {type(node).__name__} cannot be saved in a model file.")

    def _array(self, array: Array) -> Node:
        if id(array) not in self._arrays:
            dtype = array.dtype.newbyteorder("<").str
            if dtype not in _TYPES:
                raise BattenError(f"An array of {array.dtype} cannot be saved in a model file.")
            self.buffer += bytes(-len(self.buffer) % _ALIGNMENT)
            order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
            offset = len(self.buffer)
            self.buffer += array.astype(dtype, copy=False).tobytes(order)
            entry = {"array": dtype, "shape": array.shape, "order": order, "offset": offset}
            self._arrays[id(array)] = array, entry
        return self._arrays[id(array)][1]


def unpack(description: Node, buffer: bytes) -> Node:
    """The tree that a `Packer` took apart. Its arrays must fill the buffer, end to end."""
    spans: set[tuple[int, int]] = set()

    def unpacked(node: Node) -> Node:
        if isinstance(node, list):
            return node if all_text(node) else [unpacked(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "dict" in node:
            return {"dict": {key: unpacked(value) for key, value in node["dict"].items()}}
        if "float" in node:
            require(node["float"] in ("nan", "inf", "-inf"), "a number is misspelt")
            return float(node["float"])
        if "array" in node:
            array = _array(node, buffer)
            spans.add((node["offset"], array.nbytes))
            return array
        return {key: unpacked(value) for key, value in node.items()}

    tree = unpacked(description)
    end = 0
    for offset, length in sorted(spans):
        require(offset == end + -end % _ALIGNMENT, "its arrays do not lie end to end")
        end = offset + length
    require(end == len(buffer), "its arrays do not lie end to end")
    return tree


def _array(entry: Node, buffer: bytes) -> Array:
    dtype = entry["array"]
    shape = entry["shape"]
    order = entry["order"]
    require(dtype in _TYPES and order in ("C", "F"), "an array has no known type or order")
    require(all(size >= 0 for size in shape), "an array has a negative size")
    flat = np.frombuffer(buffer, dtype, math.prod(shape), entry["offset"])
    return flat.reshape(shape, order=order).copy("K")
