"""Rows that are read again on every pass, a block at a time, and never held together."""

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data.rows import BLOCK_ROWS, Batch, Block, Result, Rows, concatenate
from batten.errors import BattenError

_SAMPLE_ROWS = 20_000
Step: TypeAlias = Callable[[Block], Block]
Sums: TypeAlias = Any  # what a task makes of some rows; None for no rows
Work: TypeAlias = Callable[[Iterable[Block]], Sums]
Merge: TypeAlias = Callable[[Sums, Sums], Sums]
_Answer: TypeAlias = tuple[Sums, Array]  # to a request, with the number of rows after each step


class Reader(Protocol):
    """Where the blocks come from: the one thing that differs between files and a cluster."""

    def first(self, work: Work) -> Sums:
        """The first result of `work` on a part's blocks that is not None."""

    def reduce(self, work: Work, merge: Merge) -> Sums:
        """`work` on every part's blocks, merged in order."""


@dataclass(frozen=True)
class _Request:
    """One reduction: `task` on pieces of at most `size` rows of what the `steps` make."""

    steps: tuple[Step, ...]
    size: int
    task: Callable[[Block], Sums]
    merge: Merge


def _merged(merge: Merge, left: Sums, right: Sums) -> Sums:
    return right if left is None else left if right is None else merge(left, right)


@dataclass(frozen=True)
class _Pass:
    """Several requests served by one reading."""

    requests: Sequence[_Request]

    def __call__(self, blocks: Iterable[Block]) -> list[_Answer]:
        nothing = [(None, np.zeros(len(r.steps) + 1, dtype=np.int64)) for r in self.requests]
        return functools.reduce(self.merge, map(self._on_block, blocks), nothing)

    def _on_block(self, block: Block) -> list[_Answer]:
        made: dict[tuple[int, ...], Block] = {(): block}
        results = []
        for request in self.requests:
            path: tuple[int, ...] = ()
            counts = [len(block)]
            for step in request.steps:
                before = made[path]
                path = (*path, id(step))
                if path not in made:
                    made[path] = step(before) if len(before) else before
                counts.append(len(made[path]))
            sums = None
            for at in range(0, counts[-1], request.size):
                piece = made[path].take(slice(at, at + request.size))
                sums = _merged(request.merge, sums, request.task(piece))
            results.append((sums, np.array(counts)))
        return results

    def merge(self, left: list[_Answer], right: list[_Answer]) -> list[_Answer]:
        return [
            (_merged(r.merge, a[0], b[0]), a[1] + b[1])
            for r, a, b in zip(self.requests, left, right, strict=True)
        ]


class _Gate(threading.local):
    """In a thread of `together`, the function that hands a request to the shared pass."""

    submit: Callable[[_Request], _Answer] | None = None


_GATE = _Gate()


@dataclass(frozen=True)
class _StreamBatches:
    rows: "StreamRows"
    prepare: Callable[[Block], Any]
    size: int

    def reduce(
        self, task: Callable[[Any], Result], merge: Callable[..., Result] = operator.add
    ) -> Result:
        prepare = self.prepare
        return self.rows.run(lambda block: task(prepare(block)), merge, self.size)

    def kept(self) -> "_StreamBatches":
        return self


