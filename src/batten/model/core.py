"""What a model holds, and the hooks by which each verb fills in its members."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.convergence import DIRECT, Convergence
from batten.fitting.imputation import Imputer
from batten.frame.frame import Frame
from batten.inference.checks import Finding
from batten.inference.coefficients import coefficient_table
from batten.inference.examined import Examined
from batten.inference.nested import changes
from batten.inference.predictor import Predictor
from batten.inference.sample import Sample
from batten.inference.unconditional import MEAN, Allowance
from batten.present.document import Section
from batten.present.summary import coefficient_section


@dataclass(frozen=True)
class Learnt:
    """What a `Workflow` learnt: the terms that it kept, tuned parameters, and how to impute."""

    selected: tuple[str, ...]
    parameters: dict[str, Any]
    imputer: Imputer | None


@dataclass(frozen=True, eq=False, repr=False)
class Core:
    """A verb's class supplies `predictor`, `statistics` and whichever other hooks apply to it."""

    verb: str
    formula: str
    frame: Frame
    family: Family
    kind: str
    notes: tuple[str, ...]
    sample: Sample | None = field(metadata={"saved": False})
    convergence: Convergence = field(default=DIRECT, kw_only=True)
    workflow: Learnt | None = field(default=None, kw_only=True)
    lenient: bool = field(
        default=False, kw_only=True, metadata={"saved": False}
    )  # for its own dropped rows

    @property
    def predictor(self) -> Predictor:
        """The fitted function."""
        raise NotImplementedError

    @property
    def statistics(self) -> dict[str, Any]:
        """The values of `glance()`."""
        raise NotImplementedError

    def _allowing(self, allowance: Allowance) -> Predictor:
        """The predictor with errors that allow for its smoothness having been estimated."""
        return self.predictor

    def _for_band(self, unconditional: bool, allowance: Allowance = MEAN) -> Predictor:
        return self._allowing(allowance) if unconditional else self.predictor

    def _fitted_for_band(self, unconditional: bool, allowance: Allowance = MEAN) -> Examined:
        return replace(self._fitted, predictor=self._for_band(unconditional, allowance))

    @property
    def _test_df(self) -> float:
        """The degrees of freedom of t and F tests; infinite where the scale is known."""
        return np.inf if self.family.scale_known else self.statistics.get("df_residual", np.inf)

    def _tidy(self) -> dict[str, Any]:
        return coefficient_table([], np.empty(0), np.empty(0), np.inf)

    def _smooths(self) -> dict[str, Any]:
        return columns_of([], term=str, edf=float, ref_df=float, statistic=float, p_value=float)

    def _sections(self) -> list[Section]:
        """The body of the summary."""
        return coefficient_section("Coefficients", self._tidy(), self._test_df)

    def _own_checks(self) -> tuple[list[Finding], dict[str, Any]]:
        return [], {}

    @property
    def _smoothed_keys(self) -> set[str]:
        """The variables along which `_own_checks` looks for a pattern."""
        return set()

    def _leverages(self) -> Array | None:
        """The diagonal of the hat matrix, for the rows used, if the model has one."""
        return None

    def _nested(self) -> tuple[float, float]:
        """The residual degrees of freedom and the deviance, for comparison with another model."""
        raise self._lacks("anova()", "Compare models by cross-validation.")

    def _changes(self, models: tuple["Core", ...]) -> dict[str, Array]:
        """The table that compares nested models, of which this is the largest."""
        df, deviance = np.array([model._nested() for model in models]).T
        least_df = float(any(model._chose_smoothness for model in models))
        return changes(df, deviance, self._nested_scale, self._test_df, least_df)

    @property
    def _nested_scale(self) -> float:
        return self.statistics["scale"]

    @property
    def _chose_smoothness(self) -> bool:
        """Whether the degrees of freedom were chosen from the response."""
        return False

    def _anova(self) -> dict[str, Any]:
        raise self._lacks("anova() of one model", "Use summary(), or compare two models.")

    @property
    def _can_refit(self) -> bool:
        return type(self)._refitter is not Core._refitter

    def _refitter(self) -> Callable[..., tuple[Array, Family]]:
        """A function from new values of the verb's quick options to coefficients and a family."""
        raise NotImplementedError

    def _lacks(self, member: str, instead: str) -> BattenError:
        return BattenError(f"{member} has no meaning for a model from {self.verb}(). {instead}")

    @property
    def _fitted(self) -> Examined:
        def scale() -> float:
            return self.statistics.get("scale", np.nan)

        imputer = self.workflow.imputer if self.workflow else None
        parts = self.frame, self.family, self.predictor
        return Examined(
            *parts, scale, lambda: self._test_df, self.sample, imputer, not self.lenient
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


class StoredStatistics:
    """For a model whose `statistics` are worked out by its fit, and kept in its field `values`."""

    values: dict[str, Any]

    @property
    def statistics(self) -> dict[str, Any]:
        return self.values
