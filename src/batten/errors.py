"""The errors and warnings that users see, and the wording that they share."""

import difflib
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class BattenError(ValueError):
    """Input that batten cannot use. The message names the cause."""


class OptionError(BattenError, TypeError):
    """An option that does not exist, which Python itself would report as a TypeError."""


class BattenWarning(UserWarning):
    """A result that stands, with something that the user should know."""


_SILENT = ContextVar("silent", default=False)


@contextmanager
def silently() -> Iterator[None]:
    """Hold back warnings, for the inner fits whose results the user never sees."""
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)


def warn(message: str) -> None:
    """Warn at the line of the caller's own code."""
    if _SILENT.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (
        "batten",
        "contextlib",
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BattenWarning, stacklevel=level)


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Say which term an error arose in."""
    try:
        yield
    except BattenError as error:
        raise BattenError(f"In {subject}: {error}") from None


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names and count the rest."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(what: str, name: object, known: Iterable[str]) -> BattenError:
    """The error for a name that is not among `known`, with the nearest that is."""
    folded = {choice.casefold(): choice for choice in known}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    choices = listing(folded.values(), 20) or "none"
    return BattenError(f"Unknown {what} {name!r}.{hint} Available: {choices}.")


def one_of(what: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise unknown(what, value, choices)
    return value
