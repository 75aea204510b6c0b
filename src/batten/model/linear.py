"""Fits that are a model matrix times coefficients, and the members that their models add."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.threads import computing
from batten.fitting.posterior import Variants
from batten.inference.linear import LinearPredictor
from batten.inference.predictor import Predictor
from batten.limits import whole_number, within_limit
from batten.model.fit import Fit
from batten.model.model import Model
from batten.tables import Columns, Data, UserTable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(Fit):
    @property
    @abstractmethod
    def linear(self) -> LinearPredictor:
        """The part of the predictor that has coefficients."""

    @property
    def predictor(self) -> Predictor:
        return self.linear

    def tabulated(self, unconditional: bool = False) -> LinearPredictor:
        """The linear part with the covariance of `tidy()` and `vcov`."""
        return self.linear

    def tidy(self, unconditional: bool = False) -> Columns:
        return self.tabulated(unconditional).tidy(self.test_df)

    def coefficients(self) -> "pd.Series[float]":
        return pd.Series(self.linear.posterior.coefficients(), index=self.linear.design.names)

    def covariance(self) -> pd.DataFrame:
        if not self.linear.has_errors:
            return super().covariance()
        design = self.linear.design
        within_limit("coefficients held densely", design.size)
        matrix = self.tabulated().posterior.covariance()
        return pd.DataFrame(matrix, index=design.names, columns=design.names)

    def draws(self, count: int, seed: int | None, unconditional: bool) -> Variants:
        """Draws of the coefficients from their Gaussian posterior."""
        predictor = self.fitted(unconditional).predictor
        if not isinstance(predictor, LinearPredictor) or not predictor.has_errors:
            raise self.lacks("A posterior", "Use gam().")
        random = np.random.default_rng(seed)
        return predictor.posterior.draws(random, whole_number("draws", count, 1))


class LinearModel(Model):
    """A model with a matrix of columns, and a coefficient for each."""

    _fit: LinearFit

    def _by_coefficient(self, columns: Array) -> UserTable:
        return self._table(dict(zip(self._fit.linear.design.names, columns, strict=True)))

    @computing()
    def model_matrix(self, new: Data = None) -> UserTable:
        """The columns that multiply `coef` to give the linear predictor, less any offset.

        An aliased coefficient's column is zero.
        """
        rows = self._fit.fitted().prepared(new)
        columns = self._fit.linear.posterior.model_matrix(rows.block)
        return self._by_coefficient(rows.placed(columns))

    @computing()
    def posterior(
        self, draws: int = 1000, seed: int | None = 0, unconditional: bool = True
    ) -> UserTable:
        """Draws of `coef` from its Gaussian posterior: a row for each draw."""
        return self._by_coefficient(self._fit.draws(draws, seed, unconditional).coefficients())

    @computing()
    def posterior_predict(
        self,
        new: Data = None,
        draws: int = 1000,
        seed: int | None = 0,
        scale: str = "response",
        unconditional: bool = True,
    ) -> Array:
        """`predict()` under each of the draws that `posterior()` gives, (rows, draws)."""
        variants = self._fit.draws(draws, seed, unconditional)
        return self._fit.fitted().predict_each(new, variants, scale)


def beside_coefficients(columns: Columns, coefficients: Columns) -> Columns:
    """A path's own columns, then a column for each coefficient, all copied."""
    named = {f"coef {name}" if name in columns else name: row for name, row in coefficients.items()}
    return {name: column.copy() for name, column in (columns | named).items()}
