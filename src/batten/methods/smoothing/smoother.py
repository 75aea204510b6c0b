"""What loess and the smoothing spline have in common, and all that backfitting asks of them."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from batten.arrays import Array
from batten.errors import Note

Points: TypeAlias = Sequence[Sequence[Array]]  # sets of points, each as a column for each variable


class Curve(Protocol):
    """A fitted smoother S y. Variances are at unit scale, of sum_k weights[k] f(points[k])."""

    @property
    def edf(self) -> float:
        """trace(S)."""

    def __call__(self, *columns: Array) -> Array: ...

    def variance(self, points: Points, weights: Sequence[float]) -> Array: ...

    def covariance(self, points: Points, weights: Sequence[float]) -> Array: ...


class Smoother(Protocol):
    """Smooths any response against fixed variables. Set the weights, then call `smooth`."""

    def reweight(self, weights: Array) -> None: ...

    def smooth(self, y: Array) -> tuple[Curve, Array]:
        """The curve, and its values at the rows."""

    @property
    def notes(self) -> list[Note]:
        """What the user should know of its fits so far."""
