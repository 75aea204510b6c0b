"""`lm`, `glm` and `gam`."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from batten.data.threads import computing
from batten.errors import BattenError, one_of
from batten.families import Family, resolve
from batten.families.mean import MeanFamily
from batten.formula.parser import parse
from batten.formula.syntax import Call, is_call, walk
from batten.limits import number_between
from batten.methods.backfit.model import BackfitModel
from batten.methods.backfit.terms import is_classical
from batten.methods.backfit.verb import backfit
from batten.methods.gam.additive import Additive, with_sp
from batten.methods.gam.fitter import Fitter
from batten.methods.gam.growth import grown
from batten.methods.gam.model import LikelihoodModel
from batten.methods.gam.records import RECORDS
from batten.methods.gam.reporting import GAM, GLM, LM
from batten.model.assembly import parametric_training, require_no_smooths
from batten.model.method import Method, QuickOption, register
from batten.tables import Data, Weights
from batten.terms.smooths.spec import SMOOTH_FUNCTIONS

_SMOOTHS = (*SMOOTH_FUNCTIONS, "lo")


@computing()
def lm(
    formula: str, data: Data, *, weights: Weights = None, missing: str = "warn"
) -> LikelihoodModel:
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
    return Fitter(training).approach(terms).model(LM)


@computing()
def glm(
    formula: str | Sequence[str],
    data: Data,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    weights: Weights = None,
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
    if chosen.needs_calibration:
        raise BattenError("For linear quantiles use quantreg(), and for smooth ones gam().")
    for text in _formulas(formula):
        require_no_smooths(text)
    additive = Additive.read(_formulas(formula), data, chosen, weights, missing)
    return Fitter(additive.training).approach(additive.build().terms).model(GLM)


@computing()
def gam(
    formula: str | Sequence[str],
    data: Data,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    method: str = "REML",
    gamma: float = 1.0,
    select: bool = False,
    grow: bool = True,
    knots: Mapping[str, ArrayLike] | None = None,
    sp: ArrayLike | None = None,
    weights: Weights = None,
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
        grow: Enlarge each smooth that has no stated `k` where the data clearly need it. If false,
            such smooths keep mgcv's sizes.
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
    additive = Additive.read(_formulas(formula), data, chosen, weights, missing)
    chosen = additive.training.family
    if method == "GCV" and (chosen.free or not isinstance(chosen, MeanFamily)):
        raise BattenError(f"GCV is not defined for the {chosen.name} family. Use 'REML'.")
    built = additive.build(knots, select)
    for term in built.terms:
        if method == "GCV" and term.is_correlated:
            raise BattenError(f"The correlations of {term.label} need method 'REML' or 'ML'.")
    fitter = Fitter(additive.training, method, gamma)
    attempt = None
    if grow:
        built, attempt = grown(additive, built, fitter)
    if additive.adapts:
        built = additive.adapted(built, (attempt or fitter.approach(built.terms)).finish()[0])
    if attempt is None or additive.adapts or sp is not None:
        attempt = fitter.approach(with_sp(built.terms, sp))
    return attempt.model(GAM, built.notes)


def _formulas(formula: Any) -> list[str]:
    return list(formula) if isinstance(formula, list | tuple) and formula else [formula]


def _is_for_backfit(formula: str) -> bool:
    nodes = walk(parse(formula).predictors)
    calls = [n for n in nodes if isinstance(n, Call) and is_call(n, *_SMOOTHS)]
    by_classical = {is_classical(call): call for call in calls}
    if len(by_classical) > 1:
        raise BattenError(
            f"The formula mixes two kinds of smooth. {by_classical[True]} is from R's gam package: "
            f"its smoothness is given, and it is fitted by backfitting. {by_classical[False]} is "
            "from mgcv: its smoothness is estimated. Write every smooth one way: s(x, df = 4) or "
            "lo(x), or else s(x), or s(x, k = 5, fx = TRUE) for a fixed size."
        )
    return True in by_classical


register(Method(verb=lm, model=LikelihoodModel, records=RECORDS, is_projection=True))
register(Method(verb=glm, model=LikelihoodModel, records=RECORDS, is_projection=True))
register(
    Method(
        verb=gam,
        model=LikelihoodModel,
        records=RECORDS,
        smooths=_SMOOTHS,
        quick_option=QuickOption("gamma", min),
    )
)
