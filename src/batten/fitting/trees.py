"""Decision trees as plain arrays. scikit-learn grows them; here they are only walked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import in_parallel

_WALKS = 400  # down all the trees together, which a partial dependence averages


@dataclass(frozen=True)
class Trees:
    """Node i sends a row to `children[i, 0]` if its `features[i]` is at most `thresholds[i]`.

    A leaf has feature -1. The prediction is the sum over `roots` of the leaves' `values`, (K,).
    `left_shares` is the share of training weight that went left.
    """

    roots: Array
    features: Array
    thresholds: Array
    missing_left: Array
    left_shares: Array
    children: Array
    values: Array

    def __post_init__(self) -> None:
        split = self.features >= 0
        if not (self.children[split] > np.flatnonzero(split)[:, None]).all():
            raise ValueError("a tree has a loop")

    def __call__(self, x: Array) -> Array:
        """Predictions, (K, n), for features (n, d)."""
        step = max(1, 2**17 // len(self.roots))
        parts = [x[start : start + step] for start in range(0, len(x), step)]
        return np.concatenate([self.values[:0], *in_parallel(self._walk, parts)]).T

    def _walk(self, x: Array, known: Array | None = None, chances: Array | None = None) -> Array:
        x = np.ascontiguousarray(x, dtype=np.float32)
        count = len(x)
        nodes = np.repeat(self.roots, count)
        moving = np.flatnonzero(self.features[nodes] >= 0)
        depth = 0
        while len(moving):
            at = nodes[moving]
            features = self.features[at]
            values = x.ravel()[moving % count * x.shape[1] + features]
            right = values > self.thresholds[at]
            if np.isnan(values).any():
                right |= np.isnan(values) & ~self.missing_left[at]
            if known is not None and chances is not None:
                by_chance = chances[depth % len(chances), moving // count] > self.left_shares[at]
                right = np.where(known[features], right, by_chance)
            nodes[moving] = at = self.children.ravel()[2 * at + right]
            moving = moving[self.features[at] >= 0]
            depth = depth + 1
        return self.values[nodes].reshape(len(self.roots), count, -1).sum(axis=0)

    def partial(self, x: Array, known: Array) -> Array:
        """Partial dependence on the `known` features (Friedman 2001).

        Other splits are taken at random, in the training proportions and alike for every row.
        """
        random = np.random.default_rng(0)
        walks = max(4, _WALKS // len(self.roots))
        each = (self._walk(x, known, random.random((64, len(self.roots)))) for _ in range(walks))
        return np.asarray(sum(each)).T / walks


def from_sklearn(estimators: Sequence[Any], factor: float = 1.0) -> Trees:
    """The sum of fitted trees, times `factor`."""
    grown = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0, *(tree.node_count for tree in grown[:-1])])

    children = [
        np.column_stack([tree.children_left, tree.children_right]) + root
        for tree, root in zip(grown, roots, strict=True)
    ]
    left_shares = [
        tree.weighted_n_node_samples[tree.children_left] / tree.weighted_n_node_samples
        for tree in grown
    ]
    return Trees(
        roots=roots,
        features=np.maximum(np.concatenate([tree.feature for tree in grown]), -1).astype(np.int32),
        thresholds=np.concatenate([tree.threshold for tree in grown]),
        missing_left=np.concatenate([tree.missing_go_to_left for tree in grown]).astype(bool),
        left_shares=np.concatenate(left_shares),
        children=np.concatenate(children).astype(np.int32),
        values=factor * np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in grown]),
    )


def grow_pruned(x: Array, y: Array, weight: Array | None, cp: float = 0.01, **options: Any) -> Any:
    """One tree for the columns of y, with rpart's defaults: a split must gain `cp` of the total."""
    from sklearn.tree import DecisionTreeRegressor

    variance = np.average(np.square(y - np.average(y, 0, weight)), 0, weight).mean()
    settings = {"min_samples_leaf": 7, "max_depth": 30} | options
    settings["min_samples_split"] = max(2, 3 * settings["min_samples_leaf"] - 1)
    # Splits that gain far less than cp are pruned in any case, so they need not be grown.
    sizes = {"ccp_alpha": cp * variance, "min_impurity_decrease": cp * variance / 100}
    return DecisionTreeRegressor(random_state=0, **sizes, **settings).fit(
        x, y, sample_weight=weight
    )
