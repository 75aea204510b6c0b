"""Blocks kept on disk between passes."""

import pickle
import tempfile
import threading
import weakref

from batten.data.rows import Block
from batten.errors import BattenError


class Spool:
    """A temporary file with no name, which goes when the process does, however that ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="batten-")  # noqa: SIM115
        self._lock = threading.Lock()
        self._ends = [0]
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, block: Block) -> None:
        try:
            pickle.dump(block, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise BattenError(
                f"Cannot keep the rows in {tempfile.gettempdir()!r}: {error.strerror}. Set TMPDIR "
                "to a folder with more room."
            ) from None
        self._ends.append(self._file.tell())

    def load(self, number: int) -> list[Block]:
        with self._lock:
            self._file.seek(self._ends[number])
            return [pickle.load(self._file)]
