"""A path with the options for reading it, and what any format makes of it."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from batten.data.frames import Levels
from batten.errors import BattenError, one_of
from batten.limits import whole_number

if TYPE_CHECKING:
    import pyarrow as pa

_MISSING = ("NA", "N/A", "#N/A", "NaN", "nan", "n/a", "<NA>")
_DAMAGE = (OSError, ValueError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# Some of a file's rows: from columns' names to Arrow tables, each with the rows before it.
Piece = Callable[[Sequence[str]], Iterator[tuple[int, "pa.Table"]]]


def option(name: str, example: object) -> str:
    """An option as messages name it, for both the command and Python."""
    flag = name.replace("_", "-")
    return f"--{flag} {example!r} (in Python, batten.read(path, {name}={example!r}))"


@dataclass(frozen=True)
class File:
    """A path and the options of `read`. `wanted` are names that its header should hold."""

    path: str
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na: Sequence[str] | None = None
    sheet: str | int | None = None
    dates: str | None = None
    quote: str | None = None
    row_names: str | None = None
    footer: int | None = None
    wanted: Sequence[str] = ()
    text: Mapping[str, Levels] = field(default_factory=dict)

    def __post_init__(self) -> None:
        choices = {"decimal": (".", ","), "quote": ("double", "none"), "row_names": ("yes", "no")}
        for name, allowed in choices.items():
            if getattr(self, name) is not None:
                one_of(f"value of {name}", getattr(self, name), allowed)
        if self.dates is not None:
            one_of("value of dates", re.sub(r"\d{4}$", "", str(self.dates)), ("dmy", "mdy", "ymd"))
        if self.footer is not None:
            whole_number("footer", self.footer)
        if self.sep is not None and (
            len(self.sep) != 1 or self.sep in f'"\n\r{self.decimal or ""}'
        ):
            raise BattenError(
                f"The separator must be one character, and not the decimal mark: {self.sep!r}."
            )

    @property
    def missing(self) -> list[str]:
        """The marks of a missing value."""
        return ["", *(_MISSING if self.na is None else self.na)]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a reader's failure into one message."""
        try:
            yield
        except BattenError:
            raise
        except UnicodeError as error:
            raise BattenError(
                f"Cannot read {self.path!r} as {self.encoding or 'UTF-8'} text ({error}). Give "
                f"its encoding, such as {option('encoding', 'cp1252')}, or 'utf-16'."
            ) from None
        except (*_DAMAGE, LookupError) as error:
            reason = getattr(error, "strerror", None) or str(error).strip()
            raise BattenError(f"Cannot read {self.path!r}: {reason.rstrip('.')}.") from None


@dataclass(frozen=True)
class Contents:
    """A file's cells, as they are stored."""

    file: File
    names: list[str]
    header: list[str]  # the names as they are written
    pieces: Sequence[Piece]
    spelt: Collection[str] = ()  # columns whose type must be worked out from their text
    size: int = 0  # about how many bytes it would take, if it can be streamed
    sep: str | None = None  # of delimited text
    decimal: str | None = None  # the mark that is given, or that the first rows show
    may_have_totals: bool = False
    index: Sequence[str] = ()  # columns that only label the rows: passed on, but never modelled

    def parts(self, names: Sequence[str]) -> Iterator[tuple[int, "pa.Table"]]:
        return (part for piece in self.pieces for part in piece(names))


def held(table: "pa.Table") -> list[Piece]:
    """The pieces of an Arrow table in memory."""
    return [lambda _: iter([(0, table)])]
