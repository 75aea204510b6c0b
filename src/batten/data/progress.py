"""A progress bar for long work, on a terminal or in a notebook and nowhere else."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
_DELAY = 1.0  # seconds before a bar appears
_TRACKING = ContextVar("tracking", default=False)


def is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def tracked(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield the items. Only the outermost of nested loops gets a bar."""
    if _TRACKING.get() or not is_watched():
        yield from items
        return
    started = time.monotonic()
    bar = None
    with ExitStack() as stack:
        _TRACKING.set(True)
        stack.callback(_TRACKING.set, False)
        for done, item in enumerate(items, 1):
            if bar is None and time.monotonic() - started > _DELAY:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                task = bar.add_task(description, total=total)
            if bar:
                bar.update(task, completed=done)
            yield item
