"""Records of a backfitted model. Its curves have those of the two smoothers."""

from batten.methods.backfit.model import BackfitFit
from batten.methods.backfit.solver import Backfit, Bend
from batten.model.records import ALIASING, DESIGN, LIKELIHOOD_STATISTICS, fit_record, statistics_key
from batten.storage.records.coefficients import ByTerm, Indexed
from batten.storage.records.frames import VARIABLE_KEY
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import FLAG, NUMBER, TEXT, Floats, Many


def _check_curve(bend: Bend, scope: Scope) -> None:
    require(len(bend.line) == len(bend.whitener.T), "the line does not suit its columns")
    require(len(bend.whitener) == len(bend.keys) + 1, "the line does not suit its variables")


RECORDS = (
    fit_record(
        "backfit_model",
        BackfitFit,
        fit=Key(Tagged("backfit"), "backfit"),
        aliasing=ALIASING,
        statistics=statistics_key(*LIKELIHOOD_STATISTICS, "pearson"),
    ),
    Record(
        "backfit",
        Backfit,
        design=Key(DESIGN, "plan"),
        coefficients=Key(ByTerm(), "beta"),
        information=Key(Indexed(Floats(None, None)), "gram"),
        curves=Key(Many(Tagged("backfit_curve")), "bends"),
        deviances=Floats("sweeps"),
        changes=Floats("sweeps"),
        history=Key(ByTerm("sweeps"), "betas"),
        converged=FLAG,
    ),
    Record(
        "backfit_curve",
        Bend,
        label=TEXT,
        keys=Many(VARIABLE_KEY, "d"),
        curve=Tagged("smoothing_spline", "loess", same_sizes=True),
        centre=Floats("d"),
        whitener=Floats(None, None),
        line=Floats(None),
        df=NUMBER,
        drop=NUMBER,
        check=_check_curve,
    ),
)
