"""The model file: a zip of `model.json`, `arrays.bin` and `checksum`. See docs/model-files.md.

Reading goes: bytes -> plain tree -> upgrades -> tagged records -> objects. It runs nothing that the
file holds.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypeVar

from batten.data.writing import replacing
from batten.errors import BattenError, NotRegistered
from batten.limits import within_limit
from batten.storage.tree import Invalid, Node, Packer, require, unpack
from batten.storage.upgrade import v1

FORMAT = "batten model"
VERSION = 2
_UPGRADES = {1: v1.upgrade}  # each from its format to the next
_FIRST_WITH_CHECKSUM = 2

Built = TypeVar("Built")


def checksum(text: bytes, buffer: bytes | bytearray) -> bytes:
    """The SHA-256 of `model.json` followed by `arrays.bin`, in hexadecimal."""
    digest = hashlib.sha256(text)
    digest.update(buffer)
    return digest.hexdigest().encode()


def write(path: str | os.PathLike[str], record: Node) -> None:
    packer = Packer()
    header = {"format": FORMAT, "version": VERSION, "model": packer.pack(record)}
    text = json.dumps(header).encode()
    within_limit("bytes in a model file, unpacked", len(text) + len(packer.buffer))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), text, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("arrays.bin"), memoryview(packer.buffer))
        archive.writestr(zipfile.ZipInfo("checksum"), checksum(text, packer.buffer))


def read(path: str | os.PathLike[str], build: Callable[[Node], Built]) -> Built:
    """What `build` makes of the file's record, in the present format. It raises if it cannot."""
    name = repr(str(path))
    try:
        with open(os.path.expanduser(path), "rb") as file:
            header, buffer = _members(file, name)
    except OSError as error:
        raise BattenError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        record = unpack(header["model"], buffer)
        for version in range(header["version"], VERSION):
            record = _UPGRADES[version](record)
        return build(record)
    except NotRegistered:
        raise
    except Invalid as error:
        place = f"in {'.'.join(error.path)}, " if error.path else ""
        cause = f"{place:.200}{error!s:.200}"
    except Exception as error:
        cause = f"{error!r:.200}"
    raise BattenError(f"{name} is damaged: its parts do not make a model ({cause}).")


def _members(file: BinaryIO, name: str) -> tuple[Node, bytes]:
    """The parsed `model.json`, and `arrays.bin`."""
    start = file.read(40)
    if start[:2] != b"PK"[: len(start)] or (len(start) == 40 and b"model.json" not in start):
        raise BattenError(f"{name} is not a batten model file.")
    with _damage(name), zipfile.ZipFile(file) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        within_limit("bytes in a model file, unpacked", sum(sizes.values()))
        within_limit("bytes in a model file's description", sizes["model.json"])
        text = archive.read("model.json")
        header = json.loads(text)
        _require_readable(header, name)
        buffer = archive.read("arrays.bin")
        if header["version"] >= _FIRST_WITH_CHECKSUM and (
            "checksum" not in sizes or archive.read("checksum") != checksum(text, buffer)
        ):
            raise BattenError(
                f"{name} was edited or damaged after it was saved: its contents do not match its "
                "checksum. Use the original file, or save the model again."
            )
    return header, buffer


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


def _require_readable(header: Node, name: str) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise BattenError(f"{name} is not a batten model file.")
    version = header.get("version", 0)
    require(type(version) is int and version >= 1, "it has no version number")
    if version > VERSION:
        raise BattenError(
            f"{name} is from a newer batten: its format is {version}, and this one reads up to "
            f"{VERSION}. Upgrade batten."
        )
