"""What a formula may learn from a column. No summary depends on the order of the rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.caching import cached
from batten.data.columns import Factor, common_order, numerically, sorted_levels
from batten.data.rows import SHORT_COLUMN, Block, Rows
from batten.errors import BattenError
from batten.limits import within_limit

MOST_DISTINCT = 2**20
LEAST_BY_KERNEL = 200_000  # values, with which a fit of smooths loads the kernels anyway
TIE = 1e-11  # values closer than this share of the interquartile range are one value


class Numbers:
    """Summaries of the non-missing values of one numeric variable."""

    def __init__(self, rows: Rows, read: Callable[[Block], Array], name: str) -> None:
        self._rows = rows
        self._read = read
        self.name = name

    @classmethod
    def of(cls, values: Array, name: str = "x") -> "Numbers":
        """Summaries of an array."""
        return cls.at(Rows(Block({name: values}, range(len(values)))), name)

    @classmethod
    def at(cls, rows: Rows, key: str) -> "Numbers":
        """Summaries of one column of `rows`."""
        return cls(rows, lambda block: block[key], key)

    @classmethod
    def at_each(cls, rows: Rows, keys: Sequence[str]) -> dict[str, "Numbers"]:
        """Summaries of columns with no gaps. The extents of short ones are found together."""
        found = {key: cls.at(rows, key) for key in keys}
        if keys and not rows.streamed and 0 < len(rows) <= SHORT_COLUMN:
            table = np.array([rows.block[key] for key in keys])
            extents = np.column_stack([table.sum(axis=1), table.min(axis=1), table.max(axis=1)])
            for numbers, (total, low, high) in zip(found.values(), extents.tolist(), strict=True):
                numbers._extent = (len(rows), total, low, high)
        return found

    def _values(self, block: Block) -> Array:
        values = self._read(block)
        finite = np.isfinite(values)
        if finite.all():
            return values
        require_finite(values, block, self.name)
        return values[finite]

    def total(self, function: Callable[[Array], Any]) -> Any:
        """The sum over blocks of `function(values)`."""
        return self._rows.reduce(lambda block: function(self._values(block)))

    @cached
    def _extent(self) -> tuple[int, float, float, float]:
        parts = self.total(
            lambda x: [(len(x), x.sum(), x.min(initial=np.inf), x.max(initial=-np.inf))]
        )
        counts, sums, lows, highs = zip(*parts, strict=True)
        if not sum(counts):
            raise BattenError(f"{self.name!r} has no values: every row is missing.")
        return sum(counts), float(sum(sums)), float(min(lows)), float(max(highs))

    @property
    def count(self) -> int:
        return self._extent[0]

    @property
    def mean(self) -> float:
        return self._extent[1] / self.count

    @property
    def range(self) -> tuple[float, float]:
        return self._extent[2:]

    def variance(self, centre: float | None = None) -> float:
        """The sum of squares about `centre` (the mean) over n - 1."""
        about = self.mean if centre is None else centre
        return float(self.total(lambda x: np.square(x - about).sum())) / max(self.count - 1, 1)

    def require_spread(self) -> None:
        """Refuse a constant."""
        low, high = self.range
        if low == high:
            raise BattenError(
                f"{self.name!r} is constant (always {low:g}), so no curve in it can be fitted. "
                "Remove the term."
            )

    def quantiles(self, shares: Array, within: tuple[float, float] | None = None) -> Array:
        """R's default quantiles, of all values or of those `within` two bounds."""
        low, high = self.range if within is None else within
        ranked = self
        if low > self.range[0] or high < self.range[1]:
            ranked = Numbers(
                self._rows,
                lambda block: (x := self._values(block))[(x >= low) & (x <= high)],
                self.name,
            )
            if not ranked.total(len):
                raise BattenError(f"{self.name!r} has no values between the boundary knots.")
        if not self._rows.streamed:
            return sorted_quantiles(np.sort(np.concatenate(ranked.total(lambda x: [x]))), shares)
        position = np.asarray(shares) * (ranked.count - 1)
        below = np.floor(position).astype(np.int64)
        lower, upper = ranked._order_statistics(
            np.array([below, np.minimum(below + 1, ranked.count - 1)])
        )
        return lower + (position - below) * (upper - lower)

    def _order_statistics(self, ranks: Array) -> Array:
        """Exactly, in bounded memory: count between pivots, then collect only the cells needed."""
        sample = self._thinned(2**14)
        pivots = np.append(sample[:: max(1, len(sample) // 8192)], np.inf)
        before = self.total(lambda x: np.sort(x).searchsorted(pivots))
        needed = np.zeros(len(pivots), dtype=bool)
        needed[before.searchsorted(ranks, side="right") - 1] = True

        def tally(values: Array, counts: Array) -> tuple[Array, Array]:
            distinct, group = np.unique(values, return_inverse=True)
            return distinct, np.bincount(group, counts, len(distinct))

        def cells(block: Block) -> tuple[Array, Array]:
            x = np.sort(self._values(block))
            kept = x[needed[:-1].repeat(np.diff(x.searchsorted(pivots)))]
            return tally(kept, np.ones(len(kept)))

        values, counts = self._rows.reduce(
            cells, lambda a, b: tally(*map(np.concatenate, zip(a, b, strict=True)))
        )
        skipped = np.append(0, (np.diff(before) * ~needed[:-1]).cumsum())
        reached = counts.cumsum() + skipped[pivots.searchsorted(values, side="right") - 1]
        return values[reached.searchsorted(ranks, side="right")]

    @cached
    def in_order(self) -> tuple[Array, Array] | None:
        """All the values, as the `distinct` ones and the rest, both sorted; if they are at hand."""
        if self._rows.streamed or self.count > MOST_DISTINCT:
            return None
        values = self._values(self._rows.block)
        if len(values) < LEAST_BY_KERNEL:
            return _split_ties(np.sort(values))
        from batten.data.sorting import sorted_copy

        return _split_ties(sorted_copy(values))

    @cached
    def distinct(self) -> Array:
        """The sorted distinct values, near ties merged.

        Past about `MOST_DISTINCT` of them: the two extremes and a sample picked by hash.
        """
        return (self.in_order or _split_ties(self._thinned(MOST_DISTINCT)))[0]

    def repeats(self) -> Array:
        """How many rows have each distinct value."""
        if len(self.distinct) == self.count:
            return np.ones(self.count)
        edges = np.append(self.distinct, np.inf)
        if self.in_order:
            return 1 + np.diff(self.in_order[1].searchsorted(edges))
        return self.total(lambda x: np.diff(np.sort(x).searchsorted(edges)))

    def _thinned(self, most: int) -> Array:
        """Sorted distinct values with both extremes: all, or about `most` picked by hash."""
        halvings = _halvings(self.count, most)
        values = self._hashed(halvings, most)
        fewer = _halvings(2 * len(values) << halvings, most)
        return (
            self._hashed(fewer, most) if fewer < halvings - 1 or fewer == 0 < halvings else values
        )

    def _hashed(self, halvings: int, most: int) -> Array:
        repetitive = self.count >> halvings > most or self._rows.streamed

        def chosen(block: Block) -> list[Array]:
            x = self._values(block)
            if halvings:
                x = x[scrambled((x + 0.0).view(np.uint64)) < np.uint64(2 ** (64 - halvings))]
            return [_unique(x.copy()) if repetitive else x]

        def merge(left: list[Array], right: list[Array]) -> list[Array]:
            both = left + right
            return [_unique(np.concatenate(both))] if sum(map(len, both)) > 3 * most else both

        return _unique(np.concatenate([*self._rows.reduce(chosen, merge), self.range]))


def _halvings(count: int, most: int) -> int:
    return max(0, (count - 1) // most).bit_length()


def _split_ties(values: Array) -> tuple[Array, Array]:
    """Sorted values as the first of each run of near ties, and the rest."""
    gaps = values[1:] - values[:-1]
    least = gaps.min(initial=np.inf)
    unequal = values if least > 0 else values[np.concatenate([[True], gaps > 0])]
    spread = unequal[(3 * len(unequal)) // 4] - unequal[(len(unequal) - 1) // 4]
    if least > TIE * spread:
        return values, np.empty(0)
    is_first = np.concatenate([[True], gaps > TIE * spread])
    return values[is_first], values[~is_first]


def _unique(values: Array) -> Array:
    """Sort in place and drop repeats."""
    values.sort()
    fresh = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=fresh[1:])
    return values[fresh]


def scrambled(bits: Array) -> Array:
    """A 64-bit hash of each integer (the SplitMix64 finaliser)."""
    mixed = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    return mixed


def sorted_quantiles(values: Array, shares: Array) -> Array:
    """Quantiles of sorted values, by linear interpolation."""
    position = np.asarray(shares) * (len(values) - 1)
    below = np.floor(position).astype(np.intp)
    above = np.minimum(below + 1, len(values) - 1)
    return values[below] + (position - below) * (values[above] - values[below])


def require_finite(values: Array, block: Block, name: str) -> None:
    """Refuse an infinite value."""
    for where in np.argwhere(np.isinf(values))[:1]:
        raise BattenError(
            f"{name!r} is {values[tuple(where)]} in {block.row_name(where[0])}. "
            "Remove that row or make the value missing."
        )


def distinct_points(rows: Rows, variables: Sequence[Numbers], most: int) -> tuple[Array, ...]:
    """The distinct rows of several columns, (m, d), and their counts: all, or `most` by hash."""

    def lowest(hashes: Array, points: Array, counts: Array) -> tuple[Array, ...]:
        kept, first, group = np.unique(hashes, return_index=True, return_inverse=True)
        return kept[:most], points[first[:most]], np.bincount(group, counts)[:most]

    def sketch(block: Block) -> tuple[Array, ...]:
        hashes = np.zeros(len(block), dtype=np.uint64)
        for variable in variables:
            low, high = variable.range
            ticks = (block[variable.name] - low) * (2**33 / (high - low)) + 0.318
            hashes = scrambled(hashes + ticks.astype(np.uint64) + np.uint64(1))
        ample = np.uint64((2**64 - 1) * 2 * most // max(len(block), 2 * most))
        low_hashes = _unique(hashes[hashes <= ample])
        if (
            len(low_hashes) < most and len(block) > 2 * most
        ):  # many rows repeat, so all must be sorted
            low_hashes = _unique(hashes.copy())
        bound = low_hashes[:most].max(initial=0)
        near = np.flatnonzero(hashes <= bound)
        points = np.column_stack([block[variable.name][near] for variable in variables])
        return lowest(hashes[near], points, np.ones(len(near)))

    def merge(left: tuple[Array, ...], right: tuple[Array, ...]) -> tuple[Array, ...]:
        return lowest(*map(np.concatenate, zip(left, right, strict=True)))

    return rows.reduce(sketch, merge)[1:]


def level_counts(rows: Rows, read: Callable[[Block], Factor], numeric: bool) -> dict[str, int]:
    """Rows in each level that occurs, in the levels' order: declared, `numeric` or alphabetical."""

    def count(block: Block) -> dict[tuple[str, tuple[str, ...]], Array]:
        factor = read(block)
        within_limit("levels of a factor", len(factor.levels))
        return {(factor.kind, factor.levels): factor.counts()} if factor.levels else {}

    def merge(left: dict[Any, Array], right: dict[Any, Array]) -> dict[Any, Array]:
        both = left | {key: left.get(key, 0) + counts for key, counts in right.items()}
        return _pooled_levels(both) if len(both) > 1 else both

    parts = rows.reduce(count, merge) if rows.streamed else count(rows.block)
    totals = {
        level: n
        for (_, levels), counts in parts.items()
        for level, n in zip(levels, counts.tolist(), strict=True)
        if n
    }
    order: Sequence[str] = list(totals)
    if (numeric and rows.streamed) or any(kind == "numerals" for kind, _ in parts):
        order = numerically(order)
    elif any(kind == "text" for kind, _ in parts):
        order = sorted_levels(order)
    return {level: totals[level] for level in order}


def _pooled_levels(parts: dict[tuple[str, tuple[str, ...]], Array]) -> dict[Any, Array]:
    """Blocks with different levels. A declared order holds only if one block's covers them all."""
    totals: Counter[str] = Counter()
    for (_, levels), counts in parts.items():
        totals.update(dict(zip(levels, counts.tolist(), strict=True)))
    within_limit("levels of a factor", len(totals))
    kinds = {kind for kind, _ in parts}
    order = (
        None if kinds & {"text", "numerals"} else common_order([declared for _, declared in parts])
    )
    kind = min(kinds) if order else "numerals" if "numerals" in kinds else "text"
    order = order or tuple(totals)
    return {(kind, order): np.array([totals[level] for level in order])}
