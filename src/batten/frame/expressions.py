"""Frozen expressions: each row's value depends on that row alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.bases.bins import Bins
from batten.bases.polynomial import Polynomial
from batten.bases.spline import Spline
from batten.data.columns import AlmostNumbers, Column, Factor
from batten.data.rows import Block
from batten.data.summaries import require_finite
from batten.errors import BattenError
from batten.formula.functions import ROW_FUNCTIONS, NotNumbers, numbers
from batten.frame.codings import Coding

ColumnBasis: TypeAlias = Spline | Polynomial | Bins


@dataclass(frozen=True)
class Field:
    """A column of the data."""

    name: str

    def __call__(self, block: Block) -> Column:
        return block[self.name]


@dataclass(frozen=True)
class Constant:
    """Values from the formula's text, or a statistic of the training data."""

    value: Column

    def __call__(self, block: Block) -> Column:
        return self.value


@dataclass(frozen=True)
class Apply:
    """One of `ROW_FUNCTIONS`."""

    function: str
    arguments: tuple["Expression", ...]

    def __call__(self, block: Block) -> Column:
        values = [argument(block) for argument in self.arguments]
        try:
            return ROW_FUNCTIONS[self.function].apply(*values)
        except NotNumbers as error:
            for argument, value in zip(self.arguments, values, strict=True):
                if value is error.column and isinstance(argument, Field):
                    raise not_numbers(error.column, block, argument.name) from None
            raise BattenError(str(error)) from None
        except ValueError as error:
            raise BattenError(f"the arguments of {self.function} do not fit together.") from error


@dataclass(frozen=True)
class Expanded:
    """A basis, or bins, of a number that was between `low` and `high` in training."""

    basis: ColumnBasis
    argument: "Expression"
    label: str
    low: float
    high: float

    def __call__(self, block: Block) -> Column:
        return self.basis(single_numbers(self.argument(block), block, self.label))


@dataclass(frozen=True)
class Coded:
    """A factor of its arguments, by a learnt coding."""

    coding: Coding
    arguments: tuple["Expression", ...]

    def __call__(self, block: Block) -> Column:
        return self.coding(*(argument(block) for argument in self.arguments))


Expression: TypeAlias = Field | Constant | Apply | Expanded | Coded


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression and everything in it."""
    yield expression
    if isinstance(expression, Expanded):
        yield from parts(expression.argument)
    elif isinstance(expression, Apply | Coded):
        for argument in expression.arguments:
            yield from parts(argument)


def fields(*expressions: Expression) -> list[str]:
    """The columns that the expressions read, once each."""
    found = (part for expression in expressions for part in parts(expression))
    return list(dict.fromkeys(part.name for part in found if isinstance(part, Field)))


def as_numbers(column: Column, block: Block, label: str) -> Array:
    """A column that must be numeric."""
    try:
        return numbers(column)
    except NotNumbers as error:
        raise not_numbers(error.column, block, label) from None


def single_numbers(column: Column, block: Block, label: str) -> Array:
    """A column that must hold one finite or missing number a row."""
    values = as_numbers(column, block, label)
    if values.ndim == 2:
        if values.shape[1] != 1:
            raise BattenError(f"{label!r} has {values.shape[1]} columns where one is needed.")
        values = values[:, 0]
    if np.isinf(values).any():
        require_finite(values, block, label)
    return values


def not_numbers(column: Factor, block: Block, label: str) -> BattenError:
    """The error for text where numbers belong, naming the first cell that is not a number."""
    stray = np.append(np.isnan(column.level_numbers), False)[column.codes]
    advice = "Correct that cell or make it missing."
    if isinstance(column, AlmostNumbers):
        row = f"row {column.row + 1}"
        cell = column.cell
        advice += " Leave out notes below the table with --footer (footer= in batten.read)."
    elif stray.any():
        first = int(stray.argmax())
        row = block.row_name(first)
        cell = column.levels[column.codes[first]]
    else:
        return BattenError(
            f"{label!r} holds numbers stored as text or as a factor. Convert the column, or "
            f"write as.numeric(as.character({label}))."
        )
    return BattenError(
        f"{label!r} must hold numbers, but {row} has {cell!r}. {advice} "
        f"If the values are categories, write factor({label}) as a term of its own."
    )
