"""A model's terms, and the working coordinates in which they are fitted.

Working coefficients come in this order: for each linear predictor its whitened parametric
columns, then its other terms; last, level by level, the largest random effect.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.errors import unknown
from batten.terms.term import Indicator, Smooth, Term

_LEAST_GROUPED = 80  # fewer coefficients than this are quicker to treat as dense


@dataclass(frozen=True)
class Whitening:
    """Working columns = the columns of `terms` @ `matrix`, which is upper triangular.

    A working column is aliased if its residual mean square is below its `floor`.
    """

    terms: tuple[int, ...]
    matrix: Array
    floors: Array


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]
    whitening: tuple[Whitening, ...]  # one for each linear predictor
    given_grouped: tuple[int, ...] | None = None  # as a finished fit has them; else chosen here

    @property
    def predictors(self) -> int:
        return len(self.whitening)

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for term in self.terms for key in term.keys))

    @cached_property
    def grouped(self) -> list[int]:
        """The terms whose block-diagonal part is eliminated and never factored densely."""
        if self.given_grouped is not None:
            return list(self.given_grouped)
        sizes: Counter[tuple[str, int]] = Counter()
        owners = {}
        for i, term in enumerate(self.terms):
            whole = len(term.selection) == term.size and 0 not in term.sp
            if term.group and whole and term.smooths[0].level is None:
                owners[i] = (term.group, term.predictor)
                sizes[owners[i]] += term.size
        largest = [owner for owner, size in sizes.most_common(1) if size >= _LEAST_GROUPED]
        return [i for i, owner in owners.items() if owner in largest]

    @property
    def levels(self) -> int:
        """The number of blocks in the grouped terms."""
        return self.terms[self.grouped[0]].margins[0].size if self.grouped else 0

    @cached_property
    def core(self) -> list[int]:
        """The other terms, in working order."""
        placed = {*self.grouped, *(i for w in self.whitening for i in w.terms)}
        order: list[int] = []
        for predictor, whitening in enumerate(self.whitening):
            own = (i for i, term in enumerate(self.terms) if term.predictor == predictor)
            order += [*whitening.terms, *(i for i in own if i not in placed)]
        return order

    @cached_property
    def size(self) -> int:
        return sum(len(term.selection) for term in self.terms)

    @cached_property
    def core_size(self) -> int:
        return sum(len(self.terms[i].selection) for i in self.core)

    @cached_property
    def slots(self) -> list[Array]:
        """For each term, the working positions of its selected columns."""
        slots, start = {}, 0
        for i in self.core:
            slots[i] = np.arange(start, start := start + len(self.terms[i].selection))
        if self.grouped:
            positions = np.arange(start, self.size).reshape(self.levels, -1)
            widths = [self.terms[i].size // self.levels for i in self.grouped]
            parts = np.split(positions, np.cumsum(widths)[:-1], axis=1)
            slots |= {i: part.ravel() for i, part in zip(self.grouped, parts, strict=True)}
        return [slots[i] for i in range(len(self.terms))]

    def positions(self, terms: Collection[int]) -> Array:
        return np.concatenate([np.arange(0), *(self.slots[i] for i in terms)])

    @cached_property
    def penalties(self) -> Array:
        """The diagonal of each penalty in working order, (m, size)."""
        diagonals = np.zeros((len(self.sp), self.size))
        row = 0
        for term, slots in zip(self.terms, self.slots, strict=True):
            if term.sp:
                diagonals[row : (row := row + len(term.sp)), slots] = term.penalties[
                    :, term.selection
                ]
        return diagonals

    @cached_property
    def sp(self) -> Array:
        """Each penalty's fixed smoothing parameter, or NaN."""
        return np.array([value for term in self.terms for value in term.sp])

    @cached_property
    def penalised(self) -> Array:
        """Which working coefficients have a penalty."""
        return self.penalties[self.sp != 0].any(axis=0)

    @cached_property
    def smooths(self) -> list[tuple[int, Smooth, Array]]:
        """Each smooth, with its term's index and its working positions."""
        return [
            (i, smooth, slots[(term.selection >= smooth.start) & (term.selection < smooth.stop)])
            for i, (term, slots) in enumerate(zip(self.terms, self.slots, strict=True))
            for smooth in term.smooths
        ]

    def unwhitened(self, working: Array) -> Array:
        """Coefficients, or rows of a matrix, for the columns as the formula wrote them."""
        plain = working.copy()
        for whitening in self.whitening:
            where = self.positions(whitening.terms)
            plain[where] = whitening.matrix @ working[where]
        return plain

    @cached_property
    def names(self) -> list[str]:
        """The name of every offered column, in formula order."""
        return [name for term in self.terms for name in term.column_names()]

    @cached_property
    def listed(self) -> Array:
        """For each of `names`, its working position, or -1 if it is aliased."""
        found = [np.arange(0)]
        for term, slots in zip(self.terms, self.slots, strict=True):
            lookup = np.full(term.size, -1)
            lookup[term.selection] = slots
            found.append(lookup[term.offered])
        return np.concatenate(found)

    def without(self, dropped: Array) -> tuple[Term, ...]:
        """The terms less the working columns that `dropped` marks."""
        return tuple(
            replace(term, selection=term.selection[~dropped[slots]])
            for term, slots in zip(self.terms, self.slots, strict=True)
        )

    def find(self, label: str) -> Array:
        """The working positions of a term or smooth. Spaces and brackets do not matter."""
        known = {term.label: slots for term, slots in zip(self.terms, self.slots, strict=True)}
        known |= {smooth.label: slots for _, smooth, slots in self.smooths}
        for name, slots in known.items():
            if same_label(name, label):
                return slots
        raise unknown("term", label, known)

    def muted(self, mask: Array) -> "Design":
        """The design in which the whitened columns that `mask` marks contribute nothing."""
        whitening = (
            replace(w, matrix=w.matrix * ~mask[self.positions(w.terms), None])
            for w in self.whitening
        )
        return replace(self, whitening=tuple(whitening), given_grouped=tuple(self.grouped))


def same_label(first: str, second: object) -> bool:
    ignored = str.maketrans("", "", " []`:")
    return first.translate(ignored) == str(second).translate(ignored)


def unwhitened_design(terms: Collection[Term], predictors: int = 1) -> Design:
    """A design whose working columns are the terms' own."""
    return Design(tuple(terms), (Whitening((), np.empty((0, 0)), np.empty(0)),) * predictors)


def has_factor(term: Term) -> bool:
    return any(isinstance(margin, Indicator) for margin in term.margins)
