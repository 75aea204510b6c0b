"""The fit of `loess`. Its model has no members of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.inference.distributions import changes, chi_squared_p
from batten.inference.statistics import Statistics
from batten.methods.loess.surface import LoessSurface
from batten.methods.smoothing.fit import SmootherFit
from batten.model.fit import Fit, Nested
from batten.present.document import Section, degrees
from batten.tables import Columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoessFit(SmootherFit):
    """With H the hat matrix and M = (I - H)(I - H)', delta_1 = tr(M) and delta_2 = tr(M^2)."""

    smoother: LoessSurface
    order: Array
    robust: bool

    @cached_property
    def statistics(self) -> Statistics:
        return self._statistics(self.smoother.traces.first, {})

    @property
    def test_df(self) -> float:
        """delta_1^2 / delta_2."""
        return float(np.float64(self.smoother.traces.first) ** 2 / self.smoother.second_trace)

    def leverages(self) -> Array:
        hat = np.empty(len(self.order))
        hat[self.order] = self.smoother.leverages
        return hat

    def nested(self) -> Nested:
        return Nested(
            df_residual=self.smoother.traces.first,
            deviance=self.squares.for_scale,
            scale=self.statistics["scale"],
        )

    def compare(self, fits: Sequence[Fit]) -> Columns:
        """Among loess fits, the F test of Cleveland and Devlin (1988) as R takes it.

        Its numerator has (change in delta_1)^2 / (change in delta_2) degrees of freedom.
        """
        local = [fit for fit in fits if isinstance(fit, LoessFit)]
        if len(local) < len(fits):
            return super().compare(fits)
        delta_1 = np.array([fit.smoother.traces.first for fit in local])
        delta_2 = np.array([fit.smoother.second_trace for fit in local])
        squares = np.array([fit.squares.for_scale for fit in local])
        table = changes(delta_1, squares, (squares / delta_1)[delta_1.argmin()], delta_1.min())
        rank = table["df"] ** 2 / abs(np.diff(delta_2, prepend=np.nan))
        return table | {"p_value": chi_squared_p(table["statistic"] * rank, rank, self.test_df)}

    def sections(self) -> list[Section]:
        cloud = self.smoother.cloud
        return self._sections(
            f"span = {cloud.span:g}   degree = {degrees(cloud.degree)}   "
            f"family = {'symmetric' if self.robust else 'gaussian'}   "
            f"surface = {'interpolate' if self.smoother.tree else 'direct'}"
        )
