"""A fit that is one smoother of the response."""

import math
from dataclasses import dataclass

import numpy as np

from batten.inference.distributions import chi_squared_p
from batten.inference.statistics import (
    Statistics,
    adjusted_r_squared,
    deviance_explained,
    glance_row,
    scale_statistics,
)
from batten.methods.smoothing.predictor import SmootherPredictor
from batten.methods.smoothing.smoother import Curve
from batten.model.fit import Fit, smooth_rows
from batten.present import summary
from batten.present.document import Section, number
from batten.storage.schema import Key, Record
from batten.storage.types import NOT_NEGATIVE, NUMBER, POSITIVE, SIZE
from batten.tables import Columns

_LEAST_DF = 1e-7  # residual degrees of freedom, under which the fit interpolates


@dataclass(frozen=True, kw_only=True)
class Squares:
    """Weighted sums of squares: about the `mean`, about the fit, and for the scale."""

    rows: int
    weight: float
    mean: float
    total: float
    residual: float
    for_scale: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SmootherFit(Fit):
    label: str
    keys: tuple[str, ...]
    smoother: Curve
    squares: Squares

    @property
    def predictor(self) -> SmootherPredictor:
        return SmootherPredictor(
            label=self.label,
            variables=self.keys,
            smoother=self.smoother,
            mean=self.squares.mean,
            dispersion=lambda: self.statistics["scale"],
        )

    def _statistics(self, df_residual: float, further: Statistics) -> Statistics:
        squares = self.squares
        df = df_residual if df_residual > _LEAST_DF else math.nan
        unexplained = 1 - deviance_explained(squares.residual, squares.total)
        adjusted = {"adj_r_squared": adjusted_r_squared(unexplained, squares.rows - 1, df)}
        return glance_row(
            nobs=squares.rows,
            edf=self.smoother.edf,
            df_residual=df_residual,
            deviance=squares.residual,
            null_deviance=squares.total,
            is_least_squares=True,
            further=adjusted | scale_statistics(squares.for_scale / df) | further,
            convergence=self.convergence,
        )

    def smooths(self) -> Columns:
        """An approximate F test against a constant."""
        nested = self.nested()
        rank = np.float64(self.squares.rows - nested.df_residual - 1)
        chi_squared = (self.squares.total - nested.deviance) / np.float64(nested.scale)
        p_value = chi_squared_p(max(chi_squared, 0), rank, nested.df_residual)
        return smooth_rows([(self.label, self.smoother.edf - 1, rank, chi_squared / rank, p_value)])

    def _sections(self, *settings: str) -> list[Section]:
        statistics = self.statistics
        edf = number(statistics["edf"])
        foot = [
            f"Equivalent degrees of freedom: {edf}   n = {statistics['nobs']}",
            *summary.least_squares_lines(statistics),
        ]
        table = summary.smooth_section("Test against a constant", self.smooths(), self.test_df)
        return [Section(lines=settings), *table, Section(lines=foot)]


SQUARES_RECORD = Record(
    "sums_of_squares",
    Squares,
    rows=SIZE,
    weight=POSITIVE,
    level=Key(NUMBER, "mean"),
    total=NOT_NEGATIVE,
    residual=NOT_NEGATIVE,
    for_scale=NOT_NEGATIVE,
)
