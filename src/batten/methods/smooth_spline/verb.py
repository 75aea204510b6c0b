"""`smooth_spline`: its options, and the steps of its fit."""

from batten.data.threads import computing
from batten.errors import BattenError
from batten.limits import number_between
from batten.methods.smooth_spline.model import SplineFit, SplineModel
from batten.methods.smooth_spline.records import RECORDS
from batten.methods.smooth_spline.smoother import spline_smoother
from batten.methods.smoothing.scatter import read_scatter
from batten.model.method import Method, register
from batten.tables import Data, Weights


@computing()
def smooth_spline(
    formula: str | Data,
    data: Data,
    *,
    df: float | None = None,
    spar: float | None = None,
    lam: float | None = None,
    cv: bool = False,
    all_knots: bool = False,
    weights: Weights = None,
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
    scatter = read_scatter("smooth_spline", formula, data, weights, missing, most=1)
    y = scatter.y
    weight = scatter.weight
    smoother = spline_smoother(scatter.training, scatter.keys[0], all_knots)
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
        smoother.lam = smoother.lam_for_spar(spar)
    elif lam is not None:
        smoother.lam = (0.0 if lam == 0 else number_between("lam", lam, 0)) * weight.mean()
    else:
        smoother.lam = smoother.lam_by_cv(y) if cv else smoother.lam_by_gcv(y)
    curve, fitted = smoother.smooth(y)
    hat = weight * curve.variance([[smoother.x]], [1.0]) if cv else curve.edf / len(y)
    fit = SplineFit(
        **scatter.fit_fields("s", fitted, smoother.notes, smoother.convergence),
        smoother=curve,
        criterion="Leave-one-out" if cv else "GCV",
        score=scatter.sum_of_squares((y - fitted) / (1 - hat)) / float(weight.sum()),
        chosen=df is None and spar is None and lam is None,
    )
    return SplineModel(fit)


register(Method(verb=smooth_spline, model=SplineModel, records=RECORDS))
