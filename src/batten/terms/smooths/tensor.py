"""Tensor products, `te` and `ti` (Wood 2006).

Each margin has a penalty. In the margins' eigenbases, all of them are diagonal together.
"""

import functools
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import Penalised, Request
from batten.errors import BattenError, one_of
from batten.formula.functions import numbers
from batten.formula.syntax import Call
from batten.frame.learning import Arguments
from batten.limits import whole_number
from batten.terms.penalty import Penalty
from batten.terms.smooths.margins import (
    BuiltMargin,
    MarginSpec,
    centre,
    complement,
    penalty_scale,
    require_one_penalty,
    row_sums,
    stated_k,
)
from batten.terms.smooths.spec import Columns, Construction, SmoothCall, SmoothData, SmoothSpec
from batten.terms.term import Expansion

Value = TypeVar("Value")

_USUAL_K = 5  # for each variable, as in mgcv
_WORST_CONDITION = 2e10  # of a margin's values at even points, if they are to be its coefficients


@dataclass(frozen=True)
class Tensor(Construction):
    """A `ti` centres each margin, and a `te` the product. `by_values` is mgcv's `np`."""

    kind: str
    by_values: bool = True

    def read(self, call: SmoothCall) -> SmoothSpec:
        margins = _read_margins(call, centred=self.kind == "ti")
        construction = replace(self, by_values=call.given.flag("np", True))
        return SmoothSpec(construction=construction, margins=margins)

    def columns(
        self, spec: SmoothSpec, margins: list[BuiltMargin], data: SmoothData, centred: bool
    ) -> Columns:
        factors = []
        for margin in margins:
            require_one_penalty(margin, "a tensor product")
            factor = centre(margin, data.column_means) if margin.spec.centred else margin.penalised
            factors.append(_by_values(factor, margin.request) if self.by_values else factor)
        variables = [x for margin in margins for x in margin.request.variables]
        cuts = np.cumsum([len(margin.spec.keys) for margin in margins])[:-1]
        points = np.split(Request(data.training.rows, variables, 0).points, cuts, axis=1)
        largest = np.prod(list(map(row_sums, factors, points)), axis=0).max()

        expansions = []
        rows = []
        sizes = [factor.basis.size for factor in factors]
        for position, margin, factor in zip(np.indices(sizes), margins, factors, strict=True):
            values, vectors = _constant_apart(factor, margin.request.points)
            scale = 0.0 if margin.spec.fixed else penalty_scale(factor.root, largest)
            expansions.append(Expansion(margin.spec.keys, factor.basis.times(vectors)))
            rows.append(scale * values[position.ravel()])
        diagonals = np.array(rows)
        transform = None
        if centred and self.kind == "te":
            absorbing = _holding_the_constant(diagonals, sizes, margins)
            transform, diagonals = _centred(diagonals, data.column_means(expansions), absorbing)
        return Columns(tuple(expansions), [Penalty(diagonal) for diagonal in diagonals], transform)


def _read_margins(call: SmoothCall, centred: bool) -> tuple[MarginSpec, ...]:
    given = call.given
    keys = [call.builder.add_node(node, "number") for node in call.variables]
    dimensions = given.vector("d")
    widths = (
        [1] * len(keys) if dimensions is None else [whole_number("d", d, 1) for d in dimensions]
    )
    if sum(widths) != len(keys):
        raise BattenError(f"d must add up to the number of variables, {len(keys)}.")

    def each(name: str, values: list[Value]) -> list[Value]:
        if len(values) not in (1, len(widths)):
            raise BattenError(f"{name} needs one value, or one for each of {len(widths)} margins.")
        return values * (len(widths) // len(values))

    def option(name: str, default: float = np.nan) -> list[float]:
        values = given.vector(name)
        return each(name, [default] if values is None else values.tolist())

    listed = given.named.get("m")
    if isinstance(listed, Call) and listed.function == "list":
        parts = Arguments(given.learner, listed, ["..."]).rest
        orders = each("m", [tuple(numbers(given.constant(part)).tolist()) for part in parts])
    else:
        orders = [(m,) for m in option("m")]
    names = list(given.texts("bs") or ["cr"])
    bases = [call.bases[one_of("basis", name, call.bases)] for name in each("bs", names)]
    ks = option("k")
    fixed = option("fx", 0)
    periods = option("period")
    centring = option("mc", centred)
    cyclic = [basis.cyclic for basis in bases]
    if len(set(periods)) == 1 and any(cyclic):  # one period is that of the cyclic margins
        periods = np.where(cyclic, periods, np.nan).tolist()
    margins = []
    for j, (width, basis) in enumerate(zip(widths, bases, strict=True)):
        if not basis.takes(width) and names != ["cr"]:
            takes = 'one variable. For several, use "tp"'
            if basis.variables != 1:
                takes = f"{basis.variables} variables. Say so in d="
            raise BattenError(f'bs = "{basis.name}" takes {takes}.')
        margin = MarginSpec(
            keys=tuple(keys[sum(widths[:j]) :][:width]),
            basis=basis if basis.takes(width) else call.bases["tp"],
            k=stated_k(ks[j]),
            m=orders[j],
            fixed=bool(fixed[j]),
            centred=bool(centring[j]),
            start=_USUAL_K**width,
            period=None if np.isnan(periods[j]) else periods[j],
        )
        margins.append(margin)
    return tuple(margins)


def _by_values(penalised: Penalised, request: Request) -> Penalised:
    """With the function's values at evenly spaced points as coefficients."""
    if penalised.by_value or len(request.variables) > 1:
        return penalised
    values = penalised.basis(np.linspace(*request.x.range, penalised.basis.size))
    if np.linalg.cond(values) < _WORST_CONDITION:
        return penalised.times(np.linalg.inv(values))
    return penalised


def _constant_apart(penalised: Penalised, points: Array) -> tuple[Array, Array]:
    """The spectrum, with the first free vector the constant: products then are 1, x, z and xz."""
    values, vectors = penalised.spectrum()
    if penalised.null_size > 1:
        free = vectors[:, -penalised.null_size :]
        columns = penalised.basis(*points[:: max(1, len(points) // 100)].T) @ free
        constant = np.linalg.lstsq(columns, np.ones((len(columns), 1)), rcond=None)[0]
        free[:] = free @ np.linalg.qr(constant, mode="complete")[0]
    return values, vectors


def _holding_the_constant(diagonals: Array, sizes: list[int], margins: list[BuiltMargin]) -> Array:
    """The unpenalised columns or, if there are none, the smoothest."""
    free = ~diagonals.any(axis=0)
    smoothest = [
        np.arange(size) >= size - max(margin.penalised.null_size, margin.shrunk_size, 1)
        for size, margin in zip(sizes, margins, strict=True)
    ]
    return np.asarray(free if free.any() else functools.reduce(np.kron, smoothest))


def _centred(diagonals: Array, means: Array, free: Array) -> tuple[Array, Array]:
    """Centre each other column with the `free` ones. Gives that transform, and the penalties."""
    identity = np.eye(len(means))
    absorbing = np.where(free, means, 0.0) / (means[free] @ means[free])
    penalised = identity[:, ~free] - np.outer(absorbing, means[~free])
    remaining = identity[:, free] @ complement(means[free])
    transform = np.hstack([penalised, remaining])
    return transform, np.hstack([diagonals[:, ~free], diagonals @ remaining**2])
