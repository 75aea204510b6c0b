"""Dask frames. Dask schedules and retries; each task turns a partition into a few sums."""

import contextlib
import functools
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batten.data.frames import Levels, Table, make_table
from batten.data.progress import is_watched
from batten.data.streams.passes import Merge, Reader, Sums, Work
from batten.data.streams.sources import FramePart, Mapper, Source, block_of, with_identifiers
from batten.data.threads import computing
from batten.errors import BattenError, warning_once
from batten.tables import UserTable

_FAN_IN = 32
_HEAD_ROWS = 10_000


@contextlib.contextmanager
def _heap_held() -> Iterator[None]:
    """Keep 50 MB of free heap for temporary arrays, by holding the last of many small blocks.

    Dask has glibc hand freed memory back at once, and the page faults would double a pass's time.
    """
    last = [np.empty(12_500) for _ in range(500)][-1]
    yield
    del last


def _on_partition(packed: bytes, frame: pd.DataFrame, number: int) -> Sums:
    """An error in the data comes back as a value, so that Dask does not log it or try again."""
    work, names, text = pickle.loads(packed)[0]
    table = FramePart(frame, "pandas").using(names, text)
    try:
        with computing(), _heap_held():
            return work([block_of(table, names, 0)] if len(frame) else [])
    except BattenError as error:
        return BattenError(f"{error} (Rows are counted within partition {number}.)")


def _merge_all(packed: bytes, *results: Sums) -> Sums:
    errors = [result for result in results if isinstance(result, BattenError)]
    return errors[0] if errors else functools.reduce(pickle.loads(packed)[1], results)


def _client() -> Any:
    """The cluster's client, if one is the scheduler in use."""
    import dask

    if dask.config.get("scheduler", None) not in ("dask.distributed", "distributed"):
        return None
    from distributed import get_client

    return get_client()


def _computed(task: Any) -> Any:
    if not is_watched():
        result = task.compute()
    elif (client := _client()) is None:
        from dask.diagnostics import ProgressBar

        with ProgressBar(minimum=1.0, out=sys.stderr):
            result = task.compute()
    else:
        from distributed import progress

        progress(future := client.compute(task), notebook=False)
        result = future.result()
    if isinstance(result, BattenError):
        raise result
    return result


@dataclass(frozen=True)
class DaskReader:
    partitions: Sequence[Any]
    names: list[str]
    text: Mapping[str, Levels]

    def _tasks(self, work: Work, merge: Merge | None) -> tuple[Any, Iterator[Any]]:
        import cloudpickle
        from dask import delayed

        packed = delayed(cloudpickle.dumps(((work, self.names, self.text), merge)), traverse=False)
        return packed, (
            delayed(_on_partition)(packed, part, j) for j, part in enumerate(self.partitions)
        )

    def first(self, work: Work) -> Sums:
        results = map(_computed, self._tasks(work, None)[1])
        return next((found for found in results if found is not None), None)

    def reduce(self, work: Work, merge: Merge) -> Sums:
        from dask import delayed

        packed, each = self._tasks(work, merge)
        tasks = list(each)
        while len(tasks) > 1:
            tasks = [
                delayed(_merge_all)(packed, *tasks[at : at + _FAN_IN])
                for at in range(0, len(tasks), _FAN_IN)
            ]
        return _computed(tasks[0])


class DaskSource(Source):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, list(map(str, frame.columns)))

    def _chosen(self, names: Sequence[str]) -> Any:
        labels = dict(zip(self.names, self.native.columns, strict=True))
        return self.native[[labels[name] for name in names or self.names[:1]]]

    def _reader(self, names: list[str]) -> Reader:
        partitions = self._chosen(names).to_delayed()
        heads = (partition.head(_HEAD_ROWS).compute() for partition in partitions)
        head = Table(next((frame for frame in heads if len(frame)), pd.DataFrame()), "pandas")
        text = with_identifiers(head, self.text)
        self.dates.update(head.dates)
        return DaskReader(partitions, names, text)

    def tables(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        parts = self._chosen(names or self.names).to_delayed()
        return (Table(part.compute(), "pandas") for part in parts)

    def mapped(self, compute: Mapper, names: Sequence[str], keep: bool, vector: bool) -> UserTable:
        from dask.dataframe.utils import make_meta

        @warning_once
        def part(frame: pd.DataFrame) -> Any:
            table = Table(frame, "pandas")
            with computing():
                columns = compute(table)
            result = table.with_columns(columns) if keep else make_table(columns)
            result.index = (
                frame.index.repeat(len(result) // len(frame)) if len(frame) else frame.index
            )
            return result.iloc[:, 0] if vector and len(columns) == 1 else result

        chosen = self.native if keep else self._chosen(names)
        return chosen.map_partitions(part, meta=part(make_meta(chosen)))
