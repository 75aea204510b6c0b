"""New rows made ready for prediction: evaluated, checked, and with the incomplete set aside."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.bases.bins import Bins
from batten.data.columns import Column, Factor, as_factor, is_complete, is_missing
from batten.data.frames import Table
from batten.data.rows import Block
from batten.errors import NEW_GROUPS, warn
from batten.frame.expressions import Expanded, parts
from batten.frame.frame import OFFSET, Frame
from batten.inference.effects import typical_variables
from batten.inference.matching import matched
from batten.inference.predictor import Predictor

_ROUNDING = 1e-9  # of the range: a value no further outside it draws no warning


@dataclass(frozen=True)
class Prepared:
    """The rows that can be predicted, out of `length`."""

    block: Block
    offset: Array | float
    length: int

    def placed(self, values: Array) -> Array:
        """Values by row, along the last axis, at their rows' places and NaN elsewhere."""
        if len(self.block) == self.length:
            return values
        whole = np.full((*values.shape[:-1], self.length), np.nan)
        whole[..., self.block.selector] = values
        return whole


def split_offset(block: Block, length: int) -> Prepared:
    if OFFSET not in block.columns:
        return Prepared(block, 0.0, length)
    others = {key: column for key, column in block.columns.items() if key != OFFSET}
    return Prepared(Block(others, block.positions), block[OFFSET].T, length)


def prepare(frame: Frame, predictor: Predictor, table: Table, strict: bool = True) -> Prepared:
    """Evaluate what the predictor needs. Unless `strict`, nothing warns and new levels give NaN."""
    keys = list(dict.fromkeys([*predictor.keys, *frame.offset_keys]))
    raw = matched(frame, table, keys)
    block = frame.evaluate(raw, keys, strict)
    if gaps := [is_missing(column) for column in block.columns.values() if not is_complete(column)]:
        block = block.take(np.flatnonzero(~np.logical_or.reduce(gaps)))
    if strict:
        _warn_outside(frame, predictor.curved_keys, raw, block)
        _warn_new_groups(frame, raw, block)
    block = typical_variables(frame, block)
    undetermined = predictor.undetermined(block)
    if undetermined is not None and undetermined.any():
        if strict:
            first = block.row_name(int(undetermined.argmax()))
            warn(
                f"{undetermined.sum():,} of the new rows (first {first}) need a coefficient that "
                "is aliased in the training data, so they are NaN.",
                topic="aliased rows",
            )
        block = block.take(~undetermined)
    return split_offset(frame.with_offset(block), len(table))


def _warn_new_groups(frame: Frame, raw: Block, block: Block) -> None:
    examples = []
    for key in block.columns:
        variable = frame.variables[key]
        if variable.random and (is_new := block[key].codes == len(block[key].levels)).any():
            first = raw.take(block.index[[is_new.argmax()]])
            examples.append(f"{variable.label} = {as_factor(variable.raw(first)).labels()[0]!r}")
    if examples:
        warn(
            f"Some rows belong to groups that the model has not seen, such as "
            f"{' and '.join(examples)}. They are predicted with no effect of their group.",
            topic=NEW_GROUPS,
        )


def _warn_outside(frame: Frame, curved: Sequence[str], raw: Block, block: Block) -> None:
    """One warning for every spline, polynomial or step function taken beyond its data."""
    ranges: list[tuple[str, Column, float, float]] = []
    for key in block.columns:
        variable = frame.variables[key]
        if key in curved:
            ranges.append((variable.label, block[key], variable.domain.low, variable.domain.high))
        for part in parts(variable.expression):
            if isinstance(part, Expanded):
                basis = part.basis
                low, high = (
                    basis.breaks[[0, -1]] if isinstance(basis, Bins) else (part.low, part.high)
                )
                ranges.append((part.label, part.argument(raw), low, high))
    outside = {}
    for label, values, low, high in ranges:
        slack = _ROUNDING * min(high - low, abs(low) + abs(high))
        if isinstance(values, Factor) or not len(values):
            continue
        if np.fmin.reduce(values) < low - slack or np.fmax.reduce(values) > high + slack:
            outside[label] = f"{label!r} (fitted from {low:g} to {high:g})"
    if outside:
        warn(
            f"Some rows are outside the training range of {', '.join(outside.values())}. "
            "Curves are extrapolated there, and cut() gives NaN."
        )
