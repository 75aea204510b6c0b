"""Models that are a model matrix times coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import make_table
from batten.data.threads import computing
from batten.fitting.posterior import Variants
from batten.inference.linear import LinearPredictor
from batten.inference.predictor import Predictor
from batten.limits import whole_number, within_limit
from batten.model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Model):
    @property
    def linear(self) -> LinearPredictor:
        """The part of the predictor that has coefficients."""
        raise NotImplementedError

    @property
    def predictor(self) -> Predictor:
        return self.linear

    @property
    def _reported(self) -> LinearPredictor:
        """The linear part with the covariance of `tidy()` and `vcov`."""
        return self.linear

    def _tidy(self) -> dict[str, Any]:
        return self._reported.tidy(self._test_df)

    @property
    def coef(self) -> "pd.Series[float]":
        return pd.Series(self.linear.posterior.coefficients(), index=self.linear.design.names)

    @property
    def vcov(self) -> pd.DataFrame:
        design = self.linear.design
        if not self.linear.has_errors:
            return super().vcov
        within_limit("coefficients outside the largest random effect", design.size)
        matrix = self._reported.posterior.covariance()
        return pd.DataFrame(matrix, index=design.names, columns=design.names)

    @computing()
    def model_matrix(self, new: Any = None) -> Any:
        """The columns that multiply `coef` to give the linear predictor, less any offset.

        An aliased coefficient's column is zero.
        """
        rows, design = self._fitted.prepared(new), self.linear.design
        columns = self.linear.posterior.model_matrix(rows.block)
        return make_table(dict(zip(design.names, rows.placed(columns), strict=True)), self.kind)

    def _coefficient_draws(self, draws: int, seed: int | None, unconditional: bool) -> Variants:
        predictor = self._for_band(unconditional)
        if not isinstance(predictor, LinearPredictor) or not predictor.has_errors:
            raise self._lacks("A posterior", "Use gam().")
        random = np.random.default_rng(seed)
        return predictor.posterior.draws(random, whole_number("draws", draws, 1))

    @computing()
    def posterior(self, draws: int = 1000, seed: int | None = 0, unconditional: bool = True) -> Any:
        """Draws of `coef` from its Gaussian posterior: a row for each draw."""
        values = self._coefficient_draws(draws, seed, unconditional).coefficients()
        return make_table(dict(zip(self.linear.design.names, values, strict=True)), self.kind)

    @computing()
    def posterior_predict(
        self,
        new: Any = None,
        draws: int = 1000,
        seed: int | None = 0,
        scale: str = "response",
        unconditional: bool = True,
    ) -> Array:
        """`predict()` under each of the draws that `posterior()` gives, (rows, draws)."""
        return self._fitted.predict_each(
            new, self._coefficient_draws(draws, seed, unconditional), scale
        )
