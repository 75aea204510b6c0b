"""A predictor with its frame and family: any rows made ready for it, and its values there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from batten.arrays import Array
from batten.data.frames import Table
from batten.data.rows import Block, Rows
from batten.data.streams.sources import Source
from batten.errors import BattenError, one_of
from batten.families import Family
from batten.fitting.posterior import Variants
from batten.frame.expressions import fields
from batten.frame.frame import RESPONSE, TRIALS, WEIGHT, Frame, checked_numbers, unit_weights
from batten.frame.response import with_response
from batten.inference.inputs import Inputs
from batten.inference.new_data import Prepared, prepare, split_offset
from batten.inference.predictor import Predictor
from batten.tables import Data


@dataclass(frozen=True)
class Sample:
    """The user's data and the rows used, evaluated. `block` is those rows, or a sample of them
    where they are streamed, and `eta`, (K, n), is its linear predictors."""

    table: Table
    rows: Rows
    block: Block
    eta: Array
    has_weightless_rows: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns that the model used."""
        return vars(self) | {"table": self.table.only_used()}


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """What inference needs of a fit. Wherever `new` is None, the training rows are meant."""

    frame: Frame
    family: Family
    predictor: Predictor
    dispersion: Callable[[], float]  # these two can be costly, and prediction needs neither
    test_df: Callable[[], float]
    sample: Sample | None
    inputs: Inputs
    strict: bool  # whether a level that was not seen is an error
    has_every_term: bool = True

    @property
    def training(self) -> Sample:
        if self.sample is None:
            raise BattenError(
                "A saved model holds no training rows. Pass the data to predict(), interval() or "
                "augment(), or fit it again."
            )
        return self.sample

    def without(self, exclude: str | Sequence[str]) -> Self:
        labels = [exclude] if isinstance(exclude, str) else list(exclude or ())
        if not labels:
            return self
        return replace(self, predictor=self.predictor.without(labels), has_every_term=False)

    def for_responses(self) -> Self:
        return replace(self, predictor=self.predictor.for_responses())

    @cached_property
    def used(self) -> Prepared:
        """The rows that the model was fitted to."""
        sample = self.training
        length = len(sample.block if sample.rows.streamed else sample.table)
        return split_offset(sample.block, length)

    def are_used(self, rows: Prepared) -> bool:
        return self.sample is not None and rows is self.used

    def table(self, new: Data) -> Table:
        return self.training.table if new is None else self.inputs.table(new)

    def prepared(self, new: Data) -> Prepared:
        """The rows that can be predicted. Those of zero weight are among them, as in R."""
        table = self.table(new)
        if isinstance(table, Source):
            raise BattenError(
                "This needs its rows in memory at once. Pass a frame of some of them."
            )
        if new is None and not self.training.has_weightless_rows:
            return self.used
        return prepare(self.frame, self.predictor, table, self.strict and new is not None)

    def eta(self, rows: Prepared) -> Array:
        """The linear predictors with their offsets, (K, n)."""
        if self.has_every_term and self.are_used(rows):
            return self.training.eta
        eta = self.predictor.eta(rows.block)
        return eta if isinstance(rows.offset, float) else eta + rows.offset

    def predict(self, new: Data, scale: str) -> Array:
        rows = self.prepared(new)
        return self._on_scale(rows, self.eta(rows), scale)

    def predict_each(self, new: Data, variants: Variants, scale: str) -> Array:
        """Predictions for each set of coefficients, along a last axis."""
        rows = self.prepared(new)
        each = [self._on_scale(rows, eta + rows.offset, scale) for eta in variants.etas(rows.block)]
        return np.stack(each, axis=-1)

    def _on_scale(self, rows: Prepared, eta: Array, scale: str) -> Array:
        if one_of("scale", scale, ("response", "link")) == "response":
            return self.placed(rows, self.family.predicted(eta)).T
        return self.placed(rows, eta[0] if len(eta) == 1 else eta).T

    def placed(self, rows: Prepared, values: Array) -> Array:
        """`rows.placed`, in an array that the user may change without changing the model."""
        is_shared = self.sample and np.may_share_memory(values, self.sample.eta)
        return rows.placed(values.copy() if is_shared else values)

    def observed(self, table: Table) -> Block | None:
        """The response and weights of every row of a table, if it has the response's columns."""
        response = self.frame.response
        if response is None or not set(fields(response.expression)) <= set(table.names):
            return None
        raw = table.block(fields(response.expression))
        block = Block({RESPONSE: response.coded(response.raw(raw), raw)}, raw.positions)
        return with_response(block, self.family, response.label)

    def weights(self, new: Table | None, rows: Prepared) -> Array:
        """Prior weights, times trials, where the rows have those columns; otherwise one."""
        if self.are_used(rows):
            return rows.block[WEIGHT]
        table = self.table(new)
        weight = unit_weights(len(table))
        if self.frame.weights in table.names:
            raw = table.block([self.frame.weights])
            weight = checked_numbers(raw[self.frame.weights], raw, self.frame.weights)
        observed = self.observed(table) if self.family.takes_trials else None
        if observed and TRIALS in observed.columns:
            weight = weight * observed[TRIALS]
        return np.where(weight > 0, weight, np.nan)[rows.block.selector]

    def response_family(self, k: int) -> Family:
        """The family whose link takes linear predictor k to the response's scale."""
        if self.family.needs_levels:
            raise BattenError(
                "Effects on a response of levels are on the link scale. For probabilities, use "
                "plot_fits()."
            )
        return replace(self.family, link=self.family.link_of(k))
