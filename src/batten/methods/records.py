"""Records of whole models, and of the parts that are defined beside them."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batten.frame.expressions import fields
from batten.methods.backfit.model import BackfitModel
from batten.methods.boosting.model import BoostedModel
from batten.methods.elastic_net.model import ElasticNetModel
from batten.methods.fit_records import ALIASING, CONVERGENCE, DESIGN
from batten.methods.gam.model import LikelihoodModel
from batten.methods.nls.model import FormulaPredictor, NonlinearModel
from batten.methods.robust.model import RobustModel
from batten.methods.smoothing.fit import LoessModel, SplineModel, Squares
from batten.methods.trees.model import Feature, TreeModel, TreePredictor
from batten.model.core import Learnt
from batten.model.model import Model
from batten.storage.records.coefficients import ByTerm
from batten.storage.records.families import FAMILY
from batten.storage.records.frames import EXPRESSION, VARIABLE_KEY, variable_of
from batten.storage.records.trees import require_features
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import Invalid, Node, require
from batten.storage.types import (
    COUNT,
    FINITE,
    FLAG,
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    SIZE,
    TEXT,
    TEXTS,
    Anything,
    Floats,
    Integers,
    Many,
    Maybe,
    Named,
    Scalar,
    among,
)

_OF_EVERY_MODEL = ("nobs", "deviance")
_OF_A_LIKELIHOOD = ("edf", "df_residual", "sigma", "scale", "loglik", "aic")
_OF_A_VERB = {"lm": ("r_squared", "adj_r_squared"), "glm": (), "gam": ("score",)}


@dataclass(frozen=True)
class _Statistics(Named):
    """The values of `glance()`, among which are those that the model's members read."""

    needed: tuple[str, ...]

    def read(self, node: Node, scope: Scope) -> dict[str, Any]:
        values = super().read(node, scope)
        _require_statistics(values, self.needed)
        SIZE.read(values["nobs"], scope)
        NOT_NEGATIVE.read(values.get("scale", 0), scope)
        if math.isfinite(values.get("edf", 0)):
            for name in ("df", "df_residual"):
                FINITE.read(values.get(name, 0), scope)
        return values


def _require_statistics(values: dict[str, Any], names: tuple[str, ...]) -> None:
    if missing := [name for name in names if name not in values]:
        raise Invalid(f"the statistic {missing[0]!r} is missing")


def _statistics(*needed: str) -> Key:
    value = Scalar("a number", (int, float, bool))
    return Key(_Statistics(value, (*_OF_EVERY_MODEL, *needed)), "values")


def _model(tag: str, cls: type[Model], **keys: Any) -> Record:
    return Record(
        tag,
        cls,
        verb=TEXT,
        formula=TEXT,
        frame=Tagged("frame"),
        family=FAMILY,
        tables=Key(among(("pandas", "polars", "pyarrow")), "kind"),
        notes=TEXTS,
        convergence=CONVERGENCE,
        workflow=Maybe(Tagged("workflow")),
        build=partial(cls, sample=None),
        **keys,
    )


def _check_likelihood_model(model: LikelihoodModel, scope: Scope) -> None:
    require(model.family == model.fit.family, "the model and its fit differ in their family")
    require(model.verb in _OF_A_VERB, "the verb is unknown")
    require((model.verb == "gam") == (model.fit.method != "likelihood"), "the method is misplaced")
    _require_statistics(model.values, _OF_A_VERB[model.verb])
    if "statistic" in model.values:
        _require_statistics(model.values, ("df", "p_value"))


def _check_loess_model(model: LoessModel, scope: Scope) -> None:
    each_once = np.array_equal(np.sort(model.order), np.arange(model.squares.rows))
    require(each_once, "the order must name each row once")


def _check_tree_predictor(predictor: TreePredictor, scope: Scope) -> None:
    require_features(predictor.trees, sum(feature.width for feature in predictor.features))


def _check_feature(feature: Feature, scope: Scope) -> None:
    variable = variable_of(feature.key, scope)
    width = len(variable.domain.levels or ()) or variable.width
    require(feature.width == width, "the width is not that of the variable")


