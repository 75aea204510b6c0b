"""`smooth_spline` and `loess`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, are_unit
from batten.data.frames import columns_of
from batten.data.threads import computing
from batten.errors import BattenError, one_of
from batten.families import resolve
from batten.frame.frame import RESPONSE, WEIGHT, offset_of
from batten.frame.training import FrameBuilder, Training
from batten.inference.distributions import chi_squared_p
from batten.inference.nested import loess_changes
from batten.limits import number_between, whole_number
from batten.methods.loess.smoother import LoessSmoother, LoessSurface, robust_fit
from batten.methods.smooth_spline.smoother import (
    SplineCurve,
    SplineSmoother,
    choose_knots,
    distinct_values,
    spar_unit,
)
from batten.methods.smoothing.predictor import SmootherPredictor
from batten.model.assembly import common_fields
from batten.model.core import Core
from batten.model.model import Model
from batten.present import summary
from batten.present.document import Section, degrees, number
from batten.terms.smooths.margins import Note

_COST_OF_CHOOSING = 0.7  # degrees of freedom, at which the tests hold their level in simulation


@dataclass(frozen=True)
class Squares:
    """Weighted sums of squares: about the mean `level`, about the fit, and for the scale."""

    rows: int
    weight: float
    level: float
    total: float
    residual: float
    for_scale: float


@dataclass(frozen=True, eq=False, repr=False)
class SmootherModel(Model):
    """One smoother of the response."""

    label: str
    keys: tuple[str, ...]
    smoother: Any
    squares: Squares

    @property
    def predictor(self) -> SmootherPredictor:
        level = self.squares.level
        return SmootherPredictor(
            self.label, self.keys, self.smoother, level, lambda: self.statistics["scale"]
        )

    def _statistics(self, df: float) -> dict[str, Any]:
        squares, n, edf = self.squares, self.squares.rows, self.smoother.edf
        scale = squares.for_scale / df if df > 1e-7 else math.nan
        explained = 1 - squares.residual / squares.total if squares.total else math.nan
        return {
            "nobs": n,
            "edf": edf,
            "df_residual": df,
            "deviance": squares.residual,
            "null_deviance": squares.total,
            "deviance_explained": explained,
            "r_squared": explained,
            "adj_r_squared": 1 - (1 - explained) * (n - 1) / df if df > 1e-7 else math.nan,
            "sigma": math.sqrt(scale),
            "scale": scale,
        }

    def _smooths(self) -> dict[str, Any]:
        """An approximate F test against a constant."""
        df, deviance = self._nested()
        rank, values = np.float64(self.squares.rows - df - 1), self.statistics
        chi = (values["null_deviance"] - deviance) / np.float64(values["scale"])
        row = self.label, values["edf"] - 1, rank, chi / rank, chi_squared_p(max(chi, 0), rank, df)
        return columns_of([row], term=str, edf=float, ref_df=float, statistic=float, p_value=float)

    def _described(self, *lines: str) -> list[Section]:
        values = self.statistics
        foot = [
            f"Equivalent degrees of freedom: {number(values['edf'])}   n = {values['nobs']}",
            *summary.least_squares_lines(values),
        ]
        table = summary.smooth_section("Test against a constant", self._smooths(), self._test_df)
        return [Section(lines=lines), *table, Section(lines=foot)]


@dataclass(frozen=True, eq=False, repr=False)
class SplineModel(SmootherModel):
    smoother: SplineCurve
    criterion: str
    score: float
    chosen: bool = False  # whether the criterion set the smoothness

    @cached_property
    def statistics(self) -> dict[str, Any]:
        values = self._statistics(self.squares.rows - self.smoother.edf)
        lam = self.smoother.lam * self.squares.rows / self.squares.weight
        return values | {"score": self.score, "lam": lam, "converged": self.convergence.converged}

    @property
    def spar(self) -> float:
        """R's scale-free smoothing parameter."""
        curve = self.smoother
        return (1 + math.log(curve.lam / spar_unit(curve.cells, curve.rows), 256)) / 3

    @property
    def knots(self) -> Array:
        return self.smoother.cells.knots.copy()

    @computing()
    def predict_derivative(self, new: Any = None, order: int = 1) -> Array:
        """The first or second derivative of the curve at `new`, or at the training rows."""
        if whole_number("order", order, 1) > 2:
            raise BattenError("order must be 1 or 2.")
        rows = self._fitted.prepared(new)
        return rows.placed(self.smoother(rows.block[self.keys[0]], order))

    def _leverages(self) -> Array:
        block = self._fitted.used.block
        return block[WEIGHT] * self.smoother.variance([[block[self.keys[0]]]], [1.0])

    @property
    def _chose_smoothness(self) -> bool:
        return self.chosen

    def _nested(self) -> tuple[float, float]:
        used = self.smoother.reference_edf + _COST_OF_CHOOSING * self.chosen
        return self.squares.rows - used, self.squares.residual

    def _sections(self) -> list[Section]:
        return self._described(
            f"spar = {number(self.spar)}   lambda = {number(self.statistics['lam'])}   "
            f"{len(self.knots)} knots",
            f"{self.criterion} = {number(self.score, 7)}",
        )


