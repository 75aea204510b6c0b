"""The few rows on which a large fit takes most of its steps.

They are an even sample, and every row far out along a smoothed variable. There the data are thin,
so a fit to the even sample can be wild, and Newton's method needs the most steps.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block, Rows, concatenate
from batten.engine.plan import Plan
from batten.frame.frame import WEIGHT
from batten.terms.term import Expansion

PILOT_ROWS = 20_000  # enough to start a large fit within a few steps of its end
_OUTER_SHARE = 0.4  # the outer rows in all, as a share of the even sample


@dataclass(frozen=True)
class Pilot:
    """Each row of `block` stands for so many `counts` of all the rows."""

    block: Block
    counts: Array

    @classmethod
    def of(cls, plan: Plan, rows: Rows, size: int) -> "Pilot":
        sample = rows.sample(size)
        margins = (m for term in plan.terms for m in term.margins if isinstance(m, Expansion))
        keys = list(dict.fromkeys(key for margin in margins for key in margin.keys))
        rank = round(_OUTER_SHARE * len(sample) ** 2 / (2 * max(len(keys), 1) * len(rows)))
        if not keys or 2 * len(keys) * len(rows) > len(sample) ** 2:  # too many lie beyond it
            return cls(sample, np.full(len(sample), len(rows) / len(sample)))
        ends = {key: np.sort(sample[key])[[rank, -1 - rank]] for key in keys}
        parts = rows.reduce(partial(_outer_rows, ends))
        inner = sample.take(np.flatnonzero(~_is_outer(ends, sample)))
        outer = sum(map(len, parts))
        counts = np.repeat([(len(rows) - outer) / max(len(inner), 1), 1.0], [len(inner), outer])
        return cls(concatenate([inner, *parts]), counts)

    @property
    def weighted(self) -> Rows:
        """Rows whose sums estimate those of all the rows."""
        return Rows(self.block.with_columns({WEIGHT: self.block[WEIGHT] * self.counts}))


def _is_outer(ends: dict[str, Array], block: Block) -> Array:
    outer = np.zeros(len(block), dtype=bool)
    for key, (low, high) in ends.items():
        outer |= block[key] < low
        outer |= block[key] > high
    return outer


def _outer_rows(ends: dict[str, Array], block: Block) -> list[Block]:
    return [block.take(np.flatnonzero(_is_outer(ends, block)))]
