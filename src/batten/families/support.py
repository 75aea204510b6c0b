"""The values that a response can take."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array


@dataclass(frozen=True)
class Support:
    """The numbers between `low` and `high`, and if it is `closed` those two as well.

    `advice` ends the message for a response outside it.
    """

    low: float = -np.inf
    high: float = np.inf
    _: KW_ONLY
    closed: bool = False
    whole_numbers: bool = False
    advice: str = ""

    @cached_property
    def ends(self) -> tuple[float, ...]:
        """The ends that a response may equal."""
        return tuple(end for end in (self.low, self.high) if self.closed and np.isfinite(end))

    def is_below(self, y: Array) -> Array:
        return y < self.low if self.closed else y <= self.low

    def excludes(self, y: Array) -> Array:
        """Which values are outside. A missing one is not."""
        outside = self.is_below(y) | (y > self.high if self.closed else y >= self.high)
        return outside | (y % 1 > 0) if self.whole_numbers else outside

    @property
    def rule(self) -> str:
        """The end of a sentence that starts with the response."""
        if np.isfinite(self.high):
            text = f"must be {'' if self.closed else 'strictly '}between {self.low:g} and "
            text += f"{self.high:g}"
        elif self.closed:
            text = f"cannot be below {self.low:g}" if self.low else "cannot be negative"
        else:
            text = f"must be above {self.low:g}" if self.low else "must be above zero"
        text += " and must be a whole number" if self.whole_numbers else ""
        return f"{text} ({self.advice})" if self.advice else text


REAL = Support()
POSITIVE = Support(0.0, advice="for data with zeros, see 'tweedie'")
NOT_NEGATIVE = Support(0.0, closed=True)
COUNTS = Support(0.0, closed=True, whole_numbers=True)
