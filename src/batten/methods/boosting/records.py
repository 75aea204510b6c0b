"""Records of a boosted model."""

from batten.methods.boosting.model import BoostedFit
from batten.methods.boosting.solver import Learner, Path
from batten.model.records import DESIGN, fit_record
from batten.storage.records.coefficients import ByTerm, Columns
from batten.storage.schema import Key, Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    NUMBER,
    POSITIVE,
    SIZE,
    TEXT,
    Floats,
    Integers,
    Many,
    Maybe,
    require_within,
)


def _check_path(path: Path, scope: Scope) -> None:
    require_within(path.chosen, 0, len(path.columns), "a learner")
    require(len(path.risks) == len(path.chosen) + 1, "the steps and risks differ in number")
    require(max(map(len, path.columns)) <= path.steps.shape[1], "a step lacks some columns")


RECORDS = (
    fit_record(
        "boosted_model",
        BoostedFit,
        design=Key(DESIGN, "plan"),
        means=ByTerm(),
        learners=Many(Tagged("learner"), "learners"),
        written=Many(TEXT, "learners"),
        path=Tagged("boosting_path", same_sizes=True),
        start=NUMBER,
        loss=TEXT,
        nu=POSITIVE,
        mstop=COUNT,
        rows=SIZE,
        null_risk=NUMBER,
    ),
    Record(
        "learner", Learner, label=TEXT, columns=Columns(), root=Maybe(Floats(None, None)), df=NUMBER
    ),
    Record(
        "boosting_path",
        Path,
        columns=Many(Columns(), "learners"),
        chosen=Integers("steps"),
        steps=Floats("steps", None),
        risks=Floats(None),
        check=_check_path,
    ),
)
