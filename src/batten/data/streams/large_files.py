"""A file that is too large to load. Its parts are typed as the loaded file would be."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from batten.data.files.file import Contents, Piece
from batten.data.files.table import FileTable, Surveys
from batten.data.frames import Table
from batten.data.progress import tracked
from batten.data.rows import Block, Result
from batten.data.streams.passes import Reader
from batten.data.streams.sources import LocalReader, Source, block_of
from batten.errors import BattenError


class FileSource(Source):
    def __init__(self, contents: Contents) -> None:
        super().__init__(Surveys(contents), [n for n in contents.names if n not in contents.index])

    def _parts(self, surveys: Surveys, piece: Piece, names: Sequence[str]) -> Iterator[FileTable]:
        for row, stored in piece(names or self.names[:1]):
            yield FileTable(surveys, stored, row).using(self.used, self.text)

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        pieces = self.native.contents.pieces
        names = self.native.contents.names if names is None else names
        for piece in tracked(pieces, len(pieces), "Reading rows"):
            yield from self._parts(self.native, piece, names)

    def _reader(self, names: list[str]) -> Reader:
        """Text is slow to read, so it is spooled. Parquet is read again on every pass."""
        contents = self.native.contents
        if contents.sep:
            return super()._reader(names)

        def blocks(piece: Piece) -> Iterator[Block]:
            for table in self._parts(self.native, piece, names):
                block = block_of(table, names, table.row)
                self.dates.update(table.dates)
                yield block

        if not set(names).isdisjoint(contents.spelt):
            next(blocks(contents.pieces[0]))  # or every thread would make the survey
        return LocalReader([functools.partial(blocks, piece) for piece in contents.pieces])

    def through(
        self, names: Sequence[str] | None, consume: Callable[[Iterator[Table]], Result]
    ) -> Result:
        """Text takes one pass if its first part is typed as the whole is, and else two more."""
        if self.native.contents.sep and not self.native.found:
            with contextlib.suppress(BattenError):
                return consume(self._surveying(names))
        return consume(self.tables(names))

    def _surveying(self, names: Sequence[str] | None) -> Iterator[Table]:
        """The parts, for as long as the rows so far are read as the first were."""
        surveys = Surveys(self.native.contents)
        first = None
        for part in self._parts(surveys, surveys.contents.pieces[0], self.names):
            used = part.surveyed(self.used if names is None else names)
            if names is None:
                surveys.add(part, part.surveyed(["."]), self.names)
            else:
                surveys.add(part, used, self.text)
            types = list(map(part.reading, used)), part.kept().schema if names is None else None
            if types != (first := first or types):
                raise BattenError("A later row changes a column's type.")
            yield part
        self.native.adopt(surveys)
