"""`tree`: its options, and the steps of its fit."""

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.threads import computing
from batten.engine.fit_sums import summarise_response
from batten.errors import BattenError, one_of
from batten.families import Family, resolve
from batten.fitting.convergence import DIRECT
from batten.frame.frame import OFFSET, RESPONSE, WEIGHT, offset_of
from batten.frame.training import FrameBuilder, Training
from batten.inference.statistics import glance_row
from batten.limits import number_between, whole_number, within_limit
from batten.methods.trees.model import TreeFit, TreeModel
from batten.methods.trees.predictor import Feature, TreePredictor, feature_matrix
from batten.methods.trees.records import RECORDS
from batten.methods.trees.solver import Settings, grow
from batten.model.assembly import common_fields, constant_deviance, deviance_at
from batten.model.method import Method, register
from batten.tables import Data, Weights


@computing()
def tree(
    formula: str,
    data: Data,
    *,
    method: str = "cart",
    trees: int = 200,
    max_depth: int | None = None,
    min_leaf: int | None = None,
    cp: float = 0.01,
    nu: float = 0.1,
    seed: int = 0,
    weights: Weights = None,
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
    sizes = {"max_depth": max_depth, "min_samples_leaf": min_leaf}
    settings = Settings(
        method=one_of("method", method, ("cart", "forest", "boosting")),
        sizes={name: whole_number(name, n, 1) for name, n in sizes.items() if n is not None},
        trees=whole_number("trees", trees, 1),
        seed=whole_number("seed", seed),
        nu=number_between("nu", nu, 0),
        cp=cp and number_between("cp", cp, 0),
    )
    within_limit("boosting steps", trees)
    builder = FrameBuilder([formula], data, weights)
    nodes = builder.variable_nodes()
    if not nodes:
        raise BattenError("tree() needs at least one predictor.")
    keys = [builder.add_node(node) for node in nodes]
    training = builder.finish(_family(builder), missing)
    block = training.rows.block
    classes = 0 if training.family.is_linear else training.family.predictors + 1
    if classes and (OFFSET in block.columns or block[RESPONSE].min() == block[RESPONSE].max()):
        raise BattenError("A classification tree needs two outcomes, and takes no offset.")
    features = tuple(_feature(training, key) for key in keys)
    widths = [feature.width for feature in features]
    within_limit("coefficients held densely", sum(widths))
    x = feature_matrix(features, block)
    y = block[RESPONSE] - np.ravel(offset_of(block))
    centre = 0.0 if classes else float(y.mean())
    unit = 1.0 if classes else float(y.std()) or 1.0
    weight = np.ascontiguousarray(block[WEIGHT])
    grown, importances, start = grow(settings, x, (y - centre) / unit, weight, classes)
    predictor = TreePredictor(
        features=features,
        trees=grown,
        constant=centre + unit * start,
        unit=unit,
        gives_shares=classes > 0 and method != "boosting",
        mean=_flat_eta(training),
    )
    eta = predictor.eta(block) + offset_of(block)
    statistics = glance_row(
        nobs=len(y),
        deviance=deviance_at(training, eta),
        null_deviance=constant_deviance(training),
        is_least_squares=not classes,
    )
    fit = TreeFit(
        **common_fields("tree", training, eta, [], DIRECT),
        method=method,
        grown=predictor,
        importances=np.add.reduceat(importances, np.cumsum([0, *widths[:-1]])),
        reported=statistics,
    )
    return TreeModel(fit)


def _feature(training: Training, key: str) -> Feature:
    variable = training.frame.variables[key]
    domain = variable.domain
    is_number = key in training.numbers
    return Feature(
        label=variable.label,
        key=key,
        width=len(domain.levels or ()) or variable.width,
        centre=domain.typical if is_number else 0.0,
        unit=(domain.high - domain.low or 1.0) if is_number else 1.0,
    )


def _flat_eta(training: Training) -> Array:
    """The linear predictors of the mean response, less the mean offset."""
    response = summarise_response(training.rows)
    variance = response.spread / response.weight
    return training.family.flat_eta(response.mean, variance) - response.offset


def _family(builder: FrameBuilder) -> Family:
    response = builder.terms[0].response
    if response is None or not builder.is_factor(response):
        return resolve("gaussian")
    levels = builder.learner.levels(builder.freeze(response))
    are_numbers = ~np.isnan(Factor(np.empty(0), levels).level_numbers)
    if are_numbers.sum() >= max(5, 3 * (~are_numbers).sum()) and not are_numbers.all():
        return resolve("gaussian")  # numbers with a stray cell, which is then refused by name
    return resolve("binomial" if len(levels) <= 2 else "multinomial")


register(Method(verb=tree, model=TreeModel, records=RECORDS))
