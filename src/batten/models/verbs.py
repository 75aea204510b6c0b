"""`lm`, `glm` and `gam`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.frames import read_vector
from batten.data.threads import computing, in_parallel
from batten.design.margins import Note
from batten.design.parametric import parametric_terms, request_ingredients
from batten.design.smooth_spec import SMOOTH_FUNCTIONS, SmoothSpec, request_smooth
from batten.design.smooths import smooth_term, with_smoothing
from batten.design.term import Term
from batten.design.training import FrameBuilder, Training
from batten.engine.model_matrix import column_means
from batten.errors import BattenError, concerning, one_of, unknown
from batten.families import Family, resolve
from batten.formula.parser import parse
from batten.formula.syntax import Call, is_call, walk
from batten.formula.terms import special_call
from batten.inference.statistics import fit_statistics
from batten.limits import number_between
from batten.models.assembly import common_fields, fit_notes, parametric_training
from batten.models.backfit import BackfitModel, backfit, is_classical
from batten.models.likelihood import LikelihoodModel
from batten.solvers.penalised import fit_penalised, survey


@computing()
def lm(formula: str, data: Any, *, weights: Any = None, missing: str = "warn") -> LikelihoodModel:
    """Least squares, as R's `lm`.

    Args:
        formula: An R formula, such as `"wage ~ ns(age, 4) + education"`.
        data: A pandas or Polars frame, an Arrow table, a dict of arrays, or a path.
        weights: Prior weights, as a column's name or an array. A zero leaves its row out.
        missing: For rows with a missing value: `"warn"` and drop, `"drop"`, or `"raise"`.
    """
    training, terms = parametric_training(formula, data, resolve("gaussian"), weights, missing)
    return _fit("lm", training, terms)


@computing()
def glm(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    weights: Any = None,
    missing: str = "warn",
) -> LikelihoodModel:
    """A generalised linear model, as R's `glm`. A family's own parameter is fitted by likelihood.

    Args:
        formula: An R formula, such as `"default ~ balance + student"`.
        data: As for `lm`.
        family: A family's name, or an object from `batten.families`.
        link: A link's name, if not the family's usual one.
        weights: As for `lm`. For a binomial proportion, the numbers of trials.
        missing: As for `lm`.
    """
    training, terms = parametric_training(formula, data, resolve(family, link), weights, missing)
    return _fit("glm", training, terms)


@computing()
def gam(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    method: str = "REML",
    gamma: float = 1.0,
    select: bool = False,
    knots: Mapping[str, Any] | None = None,
    sp: Any = None,
    weights: Any = None,
    missing: str = "warn",
) -> LikelihoodModel | BackfitModel:
    """A generalised additive model by penalised likelihood, as `mgcv::gam`, at any size.

    A formula whose smooths are all `s(x, 5)`, `s(x, df = 5)` or `lo(x)` goes to `backfit`.

    Args:
        formula: An R formula with smooths, such as `"wage ~ s(age) + year + education"`.
        data: As for `lm`.
        family: As for `glm`.
        link: As for `glm`.
        method: The smoothness criterion: `"REML"`, `"ML"`, or `"GCV"` (UBRE if the scale is known).
        gamma: Above one, each degree of freedom costs more, for smoother fits.
        select: Also penalise the straight part of each smooth, so that terms can vanish.
        knots: Knots by column. For a cyclic smooth, the two ends of the period.
        sp: A smoothing parameter for each penalty, on mgcv's scale. A negative one is estimated.
        weights: As for `glm`.
        missing: As for `lm`.
    """
    if _is_for_backfit(formula):
        if (method, gamma, select) != ("REML", 1, False) or knots is not None or sp is not None:
            raise BattenError(
                "s(x, df) and lo(x) fix their own smoothness, so method, gamma, select, knots and "
                "sp do not apply. To have smoothness chosen, write s(x)."
            )
        return backfit(formula, data, family=family, link=link, weights=weights, missing=missing)
    chosen = resolve(family, link)
    method = one_of("method", "GCV" if method == "GCV.Cp" else method, ("REML", "ML", "GCV"))
    if method == "GCV" and chosen.free:
        raise BattenError(f"GCV cannot estimate the {chosen.name} family's parameter. Use 'REML'.")
    gamma = number_between("gamma", gamma, 0)
    builder = FrameBuilder([formula], data, weights, SMOOTH_FUNCTIONS)
    (written,) = builder.terms
    calls = [special_call(term, SMOOTH_FUNCTIONS) for term in written.terms]
    plain = [term for term, call in zip(written.terms, calls, strict=True) if call is None]
    ingredients = request_ingredients(builder, plain)
    specs = [_request(builder, call) for call in calls if call is not None]
    training = builder.finish(chosen, missing)
    smooths, notes = _smooth_terms(specs, training, _knots(knots, specs, training), select)
    terms = parametric_terms(ingredients, written.intercept, training.frame)
    return _fit("gam", training, [*terms, *_with_sp(smooths, sp)], notes, method, gamma)


def _is_for_backfit(formula: str) -> bool:
    nodes = walk(parse(formula).predictors)
    calls = [n for n in nodes if isinstance(n, Call) and is_call(n, *SMOOTH_FUNCTIONS, "lo")]
    kinds = {is_classical(call): call for call in calls}
    if len(kinds) > 1:
        raise BattenError(
            f"The formula mixes two kinds of smooth. {kinds[True]} is from R's gam package: its "
            f"smoothness is given, and it is fitted by backfitting. {kinds[False]} is from mgcv: "
            "its "
            "smoothness is estimated. Write every smooth one way: s(x, df = 4) or lo(x), or else "
            "s(x), or s(x, k = 5, fx = TRUE) for a fixed size."
        )
    return True in kinds


def _request(builder: FrameBuilder, call: Call) -> SmoothSpec:
    with concerning(call):
        return request_smooth(builder, call)


def _knots(
    knots: Mapping[str, Any] | None, specs: Sequence[SmoothSpec], training: Training
) -> dict[str, Array]:
    if knots is not None and not isinstance(knots, Mapping):
        raise BattenError('knots must be a dict by column, such as {"hour": [0, 24]}.')
    keys = (key for spec in specs for margin in spec.margins for key in margin.keys)
    smoothed, checked = [training.frame.variables[key].label for key in keys], {}
    for name, values in (knots or {}).items():
        if name not in smoothed:
            raise unknown("smoothed column in knots=", name, smoothed)
        checked[name] = _numbers(values, f"knots[{name!r}]")
        if not np.isfinite(checked[name]).all() or not len(checked[name]):
            raise BattenError(f"The knots of {name!r} must be finite numbers.")
    return checked


def _numbers(values: Any, name: str) -> Array:
    column = read_vector(values, name)
    if not isinstance(column, np.ndarray):
        raise BattenError(f"{name} must be numbers.")
    return column


def _smooth_terms(
    specs: Sequence[SmoothSpec], training: Training, knots: dict[str, Array], select: bool
) -> tuple[list[Term], list[Note]]:
    def build(spec: SmoothSpec) -> tuple[Term, list[Note]]:
        with concerning(spec.label):
            return smooth_term(spec, training, partial(column_means, training.rows), knots, select)

    built = list((in_parallel if len(training.rows) > 50_000 else map)(build, specs))
    labels = [term.label for term, _ in built]
    for label in (label for label in labels if labels.count(label) > 1):
        raise BattenError(f"{label} is in the formula twice, with different options. Keep one.")
    return [term for term, _ in built], [note for _, notes in built for note in notes]


def _with_sp(smooths: list[Term], sp: Any) -> list[Term]:
    if sp is None:
        return smooths
    values, counts = _numbers(sp, "sp"), [len(term.sp) for term in smooths]
    if len(values) != sum(counts):
        raise BattenError(
            f"sp needs {sum(counts)} values, one for each penalty, not {len(values)}."
        )
    shares = np.split(values, np.cumsum(counts)[:-1])
    return [
        with_smoothing(term, np.where(np.isnan(term.sp), share, term.sp).tolist())
        for term, share in zip(smooths, shares, strict=False)
    ]


def _fit(
    verb: str,
    training: Training,
    terms: Sequence[Term],
    notes: Sequence[Note] = (),
    method: str = "likelihood",
    gamma: float = 1.0,
) -> LikelihoodModel:
    found = survey(terms, training.family, training.rows)
    fit, eta = fit_penalised(found, training.family, method, gamma)
    notes = [*notes, *fit_notes(training, fit.design, fit.goodness.at_boundary, fit.converged)]
    fields = common_fields(verb, replace(training, family=fit.family), eta, notes)
    return LikelihoodModel(**fields, fit=fit, values=fit_statistics(fit, training.rows, verb))