@dataclass(frozen=True, eq=False, repr=False)
class LoessModel(SmootherModel):
    smoother: LoessSurface
    order: Array
    robust: bool

    @cached_property
    def statistics(self) -> dict[str, Any]:
        return self._statistics(self.smoother.traces.first) | {
            "converged": self.convergence.converged
        }

    @property
    def _test_df(self) -> float:
        return float(np.float64(self.smoother.traces.first) ** 2 / self.smoother.second_trace)

    def _leverages(self) -> Array:
        hat = np.empty(len(self.order))
        hat[self.order] = self.smoother.traces.hat
        return hat

    def _nested(self) -> tuple[float, float]:
        return self.smoother.traces.first, self.squares.for_scale

    def _changes(self, models: tuple[Core, ...]) -> dict[str, Array]:
        own = [model for model in models if isinstance(model, LoessModel)]
        if len(own) < len(models):
            return super()._changes(models)
        first, squares = np.array([model._nested() for model in own]).T
        return loess_changes(
            first, np.array([model.smoother.second_trace for model in own]), squares
        )

    def _sections(self) -> list[Section]:
        cloud = self.smoother.cloud
        return self._described(
            f"span = {cloud.span:g}   degree = {degrees(cloud.degree)}   "
            f"family = {'symmetric' if self.robust else 'gaussian'}   "
            f"surface = {'interpolate' if self.smoother.tree else 'direct'}"
        )


def _train(verb: str, formula: Any, data: Any, weights: Any, missing: str, most: int) -> "_Problem":
    """The problem, from a formula and data or from two arrays."""
    if not isinstance(formula, str) and np.ndim(formula) in (1, 2) and np.ndim(data) == 1:
        columns = [formula] if np.ndim(formula) == 1 else list(np.asarray(formula).T)
        names = ["x"] if len(columns) == 1 else [f"x{j + 1}" for j in range(len(columns))]
        formula, data = f"y ~ {' + '.join(names)}", dict(zip(names, columns, strict=True), y=data)
    builder = FrameBuilder([formula], data, weights)
    nodes = builder.variable_nodes()
    if not 1 <= len(nodes) <= most:
        wanted = "one predictor" if most == 1 else f"one to {most} predictors"
        raise BattenError(f"{verb}() takes {wanted}, not {len(nodes)}. For more, use gam().")
    keys = tuple(builder.add_node(node, "number") for node in nodes)
    training = builder.finish(resolve("gaussian"), missing)
    for key in keys:
        training.varying(key)
    block = training.rows.block
    y, weight = block[RESPONSE] - np.ravel(offset_of(block)), block[WEIGHT]
    start = float(y[0])  # taken off first, so that a constant leaves exact zeros
    y -= start
    mean = float(y.mean() if are_unit(weight) else weight @ y / weight.sum())
    y -= mean
    return _Problem(verb, training, keys, y, weight, start + mean)


@dataclass(frozen=True)
class _Problem:
    """The training rows, with the response `y` less its offset and its mean `level`."""

    verb: str
    training: Training
    keys: tuple[str, ...]
    y: Array
    weight: Array
    level: float

    def square(self, errors: Array) -> float:
        return float(errors @ (errors if are_unit(self.weight) else self.weight * errors))

    def fields(
        self, fitted: Array, notes: list[Note], errors: Array | None = None
    ) -> dict[str, Any]:
        """The fields of a `SmootherModel`. `errors` set the scale, if not the residuals."""
        residual = self.square(self.y - fitted)
        squares = self.square(self.y), residual, residual if errors is None else self.square(errors)
        names = ",".join(self.training.frame.variables[key].label for key in self.keys)
        eta = fitted[None] + (self.level + offset_of(self.training.rows.block))
        return common_fields(self.verb, self.training, eta, notes) | {
            "label": f"{'lo' if self.verb == 'loess' else 's'}({names})",
            "keys": self.keys,
            "squares": Squares(len(self.y), float(self.weight.sum()), self.level, *squares),
        }


def spline_smoother(training: Training, key: str, all_knots: bool = False) -> SplineSmoother:
    x = training.rows.block[key]
    distinct = distinct_values(x)
    if len(distinct) < 3:
        raise BattenError(
            f"{training.frame.variables[key].label!r} has {len(distinct)} distinct values, and a "
            "smoothing spline needs at least three. Use a linear term."
        )
    return SplineSmoother(x, choose_knots(distinct, all_knots))


