"""Sorting a long column by distribution into buckets.

On AMD processors with AVX-512, NumPy's sort takes three times as long.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import INT, REAL, VECTOR, kernel

_FEW = 24  # values in a bucket that are left to insertion
_MOST_IN_CACHE = 2**15  # values, each of which then has a bucket to itself
_BUCKETS = 2**10  # for more, so that the place being written in each stays in cache


@kernel(VECTOR, REAL[::1], numba.uint32[::1])
def _distribute(source: Array, target: Array, ends: Array) -> int:
    """Copy into buckets of equal width, and give their number.

    That is 0 if the values are equal, and -1 if their range is too wide or narrow to divide.
    """
    low = high = source[0]
    for i in range(len(source) // 2 + 1):  # from both ends, to halve the chain of comparisons
        pair = source[i], source[np.uintp(len(source) - 1 - i)]
        low = min(low, min(pair[0], pair[1]))
        high = max(high, max(pair[0], pair[1]))
    buckets = len(source) if len(source) <= _MOST_IN_CACHE else _BUCKETS
    rate = (buckets - 1) / (high - low)
    if not 0 < rate < np.inf:
        for i in range(len(source)):
            target[i] = source[i]
        return 0 if low == high else -1
    for j in range(buckets + 1):
        ends[j] = 0
    for i in range(len(source)):
        ends[np.uint32((source[i] - low) * rate) + np.uint32(1)] += 1
    for j in range(buckets):
        ends[j + 1] += ends[j]
    for i in range(len(source)):
        bucket = np.uint32((source[i] - low) * rate)
        target[ends[bucket]] = source[i]
        ends[bucket] += 1
    return buckets


@kernel(REAL[::1])
def _insert(values: Array) -> None:
    """Insertion sort, whose first step has no branch to mispredict."""
    largest = values[0]
    for i in range(1, len(values)):
        value = min(values[i], largest)
        largest = max(values[i], largest)
        j = i - 1
        while j > 0 and values[np.uintp(j - 1)] > value:
            values[np.uintp(j)] = values[np.uintp(j - 1)]
            j -= 1
        values[np.uintp(j)] = value
        values[i] = largest


@kernel(VECTOR, REAL[::1], REAL[::1], numba.uint32[::1], INT[:, ::1])
def _sort(values: Array, out: Array, spare: Array, ends: Array, pending: Array) -> bool:
    """Distribute each large bucket again, and end by insertion. False if that cannot be done."""
    buckets = _distribute(values, out, ends)
    start = waiting = 0
    while buckets >= 0:
        begin = start
        for j in range(buckets):
            end = start + int(ends[j])
            if end - begin > _FEW:
                pending[waiting, 0] = begin
                pending[waiting, 1] = end
                waiting += 1
            begin = end
        if not waiting:
            _insert(out)
            return True
        waiting -= 1
        start = pending[waiting, 0]
        part = out[start : pending[waiting, 1]]
        for i in range(len(part)):
            spare[i] = part[i]
        buckets = _distribute(spare[: len(part)], part, ends)
    return False


def sorted_copy(values: Array) -> Array:
    """As `np.sort`, for one or more finite values."""
    out = np.empty(len(values))
    ends = np.empty(_MOST_IN_CACHE + 1, dtype=np.uint32)
    pending = np.empty((1 + len(values) // _FEW, 2), dtype=np.intp)
    is_sorted = _sort(np.ascontiguousarray(values), out, np.empty(len(values)), ends, pending)
    return out if is_sorted else np.sort(values)
