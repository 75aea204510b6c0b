"""A term: the row-wise Kronecker product of its margins, and its penalties."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.bases.basis import Basis
from batten.bases.spline import Spline
from batten.data.rows import Block
from batten.errors import BattenError
from batten.terms.penalty import Penalty


@dataclass(frozen=True)
class Indicator:
    """One column for each level of a factor."""

    keys: tuple[str]
    size: int

    def __call__(self, block: Block) -> Array:
        return (block[self.keys[0]].codes[:, None] == np.arange(self.size)).astype(float)


@dataclass(frozen=True)
class Values:
    """A numeric variable's own columns."""

    keys: tuple[str]
    size: int = 1

    def __call__(self, block: Block) -> Array:
        return block[self.keys[0]].reshape(-1, self.size)


@dataclass(frozen=True)
class Expansion:
    """A basis of one or more numeric variables."""

    keys: tuple[str, ...]
    basis: Basis

    @property
    def size(self) -> int:
        return self.basis.size

    @property
    def spline(self) -> Spline:
        """The basis, for what holds only of splines."""
        assert isinstance(self.basis, Spline)
        return self.basis

    @property
    def is_periodic(self) -> bool:
        return isinstance(self.basis, Spline) and self.basis.beyond == "periodic"

    def __call__(self, block: Block) -> Array:
        return self.basis(*(block[key] for key in self.keys))


@dataclass(frozen=True)
class Joined:
    """The columns of some parametric terms, side by side."""

    terms: tuple["Term", ...]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for term in self.terms for key in term.keys))

    @property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    @property
    def size(self) -> int:
        return len(self.names)

    def __call__(self, block: Block) -> Array:
        return np.hstack([term(block) for term in self.terms])


Margin: TypeAlias = Indicator | Values | Expansion | Joined


def row_product(factors: Sequence[Array], rows: int) -> Array:
    """The row-wise Kronecker product, the last factor varying fastest."""
    if not factors:
        return np.ones((rows, 1))
    product = factors[0]
    for factor in factors[1:]:
        width = product.shape[1] * factor.shape[1]
        product = (product[:, :, None] * factor[:, None, :]).reshape(rows, width)
    return product


@dataclass(frozen=True)
class Smooth:
    """One row of the table of smooths: the term's columns `start` to `stop`.

    `keys` are its numeric variables. `group` is the factor of a random effect or factor smooth;
    `by` is the variable that multiplies it, at `level` if that is a factor.
    """

    label: str
    kind: str  # "s", "te", "ti", "re" or "fs"
    basis: str
    keys: tuple[str, ...]
    start: int
    stop: int
    knots: tuple[Array, ...] = ()
    group: str | None = None
    by: str | None = None
    level: int | None = None
    shape: tuple[str, ...] = ()
    term: str | None = None  # the whole term, where this is one level of it

    @property
    def has_curve(self) -> bool:
        """If not, it is a random effect, and its `keys` only multiply it."""
        return self.kind != "re"

    def holds(self, columns: Array) -> Array:
        """Which of these columns of the term are this smooth's."""
        return (columns >= self.start) & (columns < self.stop)


@dataclass(frozen=True)
class Term:
    """The columns of one formula term.

    The product of `margins`, times `transform` (for each level, after a leading factor), has
    `size` columns. Of those, the formula `offered` some, and the model uses `selection`:
    the rest are aliased.
    """

    label: str
    margins: tuple[Margin, ...]
    offered: Array
    selection: Array
    names: tuple[str, ...] = ()  # of the offered columns of a parametric term
    transform: Array | None = None
    penalties: tuple[Penalty, ...] = ()
    smooths: tuple[Smooth, ...] = ()
    predictor: int = 0

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for margin in self.margins for key in margin.keys))

    @cached_property
    def size(self) -> int:
        product = math.prod(margin.size for margin in self.margins)
        if self.transform is None:
            return product
        return product // self.transform.shape[0] * self.transform.shape[1]

    @property
    def sp(self) -> tuple[float, ...]:
        return tuple(penalty.sp for penalty in self.penalties)

    def with_sp(self, sp: Iterable[float]) -> "Term":
        """With these smoothing parameters fixed. One that is negative or NaN is estimated."""
        penalties = []
        for penalty, value in zip(self.penalties, sp, strict=True):
            if math.isinf(value):
                raise BattenError("sp must be finite.")
            penalties.append(replace(penalty, sp=value if value >= 0 else math.nan))
        return replace(self, penalties=tuple(penalties))

    @property
    def is_intercept(self) -> bool:
        return not self.margins

    @property
    def has_factor(self) -> bool:
        return any(isinstance(margin, Indicator) for margin in self.margins)

    @property
    def group(self) -> str | None:
        """The factor whose levels split this term into independent, fully penalised blocks."""
        return self.smooths[0].group if self.smooths and self.penalties else None

    @property
    def joined(self) -> Joined | None:
        """For one of lme4's terms, the columns that each level has."""
        return next((margin for margin in self.margins if isinstance(margin, Joined)), None)

    @property
    def is_correlated(self) -> bool:
        """Whether `transform` is to be turned onto the axes of a level's covariance."""
        return self.joined is not None and self.joined.size > 1

    def finished(self, product: Array) -> Array:
        """The model's columns from the product of the margins."""
        if self.transform is not None:
            inner = product.reshape(-1, len(self.transform)) @ self.transform
            product = inner.reshape(len(product), self.size)
        return product if len(self.selection) == self.size else product[:, self.selection]

    def __call__(self, block: Block) -> Array:
        return self.finished(row_product([margin(block) for margin in self.margins], len(block)))

    def column_names(self) -> list[str]:
        """A name for each offered column."""
        if not self.smooths:
            return list(self.names)
        return [f"{s.label}[{i + 1}]" for s in self.smooths for i in range(s.stop - s.start)]


def plain_term(margins: Sequence[Margin], label: str = "", transform: Array | None = None) -> Term:
    """The unpenalised term with every column of these margins, or of their `transform`."""
    product = math.prod(margin.size for margin in margins)
    columns = np.arange(
        product if transform is None else product // len(transform) * transform.shape[1]
    )
    return Term(label, tuple(margins), offered=columns, selection=columns, transform=transform)
