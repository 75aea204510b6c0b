"""The fit and the model of `smooth_spline`."""

from dataclasses import dataclass
from functools import cached_property

from batten.arrays import Array
from batten.data.threads import computing
from batten.errors import BattenError
from batten.frame.frame import WEIGHT
from batten.inference.statistics import Statistics
from batten.limits import whole_number
from batten.methods.smooth_spline.smoother import SplineCurve
from batten.methods.smoothing.fit import SmootherFit
from batten.model.fit import Nested
from batten.model.model import Model
from batten.present.document import Section, number
from batten.tables import Data

_COST_OF_CHOOSING = 0.7  # degrees of freedom, at which the tests hold their level in simulation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SplineFit(SmootherFit):
    smoother: SplineCurve
    criterion: str
    score: float
    chosen: bool = False  # whether the criterion set the smoothness

    @cached_property
    def statistics(self) -> Statistics:
        rows = self.squares.rows
        lam = self.smoother.lam * rows / self.squares.weight
        return self._statistics(rows - self.smoother.edf, {"score": self.score, "lam": lam})

    def leverages(self) -> Array:
        block = self.fitted().used.block
        return block[WEIGHT] * self.smoother.variance([[block[self.keys[0]]]], [1.0])

    def nested(self) -> Nested:
        used = self.smoother.reference_edf + _COST_OF_CHOOSING * self.chosen
        return Nested(
            df_residual=self.squares.rows - used,
            deviance=self.squares.residual,
            scale=self.statistics["scale"],
            chose_smoothness=self.chosen,
        )

    def sections(self) -> list[Section]:
        return self._sections(
            f"spar = {number(self.smoother.spar)}   lambda = {number(self.statistics['lam'])}   "
            f"{len(self.smoother.cells.knots)} knots",
            f"{self.criterion} = {number(self.score, 7)}",
        )


class SplineModel(Model):
    """A cubic smoothing spline."""

    _fit: SplineFit

    @property
    def spar(self) -> float:
        """R's scale-free smoothing parameter."""
        return self._fit.smoother.spar

    @property
    def knots(self) -> Array:
        """The knots, with both ends."""
        return self._fit.smoother.cells.knots.copy()

    @computing()
    def predict_derivative(self, new: Data = None, order: int = 1) -> Array:
        """The first or second derivative of the curve at `new`, or at the training rows."""
        if whole_number("order", order, 1) > 2:
            raise BattenError("order must be 1 or 2.")
        rows = self._fit.fitted().prepared(new)
        return rows.placed(self._fit.smoother.derivative(rows.block[self._fit.keys[0]], order))
