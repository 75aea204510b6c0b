"""Choosing among a formula's terms: by correlation, or one at a time by cross-validation."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from batten.data.columns import Column, Factor, is_missing
from batten.data.frames import Table
from batten.errors import BattenError
from batten.formula.functions import ROW_FUNCTIONS
from batten.formula.parser import parse
from batten.formula.syntax import Call, Node, names_in, walk
from batten.formula.terms import Terms, expand, is_bar, term_label
from batten.frame.learning import LEARNT_FUNCTIONS, Learner
from batten.limits import number_between, whole_number

SEARCHES = ("sfs", "sbs", "sffs", "sfbs")
_PATIENCE = 3  # sizes without a new best before a sequential search stops
_MOST_CLASSES = 50  # of a response, for its correlations


@dataclass(frozen=True)
class Written:
    """A formula with `.` spelt out."""

    terms: Terms

    @classmethod
    def of(cls, formula: str, columns: Sequence[str], reserved: Collection[object]) -> "Written":
        return cls(expand([parse(formula)], columns, reserved)[0])

    @property
    def labels(self) -> list[str]:
        return [term_label(term) for term in self.terms.terms]

    def keeping(self, labels: Collection[str]) -> str:
        """The formula with only these terms, and its offsets."""
        kept = [label for label in self.labels if label in labels]
        offsets = [f"offset({node})" for node in self.terms.offsets]
        first = [] if self.terms.intercept and kept else ["1" if self.terms.intercept else "0"]
        return f"{self.terms.response} ~ {' + '.join([*first, *kept, *offsets])}"


def most_correlated(written: Written, table: Table, size: float) -> list[str]:
    """The `size` terms, or that share of them, most correlated with the response.

    For a factor this is the correlation ratio. A term counts as its strongest variable.
    """
    labels = written.labels
    is_share = 0 < number_between("size", size, -1) < 1
    count = max(1, round(size * len(labels))) if is_share else whole_number("size", size)
    nodes = written.terms.variables
    learner = Learner(
        table.rows(name for name in names_in(written.terms.response, *nodes) if name in table.names)
    )
    assert written.terms.response
    y = learner.freeze(written.terms.response)(learner.rows.block)
    if isinstance(y, np.ndarray) and y.ndim == 2:
        y = y[:, 0] / y.sum(axis=1)
    strengths = [
        max(_correlation(x, y) for node in term for x in _variables(node, learner))
        for term in written.terms.terms
    ]
    return [labels[j] for j in sorted(np.argsort(np.negative(strengths), kind="stable")[:count])]


def _variables(node: Node, learner: Learner) -> list[Column]:
    """The node's value; for a smooth or a basis, the columns that it is of."""
    block = learner.rows.block
    known = {*ROW_FUNCTIONS, *LEARNT_FUNCTIONS} - {"poly", "bs", "ns", "cbind"}
    if not is_bar(node) and all(
        part.function in known for part in walk(node) if isinstance(part, Call)
    ):
        return [learner.freeze(node)(block)]
    return [block[name] for name in names_in(node) if name in block.columns]


def _correlation(x: Column, y: Column) -> float:
    both = ~(is_missing(x) | is_missing(y))
    x, y = (y[both], x[both]) if isinstance(y, Factor) else (x[both], y[both])
    if isinstance(y, Factor):
        values = y.codes[:, None] == np.unique(y.codes)[:_MOST_CLASSES]
    else:
        values = y[:, None]
    values = values - values.mean(axis=0)
    if isinstance(x, Factor):
        counts = np.maximum(np.bincount(x.codes), 1)
        explained = sum(
            np.square(np.bincount(x.codes, column)) @ (1 / counts) for column in values.T
        )
    else:
        explained = np.square((x - x.mean()) @ values).sum() / np.square(x - x.mean()).sum()
    return float(np.nan_to_num(np.sqrt(explained / np.square(values).sum())))


def sequential(
    labels: Sequence[str], loss: Callable[[frozenset[str]], float], method: str, size: int | None
) -> list[str]:
    """The best set met while adding or dropping one term at a time, or the best of that `size`.

    A floating search steps back whenever that beats the best set of that size so far (Pudil,
    Novovičová and Kittler 1994).
    """
    forward = method in ("sfs", "sffs")
    floating = method in ("sffs", "sfbs")
    loss = cache(loss)
    if size is not None and whole_number("size", size) > len(labels):
        raise BattenError(f"size is {size}, but the formula has {len(labels)} terms.")

    def neighbour(chosen: frozenset[str], adding: bool) -> frozenset[str] | None:
        return min(
            (chosen ^ {label} for label in labels if (label in chosen) != adding),
            key=loss,
            default=None,
        )

    chosen = frozenset(() if forward else labels)
    best = {len(chosen): chosen}
    idle = 0
    while len(chosen) != size and (size is not None or idle < _PATIENCE):
        if (moved := neighbour(chosen, forward)) is None:
            break
        record = min(map(loss, best.values()))
        chosen = best[len(moved)] = min(best.get(len(moved), moved), moved, key=loss)
        while (
            floating
            and (back := neighbour(chosen, not forward)) is not None
            and loss(back) < loss(best[len(back)])
        ):
            chosen = best[len(back)] = back
        idle = 0 if min(map(loss, best.values())) < record or loss(chosen) <= record else idle + 1
    finalists = best.values() if size is None else [best[size]]
    winner = min(finalists, key=lambda terms: (loss(terms), len(terms)))
    if not math.isfinite(loss(winner)):
        return []
    return [label for label in labels if label in winner]
