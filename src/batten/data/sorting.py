"""Sorting a long column by distribution into buckets.

On AMD processors with AVX-512, NumPy's sort takes seven times as long.
"""

import numba
import numpy as np

from batten.arrays import Array
from batten.compiled import INT, REAL, VECTOR, kernel, reads

_MAGNITUDE = 2**63 - 1  # every bit but the sign
_FEW = 24  # values in a bucket that are left to insertion
_MOST_IN_CACHE = 2**15  # values, each of which then has a bucket to itself
_BUCKETS = 2**10  # for more, so that the place being written in each stays in cache


@kernel(reads(numba.int64, 1))
def _range(bits: Array) -> tuple[float, float]:
    """Of the values that have these bits. Integers in the same order are compared in SIMD lanes."""
    low = _MAGNITUDE
    high = -_MAGNITUDE
    for i in range(len(bits)):
        key = bits[i] ^ ((bits[i] >> 63) & _MAGNITUDE)
        low = min(low, key)
        high = max(high, key)
    low ^= (low >> 63) & _MAGNITUDE
    high ^= (high >> 63) & _MAGNITUDE
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64)


@kernel(VECTOR, REAL[::1], numba.uint16[::1], numba.uint32[::1])
def _distribute(source: Array, target: Array, places: Array, ends: Array) -> int:
    """Copy into buckets of equal width, and give their number.

    That is 0 if the values are equal, and -1 if their range is too wide or narrow to divide.
    """
    low, high = _range(source.view(np.int64))
    buckets = len(source) if len(source) <= _MOST_IN_CACHE else _BUCKETS
    rate = (buckets - 1) / (high - low)
    if not 0 < rate < np.inf:
        for i in range(len(source)):
            target[i] = source[i]
        return 0 if low == high else -1
    for i in range(len(source)):
        places[i] = np.int32((source[i] - low) * rate)
    for j in range(buckets):
        ends[j] = 0
    for i in range(len(source)):
        ends[places[i]] += 1
    total = 0
    for j in range(buckets):
        ends[j], total = total, total + ends[j]
    for i in range(len(source)):
        bucket = places[i]
        at = ends[bucket]
        ends[bucket] = at + 1
        target[at] = source[i]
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


@kernel(VECTOR, REAL[::1], REAL[::1], numba.uint16[::1], numba.uint32[::1], INT[:, ::1])
def _sort(
    values: Array, out: Array, spare: Array, places: Array, ends: Array, pending: Array
) -> bool:
    """Distribute each large bucket again, and end by insertion. False if that cannot be done."""
    buckets = _distribute(values, out, places, ends)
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
        buckets = _distribute(spare[: len(part)], part, places, ends)
    return False


def sorted_copy(values: Array) -> Array:
    """As `np.sort`, for one or more finite values."""
    out = np.empty(len(values))
    places = np.empty(len(values), dtype=np.uint16)
    ends = np.empty(_MOST_IN_CACHE, dtype=np.uint32)
    pending = np.empty((1 + len(values) // _FEW, 2), dtype=np.intp)
    is_sorted = _sort(
        np.ascontiguousarray(values), out, np.empty(len(values)), places, ends, pending
    )
    return out if is_sorted else np.sort(values)
