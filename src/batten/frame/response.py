"""The response and the prior weights, checked against the family."""

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.data.frames import Table
from batten.data.rows import Block, Rows
from batten.data.streams.sources import Source
from batten.errors import BattenError
from batten.families import Family
from batten.families.support import REAL
from batten.frame.frame import RESPONSE, TRIALS, WEIGHT, checked_numbers, unit_weights


def weighted_rows(table: Table, names: list[str], weights: object) -> Rows:
    """The named columns with their prior weights, less the rows of zero weight."""
    if weights is None:
        return table.rows(names)
    if isinstance(weights, str):
        rows = table.rows(dict.fromkeys([*names, weights]))
        return rows.derive(lambda block: _weighted(block, block[weights], weights))
    if isinstance(table, Source):
        raise BattenError(
            "With data that are read block by block, weights must be a column's name."
        )
    given = table.vector(weights, "weights")
    copied = given.copy() if isinstance(given, np.ndarray) else given
    return table.rows(names).derive(lambda b: _weighted(b, copied[b.selector], "weights"))


def _weighted(block: Block, values: Column, label: str) -> Block:
    weight = checked_numbers(values, block, label)
    _refuse(weight < 0, weight, block, f"The weights {label!r} cannot be negative")
    return _without_zero_weights(block.with_columns({WEIGHT: weight}))


def _without_zero_weights(block: Block) -> Block:
    return block if block[WEIGHT].all() else block.take(block[WEIGHT] != 0)


def _refuse(broken: Array, values: Array, block: Block, problem: str) -> None:
    if broken.any():
        row = int(broken.argmax())
        raise BattenError(f"{problem}, but {block.row_name(row)} has {values[row]:g}.")


def with_response(block: Block, family: Family, label: str) -> Block:
    """The block with a numeric response that suits the family, and a weight for every row."""
    y = block[RESPONSE]
    weight = block[WEIGHT] if WEIGHT in block.columns else unit_weights(len(block))
    if isinstance(y, Factor):
        y = np.where(y.codes < 0, np.nan, y.codes)
    if y.ndim == 2:
        return _with_trials(block, y, weight, family, label)
    if family.support != REAL:
        problem = f"For the {family.name} family the response {label!r} {family.support.rule}"
        _refuse(family.support.excludes(y), y, block, problem)
    return block.with_columns({RESPONSE: y, WEIGHT: weight})


def _with_trials(block: Block, y: Array, weight: Array, family: Family, label: str) -> Block:
    if not family.takes_trials or y.shape[1] != 2:
        raise BattenError(
            f"The response {label!r} has {y.shape[1]} columns. Only the binomial families take "
            "more than one, as cbind(successes, failures)."
        )
    fewer = y.min(axis=1)
    _refuse(fewer < 0, fewer, block, f"The counts in {label!r} cannot be negative")
    trials = y.sum(axis=1)
    return block.with_columns({RESPONSE: y[:, 0] / trials, WEIGHT: weight * trials, TRIALS: trials})


def with_used_response(block: Block, family: Family, label: str) -> Block:
    """`with_response`, less the rows of no trials."""
    ready = with_response(block, family, label)
    return _without_zero_weights(ready) if TRIALS in ready.columns else ready
