"""One thread to a core for passes over rows, and one BLAS thread within each."""

import inspect
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from batten.errors import OptionError, one_call, unknown
from batten.limits import whole_number

Options = ParamSpec("Options")
Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_SHARED = 2e9  # operations, or some 40 ms: on less, BLAS threads wait more than they work


def thread_count() -> int:
    """`BATTEN_THREADS` if it is set, or else the cores that this process may use."""
    if setting := os.environ.get("BATTEN_THREADS"):
        return whole_number("BATTEN_THREADS", int(setting) if setting.isdigit() else setting, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `task(item)` in order, with only a few results held at a time."""
    workers = min(len(items), thread_count()) if len(items) > 1 else 1
    if workers == 1:
        yield from map(task, items)
        return
    quiet_task = np.errstate(all="ignore")(task)
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(quiet_task, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The process-wide limit, held for as long as any thread computes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limiter = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limiter.restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


def all_cores(operations: float) -> AbstractContextManager[object]:
    """BLAS on every core, for a job of so many operations that it gains from them."""
    if operations < _LEAST_SHARED or threading.current_thread() is not threading.main_thread():
        return nullcontext()
    return _blas().limit(limits=thread_count())


class computing:
    """Numerical work: one BLAS thread, overflow left to the checks on results, no warning twice.

    Small factorisations run many times slower on several BLAS threads when cores are busy.
    As the decorator of a public function, it also names the option nearest to a misspelt one.
    """

    def __enter__(self) -> None:
        self._quiet = np.errstate(all="ignore")
        self._call = one_call()
        _BLAS_LIMIT.__enter__()
        self._quiet.__enter__()
        self._call.__enter__()

    def __exit__(self, *details: Any) -> None:
        self._call.__exit__(*details)
        self._quiet.__exit__(*details)
        _BLAS_LIMIT.__exit__()

    def __call__(self, function: Callable[Options, Result]) -> Callable[Options, Result]:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

        @wraps(function)
        def guarded(*arguments: Options.args, **options: Options.kwargs) -> Result:
            for name in options:
                if name not in names and not code.co_flags & inspect.CO_VARKEYWORDS:
                    known = (option for option in names if option != "self")
                    raise OptionError(*unknown(f"option of {code.co_name}()", name, known).args)
            with computing():
                return function(*arguments, **options)

        return guarded
