"""R's ways of reporting a fit's scale, log-likelihood and errors. No estimate depends on them."""

from typing import ClassVar

from batten.arrays import Array
from batten.families.likelihood import Likelihood


class Reported(Likelihood):
    """A likelihood, with the conventions that make its AIC and its errors those of R."""

    has_likelihood: ClassVar[bool] = True  # a quasi-likelihood or a loss has no AIC
    reports_observed: ClassVar[bool] = False  # the covariance is from the observed information

    def reported_constant(
        self, y: Array, weight: Array, trials: Array | None, scale: float
    ) -> float:
        """`log_constant` as `glm` counts it, where a weight may stand for repeated rows."""
        return self.log_constant(y, weight, scale)

    def likeliest_scale(self, deviance: float, count: int, total_weight: float) -> float:
        """The scale at which `glm` reports the log-likelihood."""
        return 1.0 if self.scale_known else deviance / total_weight
