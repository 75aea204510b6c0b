"""Records of a non-linear model."""

from batten.frame.expressions import fields
from batten.methods.nls.fit import FormulaPredictor, NonlinearFit
from batten.model.records import fit_record, statistics_key
from batten.storage.records.frames import EXPRESSION
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import NUMBER, TEXT, Floats, Many, Maybe


def _check_formula_predictor(predictor: FormulaPredictor, scope: Scope) -> None:
    known = {*predictor.names, *scope.earlier["frame"].variables}
    require(known >= set(fields(predictor.expression)), "a name is unknown")


RECORDS = (
    fit_record(
        "nonlinear_model",
        NonlinearFit,
        function=Tagged("formula_predictor"),
        loss=TEXT,
        statistics=statistics_key("df_residual", "sigma", "scale", "score"),
    ),
    Record(
        "formula_predictor",
        FormulaPredictor,
        expression=EXPRESSION,
        names=Many(TEXT, "p"),
        estimates=Floats("p"),
        sizes=Floats("p"),
        covariance=Maybe(Floats("p", "p")),
        level=Key(NUMBER, "mean"),
        check=_check_formula_predictor,
    ),
)
