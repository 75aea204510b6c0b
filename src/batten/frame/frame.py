"""The model frame: a formula's variables, frozen, and their values for any rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, is_complete
from batten.data.rows import Block
from batten.data.series import LOCAL_TIME, ZONED_TIME
from batten.data.summaries import require_finite
from batten.errors import BattenError, concerning, listing
from batten.frame.expressions import Expression, Field, as_numbers, fields

# Columns of an evaluated block besides the variables. No formula can spell these.
RESPONSE = "~response"
WEIGHT = "~weight"
TRIALS = "~trials"
OFFSET = "~offset"
RAW = "~column "  # prefix of the data's own columns, where they ride along with the variables


@dataclass(frozen=True)
class Domain:
    """What a variable or column held in training. `typical` is the mean, or the modal code."""

    low: float = np.nan
    high: float = np.nan
    typical: float = np.nan
    levels: tuple[str, ...] | None = None
    kind: str = "number"  # or a factor's; or "local time", "zoned time", or "date" for either

    @property
    def is_date(self) -> bool:
        return self.kind in ("date", LOCAL_TIME, ZONED_TIME)

    def filled(self, count: int) -> Column:
        """The typical value, `count` times."""
        if self.levels is None:
            return np.full(count, self.typical)
        return Factor(np.full(count, int(self.typical), dtype=np.int32), self.levels, self.kind)


@dataclass(frozen=True)
class Variable:
    """An expression that terms are made from.

    A `random` factor may meet new levels; they get the code after the last.
    """

    label: str
    expression: Expression
    domain: Domain = field(default_factory=Domain)
    width: int = 1
    random: bool = False

    def raw(self, block: Block) -> Column:
        """The expression's values, before any check."""
        if not isinstance(self.expression, Field):
            with concerning(self.label):
                return self.expression(block)
        return self.expression(block)

    def coded(self, values: Column, block: Block, strict: bool = True) -> Column:
        """Values as the design needs them. Unless `strict`, an unseen level is missing."""
        levels = self.domain.levels
        if levels is None:
            return checked_numbers(values, block, self.label)
        factor = as_factor(values)
        codes = factor.recoded(levels)
        if codes is not factor.codes and (unseen := (codes < 0) & (factor.codes >= 0)).any():
            if self.random:
                codes[unseen] = len(levels)
            elif strict:
                row = int(unseen.argmax())
                raise BattenError(
                    f"{self.label!r} is {factor.levels[factor.codes[row]]!r} in "
                    f"{block.row_name(row)}, a level that the model has not seen. "
                    f"The known levels are {listing(levels, 30)}."
                )
        return Factor(codes, levels, self.domain.kind)


def checked_numbers(values: Column, block: Block, label: str) -> Array:
    """Finite or missing numbers; a matrix of one column becomes a vector."""
    found = as_numbers(values, block, label)
    if not is_complete(found):
        require_finite(found, block, label)
    return found[:, 0] if found.shape[1:] == (1,) else found


@dataclass(frozen=True)
class Frame:
    """The variables by key, each linear predictor's offset keys, and each column's domain."""

    variables: dict[str, Variable]
    response: Variable | None
    offsets: tuple[tuple[str, ...], ...]
    weights: str | None
    columns: dict[str, Domain]

    @cached_property
    def offset_keys(self) -> list[str]:
        return [key for keys in self.offsets for key in keys]

    def needs(self, keys: Iterable[str]) -> list[str]:
        """The columns that these variables read."""
        return fields(*(self.variables[key].expression for key in keys))

    def evaluate(self, block: Block, keys: Iterable[str], strict: bool = True) -> Block:
        """These variables for new rows. Missing values stay in."""
        chosen = ((key, self.variables[key]) for key in keys)
        values = {key: v.coded(v.raw(block), block, strict) for key, v in chosen}
        return Block(values, block.positions)

    def with_offset(self, block: Block) -> Block:
        """The block with the offsets summed into one column, (n, K), if there are any."""
        if not self.offset_keys:
            return block
        totals = [sum((block[key] for key in keys), np.zeros(len(block))) for keys in self.offsets]
        return block.with_columns({OFFSET: np.array(totals).T})


def unit_weights(count: int) -> Array:
    """Ones that take no memory."""
    return np.broadcast_to(1.0, count)


def offset_of(block: Block) -> Array | float:
    """The offset of each linear predictor, (K, n), or zero."""
    return block[OFFSET].T if OFFSET in block.columns else 0.0
