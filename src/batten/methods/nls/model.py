"""`nls`: a formula with named parameters."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.rows import Block
from batten.data.threads import computing
from batten.engine.fit_sums import log_likelihood
from batten.errors import BattenError, concerning, listing, one_of
from batten.families import resolve
from batten.fitting.estimate import Estimate
from batten.formula.parser import parse
from batten.formula.syntax import Formula, Literal, Name, Node, Sum, names_in
from batten.frame.expressions import Expression, as_numbers, fields
from batten.frame.frame import RESPONSE, WEIGHT
from batten.frame.learning import Learner
from batten.frame.training import FrameBuilder
from batten.inference.coefficients import coefficient_table
from batten.inference.predictor import Part, Predictor
from batten.inference.statistics import information_criteria
from batten.methods.nls import solver
from batten.model import assembly
from batten.model.core import StoredStatistics
from batten.model.model import Model
from batten.present import summary
from batten.present.document import Section, number


@dataclass(frozen=True)
class FormulaPredictor(Predictor):
    """An expression of columns and parameters. Errors are by the delta method."""

    expression: Expression
    names: tuple[str, ...]
    estimates: Array
    sizes: Array
    covariance: Array | None = None
    level: float = 0.0

    @property
    def parts(self) -> list[Part]:
        return [Part(name, (name,)) for name in fields(self.expression) if name not in self.names]

    @property
    def curved_keys(self) -> list[str]:
        return []

    @property
    def has_errors(self) -> bool:
        return self.covariance is not None

    def at(self, block: Block, estimates: Array) -> Array:
        given = block.with_columns(dict(zip(self.names, estimates[:, None], strict=True)))
        values = as_numbers(self.expression(given), block, "the formula")
        if values.ndim > 1:
            raise BattenError("The formula must give one number for each row.")
        return np.broadcast_to(values, len(block)).copy()

    def slopes(self, block: Block) -> Array:
        return solver.jacobian(partial(self.at, block), self.estimates, self.sizes)

    def eta(self, block: Block) -> Array:
        return self.at(block, self.estimates)[None]

    def variance(self, block: Block) -> Array:
        return np.square(self.curve([block], [1.0]).se)[None, None]

    def curve(
        self, blocks: Sequence[Block], weights: Sequence[float], predictor: int = 0
    ) -> Estimate:
        pairs = list(zip(weights, blocks, strict=True))
        fit = np.asarray(sum(w * self.at(block, self.estimates) for w, block in pairs))
        if self.covariance is None:
            return Estimate.bare(fit)
        coarse = replace(
            self, sizes=self.sizes * (100 if len(blocks) > 1 else 1)
        )  # a difference of differences
        return Estimate.linear(
            fit, np.asarray(sum(w * coarse.slopes(b) for w, b in pairs)), self.covariance
        )

    def effect(self, parts: Sequence[Part], block: Block) -> Estimate:
        curve = self.curve([block], [1.0])
        return replace(curve, fit=curve.fit - self.level)

    def average(self, predictor: int) -> float:
        return self.level


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearModel(StoredStatistics, Model):
    """Its effects are its curves in each column, with the others at typical values."""

    function: FormulaPredictor
    loss: str
    values: dict[str, Any]

    @property
    def predictor(self) -> FormulaPredictor:
        return self.function

    @property
    def coef(self) -> "pd.Series[float]":
        return pd.Series(self.function.estimates.copy(), index=self.function.names)

    @property
    def vcov(self) -> pd.DataFrame:
        if self.function.covariance is None:
            return super().vcov
        return pd.DataFrame(
            self.function.covariance.copy(), self.function.names, self.function.names
        )

    def _tidy(self) -> dict[str, Any]:
        own = self.function
        errors = (
            np.nan * own.estimates if own.covariance is None else np.sqrt(own.covariance.diagonal())
        )
        return coefficient_table(list(own.names), own.estimates.copy(), errors, self._test_df)

    def _leverages(self) -> Array | None:
        if not (self.function.has_errors and self.values["scale"] > 0):
            return None
        block = self._fitted.used.block
        return block[WEIGHT] * self.function.variance(block)[0, 0] / self.values["scale"]

    def _nested(self) -> tuple[float, float]:
        return (
            (self.values["df_residual"], self.values["deviance"])
            if self.loss == "squared"
            else super()._nested()
        )

    def _sections(self) -> list[Section]:
        values = self.values
        foot = summary.residual_error_line(values)
        return [
            Section(lines=[f"Loss: {self.loss} = {number(values['score'], 7)}"]),
            *super()._sections(),
            Section(lines=[foot]),
        ]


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


def _frame_builder(written: Formula, names: list[str], data: Any, weights: Any) -> FrameBuilder:
    """A builder for the columns that the formula mentions."""
    mentioned = names_in(written.predictors)
    if unused := [name for name in names if name not in mentioned]:
        raise BattenError(f"start has {listing(unused)}, which the formula does not use.")
    columns: tuple[Node, ...] = (
        Literal(1.0),
        *(Name(name) for name in mentioned if name not in (*names, "pi")),
    )
    try:
        return FrameBuilder(
            [str(Formula(written.response, Sum(columns, ("+",) * len(columns))))], data, weights
        )
    except BattenError as error:
        hint = " If it is a parameter, give it a value in start=." * str(error).startswith(
            "Unknown column"
        )
        raise BattenError(f"{error}{hint}") from None


@computing()
def nls(
    formula: str,
    data: Any,
    *,
    start: Mapping[str, Any] | None = None,
    loss: str | Callable[..., Any] = "squared",
    weights: Any = None,
    missing: str = "warn",
) -> NonlinearModel:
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
    written, row_loss = parse(formula), _row_loss(loss)
    if not isinstance(start, Mapping) or not start:
        raise BattenError('nls() needs a start for each parameter, such as start={"a": 0, "b": 1}.')
    assembly.require_plain_functions(formula)
    names, starts = list(start), solver.candidate_starts(start)
    builder = _frame_builder(written, names, data, weights)
    with concerning(written.predictors):
        expression = Learner(builder.learner.rows, names).freeze(written.predictors)
    for node in builder.variable_nodes():
        builder.add_node(node)
    training = builder.finish(resolve("gaussian"), missing)
    block, count = training.rows.block, len(names)
    if len(block) < count:
        raise BattenError(f"{count} parameters cannot be estimated from {len(block)} rows.")
    y, weight = block[RESPONSE], block[WEIGHT]
    roots = np.sqrt(weight)
    function = FormulaPredictor(expression, tuple(names), starts[0], np.ones(count))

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
    rounding = 1e-22 * float(weight @ np.square(y))
    ended = solver.at_minimum(errors(estimates), slopes, rounding, evaluations)
    df = np.float64(len(y) - count)
    if loss != "squared":
        axes = root * np.sqrt(np.square(errors(estimates)).sum() / max(df, 1))
        estimates, ended = solver.minimise_loss(total, np.vstack([estimates, starts]), axes)
    eta = function.at(block, estimates)[None]
    values = assembly.deviances(training, eta) | {"edf": float(count), "df_residual": float(df)}
    scale = float(values["deviance"] / df) if df else np.nan
    values |= {"sigma": scale**0.5, "scale": scale, "score": total(estimates)}
    if loss == "squared":
        loglik = log_likelihood(
            training.rows, training.family, values["deviance"], values["deviance"] / len(y), True
        )
        values |= information_criteria(loglik, count + 1, len(y))
    covariance = scale * root @ root.T if loss == "squared" else None
    function = FormulaPredictor(
        expression, tuple(names), estimates, sizes, covariance, float(eta.mean())
    )
    common = assembly.common_fields(
        "nls",
        replace(training, formula=str(written)),
        eta,
        [],
        ended,
    )
    label = loss if isinstance(loss, str) else getattr(loss, "__name__", "own")
    return NonlinearModel(
        **common, function=function, loss=label, values=values | {"converged": ended.converged}
    )
