"""Records of a smoothing spline. Compiled code reads these, and trusts their sizes."""

from typing import Any

import numpy as np

from batten.arrays import Array
from batten.methods.smooth_spline.model import SplineFit
from batten.methods.smooth_spline.smoother import SplineCurve
from batten.methods.smoothing.cells import Cells
from batten.methods.smoothing.fit import SQUARES_RECORD
from batten.model.records import fit_record
from batten.storage.records.frames import VARIABLE_KEY
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import FINITE, FLAG, NUMBER, POSITIVE, TEXT, Finite, Floats, Many


def _smoothing_spline(knots: Array, **others: Any) -> SplineCurve:
    return SplineCurve(cells=Cells(knots), **others)


def _check_smoothing_spline(curve: SplineCurve, scope: Scope) -> None:
    require((np.diff(curve.cells.knots) > 0).all(), "the knots must rise")
    require(curve.rows.flags.c_contiguous, "the rows must be in C order")


RECORDS = (
    fit_record(
        "spline_model",
        SplineFit,
        label=TEXT,
        squares=Tagged("sums_of_squares"),
        keys=Many(VARIABLE_KEY, 1),
        smoother=Tagged("smoothing_spline"),
        criterion=TEXT,
        score=NUMBER,
        chosen=Key(FLAG, optional=True),
    ),
    SQUARES_RECORD,
    Record(
        "smoothing_spline",
        SplineCurve,
        knots=Finite(None),
        states=Floats("cells", 4),
        rows=Floats("cells", 4, 4),
        lam=POSITIVE,
        edf=FINITE,
        derive=lambda curve: {"knots": curve.cells.knots},
        build=_smoothing_spline,
        check=_check_smoothing_spline,
    ),
)
