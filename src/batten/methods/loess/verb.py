"""`loess`: its options, and the steps of its fit."""

from batten.arrays import Array
from batten.data.threads import computing
from batten.errors import Note, one_of
from batten.fitting.convergence import DIRECT
from batten.methods.loess.fit import LoessFit
from batten.methods.loess.records import RECORDS
from batten.methods.loess.smoother import LoessSmoother, robust_fit
from batten.methods.smoothing.scatter import Scatter, read_scatter
from batten.model.method import Method, register
from batten.model.model import Model
from batten.tables import Data, Weights

_ASTRAY = (
    "The fit is far worse than a constant. It is interpolated between local fits at the corners of "
    'boxes, and some lie far from any row. Use surface="direct".'
)


@computing()
def loess(
    formula: str | Data,
    data: Data,
    *,
    span: float = 0.75,
    degree: int = 2,
    family: str = "gaussian",
    surface: str = "interpolate",
    weights: Weights = None,
    missing: str = "warn",
) -> Model:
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
    scatter = read_scatter("loess", formula, data, weights, missing, most=4)
    columns = [scatter.training.rows.block[key] for key in scatter.keys]
    smoother = LoessSmoother(columns, span, degree, direct)
    smoother.reweight(scatter.weight)
    errors = None
    if robust:
        curve, fitted, errors = robust_fit(smoother, scatter.y, scatter.weight)
    else:
        curve, fitted = smoother.smooth(scatter.y)
    notes = smoother.notes
    if len(columns) > 1 and curve.tree and _is_astray(scatter, fitted):
        notes.append(Note(_ASTRAY))
    common = scatter.fit_fields("lo", fitted, notes, DIRECT, errors)
    return Model(LoessFit(**common, smoother=curve, order=smoother.order, robust=robust))


def _is_astray(scatter: Scatter, fitted: Array) -> bool:
    """Even about a median, the sum of squares is at most twice that about the mean."""
    return scatter.sum_of_squares(scatter.y - fitted) > 2 * scatter.sum_of_squares(scatter.y)


register(Method(verb=loess, model=Model, records=RECORDS, default_metric=lambda options: "rmse"))
