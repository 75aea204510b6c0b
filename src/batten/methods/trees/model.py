"""`tree`: one tree, a random forest or gradient boosting, grown by scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.frames import make_table
from batten.data.rows import Block
from batten.data.threads import computing, thread_count
from batten.errors import BattenError, one_of
from batten.families import Family, resolve
from batten.fitting.estimate import Estimate
from batten.fitting.trees import Trees, from_sklearn, grow_pruned
from batten.frame.frame import OFFSET, RESPONSE, WEIGHT, offset_of
from batten.frame.training import FrameBuilder
from batten.inference.predictor import Part, Predictor
from batten.limits import number_between, whole_number, within_limit
from batten.model import assembly
from batten.model.core import StoredStatistics
from batten.model.model import Model
from batten.present.document import Section, number, text_table


@dataclass(frozen=True)
class Feature:
    """A variable as the trees see it: standardised, since they work in single precision."""

    label: str
    key: str
    width: int
    centre: float
    spread: float

    def __call__(self, block: Block) -> Array:
        values = block[self.key]
        if isinstance(values, Factor):
            return values.codes[:, None] == np.arange(self.width)
        return ((values - self.centre) / self.spread).reshape(len(block), self.width)


@dataclass(frozen=True)
class TreePredictor(Predictor):
    """`level` + `unit` * the trees; or with `shares`, the log odds of their class shares."""

    features: tuple[Feature, ...]
    trees: Trees
    level: float
    unit: float
    shares: bool
    mean: Array

    @property
    def parts(self) -> list[Part]:
        return [Part(feature.label, (feature.key,)) for feature in self.features]

    @property
    def curved_keys(self) -> list[str]:
        return []

    @property
    def has_errors(self) -> bool:
        return False

    def _linked(self, values: Array) -> Array:
        if not self.shares:
            return self.level + self.unit * values
        logs = np.log(np.maximum(values, 1e-12))
        return logs[1:] - logs[0]

    def eta(self, block: Block) -> Array:
        return self._linked(self.trees(_features(self.features, block)))

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        keys = {key for part in parts for key in part.keys}
        known = np.repeat([f.key in keys for f in self.features], [f.width for f in self.features])
        return Estimate.bare(
            self._linked(self.trees.partial(_features(self.features, block), known))[0]
            - self.mean[0]
        )

    def average(self, predictor: int) -> float:
        return float(self.mean[predictor])


def _features(features: Sequence[Feature], block: Block) -> Array:
    return np.hstack([feature(block) for feature in features], dtype=np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class TreeModel(StoredStatistics, Model):
    """Its effects are partial dependence curves."""

    method: str
    grown: TreePredictor
    shares: Array
    values: dict[str, Any]

    @property
    def predictor(self) -> TreePredictor:
        return self.grown

    def _importance(self) -> dict[str, Array]:
        order = np.argsort(-self.shares, kind="stable")
        labels = np.array([feature.label for feature in self.grown.features], dtype=object)
        return {"term": labels[order], "share": self.shares[order]}

    @property
    def importance(self) -> Any:
        """A row for each `term`, with its `share` of the fall in impurity."""
        return make_table(self._importance(), self.kind)

    def derivative(self, column: str, **_: Any) -> Any:
        raise self._lacks("derivative()", "Trees are step functions. Use effects().")

    def _sections(self) -> list[Section]:
        trees = self.grown.trees
        leaves = (trees.features < 0).sum()
        size = f"Method: {self.method}   trees: {len(trees.roots)}   leaves: {leaves:,}"
        explained = number(100 * self.values["deviance_explained"], 3)
        return [
            Section(lines=[size, f"Family: {self.family}"]),
            Section("Importance", text_table(self._importance(), {"term": "", "share": "Share"})),
            Section(
                lines=[
                    f"Deviance explained on the training rows = {explained}%   n = "
                    f"{self.values['nobs']}"
                ]
            ),
        ]


def _grow(
    method: str, x: Array, y: Array, weight: Array, classes: int, options: dict[str, Any]
) -> tuple[Trees, Array, float]:
    """The trees, each feature's importance, and the constant that boosting starts from."""
    from sklearn import ensemble

    trees, rate, cp, seed = (options.pop(name) for name in ("trees", "nu", "cp", "seed"))
    targets = (y[:, None] == np.arange(classes)).astype(float) if classes else y
    if method == "cart":
        grown = grow_pruned(x, targets, weight, cp, **options)
        return from_sklearn([grown]), grown.feature_importances_, 0.0
    if method == "forest":
        tried = "sqrt" if classes else max(1, x.shape[1] // 3)
        options = {"min_samples_leaf": 1 if classes else 5, "max_features": tried} | options
        grown = ensemble.RandomForestRegressor(
            trees, random_state=seed, n_jobs=thread_count(), **options
        )
        grown.fit(x, targets, weight)
        return from_sklearn(grown.estimators_, 1 / trees), grown.feature_importances_, 0.0
    if classes > 2:
        raise BattenError("Boosted trees take a response with two levels. Use method='forest'.")
    kind = ensemble.GradientBoostingClassifier if classes else ensemble.GradientBoostingRegressor
    options = {"min_samples_leaf": 5, "max_depth": 3} | options
    grown = kind(n_estimators=trees, learning_rate=rate, random_state=seed, **options).fit(
        x, y, weight
    )
    mean = float(np.average(y, weights=weight))
    start = np.log(mean / (1 - mean)) if classes else mean
    return from_sklearn(grown.estimators_[:, 0], rate), grown.feature_importances_, start


@computing()
def tree(
    formula: str,
    data: Any,
    *,
    method: str = "cart",
    trees: int = 200,
    max_depth: int | None = None,
    min_leaf: int | None = None,
    cp: float = 0.01,
    nu: float = 0.1,
    seed: int = 0,
    weights: Any = None,
    missing: str = "warn",
) -> TreeModel:
    """A regression tree or an ensemble; for a factor or logical response, of probabilities.

    Args:
        formula: The response and the variables. Trees find interactions by themselves.
        data: As for `lm`.
        method: `"cart"` for one pruned tree, as `rpart`; `"forest"`; or `"boosting"`.
        trees: The number in a forest or in boosting.
        max_depth: By default 30 for one tree, none for a forest and 3 for boosting.
        min_leaf: The fewest rows in a leaf.
        cp: For one tree, the share of the total impurity that a split must remove.
        nu: For boosting, the share of each step that is taken.
        seed: For the ensembles' random choices.
        weights: As for `lm`.
        missing: As for `lm`.
    """
    one_of("method", method, ("cart", "forest", "boosting"))
    sizes = {"max_depth": max_depth, "min_samples_leaf": min_leaf}
    options: dict[str, Any] = {
        name: whole_number(name, v, 1) for name, v in sizes.items() if v is not None
    }
    options |= {"trees": whole_number("trees", trees, 1), "seed": whole_number("seed", seed)}
    options |= {"nu": number_between("nu", nu, 0), "cp": cp and number_between("cp", cp, 0)}
    within_limit("boosting steps", trees)
    builder = FrameBuilder([formula], data, weights)
    nodes = builder.variable_nodes()
    if not nodes:
        raise BattenError("tree() needs at least one predictor.")
    keys = [builder.add_node(node) for node in nodes]
    training = builder.finish(_family(builder), missing)
    block, family, features = training.rows.block, training.family, []
    classes = 0 if family.is_linear else family.predictors + 1
    if classes and (OFFSET in block.columns or block[RESPONSE].min() == block[RESPONSE].max()):
        raise BattenError("A classification tree needs two outcomes, and takes no offset.")
    for key in keys:
        variable = training.frame.variables[key]
        domain, width = variable.domain, len(variable.domain.levels or ()) or variable.width
        scaling = (
            (domain.typical, domain.high - domain.low or 1.0)
            if key in training.numbers
            else (0.0, 1.0)
        )
        features.append(Feature(variable.label, key, width, *scaling))
    within_limit("coefficients outside the largest random effect", sum(f.width for f in features))
    y, weight = block[RESPONSE] - np.ravel(offset_of(block)), np.ascontiguousarray(block[WEIGHT])
    level, unit = (0.0, 1.0) if classes else (float(y.mean()), float(y.std()) or 1.0)
    grown, importance, start = _grow(
        method, _features(features, block), (y - level) / unit, weight, classes, options
    )
    mean = assembly.flat_eta(training)
    predictor = TreePredictor(
        tuple(features),
        grown,
        level + unit * start,
        unit,
        classes > 0 and method != "boosting",
        mean,
    )
    eta = predictor.eta(block) + offset_of(block)
    shares = np.add.reduceat(importance, np.cumsum([0, *(f.width for f in features[:-1])]))
    fields = assembly.common_fields("tree", training, eta, [])
    return TreeModel(
        **fields,
        method=method,
        grown=predictor,
        shares=shares,
        values=assembly.deviances(training, eta),
    )


def _family(builder: FrameBuilder) -> Family:
    response = builder.terms[0].response
    if response is None or not builder.is_factor(response):
        return resolve("gaussian")
    levels = builder.learner.levels(builder.freeze(response))
    spelt = ~np.isnan(Factor(np.empty(0), levels).level_numbers)
    if spelt.sum() >= max(5, 3 * (~spelt).sum()) and not spelt.all():
        return resolve("gaussian")  # numbers with a stray cell, which is then refused by name
    return resolve("binomial" if len(levels) <= 2 else "multinomial")
