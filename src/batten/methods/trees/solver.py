"""Growing trees with scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import thread_count
from batten.errors import BattenError
from batten.fitting.trees import Trees, from_sklearn, grow_pruned


@dataclass(frozen=True, kw_only=True)
class Settings:
    method: str
    trees: int
    nu: float
    cp: float
    seed: int
    sizes: dict[str, int]  # those that were given, by scikit-learn's names


def grow(
    settings: Settings, x: Array, y: Array, weight: Array, classes: int
) -> tuple[Trees, Array, float]:
    """The trees, each feature's importance, and the constant that boosting starts from."""
    from sklearn import ensemble

    targets = (y[:, None] == np.arange(classes)).astype(float) if classes else y
    if settings.method == "cart":
        grown = grow_pruned(x, targets, weight, settings.cp, **settings.sizes)
        return from_sklearn([grown]), grown.feature_importances_, 0.0
    options: dict[str, Any] = {"n_estimators": settings.trees, "random_state": settings.seed}
    if settings.method == "forest":
        options["min_samples_leaf"] = 1 if classes else 5
        options["max_features"] = "sqrt" if classes else max(1, x.shape[1] // 3)
        grown = ensemble.RandomForestRegressor(n_jobs=thread_count(), **options | settings.sizes)
        grown.fit(x, targets, weight)
        return from_sklearn(grown.estimators_, 1 / settings.trees), grown.feature_importances_, 0.0
    if classes > 2:
        raise BattenError("Boosted trees take a response with two levels. Use method='forest'.")
    booster = ensemble.GradientBoostingClassifier if classes else ensemble.GradientBoostingRegressor
    options |= {"min_samples_leaf": 5, "max_depth": 3, "learning_rate": settings.nu}
    grown = booster(**options | settings.sizes).fit(x, y, weight)
    mean = float(np.average(y, weights=weight))
    start = np.log(mean / (1 - mean)) if classes else mean
    return from_sklearn(grown.estimators_[:, 0], settings.nu), grown.feature_importances_, start
