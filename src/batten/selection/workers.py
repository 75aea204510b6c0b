"""Running folds, here or in other processes. A worker knows only what is built in or sent."""

import pickle
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Generic, TypeVar

from batten.data.progress import tracked
from batten.data.threads import computing, thread_count
from batten.errors import NEW_GROUPS, setting, silently, warn
from batten.selection.resampling import Fold

Result = TypeVar("Result")
REGISTRATIONS: dict[tuple[type, str], Callable[[], None]] = {}  # users', by base class and name
_WORTH_PROCESSES = 8.0  # seconds of remaining work, against about two to start the workers
_IN_FOLD = ContextVar[bool | None]("in_fold", default=None)


def run_folds(
    task: Callable[[Fold], Result], folds: Sequence[Fold], jobs: int | None, text: str | None
) -> list[Result]:
    """Each fold's result: in other processes if `jobs` or a joblib backend asks, or if it pays.

    Those get the registered classes that the `text` names, or with no text all of them.
    """
    words = None if text is None else set(re.findall(r"\w+", text))
    needed = [add for (_, name), add in REGISTRATIONS.items() if words is None or name in words]
    parcel = _Parcel(partial(_quietly, task), needed)
    results = list(tracked(_results(parcel, folds, jobs), len(folds), "Folds"))
    if messages := [message for _, message in results if message]:
        warn(messages[0], topic=NEW_GROUPS)
    return [result for result, _ in results]


def _quietly(task: Callable[[Fold], Result], fold: Fold) -> tuple[Result, str | None]:
    """A fold's result, and its warning of unseen groups if it has one."""
    with setting(_IN_FOLD, True), silently() as held, computing():
        return task(fold), held.get(NEW_GROUPS)


@dataclass(frozen=True)
class _Undelivered:
    """In place of a result, from a task that could not be packed or unpacked."""

    cause: str

    def __call__(self, fold: Fold) -> "_Undelivered":
        return self


@dataclass(frozen=True, eq=False)
class _Parcel(Generic[Result]):
    """A task that travels as bytes, and is unpacked only as it runs.

    A Dask worker that fails to unpickle a message dies, and its client then waits for ever.
    """

    task: Callable[[Fold], Result]
    registrations: list[Callable[[], None]]

    def __call__(self, fold: Fold) -> Result:
        return self.task(fold)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        from joblib import wrap_non_picklable_objects as by_value  # for closures and local classes

        try:
            packed = [pickle.dumps(by_value(p, False)) for p in (self.registrations, self.task)]
        except Exception as error:
            return _Undelivered, (repr(error),)
        return partial, (_unpacked, *packed)


def _unpacked(registrations: bytes, packed: bytes, fold: Fold) -> object:
    try:
        _register(registrations)
        task = pickle.loads(packed)
    except Exception as error:
        return _Undelivered(repr(error))
    return task(fold)


@lru_cache(1)  # once in each worker, and not for each fold
def _register(registrations: bytes) -> None:
    for add in pickle.loads(registrations):
        add()


def _results(task: _Parcel[Result], folds: Sequence[Fold], jobs: int | None) -> Iterator[Result]:
    import joblib

    if _IN_FOLD.get():
        jobs = 1
    elif jobs is None and (configured := joblib.effective_n_jobs(None)) > 1:
        jobs = configured
    done = 0
    while done < len(folds) and jobs in (None, 1):
        started = time.perf_counter()
        yield task(folds[done])
        done += 1
        remaining = (time.perf_counter() - started) * (len(folds) - done)
        if jobs is None and done > 1 and remaining > _WORTH_PROCESSES:
            jobs = thread_count()
    if not (rest := folds[done:]):
        return
    try:
        parallel = joblib.Parallel(jobs, return_as="generator")
    except ValueError:  # some backends give their results only all at once
        parallel = joblib.Parallel(jobs)
    for fold, result in zip(rest, parallel(map(joblib.delayed(task), rest)), strict=True):
        if isinstance(result, _Undelivered):
            warn(
                f"The workflow cannot be sent to other processes ({result.cause}), so its folds "
                "run in this one. Define its classes and functions where workers can import them."
            )
            result = task(fold)
        yield result
