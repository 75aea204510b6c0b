"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from batten.errors import BattenError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place only once it is complete."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe is not replaced
            with Path(path).open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BattenError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        if os.path.exists(draft):
            draft.unlink()
