"""A predictor with its frame and family: predictions, intervals and residuals for any rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.columns import as_factor
from batten.data.frames import Table
from batten.data.rows import Block, Rows
from batten.data.sources import Source
from batten.errors import BattenError, one_of
from batten.families import Family
from batten.fitting.imputation import Imputer
from batten.fitting.posterior import Variants
from batten.frame.expressions import fields
from batten.frame.frame import RESPONSE, TRIALS, WEIGHT, Frame, checked_numbers, unit_weights
from batten.frame.response import with_response
from batten.inference.distributions import critical_value
from batten.inference.inputs import Inputs
from batten.inference.intervals import (
    band,
    changing_spread_band,
    on_response_scale,
    output_bands,
    parameters_band,
    prediction_band,
)
from batten.inference.new_data import Prepared, prepare, split_offset
from batten.inference.predictor import Predictor
from batten.inference.residuals import quantile_residuals, residuals
from batten.inference.sample import Sample


@dataclass(frozen=True)
class Fitted:
    frame: Frame
    family: Family
    predictor: Predictor
    find_scale: Callable[[], float]  # these two can be costly, and prediction needs neither
    find_df: Callable[[], float]
    sample: Sample | None
    imputer: Imputer | None = None
    strict: bool = True  # whether a level that was not seen is an error
    whole: bool = True  # whether no term is excluded

    @property
    def training(self) -> Sample:
        if self.sample is None:
            raise BattenError(
                "A saved model holds no training rows. Pass the data to predict(), interval() or "
                "augment(), or fit it again."
            )
        return self.sample

    def without(self, exclude: str | Sequence[str]) -> "Fitted":
        labels = [exclude] if isinstance(exclude, str) else list(exclude or ())
        return (
            replace(self, predictor=self.predictor.without(labels), whole=False) if labels else self
        )

    def for_responses(self) -> "Fitted":
        return replace(self, predictor=self.predictor.for_responses())

    @cached_property
    def used(self) -> Prepared:
        """The rows that the model was fitted to."""
        own = self.training
        return split_offset(own.block, len(own.block if own.rows.streamed else own.table))

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.frame, self.imputer)

    def table(self, new: Any) -> Table:
        """New data as a table, or the training data."""
        return self.training.table if new is None else self.inputs.table(new)

    def prepared(self, new: Any) -> Prepared:
        """New rows or the training rows. Rows of zero weight are predicted, as in R."""
        table = self.table(new)
        if isinstance(table, Source):
            raise BattenError(
                "This needs its rows in memory at once. Pass a frame of some of them."
            )
        if new is None and not self.training.has_weightless_rows:
            return self.used
        return prepare(self.frame, self.predictor, table, self.strict and new is not None)

    def eta(self, rows: Prepared) -> Array:
        if self.whole and self.sample and rows is self.used:
            return self.sample.eta
        eta = self.predictor.eta(rows.block)
        return eta if isinstance(rows.offset, float) else eta + rows.offset

    def predict(self, new: Any, scale: str) -> Array:
        rows = self.prepared(new)
        return self._on_scale(rows, self.eta(rows), scale)

    def predict_each(self, new: Any, variants: Variants, scale: str) -> Array:
        """Predictions for each set of coefficients, along a last axis."""
        rows = self.prepared(new)
        each = [self._on_scale(rows, eta + rows.offset, scale) for eta in variants.etas(rows.block)]
        return np.stack(each, axis=-1)

    def _on_scale(self, rows: Prepared, eta: Array, scale: str) -> Array:
        one_of("scale", scale, ("response", "link"))
        values = (
            self.family.predicted(eta) if scale == "response" else eta[0] if len(eta) == 1 else eta
        )
        return rows.placed(self._unshared(values)).T

    def _unshared(self, values: Array) -> Array:
        shared = self.sample and np.may_share_memory(values, self.sample.eta)
        return values.copy() if shared else values

    def interval(self, new: Any, kind: str, level: float, scale: str) -> dict[str, Array]:
        one_of("kind of interval", kind, ("confidence", "prediction", "simultaneous"))
        one_of("scale", scale, ("response", "link"))
        new = None if new is None else self.table(new)
        rows = self.prepared(new)
        eta, covariance = self.eta(rows), self.predictor.variance(rows.block)
        if kind == "prediction":
            for effect in self.predictor.group_effects:
                k = effect.predictor
                covariance[k, k] += np.square(effect.columns(rows.block)).sum(axis=1)
            values = self._prediction_band(eta, covariance, self.weights(new, rows), level, scale)
        else:
            multiplier = self._multiplier(rows, kind, level, scale)
            values = self._confidence_band(rows, eta, covariance, multiplier, scale)
        table = {name: rows.placed(self._unshared(column)) for name, column in values.items()}
        if table["fit"].ndim == 1:
            return table
        labels = np.array(
            self.family.outputs if scale == "response" else self.family.prefixes, dtype=object
        )
        places = {
            "row": np.arange(rows.length).repeat(len(labels)) + 1,
            "level": np.tile(labels, rows.length),
        }
        return places | {name: column.T.ravel() for name, column in table.items()}

    def _multiplier(self, rows: Prepared, kind: str, level: float, scale: str) -> float:
        pointwise = critical_value(level, self.find_df())
        if kind != "simultaneous" or not len(rows.block):
            return pointwise
        block, family = Rows(rows.block).sample(1000), self.family
        count = family.predictors if family.outputs else 1
        bands = len(family.outputs) if scale == "response" and len(family.outputs) > 2 else count
        each = 1 - (1 - level) / bands
        curves = (self.predictor.curve([block], [1.0], k) for k in range(count))
        return max(
            pointwise, *(curve.simultaneous_multiplier(each, self.find_df()) for curve in curves)
        )

    def _confidence_band(
        self, rows: Prepared, eta: Array, covariance: Array, multiplier: float, scale: str
    ) -> dict[str, Array]:
        if self.family.outputs and scale == "response":
            cut_moves = self.predictor.cut_moves(rows.block)
            return output_bands(self.family, eta, covariance, multiplier, cut_moves)
        own: Any = slice(None) if self.family.outputs and len(eta) > 1 else 0
        values = band(eta[own], np.sqrt(np.maximum(covariance.diagonal().T[own], 0)), multiplier)
        return on_response_scale(self.family, values) if scale == "response" else values

    def _prediction_band(
        self, eta: Array, covariance: Array, weight: Array, level: float, scale: str
    ) -> dict[str, Array]:
        if scale == "link" and not self.family.inverse_link.is_identity:
            raise BattenError("A prediction interval is for the response. Use scale='response'.")
        if self.family.models_spread:
            return changing_spread_band(eta, covariance, weight, level)
        if not self.family.shares_formula:
            return parameters_band(self.family, eta, covariance, weight, level)
        se = np.sqrt(np.maximum(covariance[0, 0], 0))
        return prediction_band(
            self.family, eta[0], se, weight, self.find_scale(), level, self.find_df()
        )

    def spread(self, new: Any, level: float) -> dict[str, Array]:
        rows = self.prepared(new)
        logs = band(
            self.eta(rows)[1],
            np.sqrt(self.predictor.variance(rows.block)[1, 1]),
            critical_value(level, np.inf),
        )
        values = on_response_scale(self.response_family(1), logs)
        return {name: rows.placed(column) for name, column in values.items()}

    def observed(self, table: Table) -> Block | None:
        """The response and weights of every row of a table, if it has the response's columns."""
        response = self.frame.response
        if response is None or not set(fields(response.expression)) <= set(table.names):
            return None
        raw = table.block(fields(response.expression))
        block = Block({RESPONSE: response.coded(response.raw(raw), raw)}, raw.positions)
        return with_response(block, self.family, response.label)

    def weights(self, new: Any, rows: Prepared) -> Array:
        """Prior weights, times trials, where the rows have those columns; otherwise one."""
        if self.sample and rows is self.used:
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

    def simulate(self, new: Any, draws: int, seed: int | None) -> Array:
        """In each draw, the rows of a new or excluded group share its random effect."""
        new = None if new is None else self.table(new)
        rows, random = self.prepared(new), np.random.default_rng(seed)
        eta, weight = self.eta(rows), self.weights(new, rows)
        unknown = [
            (effect.predictor, columns, self._members(new, rows, effect.group.keys[0]))
            for effect in self.predictor.group_effects
            if (columns := effect.columns(rows.block)).any()
        ]

        def draw() -> Array:
            own = eta.copy()
            for k, columns, members in unknown:
                noise = random.standard_normal((members.max() + 1, columns.shape[1]))
                own[k] += np.einsum("ij,ij->i", columns, noise[members])
            mu = self.family.allowed(self.family.mean(own))
            return self.family.draw(random, mu, np.nan_to_num(weight, nan=1.0), self.find_scale())

        values = np.array([draw() for _ in range(draws)])
        return rows.placed(np.where(np.isnan(weight), np.nan, values)).T

    def _members(self, new: Any, rows: Prepared, key: str) -> Array:
        """Each row's group, numbered. A row with no label is a group of its own."""
        if self.sample and rows is self.used:
            return rows.block[key].codes
        table, names, alone = self.table(new), self.frame.needs([key]), np.arange(len(rows.block))
        if not set(names) <= set(table.names):
            return alone
        factor = as_factor(self.frame.variables[key].raw(table.block(names)))
        codes = factor.codes[rows.block.selector]
        return np.where(codes < 0, len(factor.levels) + alone, codes)

    def errors(self, new: Table | None, kind: str = "response") -> Array:
        """Residuals of a table that has the response."""
        table = self.table(new)
        observed, rows = self.observed(table), self.prepared(new)
        assert observed is not None
        y, eta = observed[RESPONSE][rows.block.selector], self.eta(rows)
        weight = self.weights(table, rows) if kind != "response" else unit_weights(len(y))
        found = self.residuals_of(kind, np.nan_to_num(y), eta, weight, rows.block.index)
        return rows.placed(np.where(np.isnan(y), np.nan, found))

    def residuals_of(self, kind: str, y: Array, eta: Array, weight: Array, rows: Array) -> Array:
        """Residuals of any kind, for the `rows` at these positions."""
        kinds = ("response", "pearson", "deviance", "working", "quantile")
        if one_of("kind of residual", kind, kinds) == "quantile":
            return quantile_residuals(self.family, y, eta, weight, self.find_scale(), rows)
        return residuals(self.family, kind, y, eta, weight)

    def response_family(self, k: int) -> Family:
        """The family whose link takes linear predictor k to the response's scale."""
        if self.family.needs_levels:
            raise BattenError(
                "Effects on a response of levels are on the link scale. For probabilities, use "
                "plot_fits()."
            )
        return replace(self.family, link=self.family.link_of(k))
