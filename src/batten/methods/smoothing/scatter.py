"""The rows that one smoother is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array, are_unit
from batten.errors import BattenError, Note
from batten.families import resolve
from batten.fitting.convergence import Convergence
from batten.frame.frame import RESPONSE, WEIGHT, offset_of
from batten.frame.training import FrameBuilder, Training
from batten.methods.smoothing.fit import Squares
from batten.model.assembly import common_fields
from batten.tables import Data, Weights


@dataclass(frozen=True, kw_only=True)
class Scatter:
    """The training rows, with the response `y` less its offset and its `mean`."""

    verb: str
    training: Training
    keys: tuple[str, ...]
    y: Array
    weight: Array
    mean: float

    def sum_of_squares(self, errors: Array) -> float:
        return float(errors @ (errors if are_unit(self.weight) else self.weight * errors))

    def fit_fields(
        self,
        function: str,
        fitted: Array,
        notes: Sequence[Note],
        convergence: Convergence,
        errors: Array | None = None,
    ) -> dict[str, Any]:
        """The fields of a `SmootherFit`, labelled as a call of `function`.

        `errors` set the scale, if not the residuals.
        """
        residual = self.sum_of_squares(self.y - fitted)
        squares = Squares(
            rows=len(self.y),
            weight=float(self.weight.sum()),
            mean=self.mean,
            total=self.sum_of_squares(self.y),
            residual=residual,
            for_scale=residual if errors is None else self.sum_of_squares(errors),
        )
        names = ",".join(self.training.frame.variables[key].label for key in self.keys)
        eta = fitted[None] + (self.mean + offset_of(self.training.rows.block))
        common = common_fields(self.verb, self.training, eta, notes, convergence)
        return common | {"label": f"{function}({names})", "keys": self.keys, "squares": squares}


def read_scatter(
    verb: str, formula: str | Data, data: Data, weights: Weights, missing: str, most: int
) -> Scatter:
    """From a formula and data, or from two arrays, with at `most` so many predictors."""
    if not isinstance(formula, str) and np.ndim(formula) in (1, 2) and np.ndim(data) == 1:
        columns = [formula] if np.ndim(formula) == 1 else list(np.asarray(formula).T)
        names = ["x"] if len(columns) == 1 else [f"x{j + 1}" for j in range(len(columns))]
        formula = f"y ~ {' + '.join(names)}"
        data = dict(zip(names, columns, strict=True), y=data)
    builder = FrameBuilder([formula], data, weights)
    nodes = builder.variable_nodes()
    if not 1 <= len(nodes) <= most:
        wanted = "one predictor" if most == 1 else f"one to {most} predictors"
        raise BattenError(f"{verb}() takes {wanted}, not {len(nodes)}. For more, use gam().")
    keys = tuple(builder.add_node(node, "number") for node in nodes)
    training = builder.finish(resolve("gaussian"), missing)
    for key in keys:
        training.varying(key)
    block = training.rows.block
    y = block[RESPONSE] - np.ravel(offset_of(block))
    weight = block[WEIGHT]
    start = float(y[0])  # taken off first, so that a constant leaves exact zeros
    y -= start
    mean = float(y.mean() if are_unit(weight) else weight @ y / weight.sum())
    y -= mean
    return Scatter(verb=verb, training=training, keys=keys, y=y, weight=weight, mean=start + mean)
