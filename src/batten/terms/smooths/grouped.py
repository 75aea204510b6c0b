"""Random effects and factor smooths: the same few columns and penalties for every level."""

import math

import numpy as np

from batten.bases.penalised import BasisKind
from batten.errors import BattenError, one_of
from batten.formula.syntax import Call, Literal, Node
from batten.frame.learning import Arguments
from batten.terms.parametric import require_two_levels
from batten.terms.penalty import Penalty
from batten.terms.smooths.margins import BuiltMargin, read_margin, require_one_penalty, row_sums
from batten.terms.smooths.spec import Columns, Construction, SmoothCall, SmoothData, SmoothSpec
from batten.terms.term import Expansion, Indicator, Values


class RandomEffect(Construction):
    """An intercept for each level, or a slope in the product of any numeric variables."""

    kind = "re"

    def read(self, call: SmoothCall) -> SmoothSpec:
        factors, numeric = _factors_and_numbers(call)
        if not factors:
            raise _no_group(self.kind, "a grouping factor", "factor(id)")
        group = _group(call, factors, self.kind)
        call.refuse('bs = "re"', "k", "m", "xt", "period")
        slopes = tuple(call.builder.add_node(node, "number") for node in numeric)
        return SmoothSpec(construction=self, group=group, multipliers=slopes)

    def columns(
        self, spec: SmoothSpec, margins: list[BuiltMargin], data: SmoothData, centred: bool
    ) -> Columns:
        variables = data.training.frame.variables
        slopes = tuple(Values((key,), variables[key].width) for key in spec.multipliers)
        ridge = Penalty(np.ones(math.prod(slope.size for slope in slopes)))
        return for_each_level(Columns(slopes, [ridge]), spec, data)


class FactorSmooth(Construction):
    """A curve for each level, all of one smoothness."""

    kind = "fs"

    def read(self, call: SmoothCall) -> SmoothSpec:
        factors, numeric = _factors_and_numbers(call)
        if not (factors and numeric):
            raise _no_group(self.kind, "a grouping factor and a number", "x, factor(id)")
        group = _group(call, factors, self.kind)
        margin = read_margin(call.builder, call.given, numeric, _inner_basis(call))
        return SmoothSpec(construction=self, margins=(margin,), group=group)

    def columns(
        self, spec: SmoothSpec, margins: list[BuiltMargin], data: SmoothData, centred: bool
    ) -> Columns:
        require_one_penalty(margins[0], "a factor smooth")
        return for_each_level(_fully_penalised(margins[0]), spec, data)


def _factors_and_numbers(call: SmoothCall) -> tuple[list[Node], list[Node]]:
    factors = [node for node in call.variables if call.builder.is_factor(node)]
    return factors, [node for node in call.variables if node not in factors]


def _no_group(basis: str, needs: str, example: str) -> BattenError:
    return BattenError(
        f'bs = "{basis}" needs {needs}. If the groups are coded as numbers, write '
        f's({example}, bs = "{basis}").'
    )


def _group(call: SmoothCall, factors: list[Node], basis: str) -> str:
    """The key of the grouping factor: the interaction of these."""
    if call.given.flag("fx"):
        raise BattenError(f'bs = "{basis}" is always penalised, so fx does not apply to it.')
    joint = Call("interaction", (*factors, Literal(":")), (*[None] * len(factors), "sep"))
    return call.builder.add_node(factors[0] if len(factors) == 1 else joint, "random")


def _inner_basis(call: SmoothCall) -> BasisKind | None:
    """From xt = "cr", or xt = list(bs = "cr")."""
    node = call.given.named.get("xt")
    if isinstance(node, Call) and node.function == "list":
        names = Arguments(call.given.learner, node, ["bs"]).texts("bs")
    else:
        names = call.given.texts("xt")
    return call.bases[one_of("basis", ", ".join(names), call.bases)] if names else None


def for_each_level(one: Columns, spec: SmoothSpec, data: SmoothData) -> Columns:
    assert spec.group
    group = data.training.frame.variables[spec.group]
    levels = group.domain.levels or ()
    require_two_levels(group.label, levels)
    every = np.ones(len(levels))
    return Columns(
        (Indicator((spec.group,), len(levels)), *one.margins),
        [penalty.for_levels(every) for penalty in one.penalties],
    )


def _fully_penalised(margin: BuiltMargin) -> Columns:
    """A ridge on the wiggly part, and one on each free polynomial, orthogonal over the data."""
    penalised = margin.penalised
    request = margin.request
    values, vectors = penalised.spectrum()
    rank = len(values) - penalised.null_size
    null_space = vectors[:, rank:]
    root_share = np.sqrt(request.repeats / request.repeats.sum())[:, None]
    columns = root_share * penalised.basis(*request.points.T)
    free = np.linalg.qr(columns @ null_space)[0]
    if penalised.null_size:  # the constant comes last
        free = free @ np.linalg.qr(free.T @ root_share, mode="complete")[0][:, ::-1]
    to_free = null_space @ np.linalg.lstsq(columns @ null_space, free, rcond=None)[0]
    wiggly = vectors[:, :rank] / np.sqrt(values[:rank])
    wiggly -= to_free @ (free.T @ columns @ wiggly)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(columns @ wiggly, mode="r"))
    wiggly = wiggly @ axes.T / np.sqrt(np.square(sizes).sum() / max(rank, 1) or 1.0)
    rotated = penalised.times(np.hstack([wiggly, to_free]))
    ridges = np.vstack([np.arange(len(values)) < rank, np.eye(len(values))[rank:]])
    scale = row_sums(rotated, request.points).max() ** 2
    expansion = Expansion(margin.spec.keys, rotated.basis)
    return Columns((expansion,), [Penalty(scale * ridge) for ridge in ridges])
