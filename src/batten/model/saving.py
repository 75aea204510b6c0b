"""Between a fit and the tagged records of its file."""

import os
from contextlib import suppress

import numpy as np

from batten.data.rows import Block
from batten.errors import BattenError
from batten.frame.frame import Frame
from batten.inference.effects import typical_variables
from batten.model import records
from batten.model.fit import Fit
from batten.model.method import METHODS
from batten.storage import archive
from batten.storage.records import bases, coefficients, families, frames, terms, trees
from batten.storage.schema import Schema, Scope, Tagged
from batten.storage.tree import Node, require

_SUBJECTS = (records, bases, coefficients, families, frames, terms, trees)


def schema() -> Schema:
    """The records that methods share, and those of each registered method."""
    owners = [*(subject.RECORDS for subject in _SUBJECTS), *(m.records for m in METHODS.values())]
    return Schema(record for owned in owners for record in owned)


def _any_fit() -> Tagged:
    return Tagged(*dict.fromkeys(method.records[0].tag for method in METHODS.values()))


def write_fit(fit: Fit, path: str | os.PathLike[str]) -> None:
    archive.write(path, _any_fit().write(fit, Scope(schema())))


def read_fit(path: str | os.PathLike[str]) -> Fit:
    return archive.read(path, _fit)


def _fit(record: Node) -> Fit:
    """Each record checks itself. That they work together shows in predicting a typical row."""
    fit = _any_fit().read(record, Scope(schema()))
    method = METHODS.get(fit.verb)
    require(method and method.records[0].cls is type(fit), "the verb is unknown")
    _try_expressions(fit.frame)
    count = fit.family.predictors
    require(len(fit.frame.offsets) in (1, count), "the family does not suit the offsets")
    eta = fit.predictor.eta(typical_variables(fit.frame, Block({}, range(1))))
    require(np.shape(eta) == (count, 1), "the family does not suit the terms")
    return fit


def _try_expressions(frame: Frame) -> None:
    row = Block({name: domain.filled(1) for name, domain in frame.columns.items()}, range(1))
    for key, variable in frame.variables.items():
        shape = None
        with suppress(BattenError):  # a sound expression, such as 1 / x, may refuse a typical value
            values = variable.coded(variable.raw(row), row, strict=False)
            shape = values.shape if isinstance(values, np.ndarray) else None
        needed = (1, variable.width) if variable.width > 1 else (1,)
        require(shape in (None, needed), f"the variable {key!r} has another width")
