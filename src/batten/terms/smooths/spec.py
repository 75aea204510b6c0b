"""A smooth as the formula asks for it, and what each kind of smooth must supply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from batten.arrays import Array
from batten.bases.penalised import BasisKind
from batten.errors import BattenError
from batten.formula.syntax import Node
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder, Training
from batten.terms.penalty import Penalty
from batten.terms.smooths.margins import BuiltMargin, MarginSpec, SizedMargin, sized_margin
from batten.terms.term import Margin

SMOOTH_FUNCTIONS = ("s", "te", "ti")


@dataclass(frozen=True, kw_only=True)
class SmoothCall:
    """The arguments of `s`, `te` or `ti`. `bases` are those that a margin may name."""

    builder: FrameBuilder
    given: Arguments
    bases: Mapping[str, BasisKind]

    @property
    def variables(self) -> list[Node]:
        return self.given.rest

    def refuse(self, subject: str, *names: str) -> None:
        """Options that would have no effect."""
        for name in names:
            if name in self.given.named:
                raise BattenError(f"{name} does not apply to {subject}. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class SmoothSpec:
    """A smooth as written. `multipliers` are the numeric variables of a random slope."""

    construction: "Construction"
    margins: tuple[MarginSpec, ...] = ()
    group: str | None = None
    multipliers: tuple[str, ...] = ()
    label: str = ""
    by: str | None = None
    sp: tuple[float, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class SmoothData:
    """What smooths are built from. `column_means` averages a product of margins over the rows."""

    training: Training
    column_means: Callable[[Sequence[Margin]], Array]
    knots: Mapping[str, Array]
    select: bool


class Columns(NamedTuple):
    """A smooth before any `by` variable, with the parts of a `Term` of the same names."""

    margins: tuple[Margin, ...]
    penalties: list[Penalty]
    transform: Array | None = None


class Construction:
    """One kind of smooth: from its arguments, and then the data, to columns and penalties."""

    kind: str = "s"  # as `Smooth.kind`

    def read(self, call: SmoothCall) -> SmoothSpec:
        """Check the arguments, and ask the frame for the variables. No row is known yet."""
        raise NotImplementedError

    def margin(self, spec: MarginSpec, data: SmoothData) -> SizedMargin:
        return sized_margin(spec, data.training, data.knots)

    def columns(
        self, spec: SmoothSpec, margins: list[BuiltMargin], data: SmoothData, centred: bool
    ) -> Columns:
        """If `centred`, the intercept stands for the constant, so the smooth must not."""
        raise NotImplementedError