def _check_formula_predictor(predictor: FormulaPredictor, scope: Scope) -> None:
    known = {*predictor.names, *scope.earlier["frame"].variables}
    require(known >= set(fields(predictor.expression)), "a name is unknown")


_SMOOTHER = {"label": TEXT, "squares": Tagged("sums_of_squares")}
_MODELS = (
    _model(
        "likelihood_model",
        LikelihoodModel,
        fit=Tagged("penalised_fit"),
        statistics=_statistics(*_OF_A_LIKELIHOOD),
        check=_check_likelihood_model,
    ),
    _model(
        "backfit_model",
        BackfitModel,
        fit=Tagged("backfit"),
        aliasing=ALIASING,
        statistics=_statistics(*_OF_A_LIKELIHOOD, "pearson"),
    ),
    _model(
        "boosted_model",
        BoostedModel,
        design=Key(DESIGN, "plan"),
        means=ByTerm(),
        learners=Many(Tagged("learner"), "learners"),
        written=Many(TEXT, "learners"),
        path=Tagged("boosting_path", same_sizes=True),
        start=NUMBER,
        loss=TEXT,
        nu=POSITIVE,
        mstop=COUNT,
        rows=SIZE,
        null_risk=NUMBER,
    ),
    _model(
        "robust_model",
        RobustModel,
        estimates=Tagged("linear_predictor"),
        description=TEXT,
        statistics=_statistics("df_residual"),
    ),
    _model(
        "elastic_net_model",
        ElasticNetModel,
        estimates=Tagged("linear_predictor"),
        alpha=NOT_NEGATIVE,
        statistics=_statistics("deviance_explained", "df", "lam"),
    ),
    _model(
        "nonlinear_model",
        NonlinearModel,
        function=Tagged("formula_predictor"),
        loss=TEXT,
        statistics=_statistics("df_residual", "sigma", "scale", "score"),
    ),
    _model(
        "spline_model",
        SplineModel,
        **_SMOOTHER,
        keys=Many(VARIABLE_KEY, 1),
        smoother=Tagged("smoothing_spline"),
        criterion=TEXT,
        score=NUMBER,
        chosen=Key(FLAG, optional=True),
    ),
    _model(
        "loess_model",
        LoessModel,
        **_SMOOTHER,
        keys=Many(VARIABLE_KEY, "d"),
        smoother=Tagged("loess", same_sizes=True),
        order=Integers("n"),
        robust=FLAG,
        check=_check_loess_model,
    ),
    _model(
        "tree_model",
        TreeModel,
        method=TEXT,
        grown=Tagged("tree_predictor", same_sizes=True),
        shares=Floats("features"),
        statistics=_statistics("deviance_explained"),
    ),
)
MODEL = Tagged(*(record.tag for record in _MODELS))

RECORDS = (
    *_MODELS,
    Record(
        "workflow",
        Learnt,
        selected=TEXTS,
        parameters=Named(Anything()),
        imputer=Maybe(Tagged("imputer")),
    ),
    Record(
        "sums_of_squares",
        Squares,
        rows=SIZE,
        weight=POSITIVE,
        level=NUMBER,
        total=NOT_NEGATIVE,
        residual=NOT_NEGATIVE,
        for_scale=NOT_NEGATIVE,
    ),
    Record(
        "tree_predictor",
        TreePredictor,
        features=Many(Tagged("tree_feature"), "features"),
        trees=Tagged("trees"),
        level=NUMBER,
        unit=NUMBER,
        shares=FLAG,
        mean=Floats(None),
        check=_check_tree_predictor,
    ),
    Record(
        "tree_feature",
        Feature,
        label=TEXT,
        key=VARIABLE_KEY,
        width=SIZE,
        centre=NUMBER,
        spread=POSITIVE,
        check=_check_feature,
    ),
    Record(
        "formula_predictor",
        FormulaPredictor,
        expression=EXPRESSION,
        names=Many(TEXT, "p"),
        estimates=Floats("p"),
        sizes=Floats("p"),
        covariance=Maybe(Floats("p", "p")),
        level=NUMBER,
        check=_check_formula_predictor,
    ),
)
