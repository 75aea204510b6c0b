"""`nls`: its options, and the steps of its fit."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.threads import computing
from batten.engine.fit_sums import log_likelihood
from batten.errors import BattenError, concerning, listing, one_of
from batten.families import resolve
from batten.formula.functions import ROW_FUNCTIONS
from batten.formula.parser import parse, require_known_functions
from batten.formula.syntax import Formula, Literal, Name, Node, Sum, names_in
from batten.frame.frame import RESPONSE, WEIGHT
from batten.frame.learning import LEARNT_FUNCTIONS, Learner
from batten.frame.training import FrameBuilder
from batten.inference.statistics import glance_row, information_criteria, scale_statistics
from batten.methods.nls import solver
from batten.methods.nls.fit import FormulaPredictor, NonlinearFit
from batten.methods.nls.records import RECORDS
from batten.model.assembly import common_fields, constant_deviance, deviance_at
from batten.model.method import Method, register
from batten.model.model import Model
from batten.tables import Data, Weights

_ROUNDING = 1e-22  # of the sum of y^2: a sum of squared errors that is as good as zero


@computing()
def nls(
    formula: str,
    data: Data,
    *,
    start: Mapping[str, Any] | None = None,
    loss: str | Callable[..., Any] = "squared",
    weights: Weights = None,
    missing: str = "warn",
) -> Model:
    """Fit the parameters of any formula, as R's `nls` and `optim`.

    Args:
        formula: Arithmetic on columns and parameters, such as `"y ~ a * exp(-x / tau)"`.
        data: As for `lm`.
        start: For each parameter a number, a list to search as a grid, or a tuple (low, high) to
            search at random.
        loss: `"squared"`, `"absolute"`, or a function of the residuals, or of the response and
            the fit, that returns each row's loss or their total. Only squared loss has errors.
        weights: As for `lm`. They multiply each row's loss.
        missing: As for `lm`.
    """
    written = parse(formula)
    row_loss = _row_loss(loss)
    if not isinstance(start, Mapping) or not start:
        raise BattenError('nls() needs a start for each parameter, such as start={"a": 0, "b": 1}.')
    require_known_functions(formula, [*LEARNT_FUNCTIONS, *ROW_FUNCTIONS])
    names = list(start)
    starts = solver.candidate_starts(start)
    builder = _frame_builder(written, names, data, weights)
    with concerning(written.predictors):
        expression = Learner(builder.learner.rows, names).freeze(written.predictors)
    for node in builder.variable_nodes():
        builder.add_node(node)
    training = builder.finish(resolve("gaussian"), missing)
    block = training.rows.block
    count = len(names)
    if len(block) < count:
        raise BattenError(f"{count} parameters cannot be estimated from {len(block)} rows.")
    y = block[RESPONSE]
    weight = block[WEIGHT]
    roots = np.sqrt(weight)
    function = FormulaPredictor(
        expression=expression, names=tuple(names), estimates=starts[0], sizes=np.ones(count)
    )

    def errors(estimates: Array) -> Array:
        return roots * (y - function.at(block, estimates))

    def total(estimates: Array) -> float:
        losses = np.asarray(row_loss(y, function.at(block, estimates)), dtype=float)
        if losses.shape != y.shape and (losses.ndim or weights is not None):
            raise BattenError(
                "The loss must return a number for each row or, without weights, their total."
            )
        return float(weight @ losses if losses.ndim else losses)

    estimates, evaluations = solver.least_squares(errors, starts)
    sizes = solver.parameter_sizes(errors, estimates)
    slopes = solver.jacobian(errors, estimates, sizes)
    root = solver.covariance_root(slopes, names)
    rounding = _ROUNDING * float(weight @ np.square(y))
    convergence = solver.at_minimum(errors(estimates), slopes, rounding, evaluations)
    df = np.float64(len(y) - count)
    if loss != "squared":
        axes = root * np.sqrt(np.square(errors(estimates)).sum() / max(df, 1))
        estimates, convergence = solver.minimise_loss(total, np.vstack([estimates, starts]), axes)
    eta = function.at(block, estimates)[None]
    deviance = deviance_at(training, eta)
    scale = float(deviance / df) if df else np.nan
    further = {"edf": float(count), "df_residual": float(df)} | scale_statistics(scale)
    further["score"] = total(estimates)
    function = replace(function, estimates=estimates, sizes=sizes, mean=float(eta.mean()))
    if loss == "squared":
        loglik = log_likelihood(training.rows, training.family, deviance, deviance / len(y), True)
        further |= information_criteria(loglik, count + 1, len(y))
        function = replace(function, covariance=scale * root @ root.T)
    statistics = glance_row(
        nobs=len(y),
        deviance=deviance,
        null_deviance=constant_deviance(training),
        is_least_squares=True,
        further=further,
        convergence=convergence,
    )
    common = common_fields("nls", replace(training, formula=str(written)), eta, [], convergence)
    label = loss if isinstance(loss, str) else getattr(loss, "__name__", "own")
    return Model(NonlinearFit(**common, function=function, loss=label, reported=statistics))


def _row_loss(loss: str | Callable[..., Any]) -> Callable[[Array, Array], Any]:
    if not callable(loss):
        size = np.square if one_of("loss", loss, ("squared", "absolute")) == "squared" else np.abs
        return lambda y, fitted: size(y - fitted)
    if isinstance(loss, np.ufunc):
        required = loss.nin
    else:
        given = inspect.signature(loss).parameters.values()
        required = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in given)
    return loss if required == 2 else lambda y, fitted: loss(y - fitted)


def _frame_builder(
    written: Formula, names: list[str], data: Data, weights: Weights
) -> FrameBuilder:
    """A builder for the columns that the formula mentions."""
    mentioned = names_in(written.predictors)
    if unused := [name for name in names if name not in mentioned]:
        raise BattenError(f"start has {listing(unused)}, which the formula does not use.")
    used = [Name(name) for name in mentioned if name not in (*names, "pi")]
    columns: tuple[Node, ...] = (Literal(1.0), *used)
    additive = Formula(written.response, Sum(columns, ("+",) * len(columns)))
    try:
        return FrameBuilder([str(additive)], data, weights)
    except BattenError as error:
        if not str(error).startswith("Unknown column"):
            raise
        raise BattenError(f"{error} If it is a parameter, give it a value in start=.") from None


register(Method(verb=nls, model=Model, records=RECORDS, parameters_option="start"))
