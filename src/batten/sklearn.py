"""batten's models and formulas as scikit-learn estimators.

`X` may be a frame, whose columns keep their names, or an array, whose columns are `x0`, `x1`...
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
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
from batten.data.frames import Table
from batten.data.opening import as_table
from batten.data.series import require_same_index
from batten.data.threads import computing
from batten.errors import NEW_GROUPS, BattenError, MissingValues, silently, warn
from batten.families import Family, resolve
from batten.formula.parser import parse
from batten.formula.syntax import Formula, Name, names_in
from batten.inference.inputs import Inputs
from batten.inference.new_data import prepare
from batten.inference.predictor import TermsPredictor
from batten.methods.gam.verbs import gam
from batten.model.assembly import parametric_training
from batten.tables import Data, Weights

_OPTIONS = ("link", "method", "gamma", "select", "knots", "sp", "grow")  # passed on to gam
_LEAST_VALUES = 4  # distinct, for a column to get a smooth
_DEFAULT_K = 10  # that of s(), which a column with fewer values cannot have
_IMPUTE = "Drop those rows, or put an imputer such as SimpleImputer first in a pipeline."


class _FormulaEstimator(BaseEstimator):
    formula: str | None

    def _table(self, X: Data, reset: bool) -> Table:
        """X with named columns."""
        if not hasattr(X, "columns"):
            values = validate_data(
                self, X, reset=reset, dtype=float, ensure_min_samples=2 if reset else 1
            )
            X = pd.DataFrame(values, copy=True)
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, pd.DataFrame):
            numbered = [f"x{j}" for j in range(X.shape[1])]
            X = X.set_axis(list(getattr(self, "feature_names_in_", numbered)), axis=1)
        return as_table(X)

    def _written(self) -> Formula | None:
        """The formula. Its left side can only name y."""
        if self.formula is None:
            return None
        written = parse(self.formula if "~" in self.formula else f"~ {self.formula}")
        if written.response is not None and not isinstance(written.response, Name):
            raise BattenError(
                f"The left side of an estimator's formula can only name y, so {written.response} "
                "would not be applied. Transform y itself, or use scikit-learn's "
                "TransformedTargetRegressor."
            )
        return written


@contextmanager
def _predicting() -> Iterator[None]:
    """Held-out rows fall outside the training range as a matter of course, so that is not said."""
    with silently() as held:
        yield
    if NEW_GROUPS in held:
        warn(held[NEW_GROUPS], topic=NEW_GROUPS)


def _unused(name: str, table: Table) -> str:
    return _unused(name + "_", table) if name in table.names else name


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
        knots: Mapping[str, ArrayLike] | None = None,
        sp: ArrayLike | None = None,
        grow: bool = True,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.method = method
        self.gamma = gamma
        self.select = select
        self.knots = knots
        self.sp = sp
        self.grow = grow

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds none of the rows, as a model's file does not."""
        state = dict(super().__getstate__())
        if "model_" in state:
            state["model_"] = self.model_._with(sample=None)
        return state

    def _target(self, y: ArrayLike | None) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)

    def _fit(self, table: Table, y: Column, family: str | Family, sample_weight: Weights) -> Self:
        check_consistent_length(np.empty(len(table)), np.empty(len(y)))
        written = self._written()
        weights = _checked_weights(table, sample_weight)
        used = np.arange(len(table)) if weights is None else np.flatnonzero(weights)
        if isinstance(y, Factor) and np.count_nonzero(y[used].counts()) < 2:
            raise BattenError("y has only one class, and a classifier needs two.")
        options = {name: getattr(self, name) for name in _OPTIONS}
        if written is None:
            crowded = (len(table.names) + 1) * len(getattr(y, "levels", [0])) >= len(used)
            written = parse(f"~ {_default_terms(table, used, crowded)}")
            options["select"] = self.select or crowded
        named = written.response.text if isinstance(written.response, Name) else None
        response = named or _unused("y", table)
        if named in names_in(written.predictors):
            response = _unused(response, table)
        columns = {response: y}
        if weights is not None:
            options["weights"] = _unused("sample_weight", table)
            columns[options["weights"]] = weights
        formula = str(replace(written, response=Name(response)))
        try:
            self.model_ = gam(
                formula, table.replacing(columns), family=family, missing="raise", **options
            )
        except MissingValues as error:
            raise BattenError(f"{error.problem}. {_IMPUTE}") from None
        return self

    def _predicted(self, X: Data) -> Array:
        check_is_fitted(self)
        with _predicting():
            values = self.model_.predict(self._table(X, reset=False))
        if np.isnan(values).any():
            raise BattenError(f"X has rows with NaN, or that the model cannot predict. {_IMPUTE}")
        return values


