"""The predictor and the fit of `nls`. Its model has no members of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.rows import Block
from batten.errors import BattenError
from batten.fitting.estimate import Estimate
from batten.frame.expressions import Expression, as_numbers, fields
from batten.frame.frame import WEIGHT
from batten.inference.distributions import coefficient_table
from batten.inference.predictor import Part, Predictor
from batten.methods.nls.solver import jacobian
from batten.model.fit import Fit, Nested
from batten.present import summary
from batten.present.document import Section, number
from batten.tables import Columns

_COARSENING = 100  # of the steps in the parameters, for a difference of differences


@dataclass(frozen=True, kw_only=True)
class FormulaPredictor(Predictor):
    """An expression of columns and parameters. By the delta method, var(f) = J V J'."""

    expression: Expression
    names: tuple[str, ...]
    estimates: Array
    sizes: Array
    covariance: Array | None = None
    mean: float = 0.0

    @property
    def parts(self) -> list[Part]:
        return [Part(name, (name,)) for name in fields(self.expression) if name not in self.names]

    @property
    def curved_keys(self) -> list[str]:
        return []

    @property
    def has_errors(self) -> bool:
        return self.covariance is not None

    def at(self, block: Block, estimates: Array) -> Array:
        given = block.with_columns(dict(zip(self.names, estimates[:, None], strict=True)))
        values = as_numbers(self.expression(given), block, "the formula")
        if values.ndim > 1:
            raise BattenError("The formula must give one number for each row.")
        return np.broadcast_to(values, len(block)).copy()

    def slopes(self, block: Block) -> Array:
        return jacobian(partial(self.at, block), self.estimates, self.sizes)

    def eta(self, block: Block) -> Array:
        return self.at(block, self.estimates)[None]

    def variance(self, block: Block) -> Array:
        return np.square(self.curve([block], [1.0]).se)[None, None]

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        pairs = list(zip(weights, blocks, strict=True))
        fit = np.asarray(sum(w * self.at(block, self.estimates) for w, block in pairs))
        if self.covariance is None:
            return Estimate.bare(fit)
        coarse = replace(self, sizes=self.sizes * _COARSENING) if len(blocks) > 1 else self
        slopes = np.asarray(sum(w * coarse.slopes(block) for w, block in pairs))
        return Estimate.linear(fit, slopes, self.covariance)

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        curve = self.curve([block], [1.0])
        return replace(curve, fit=curve.fit - self.mean)

    def average(self, predictor: int) -> float:
        return self.mean


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NonlinearFit(Fit):
    """Its effects are its curves in each column, with the others at typical values."""

    function: FormulaPredictor
    loss: str

    @property
    def predictor(self) -> FormulaPredictor:
        return self.function

    def coefficients(self) -> "pd.Series[float]":
        return pd.Series(self.function.estimates.copy(), index=self.function.names)

    def covariance(self) -> pd.DataFrame:
        function = self.function
        if function.covariance is None:
            return super().covariance()
        return pd.DataFrame(function.covariance.copy(), function.names, function.names)

    def tidy(self, unconditional: bool = False) -> Columns:
        function = self.function
        se = np.full(len(function.names), np.nan)
        if function.covariance is not None:
            se = np.sqrt(function.covariance.diagonal())
        return coefficient_table(list(function.names), function.estimates.copy(), se, self.test_df)

    def leverages(self) -> Array | None:
        if not (self.function.has_errors and self.statistics["scale"] > 0):
            return None
        block = self.fitted().used.block
        return block[WEIGHT] * self.function.variance(block)[0, 0] / self.statistics["scale"]

    def nested(self) -> Nested:
        return Nested.of(self.statistics) if self.function.has_errors else super().nested()

    def sections(self) -> list[Section]:
        return [
            Section(lines=[f"Loss: {self.loss} = {number(self.statistics['score'], 7)}"]),
            *self.coefficient_sections(),
            Section(lines=[summary.residual_error_line(self.statistics)]),
        ]