def lam_for_spar(smoother: SplineSmoother, spar: float) -> float:
    return spar_unit(smoother.cells, smoother.rows) * 256 ** (
        3 * number_between("spar", spar, -10, 10) - 1
    )


@computing()
def smooth_spline(
    formula: Any,
    data: Any,
    *,
    df: float | None = None,
    spar: float | None = None,
    lam: float | None = None,
    cv: bool = False,
    all_knots: bool = False,
    weights: Any = None,
    missing: str = "warn",
) -> SplineModel:
    """A cubic smoothing spline, as R's `smooth.spline`. Smoothness is by GCV unless it is given.

    Args:
        formula: A formula with one predictor, such as `"wage ~ age"`; or an array of x.
        data: As for `lm`; or an array of y.
        df: The trace of the smoother, from 2 (a line) up.
        spar: R's scale-free smoothing parameter, usually in (0, 1].
        lam: The weight of the penalty, with x mapped to [0, 1].
        cv: Choose smoothness by leave-one-out cross-validation.
        all_knots: A knot at every distinct x, and not R's default of up to about 200.
        weights: As for `lm`.
        missing: As for `lm`.
    """
    if sum(option is not None for option in (df, spar, lam, cv or None)) > 1:
        raise BattenError("Give only one of df, spar, lam and cv=True.")
    problem = _train("smooth_spline", formula, data, weights, missing, 1)
    training, keys, y, weight = problem.training, problem.keys, problem.y, problem.weight
    smoother = spline_smoother(training, keys[0], all_knots)
    smoother.reweight(weight)
    if df is not None:
        count = len(smoother.cells.knots)
        if not 2 <= number_between("df", df, 1) <= count:
            more = "" if all_knots else " (all_knots=True may allow more)"
            raise BattenError(
                f"df must be from 2 to the number of knots, {count}{more}, not {df:g}."
            )
        smoother.lam = smoother.lam_for_edf(df)
    elif spar is not None:
        smoother.lam = lam_for_spar(smoother, spar)
    elif lam is not None:
        smoother.lam = (0.0 if lam == 0 else number_between("lam", lam, 0)) * weight.mean()
    else:
        smoother.lam = smoother.lam_by_cv(y) if cv else smoother.lam_by_gcv(y)
    curve, fitted = smoother.smooth(y)
    hat = weight * curve.variance([[smoother.x]], [1.0]) if cv else curve.edf / len(y)
    score = problem.square((y - fitted) / (1 - hat)) / float(weight.sum())
    fields = problem.fields(fitted, [])
    return SplineModel(
        **fields,
        smoother=curve,
        criterion="Leave-one-out" if cv else "GCV",
        score=score,
        chosen=df is None and spar is None and lam is None,
    )


def degeneracy_notes(smoother: LoessSmoother) -> list[Note]:
    text = (
        "Some neighbourhoods hold too few distinct values for the local polynomial, so a lower "
        "degree is used there. A larger span avoids this."
    )
    return [Note(text)] if smoother.degenerate else []


@computing()
def loess(
    formula: Any,
    data: Any,
    *,
    span: float = 0.75,
    degree: int = 2,
    family: str = "gaussian",
    surface: str = "interpolate",
    weights: Any = None,
    missing: str = "warn",
) -> LoessModel:
    """Local polynomial regression, as R's `loess` with exact statistics.

    Args:
        formula: A formula with one to four numeric predictors; or an array of x, (n,) or (n, d).
        data: As for `lm`; or an array of y.
        span: The share of the rows in each neighbourhood.
        degree: Of the local polynomial: 0, 1 or 2.
        family: `"gaussian"`, or `"symmetric"` for a fit that resists outliers.
        surface: `"interpolate"` between fits at a few vertices, or `"direct"` at every point.
        weights: As for `lm`.
        missing: As for `lm`.
    """
    robust = one_of("family", family, ("gaussian", "symmetric")) == "symmetric"
    direct = one_of("surface", surface, ("interpolate", "direct")) == "direct"
    problem = _train("loess", formula, data, weights, missing, 4)
    training, keys, y, weight = problem.training, problem.keys, problem.y, problem.weight
    smoother = LoessSmoother([training.rows.block[key] for key in keys], span, degree, direct)
    smoother.reweight(weight)
    found, fitted, errors = (
        robust_fit(smoother, y, weight) if robust else (*smoother.smooth(y), None)
    )
    fields = problem.fields(fitted, degeneracy_notes(smoother), errors)
    return LoessModel(**fields, smoother=found, order=smoother.order, robust=robust)
