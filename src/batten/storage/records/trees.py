"""Records of decision trees, and of imputation."""

from batten.fitting.imputation import Filler, Imputer
from batten.fitting.trees import Trees
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    NUMBER,
    POSITIVE,
    TEXT,
    TEXTS,
    Flags,
    Floats,
    Integers,
    Many,
    Maybe,
    Named,
    require_within,
)


def require_features(trees: Trees, count: int) -> None:
    require_within(trees.features, -1, count, "a feature")


def _check_trees(trees: Trees, scope: Scope) -> None:
    require_within(trees.roots, 0, len(trees.features), "a root")
    require_within(trees.children[trees.features >= 0], 0, len(trees.features), "a child")


def _check_imputer(imputer: Imputer, scope: Scope) -> None:
    widths = {f.name: 1 if f.levels is None else len(f.levels) for f in imputer.fillers}
    require(len(widths) == len(imputer.fillers), "a column is repeated")
    require(all(widths.values()), "a factor has no levels")
    for name, trees in imputer.trees.items():
        require(trees.values.shape[1] == widths.get(name), "a tree does not suit its column")
        require_features(trees, sum(widths.values()) - widths[name])


RECORDS = (
    Record(
        "trees",
        Trees,
        roots=Integers(None),
        features=Integers("nodes"),
        thresholds=Floats("nodes"),
        missing_left=Flags("nodes"),
        left_shares=Floats("nodes"),
        children=Integers("nodes", 2),
        values=Floats("nodes", None),
        check=_check_trees,
    ),
    Record(
        "imputer",
        Imputer,
        fillers=Many(Tagged("imputed_column")),
        trees=Named(Tagged("trees")),
        check=_check_imputer,
    ),
    Record(
        "imputed_column",
        Filler,
        name=TEXT,
        typical=NUMBER,
        spread=Key(POSITIVE, "sd"),
        levels=Maybe(TEXTS),
    ),
)
