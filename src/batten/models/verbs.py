"""`lm`, `glm` and `gam`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from batten.data.rows import Rows
from batten.data.threads import computing
from batten.design.margins import Note
from batten.design.smooth_spec import SMOOTH_FUNCTIONS
from batten.design.term import Term
from batten.design.training import Training
from batten.engine.goodness import final_pass
from batten.engine.model_matrix import ModelMatrix
from batten.errors import BattenError, one_of
from batten.families import Family, resolve
from batten.families.family import MeanFamily
from batten.families.quantile import Quantile
from batten.formula.parser import parse
from batten.formula.syntax import Call, is_call, walk
from batten.inference.statistics import fit_statistics
from batten.limits import number_between
from batten.models.additive import Additive
from batten.models.assembly import common_fields, fit_notes, parametric_training, require_no_smooths
from batten.models.backfit import BackfitModel, backfit, is_classical
from batten.models.likelihood import LikelihoodModel
from batten.solvers.penalised import fit_penalised, survey
from batten.solvers.quantiles import calibrate


@computing()
def lm(formula: str, data: Any, *, weights: Any = None, missing: str = "warn") -> LikelihoodModel:
    """Least squares, as R's `lm`.

    Args:
        formula: An R formula, such as `"wage ~ ns(age, 4) + education"`.
        data: A pandas or Polars frame, an Arrow table, a dict of arrays, or a path.
        weights: Prior weights, as a column's name or an array. A zero leaves its row out.
        missing: For rows with a missing value: `"warn"` and drop, `"drop"`, or `"raise"`.
    """
    training, terms = parametric_training(
        formula, data, resolve("gaussian"), weights, missing, streams=True
    )
    return _fit("lm", training, terms)


@computing()
def glm(
    formula: str | Sequence[str],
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
    chosen = resolve(family, link)
    if chosen.name == "quantile":
        raise BattenError("For linear quantiles use quantreg(), and for smooth ones gam().")
    for text in _formulas(formula, chosen):
        require_no_smooths(text)
    additive = Additive.read(_formulas(formula, chosen), data, chosen, weights, missing)
    return _fit("glm", additive.training, additive.terms()[0])


@computing()
def gam(
    formula: str | Sequence[str],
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
        formula: An R formula with smooths, such as `"wage ~ s(age) + year + education"`. For a
            family with several linear predictors, a list with one for each.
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
    if isinstance(formula, str) and _is_for_backfit(formula):
        if (method, gamma, select) != ("REML", 1, False) or knots is not None or sp is not None:
            raise BattenError(
                "s(x, df) and lo(x) fix their own smoothness, so method, gamma, select, knots and "
                "sp do not apply. To have smoothness chosen, write s(x)."
            )
        return backfit(formula, data, family=family, link=link, weights=weights, missing=missing)
    chosen = resolve(family, link)
    method = one_of("method", "GCV" if method == "GCV.Cp" else method, ("REML", "ML", "GCV"))
    gamma = number_between("gamma", gamma, 0)
    additive = Additive.read(_formulas(formula, chosen), data, chosen, weights, missing)
    if method == "GCV" and (chosen.free or not isinstance(chosen, MeanFamily)):
        raise BattenError(f"GCV is not defined for the {chosen.name} family. Use 'REML'.")
    build = partial(additive.terms, additive.checked_knots(knots), select, sp)
    terms, notes = build()
    training = fitting = additive.training
    if isinstance(chosen, Quantile):
        tuned, rows = calibrate(terms, chosen, training.rows)
        training = replace(training, family=tuned)
        fitting = replace(training, rows=rows)
    if additive.adapts and sp is None:
        first = fit_penalised(
            survey(terms, fitting.family, fitting.rows), fitting.family, method, gamma
        )[0]
        terms = build(first)[0]
    return _fit("gam", fitting, terms, notes, method, gamma, training.rows)


def _formulas(formula: Any, family: Family) -> list[str]:
    formulas = list(formula) if isinstance(formula, list | tuple) and formula else [formula]
    if not family.shares_formula and len(formulas) != family.predictors:
        raise BattenError(
            f"The {family.name} family takes two formulas, for the mean and the spread: "
            '["y ~ s(x)", "~ s(x)"].'
        )
    return formulas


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


def _fit(
    verb: str,
    training: Training,
    terms: Sequence[Term],
    notes: Sequence[Note] = (),
    method: str = "likelihood",
    gamma: float = 1.0,
    judged: Rows | None = None,
) -> LikelihoodModel:
    """`judged` are the rows for the statistics, if their weights differ from those fitted with."""
    found = survey(terms, training.family, training.rows)
    fit, eta = fit_penalised(found, training.family, method, gamma)
    if judged is not None and judged is not training.rows:
        fit = replace(
            fit, goodness=final_pass(ModelMatrix(fit.design, judged), fit.family, fit.beta)[0]
        )
    notes = [*notes, *fit_notes(training, fit.design, fit.goodness.at_boundary, fit.converged)]
    fields = common_fields(verb, replace(training, family=fit.family), eta, notes)
    return LikelihoodModel(
        **fields, fit=fit, values=fit_statistics(fit, judged or training.rows, verb)
    )
