"""Records of a model of trees."""

from batten.methods.trees.model import TreeFit
from batten.methods.trees.predictor import Feature, TreePredictor
from batten.model.records import fit_record, statistics_key
from batten.storage.records.frames import VARIABLE_KEY, variable_of
from batten.storage.records.trees import require_features
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import FLAG, NUMBER, POSITIVE, SIZE, TEXT, Floats, Many


def _check_tree_predictor(predictor: TreePredictor, scope: Scope) -> None:
    require_features(predictor.trees, sum(feature.width for feature in predictor.features))


def _check_feature(feature: Feature, scope: Scope) -> None:
    variable = variable_of(feature.key, scope)
    width = len(variable.domain.levels or ()) or variable.width
    require(feature.width == width, "the width is not that of the variable")


RECORDS = (
    fit_record(
        "tree_model",
        TreeFit,
        method=TEXT,
        grown=Tagged("tree_predictor", same_sizes=True),
        shares=Key(Floats("features"), "importances"),
        statistics=statistics_key("deviance_explained"),
    ),
    Record(
        "tree_predictor",
        TreePredictor,
        features=Many(Tagged("tree_feature"), "features"),
        trees=Tagged("trees"),
        level=Key(NUMBER, "constant"),
        unit=NUMBER,
        shares=Key(FLAG, "gives_shares"),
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
        spread=Key(POSITIVE, "unit"),
        check=_check_feature,
    ),
)