def _checked_weights(table: Table, sample_weight: Weights) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (len(table),) or not weights.any():
        raise BattenError(f"sample_weight must be {len(table)} weights, not all zero.")
    if not pd.RangeIndex(len(table)).equals(table.index):  # a pipeline may have dropped the labels
        require_same_index(sample_weight, table.index, "sample_weight")
    return weights.copy()


def _default_terms(table: Table, used: Array, crowded: bool) -> str:
    """A smooth of each number with enough values, and a plain term for any other that varies.

    Where the rows are too `crowded` to estimate smoothness, each smooth gets a fixed ridge.
    """
    terms = ["1"]
    for name in table.names:
        column = table.column(name)[used]
        known = column[~is_missing(column)]
        count = (
            np.count_nonzero(known.counts()) if isinstance(known, Factor) else len(np.unique(known))
        )
        if count >= _LEAST_VALUES and not isinstance(column, Factor):
            size = f", k = {count}" if count < _DEFAULT_K else ""
            terms.append(f"s({Name(name)}{size}{', sp = c(1, 1)' * crowded})")
        elif count > 1:
            terms.append(str(Name(name)))
    return " + ".join(terms[1:] or terms)


class GAMRegressor(RegressorMixin, _GAM):
    """`gam` as a regressor. The fitted model is `model_`.

    With no `formula`, every numeric column gets a smooth. The other parameters are `gam`'s.
    """

    def fit(self, X: Data, y: ArrayLike, sample_weight: Weights = None) -> Self:
        table = self._table(X, reset=True)
        target = self._target(y).astype(float)
        return self._fit(table, target, self.family or "gaussian", sample_weight)

    def predict(self, X: Data) -> Array:
        return self._predicted(X)


class GAMClassifier(ClassifierMixin, _GAM):
    """`gam` as a classifier: binomial for two classes and multinomial for more, or `"ordinal"`.

    With no `formula`, every numeric column gets a smooth. The other parameters are `gam`'s.
    """

    def fit(self, X: Data, y: ArrayLike, sample_weight: Weights = None) -> Self:
        table = self._table(X, reset=True)
        target = self._target(y)
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        family = self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")
        if not resolve(family).takes_levels:
            raise BattenError(f"The {resolve(family).name} family is not for classes.")
        levels = tuple(map(str, self.classes_))
        declared = getattr(getattr(y, "dtype", None), "categories", None)
        order = levels if declared is None else tuple(map(str, declared))
        has_no_order = declared is None and target.dtype.kind in "OU" and family == "ordinal"
        codes = Factor(codes, levels).recoded(order)
        classes = Factor(codes, order, "text" if has_no_order else "declared")
        return self._fit(table, classes, family, sample_weight)

    def predict_proba(self, X: Data) -> Array:
        values = self._predicted(X)
        values = np.column_stack([1 - values, values]) if values.ndim == 1 else values
        assert self.model_._fit.frame.response
        known = pd.DataFrame(values, columns=self.model_._fit.frame.response.domain.levels)
        classes = list(map(str, self.classes_))
        return known.reindex(columns=classes, fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Data) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class FormulaTransformer(TransformerMixin, _FormulaEstimator):
    """The columns of a formula such as `"ns(age, 4) + education"`, with its knots learnt in `fit`.

    The intercept's column is left out, since estimators add their own.
    """

    def __init__(self, formula: str | None = None) -> None:
        self.formula = formula

    @computing()
    def fit(self, X: Data, y: ArrayLike | None = None) -> Self:
        table = self._table(X, reset=True)
        written = self._written() or parse("~ .")
        is_in_x = isinstance(written.response, Name) and written.response.text in table.names
        # A response that is in X stays in the formula, so that '.' leaves it out.
        formula = str(written if is_in_x else replace(written, response=None))
        training, terms = parametric_training(
            formula, table, resolve("gaussian"), None, "drop", False
        )
        self.frame_ = training.frame
        self.terms_ = [term for term in terms if term.margins]
        return self

    @computing()
    def transform(self, X: Data) -> Array:
        check_is_fitted(self)
        table = Inputs(self.frame_, None).table(self._table(X, reset=False))
        with _predicting():
            rows = prepare(self.frame_, TermsPredictor(self.terms_), table)
        columns = [np.empty((len(rows.block), 0)), *(term(rows.block) for term in self.terms_)]
        return rows.placed(np.hstack(columns).T).T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        check_is_fitted(self)
        return np.array([name for term in self.terms_ for name in term.names], dtype=object)
