"""`load`, and the classes that a model file may hold. Their names and fields are the format."""

import os
from typing import Any

import numpy as np

from batten.bases import bins, polynomial, spline, thin_plate
from batten.data.columns import Factor
from batten.data.rows import Block
from batten.data.threads import computing
from batten.design import codings, design, expressions, frame, term
from batten.engine import goodness, matrices
from batten.families import FAMILIES
from batten.families.quantile import Tuning
from batten.inference.effects import typical_variables
from batten.inference.predictor import LinearPredictor
from batten.limits import within_limit
from batten.models import smoothers, trees
from batten.models.backfit import BackfitModel
from batten.models.boosting import BoostedModel
from batten.models.core import Learnt
from batten.models.elastic_net import ElasticNetModel
from batten.models.likelihood import LikelihoodModel
from batten.models.model import Model
from batten.models.nonlinear import FormulaPredictor, NonlinearModel
from batten.models.robust import RobustModel
from batten.solvers import (
    backfitting,
    boosting,
    imputation,
    kd_tree,
    local_fits,
    penalised,
    smoothing_spline,
)
from batten.solvers.loess import LoessSurface
from batten.solvers.trees import Trees
from batten.store import archive

CLASSES: tuple[type, ...] = (
    *(
        LikelihoodModel,
        BackfitModel,
        BoostedModel,
        RobustModel,
        ElasticNetModel,
        NonlinearModel,
        Learnt,
    ),
    *(smoothers.SplineModel, smoothers.LoessModel, smoothers.Squares),
    *(trees.TreeModel, trees.TreePredictor, trees.Feature, Trees),
    *(LinearPredictor, FormulaPredictor, penalised.PenalisedFit, penalised.Aliasing),
    *(backfitting.Backfit, backfitting.Bend, boosting.Learner, boosting.Path),
    *(smoothing_spline.SplineCurve, smoothing_spline.Cells, LoessSurface, kd_tree.Tree),
    *(local_fits.Cloud, local_fits.Neighbourhoods, local_fits.LocalFits),
    *(imputation.Imputer, imputation.Filler, goodness.Goodness, goodness.ResponseSummary),
    *(matrices.Arrow, matrices.Dense, matrices.LowRank, design.Design, design.Whitening),
    *(term.Term, term.Smooth, term.Indicator, term.Values, term.Expansion),
    *(frame.Frame, frame.Variable, frame.Domain, Factor),
    *(
        expressions.Field,
        expressions.Constant,
        expressions.Apply,
        expressions.Expanded,
        expressions.Coded,
    ),
    *(codings.Relevel, codings.Interaction, codings.ToText, codings.ToNumbers),
    *(spline.Spline, thin_plate.Radial, polynomial.Polynomial, polynomial.Coordinates, bins.Bins),
    *(type(make()) for make in FAMILIES.values()),
    Tuning,
)


def _verify(model: Any) -> None:
    """A model that holds together can predict a typical row."""
    if not isinstance(model, Model):
        raise ValueError("it holds something else")
    for variable in model.frame.variables.values():
        within_limit("basis functions in a term", variable.width)
    eta = model.predictor.eta(typical_variables(model.frame, Block({}, range(1))))
    if np.shape(eta) != (model.family.predictors, 1):
        raise ValueError("its family does not suit its terms")


@computing()
def load(path: str | os.PathLike[str]) -> Model:
    """A model from the file that its `save` wrote. Nothing in the file is executed."""
    return archive.read(path, CLASSES, _verify)
