"""The working coordinates in which a design is fitted.

Working coefficients come in this order: for each linear predictor its whitened parametric
columns, then its other terms; last, level by level, the large random effects.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array
from batten.engine.matrices import Symmetric
from batten.engine.penalties import Penalties
from batten.errors import BattenError
from batten.terms.design import Design
from batten.terms.term import Term

_LEAST_GROUPED = 80  # fewer coefficients than this are quicker to treat as dense
_DEAR_CORE = 1e7  # operations, past which a further group is quicker out of the core than in it


@dataclass(frozen=True)
class Whitening:
    """Working columns = the columns of `terms` @ `matrix`, which is upper triangular.

    A working column is aliased if its residual mean square is below its `floor`.
    """

    terms: tuple[int, ...]
    matrix: Array
    floors: Array


@dataclass(frozen=True, kw_only=True)
class Group:
    """The `terms` of one grouping factor in one linear predictor: `width` columns a level."""

    terms: tuple[int, ...]
    key: str
    predictor: int
    levels: int
    width: int


@dataclass(frozen=True)
class Plan(Design):
    """A design with the solver's choices: the order, the whitening, and what is eliminated."""

    whitening: tuple[Whitening, ...]  # one for each linear predictor
    given_grouped: tuple[int, ...] | None = None  # as a finished fit has them; else chosen here

    @property
    def predictors(self) -> int:
        return len(self.whitening)

    @property
    def whitened(self) -> list[int]:
        """The terms whose columns are whitened."""
        return [i for whitening in self.whitening for i in whitening.terms]

    def _owner(self, i: int) -> tuple[str, int]:
        return str(self.terms[i].group), self.terms[i].predictor

    @cached_property
    def grouped(self) -> list[int]:
        """The terms that are held as sparse, and come after the core: group by group."""
        if self.given_grouped is not None:
            return list(self.given_grouped)
        owned: dict[tuple[str, int], list[int]] = {}
        for i, term in enumerate(self.terms):
            whole = len(term.selection) == term.size and 0 not in term.sp
            if term.group and whole and term.smooths[0].level is None:
                owned.setdefault(self._owner(i), []).append(i)
        sized = [(sum(self.terms[i].size for i in terms), terms) for terms in owned.values()]
        sized.sort(key=lambda pair: -pair[0])
        if not sized or (largest := sized[0][0]) < _LEAST_GROUPED:
            return []
        others = (terms for size, terms in sized[1:] if size**2 * largest > _DEAR_CORE)
        return [i for terms in (sized[0][1], *others) for i in terms]

    @cached_property
    def groups(self) -> list[Group]:
        groups = []
        for (key, predictor), run in groupby(self.grouped, self._owner):
            terms = tuple(run)
            levels = self.terms[terms[0]].margins[0].size
            width = sum(self.terms[i].size for i in terms) // levels
            groups.append(
                Group(terms=terms, key=key, predictor=predictor, levels=levels, width=width)
            )
        return groups

    @cached_property
    def angles(self) -> dict[int, int]:
        """For each correlated term, the number of angles that turn its axes."""
        widths = {i: len(term.penalties) for i, term in enumerate(self.terms) if term.is_correlated}
        return {i: width * (width - 1) // 2 for i, width in widths.items()}

    def by_level(self, term: int) -> Array:
        """The positions of a term by group, with a row for each level."""
        return self.slots[term].reshape(self.terms[term].margins[0].size, -1)

    @cached_property
    def core(self) -> list[int]:
        """The other terms, in working order."""
        placed = {*self.grouped, *self.whitened}
        order: list[int] = []
        for predictor, whitening in enumerate(self.whitening):
            its_terms = (i for i, term in enumerate(self.terms) if term.predictor == predictor)
            order += [*whitening.terms, *(i for i in its_terms if i not in placed)]
        return order

    @cached_property
    def core_size(self) -> int:
        return sum(len(self.terms[i].selection) for i in self.core)

    @cached_property
    def slots(self) -> list[Array]:
        """For each term, the working positions of its selected columns."""
        slots = {}
        start = 0
        for i in self.core:
            slots[i] = np.arange(start, start := start + len(self.terms[i].selection))
        for group in self.groups:
            positions = np.arange(start, start := start + group.levels * group.width)
            ends = np.cumsum([self.terms[i].size // group.levels for i in group.terms])
            parts = np.split(positions.reshape(group.levels, -1), ends[:-1], axis=1)
            slots |= {i: part.ravel() for i, part in zip(group.terms, parts, strict=True)}
        return [slots[i] for i in range(len(self.terms))]

    @cached_property
    def penalties(self) -> Penalties:
        """In working order. If one of a term's penalties is dense, all are held as roots."""
        diagonals = np.zeros((len(self.sp), self.size))
        numbers = iter(range(len(self.sp)))
        roots = []
        wheres = []
        owners = []
        for term, slots in zip(self.terms, self.slots, strict=True):
            numbered = [(next(numbers), penalty) for penalty in term.penalties]
            acting = [(j, penalty) for j, penalty in numbered if penalty.sp != 0]
            if all(penalty.axes is None for _, penalty in acting):
                for j, penalty in acting:
                    diagonals[j, slots] = penalty.values[term.selection]
                continue
            penalised = self.penalised[slots]
            parts = {j: penalty.root(term.selection[penalised]) for j, penalty in acting}
            roots.append(_stacked(list(parts.values()), term.label))
            wheres.append(slots[penalised])
            owners += [j for j, part in parts.items() for _ in part]
        where = np.concatenate([np.arange(0), *wheres])
        root = block_diag(*roots) if roots else np.empty((0, 0))
        order = np.argsort(where)
        return Penalties(
            diagonals=diagonals,
            where=where[order],
            root=root[:, order],
            owners=np.array(owners, dtype=np.intp),
        )

    def unwhitened(self, working: Array) -> Array:
        """Coefficients, or rows of a matrix, for the columns as the formula wrote them."""
        plain = working.copy()
        for whitening in self.whitening:
            where = self.positions(whitening.terms)
            plain[where] = whitening.matrix @ working[where]
        return plain

    def whitened_rows(self, rows: Array) -> Array:
        """Rows for the columns as the formula wrote them, changed in place to working ones."""
        for whitening in self.whitening:
            where = self.positions(whitening.terms)
            rows[..., where] = rows[..., where] @ whitening.matrix
        return rows

    def listed_values(self, working: Array) -> Array:
        """Working coefficients, or draws of them, in the order of `names`; NaN if aliased."""
        values = self.unwhitened(working)[self.listed]
        values[self.listed < 0] = np.nan
        return values

    def unwhitened_among(self, covariance: Symmetric, where: Array) -> Array:
        """P V P' at these positions, for the whitening P."""
        needed = np.union1d(where, self.positions(self.whitened))
        block = covariance.among(needed)
        for whitening in self.whitening:
            inside = needed.searchsorted(self.positions(whitening.terms))
            block[inside] = whitening.matrix @ block[inside]
            block[:, inside] = block[:, inside] @ whitening.matrix.T
        picked = needed.searchsorted(where)
        return block[np.ix_(picked, picked)]

    def without(self, dropped: Array) -> tuple[Term, ...]:
        """The terms less the working columns that `dropped` marks."""
        return tuple(
            replace(term, selection=term.selection[~dropped[slots]])
            for term, slots in zip(self.terms, self.slots, strict=True)
        )

    def muted(self, mask: Array) -> "Plan":
        """The plan in which the whitened columns that `mask` marks contribute nothing."""
        whitening = (
            replace(w, matrix=w.matrix * ~mask[self.positions(w.terms), None])
            for w in self.whitening
        )
        return replace(self, whitening=tuple(whitening), given_grouped=tuple(self.grouped))


def _stacked(roots: list[Array], label: str) -> Array:
    """One term's roots, which together must penalise every combination of their columns."""
    balanced = np.vstack([root / np.linalg.norm(root) for root in roots])
    if np.linalg.matrix_rank(balanced) < balanced.shape[1]:
        raise BattenError(f"The penalties of {label} overlap, so sp cannot be zero for only some.")
    return np.vstack(roots)


def unwhitened_plan(terms: Collection[Term], predictors: int = 1) -> Plan:
    """A plan whose working columns are the terms' own."""
    return Plan(tuple(terms), (Whitening((), np.empty((0, 0)), np.empty(0)),) * predictors)
