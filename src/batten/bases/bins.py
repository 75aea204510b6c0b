"""Step functions: R's `cut`, and `ntile` for bins of equal count."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.summaries import Numbers
from batten.errors import BattenError
from batten.limits import whole_number, within_limit


@dataclass(frozen=True)
class Bins:
    """The intervals between `breaks`, closed on the `right` or the left; `closed` at both ends."""

    breaks: Array
    levels: tuple[str, ...]
    right: bool = True
    closed: bool = False

    def __call__(self, x: Array) -> Factor:
        codes = self.breaks.searchsorted(x, side="left" if self.right else "right") - 1
        if self.closed:
            codes[x == self.breaks[0]] = 0
            codes[x == self.breaks[-1]] = len(self.levels) - 1
        codes[codes >= len(self.levels)] = -1
        return Factor(codes.astype(np.int32), self.levels, "declared")


def cut(
    x: Numbers,
    breaks: float | Array,
    labels: Sequence[str] | None = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: float = 3,
) -> Bins:
    """Bins between the given `breaks`, or that many bins of equal width."""
    if np.size(breaks) == 1:
        count = whole_number("The number of bins", np.ravel(breaks)[0], 2)
        within_limit("basis functions in a term", count)
        x.require_spread()
        low, high = x.range
        edges = np.linspace(low, high, count + 1)
        edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    else:
        edges = np.sort(breaks)
        if len(edges) < 2 or not (np.diff(edges) > 0).all():
            raise BattenError("The breaks must be distinct numbers.")
    if labels is None:
        digits = min(whole_number("dig.lab", dig_lab, 1), 17)
        labels = _interval_labels(edges, right, include_lowest, digits)
    if len(set(labels)) != len(labels) or len(labels) != len(edges) - 1:
        raise BattenError(f"{len(edges) - 1} bins need as many different labels.")
    return Bins(breaks=edges, levels=tuple(labels), right=right, closed=include_lowest)


def ntile(x: Numbers, n: float) -> Bins:
    """`n` bins of equal count, numbered from 1. Tied values share a bin; the ends are open."""
    count = whole_number("The number of bins", n, 2)
    within_limit("basis functions in a term", count)
    x.require_spread()
    size, extra = divmod(x.count, count)
    last_ranks = np.cumsum(size + (np.arange(count - 1) < extra)) - 1
    inner = np.unique(x.quantiles(last_ranks / (x.count - 1)))
    edges = np.concatenate([[-np.inf], inner[inner < x.range[1]], [np.inf]])
    return Bins(edges, tuple(str(i) for i in range(1, len(edges))))


def _interval_labels(edges: Array, right: bool, closed: bool, least_digits: int) -> list[str]:
    for digits in range(least_digits, 18):
        texts = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if closed:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels
