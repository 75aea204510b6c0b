"""The model file: a zip of `model.json` and `arrays.bin`. See docs/model-files.md.

Loading builds only the listed classes, from plain values, and runs nothing that the file holds.
"""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from batten.data.writing import replacing
from batten.errors import BattenError
from batten.limits import within_limit

FORMAT = "batten model"
VERSION = 1
_TYPES = ("<f8", "<i8", "<i4", "<i2", "|i1", "|b1")


def _field_names(kind: Any) -> tuple[str, ...]:
    if not dataclasses.is_dataclass(kind):
        return kind._fields
    return tuple(
        field.name for field in dataclasses.fields(kind) if field.metadata.get("saved", True)
    )


class _Writer:
    def __init__(self, classes: Sequence[type]) -> None:
        self._classes = set(classes)
        self.buffer = bytearray()
        self._arrays: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in self._classes:
            fields = {name: self.encode(getattr(value, name)) for name in _field_names(type(value))}
            return {"class": type(value).__name__, "fields": fields}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, dict):
            return {"dict": {str(key): self.encode(own) for key, own in value.items()}}
        if isinstance(value, tuple | list | range):
            return [self.encode(own) for own in value]
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        raise BattenError(f"A {type(value).__name__} cannot be saved in a model file.")

    def _array(self, array: Any) -> Any:
        if id(array) not in self._arrays:
            kind = array.dtype.newbyteorder("<").str
            self.buffer += bytes(-len(self.buffer) % 8)
            order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
            entry = {
                "array": kind,
                "shape": array.shape,
                "order": order,
                "offset": len(self.buffer),
            }
            self.buffer += array.astype(kind, copy=False).tobytes(order)
            self._arrays[id(array)] = array, entry
        return self._arrays[id(array)][1]


def write(path: str | os.PathLike[str], model: Any, classes: Sequence[type]) -> None:
    writer = _Writer(classes)
    text = json.dumps({"format": FORMAT, "version": VERSION, "model": writer.encode(model)})
    within_limit("bytes in a model file, unpacked", len(text) + len(writer.buffer))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), text, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("arrays.bin"), bytes(writer.buffer))


def _decode(node: Any, buffer: bytes, classes: dict[str, type]) -> Any:
    match node:
        case list():
            return tuple(_decode(own, buffer, classes) for own in node)
        case {"class": name, "fields": fields}:
            kind: Any = classes[name]
            values = {
                field: _decode(fields[field], buffer, classes) for field in _field_names(kind)
            }
            unsaved = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            return kind(**dict.fromkeys(field.name for field in unsaved) | values)
        case {"array": kind, "shape": shape, "order": order, "offset": offset} if kind in _TYPES:
            return (
                np.frombuffer(buffer, kind, math.prod(shape), offset)
                .reshape(shape, order=order)
                .copy("K")
            )
        case {"dict": entries}:
            return {key: _decode(own, buffer, classes) for key, own in entries.items()}
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError("an entry of no known kind")
    return node


def read(
    path: str | os.PathLike[str], classes: Sequence[type], verify: Callable[[Any], None]
) -> Any:
    """The saved object. `verify` raises if it does not hold together."""
    name = repr(str(path))
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if (start := file.read(40))[:2] != b"PK"[: len(start)] or (
                len(start) == 40 and b"model.json" not in start
            ):
                raise BattenError(f"{name} is not a batten model file.")
            with _damage(name), zipfile.ZipFile(file) as archive:
                within_limit(
                    "bytes in a model file, unpacked",
                    sum(entry.file_size for entry in archive.infolist()),
                )
                within_limit(
                    "bytes in a model file's description", archive.getinfo("model.json").file_size
                )
                text = archive.read("model.json")
                _require_readable(header := json.loads(text), name)
                buffer = archive.read("arrays.bin")
    except OSError as error:
        raise BattenError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        model = _decode(header["model"], buffer, {kind.__name__: kind for kind in classes})
        verify(model)
    except Exception as error:
        raise BattenError(
            f"{name} is damaged: its parts do not make a model ({error!r:.200})."
        ) from None
    return model


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except BattenError:
        raise
    except Exception as error:
        raise BattenError(
            f"{name} is truncated or damaged ({error!s:.200}). Save the model again."
        ) from None


def _require_readable(header: Any, name: str) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise BattenError(f"{name} is not a batten model file.")
    if header["version"] > VERSION:
        raise BattenError(
            f"{name} is from a newer batten: its format is {header['version']}, and this one "
            "reads up to "
            f"{VERSION}. Upgrade batten."
        )