class StreamRows(Rows):
    """Blocks from a reader, after some steps."""

    streamed = True

    def __init__(
        self, reader: Reader | None, parent: "StreamRows | None" = None, step: Step | None = None
    ) -> None:
        self._reader = reader
        self._parent = parent
        self._steps: tuple[Step, ...] = (*parent._steps, step) if parent and step else ()
        self._length: int | None = None
        self._sampled: Block | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A task that mentions these rows must not carry the data to a worker."""
        return vars(StreamRows(None)) | {"_length": self._length}

    @property
    def reader(self) -> Reader:
        if self._reader is None:
            raise BattenError(
                "This copy of the model is not connected to its data. Pass the data, or fit it "
                "again."
            )
        return self._reader

    @property
    def block(self) -> Block:  # type: ignore[override]
        """The sample that stands for these rows in checks and plots."""
        return self.sample(_SAMPLE_ROWS)

    def __len__(self) -> int:
        if self._length is None:
            self.run(len, max, 2**62)
        return self._length or 0

    def derive(self, step: Step, same_rows: bool = False) -> "StreamRows":
        derived = StreamRows(self._reader, self, step)
        derived._length = self._length if same_rows else None
        return derived

    def batches(self, prepare: Callable[[Block], Batch], size: int = BLOCK_ROWS) -> Any:
        return _StreamBatches(self, prepare, size)

    def run(
        self, task: Callable[[Block], Result], merge: Callable[..., Result], size: int
    ) -> Result:
        """One pass, which also counts these rows and those that they came from."""
        request = _Request(steps=self._steps, size=size, task=task, merge=merge)
        result, counts = _GATE.submit(request) if _GATE.submit else self._serve([request])[0]
        rows: StreamRows | None = self
        for count in counts[::-1].tolist():
            assert rows is not None
            rows._length = count
            rows = rows._parent
        return result

    def _serve(self, requests: Sequence[_Request]) -> list[_Answer]:
        shared = _Pass(requests)
        return self.reader.reduce(shared, shared.merge)

    def together(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each job runs in a thread. Whenever all are waiting for a pass, one pass serves them."""
        if _GATE.submit or len(jobs) < 2:
            return [job() for job in jobs]
        changed = threading.Condition()
        waiting = list[tuple[_Request, Future[_Answer]]]()
        outcomes: list[Future[Result]] = [Future() for _ in jobs]

        def submit(request: _Request) -> _Answer:
            with changed:
                waiting.append((request, answer := Future[_Answer]()))
                changed.notify()
            return answer.result()

        def run(job: Callable[[], Result], outcome: Future[Result]) -> None:
            _GATE.submit = submit
            try:
                with np.errstate(all="ignore"):
                    outcome.set_result(job())
            except BaseException as error:
                outcome.set_exception(error)
            with changed:
                changed.notify()

        for job, outcome in zip(jobs, outcomes, strict=True):
            threading.Thread(target=run, args=(job, outcome), daemon=True).start()
        while True:
            with changed:
                changed.wait_for(
                    lambda: len(waiting) + sum(o.done() for o in outcomes) == len(jobs)
                )
                served = waiting[:]
                waiting[:] = []
            if not served:
                return [outcome.result() for outcome in outcomes]
            self._answer(served)

    def _answer(self, served: list[tuple[_Request, Future[_Answer]]]) -> None:
        try:
            results = self._serve([request for request, _ in served])
        except BaseException as error:
            for _, answer in served:
                answer.set_exception(error)
            raise
        for (_, answer), result in zip(served, results, strict=True):
            answer.set_result(result)

    def sample(self, size: int) -> Block:
        self._sampled = self._sampled or self._inherited()
        if self._sampled is None and size == 1:
            return self._head()
        if not self._sampled:
            self._sampled = self._drawn()
        return Rows(self._sampled).sample(size)

    def _inherited(self) -> Block | None:
        parent = self._parent
        before = None if parent is None else parent._sampled or parent._inherited()
        return None if before is None else self._steps[-1](before)

    def _drawn(self) -> Block:
        share = _SAMPLE_ROWS / len(self)

        def some(block: Block) -> list[Block]:
            return [Rows(block).sample(math.ceil(share * len(block))).copy()]

        return concatenate(self.run(some, operator.add, 2**62))

    def _head(self) -> Block:
        steps = self._steps

        def first_row(blocks: Iterable[Block]) -> Block | None:
            for block in blocks:
                for step in steps:
                    block = step(block) if len(block) else block
                if len(block):
                    return block.take(slice(1)).copy()
            return None

        return self.reader.first(first_row) or Block({}, range(0))
