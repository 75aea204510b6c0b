"""What each effect's panel shows of the training rows."""

from collections.abc import Iterable
from dataclasses import dataclass

from batten.arrays import Array
from batten.data.columns import Factor
from batten.errors import BattenError
from batten.frame.frame import RAW
from batten.inference.diagnostics import spaced_rows, used_residuals
from batten.inference.effects import Effect
from batten.inference.fitted import Fitted

_MOST_DRAWN = 5_000


@dataclass(frozen=True)
class Shown:
    """The training rows on an effect's axes, and their partial residuals if wanted."""

    axes: list[Array]
    partial: Array | None


def shown_rows(
    fitted: Fitted, effects: Iterable[Effect], with_residuals: bool, scale: str
) -> dict[str, Shown]:
    """By each effect's label. A partial residual is the effect plus the working residual."""
    if with_residuals and scale == "response" and not fitted.family.inverse_link.is_identity:
        raise BattenError("Partial residuals are on the link scale. Use scale='link'.")
    picked = spaced_rows(fitted, _MOST_DRAWN)
    block = fitted.used.block.take(picked)
    errors = used_residuals(fitted, "working", picked) if with_residuals else None
    shown = {}
    for effect in effects:
        smooth = effect.parts[0].smooth
        rows: Array | slice = slice(None)
        is_multiplied = bool(smooth and smooth.by and smooth.level is None)
        if smooth and smooth.by and not is_multiplied:
            rows = block[smooth.by].codes == smooth.level
        partials = None
        if errors is not None and not effect.parts[0].predictor and not is_multiplied:
            average = fitted.predictor.average(0) if scale == "response" else 0
            partials = (average + errors + fitted.predictor.effect(effect.parts, block).fit)[rows]
        names = (axis.name for axis in (*effect.numeric, *effect.factors))
        columns = [block[name if name in block.columns else RAW + name][rows] for name in names]
        values = [c.labels() if isinstance(c, Factor) else c for c in columns]
        shown[effect.label] = Shown(values, partials)
    return shown
