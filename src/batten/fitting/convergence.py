"""How a fit's iterations ended."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Convergence:
    """Whether a fit converged, why it stopped, and after how many steps.

    `gradient` is the largest slope left in the criterion, for a method that has one.
    """

    converged: bool
    reason: str
    iterations: int = 0
    gradient: float = math.nan

    def failed(self, reason: str) -> "Convergence":
        return replace(self, converged=False, reason=reason)


DIRECT = Convergence(True, "the method takes a bounded number of steps")
