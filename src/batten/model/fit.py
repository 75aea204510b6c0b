"""The interface between a method and the public model: what a fit holds, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.fitting.imputation import Imputer
from batten.frame.frame import Frame
from batten.inference.checks import Finding
from batten.inference.distributions import changes, coefficient_table
from batten.inference.fitted import Fitted, Sample
from batten.inference.inputs import Inputs
from batten.inference.predictor import Predictor
from batten.inference.statistics import Statistics
from batten.inference.unconditional import MEAN, Allowance
from batten.present import summary
from batten.present.document import Section
from batten.tables import Columns

# From new values of a method's quick options to the coefficients, and the family with them.
Refit: TypeAlias = Callable[..., tuple[Array, Family]]


@dataclass(frozen=True)
class Learnt:
    """What a `Workflow` learnt: the terms that it kept, tuned parameters, and how to impute."""

    selected: tuple[str, ...]
    parameters: dict[str, Any]
    imputer: Imputer | None


@dataclass(frozen=True, kw_only=True)
class Nested:
    """A fit as `anova` compares it with another."""

    df_residual: float
    deviance: float
    scale: float  # that a change in this deviance is divided by
    chose_smoothness: bool = False  # whether its degrees of freedom depend on the response

    @classmethod
    def of(cls, statistics: Statistics) -> Self:
        return cls(**{name: statistics[name] for name in ("df_residual", "deviance", "scale")})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC):
    """A method's subclass supplies `predictor` and `sections`, and overrides what else applies."""

    verb: str
    formula: str
    frame: Frame
    family: Family
    library: str  # of the user's data, and so of the tables that come back
    notes: tuple[str, ...]
    sample: Sample | None
    convergence: Convergence
    reported: Statistics = field(default_factory=dict)
    workflow: Learnt | None = None
    strict: bool = True  # false only while predicting its own rows, of which some were dropped

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """The fitted function."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The body of the summary."""

    @property
    def statistics(self) -> Statistics:
        """The values of `glance()`: those `reported` by the verb, unless worked out on demand."""
        return self.reported

    @property
    def test_df(self) -> float:
        """The degrees of freedom of t and F tests; infinite where the scale is known."""
        return np.inf if self.family.scale_known else self.statistics.get("df_residual", np.inf)

    def unconditional_predictor(self, allowance: Allowance) -> Predictor:
        """The predictor with errors that allow for its smoothness having been estimated."""
        return self.predictor

    def coefficients(self) -> "pd.Series[float]":
        raise self.lacks("coef", "Use effects() or predict().")

    def covariance(self) -> pd.DataFrame:
        raise self.lacks("vcov", "Use interval() where there is one, or cross-validation.")

    def tidy(self, unconditional: bool = False) -> Columns:
        return coefficient_table([], np.empty(0), np.empty(0), np.inf)

    def smooths(self) -> Columns:
        return smooth_rows([])

    def require_slopes(self) -> None:
        """Refuse `derivative()` where the fitted function has none."""
        return

    def leverages(self) -> Array | None:
        """The diagonal of the hat matrix, for the rows used, if the fit has one."""
        return None

    def checks(self) -> tuple[list[Finding], dict[str, Columns]]:
        """The method's own findings, beside those from the residuals, and their tables."""
        return [], {}

    @property
    def smoothed_keys(self) -> set[str]:
        """The variables along which `checks` looks for a pattern."""
        return set()

    def nested(self) -> Nested:
        raise self.lacks("anova()", "Compare models by cross-validation.")

    def compare(self, fits: Sequence["Fit"]) -> Columns:
        """The table that compares nested fits, of which this is the largest."""
        each = [fit.nested() for fit in fits]
        return changes(
            df_residual=np.array([one.df_residual for one in each], dtype=float),
            deviance=np.array([one.deviance for one in each]),
            scale=self.nested().scale,
            test_df=self.test_df,
            least_df=float(any(one.chose_smoothness for one in each)),
        )

    def term_tests(self) -> Columns:
        raise self.lacks("anova() of one model", "Use summary(), or compare two models.")

    def refitter(self) -> Refit | None:
        """A way to the fit at other quick options, if that is cheaper than calling the verb."""
        return None

    # What follows is the same for every method.

    def lacks(self, member: str, instead: str) -> BattenError:
        return BattenError(f"{member} has no meaning for a model from {self.verb}(). {instead}")

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.frame, self.workflow.imputer if self.workflow else None)

    def fitted(self, unconditional: bool = False, allowance: Allowance = MEAN) -> Fitted:
        """The fit as inference takes it."""
        return Fitted(
            frame=self.frame,
            family=self.family,
            predictor=self.unconditional_predictor(allowance) if unconditional else self.predictor,
            dispersion=lambda: self.statistics.get("scale", np.nan),
            test_df=lambda: self.test_df,
            sample=self.sample,
            inputs=self.inputs,
            strict=self.strict,
        )

    def coefficient_sections(self, heading: str = "Coefficients") -> list[Section]:
        return summary.coefficient_section(heading, self.tidy(), self.test_df)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds nothing that was cached."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def smooth_rows(rows: Sequence[Sequence[Any]]) -> Columns:
    """The table of `smooths()`, from a row for each smooth."""
    return columns_of(rows, term=str, edf=float, ref_df=float, statistic=float, p_value=float)
