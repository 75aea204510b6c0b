"""The errors and warnings that users see, and the wording that they share."""

import difflib
import sys
import uuid
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, wraps
from types import FrameType
from typing import TypeVar


class BattenError(ValueError):
    """Input that batten cannot use. The message names the cause."""


class OptionError(BattenError, TypeError):
    """An option that does not exist, which Python itself would report as a TypeError."""


class MissingValues(BattenError):
    """Incomplete rows where none are allowed. The `problem` does not say how to allow them."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem}. {remedy}" if remedy else problem)
        self.problem = problem


@dataclass(frozen=True)
class Note:
    """Something done on the user's behalf. The summary lists it; a `loud` one also warns."""

    text: str
    loud: bool = True


class NotRegistered(BattenError):
    """A sound model file that needs a user's class, which this program has not registered."""

    def __init__(self, what: str, name: str, form: str = "") -> None:
        super().__init__(
            f"The model needs the {what} {name!r:.80}, which is not registered{form and ' '}"
            f"{form:.200}. Run the code that gives it to batten.extend.register, then load again."
        )


class BattenWarning(UserWarning):
    """A result that stands, with something that the user should know."""


Item = TypeVar("Item")
Value = TypeVar("Value")
NEW_GROUPS = "new groups"  # the topic of the warning for unseen levels of a random effect
_INNER_PACKAGES = ("batten", "contextlib")  # whose frames a warning does not point at
_HELD = ContextVar[dict[str, str] | None]("held", default=None)
_SAID = ContextVar[dict[str, object] | None]("said", default=None)


@contextmanager
def setting(variable: ContextVar[Value | None], value: Value) -> Iterator[Value]:
    """Within this, the variable has this value."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def silently() -> AbstractContextManager[dict[str, str]]:
    """Hold back warnings, for the inner fits whose results the user never sees.

    Gives the first message on each topic.
    """
    return setting(_HELD, {})


def one_call(said: dict[str, object] | None = None) -> AbstractContextManager[dict[str, object]]:
    """Within the outermost of these, each topic gets one warning."""
    return setting(_SAID, next((one for one in (said, _SAID.get()) if one is not None), {}))


@lru_cache(256)
def _said_in(call: str) -> dict[str, object]:
    """The topics of a call's lazy tasks: one record in each process that runs them."""
    return {}


def warning_once(task: Callable[[Item], Value]) -> Callable[[Item], Value]:
    """A task that runs later, on many parts, and warns once on each topic."""
    call = uuid.uuid4().hex

    @wraps(task)
    def later(item: Item) -> Value:
        with one_call(_said_in(call)):
            return task(item)

    return later


def warn(message: str, topic: str | None = None) -> None:
    """Warn at the line of the caller's own code. A message is its own `topic` by default."""
    held = _HELD.get()
    said = _SAID.get()
    mark = object()
    if held is not None:
        held.setdefault(topic or message, message)
        return
    if said is not None and said.setdefault(topic or message, mark) is not mark:
        return
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INNER_PACKAGES:
        frame = frame.f_back
        depth += 1
    warnings.warn(message, BattenWarning, stacklevel=depth)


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
