"""`save` and `load`: between a model and the tagged records of its file."""

import os
from contextlib import suppress

import numpy as np

from batten.data.rows import Block
from batten.data.threads import computing
from batten.errors import BattenError
from batten.frame.frame import Frame
from batten.inference.effects import typical_variables
from batten.methods import fit_records as fits
from batten.methods import records
from batten.methods.loess import records as smoothers
from batten.model.model import Model
from batten.storage import archive
from batten.storage.records import bases, coefficients, families, frames, terms, trees
from batten.storage.schema import Schema, Scope
from batten.storage.tree import Node, require

_SUBJECTS = (records, bases, coefficients, families, fits, frames, smoothers, terms, trees)
SCHEMA = Schema(record for subject in _SUBJECTS for record in subject.RECORDS)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    archive.write(path, records.MODEL.write(model, Scope(SCHEMA)))


@computing()
def load(path: str | os.PathLike[str]) -> Model:
    """A model from the file that its `save` wrote. Nothing in the file is executed."""
    return archive.read(path, _model)


def _model(record: Node) -> Model:
    """Each record checks itself. That they work together shows in predicting a typical row."""
    model = records.MODEL.read(record, Scope(SCHEMA))
    _try_expressions(model.frame)
    count = model.family.predictors
    require(len(model.frame.offsets) in (1, count), "the family does not suit the offsets")
    eta = model.predictor.eta(typical_variables(model.frame, Block({}, range(1))))
    require(np.shape(eta) == (count, 1), "the family does not suit the terms")
    return model


def _try_expressions(frame: Frame) -> None:
    row = Block({name: domain.filled(1) for name, domain in frame.columns.items()}, range(1))
    for key, variable in frame.variables.items():
        shape = None
        with suppress(BattenError):  # a sound expression, such as 1 / x, may refuse a typical value
            values = variable.coded(variable.raw(row), row, strict=False)
            shape = values.shape if isinstance(values, np.ndarray) else None
        needed = (1, variable.width) if variable.width > 1 else (1,)
        require(shape in (None, needed), f"the variable {key!r} has another width")
