"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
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


def require_apart(
    inputs: Sequence[str | Path], outputs: Sequence[str | os.PathLike[str] | None]
) -> None:
    """Refuse to write over an input, into an input folder, or twice to one file."""
    taken = [Path(os.path.realpath(path)) for path in inputs if path != "-"]
    for path in (path for path in outputs if path is not None and path != "-"):
        resolved = Path(os.path.realpath(os.path.expanduser(path)))
        is_parquet = resolved.suffix.lower() in (".parquet", ".parq", ".pq")
        for other in taken:
            is_linked = resolved.is_file() and other.is_file() and resolved.samefile(other)
            if resolved == other or is_linked or (is_parquet and other in resolved.parents):
                raise BattenError(
                    f"Writing {str(path)!r} would overwrite or change {str(other)!r}. Choose "
                    "another name."
                )
        taken.append(resolved)
