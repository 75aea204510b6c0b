"""batten's models and formulas as scikit-learn estimators.

`X` may be a frame, whose columns keep their names, or an array, whose columns are `x0`, `x1`...
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from batten.arrays import Array
from batten.data.columns import Column, Factor, is_missing
from batten.data.frames import BlockTable
from batten.data.rows import Block
from batten.data.sources import as_table
from batten.data.threads import computing
from batten.errors import BattenError, silently
from batten.families import Family, resolve
from batten.formula.syntax import Name
from batten.inference.new_data import prepare
from batten.inference.predictor import TermsPredictor
from batten.models.assembly import parametric_training
from batten.models.verbs import gam

_WEIGHTS = "~weights"
_MOST_REPEATED = 1_000_000


class _FormulaEstimator(BaseEstimator):
    formula: str | None

    def _table(self, X: Any, reset: bool) -> BlockTable:
        """X as named columns."""
        if not hasattr(X, "columns"):
            values = validate_data(
                self, X, reset=reset, dtype=float, ensure_min_samples=2 if reset else 1
            )
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(values.shape[1])])
            block = Block(
                dict(zip(names, np.array(values.T, order="C"), strict=True)), range(len(values))
            )
            return BlockTable(block, set(), len(block))
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = as_table(X).snapshot()
        names = list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(table.names))]))
        columns = dict(zip(names, map(table.column, table.names), strict=True))
        dates = {name for name, own in zip(names, table.names, strict=True) if own in table.dates}
        return BlockTable(Block(columns, range(len(table))), dates, len(table))

    def _predictors(self) -> str | None:
        """The right-hand side of the formula. A response in it only names y."""
        return None if self.formula is None else self.formula.partition("~")[2] or self.formula


class _GAM(_FormulaEstimator):
    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str | Family | None = None,
        link: str | None = None,
        method: str = "REML",
        gamma: float = 1.0,
        select: bool = False,
        knots: Mapping[str, Any] | None = None,
        sp: Any = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.method = method
        self.gamma = gamma
        self.select = select
        self.knots = knots
        self.sp = sp

    def _target(self, y: Any) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)

    def _fit(self, table: BlockTable, y: Column, family: str | Family, sample_weight: Any) -> Self:
        check_consistent_length(np.empty(len(table)), np.empty(len(y)))
        response = "y"
        while response in table.names:
            response += "_"
        predictors = list(table.names)
        table, weights = _weighted(table.with_block({response: y}), sample_weight)
        if isinstance(y, Factor) and np.count_nonzero(table.column(response).counts()) < 2:  # type: ignore[union-attr]
            raise BattenError("y has only one class, and a classifier needs two.")
        options = {
            name: getattr(self, name)
            for name in ("link", "method", "gamma", "select", "knots", "sp")
        }
        written = self._predictors()
        if written is None:
            crowded = (len(predictors) + 1) * (
                len(y.levels) if isinstance(y, Factor) else 1
            ) >= len(table)
            written = _default_terms(table, predictors, crowded)
            options["select"] = self.select or crowded
        self.model_ = gam(
            f"{response} ~ {written}",
            table,
            family=family,
            weights=weights,
            missing="raise",
            **options,
        )
        return self

    def _predicted(self, X: Any) -> Array:
        check_is_fitted(self)
        with silently():  # held-out rows fall outside the training range as a matter of course
            values = self.model_.predict(self._table(X, reset=False))
        if np.isnan(values).any():
            raise BattenError(
                "X has rows with NaN, or that the model cannot predict. Impute them first."
            )
        return values


def _weighted(table: BlockTable, sample_weight: Any) -> tuple[BlockTable, str | None]:
    """Whole weights repeat rows, as scikit-learn expects; any others are prior weights."""
    if sample_weight is None:
        return table, None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (len(table),) or not weights.any():
        raise BattenError(f"sample_weight must be {len(table)} weights, not all zero.")
    if (weights == np.abs(np.rint(weights))).all() and weights.sum() <= _MOST_REPEATED:
        return table.take(np.arange(len(table)).repeat(weights.astype(np.intp))), None
    return table.with_block({_WEIGHTS: weights}), _WEIGHTS


def _default_terms(table: BlockTable, names: list[str], crowded: bool) -> str:
    """A smooth of each number with enough values, and a plain term for any other that varies.

    Where the rows are too `crowded` to estimate smoothness, each smooth gets a fixed ridge.
    """
    terms = ["1"]
    for name in names:
        column = table.column(name)
        known = column[~is_missing(column)]
        count = (
            np.count_nonzero(known.counts()) if isinstance(known, Factor) else len(np.unique(known))
        )
        if count > 3 and not isinstance(column, Factor):
            terms.append(f"s({Name(name)}, k = {min(count, 10)}{', sp = c(1, 1)' * crowded})")
        elif count > 1:
            terms.append(str(Name(name)))
    return " + ".join(terms[1:] or terms)


class GAMRegressor(RegressorMixin, _GAM):
    """`gam` as a regressor. The fitted model is `model_`.

    With no `formula`, every numeric column gets a smooth. The other parameters are `gam`'s.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table = self._table(X, reset=True)
        return self._fit(
            table, self._target(y).astype(float), self.family or "gaussian", sample_weight
        )

    def predict(self, X: Any) -> Array:
        return self._predicted(X)


class GAMClassifier(ClassifierMixin, _GAM):
    """`gam` as a classifier: binomial for two classes and multinomial for more, or `"ordinal"`.

    With no `formula`, every numeric column gets a smooth. The other parameters are `gam`'s.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, target = self._table(X, reset=True), self._target(y)
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        family = self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")
        if not resolve(family).takes_levels:
            raise BattenError(f"The {resolve(family).name} family is not for classes.")
        levels = tuple(map(str, self.classes_))
        declared = getattr(getattr(y, "dtype", None), "categories", None)
        order = levels if declared is None else tuple(map(str, declared))
        kind = (
            "text"
            if declared is None and target.dtype.kind in "OU" and family == "ordinal"
            else "declared"
        )
        return self._fit(
            table, Factor(Factor(codes, levels).recoded(order), order, kind), family, sample_weight
        )

    def predict_proba(self, X: Any) -> Array:
        values = self._predicted(X)
        values = np.column_stack([1 - values, values]) if values.ndim == 1 else values
        assert self.model_.frame.response
        known = pd.DataFrame(values, columns=self.model_.frame.response.domain.levels)
        return known.reindex(columns=list(map(str, self.classes_)), fill_value=0.0).to_numpy(
            copy=True
        )

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class FormulaTransformer(TransformerMixin, _FormulaEstimator):
    """The columns of a formula such as `"ns(age, 4) + education"`, with its knots learnt in `fit`.

    The intercept's column is left out, since estimators add their own.
    """

    def __init__(self, formula: str | None = None) -> None:
        self.formula = formula

    @computing()
    def fit(self, X: Any, y: Any = None) -> Self:
        table, formula = self._table(X, reset=True), f"~ {self._predictors() or '.'}"
        training, terms = parametric_training(
            formula, table, resolve("gaussian"), None, "drop", False
        )
        self.frame_, self.terms_ = training.frame, [term for term in terms if term.margins]
        return self

    @computing()
    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        with silently():
            rows = prepare(self.frame_, TermsPredictor(self.terms_), self._table(X, reset=False))
        columns = np.hstack(
            [np.empty((len(rows.block), 0)), *(term(rows.block) for term in self.terms_)]
        )
        return rows.placed(columns.T).T

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([name for term in self.terms_ for name in term.names], dtype=object)
