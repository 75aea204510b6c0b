"""The losses that boosting descends."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.families import Family
from batten.families.quantile import Quantile
from batten.fitting.compiling import compile_terms
from batten.fitting.penalised import fit_penalised
from batten.frame.frame import OFFSET, RESPONSE, WEIGHT, offset_of
from batten.inference.new_data import Prepared
from batten.methods.robust.fit import weighted_quantile
from batten.terms.term import plain_term

HUBER = "huber"  # a loss that is no family's: predictions and tables are the Gaussian's


@dataclass(frozen=True)
class Loss:
    """A family's deviance."""

    family: Family
    y: Array
    weight: Array
    descends = True  # whether a short enough step must lower it

    @property
    def is_squared(self) -> bool:
        return self.family.is_linear and self.descends

    def start(self, rows: Rows) -> float:
        """The best constant; for a binomial response, as in mboost, halfway from it to a half."""
        if self.family.takes_trials and OFFSET not in rows.block.columns:
            shrunk = (self.weight * self.y + 0.5) / (self.weight + 1)
            return float(self.family.inverse_link.forward(np.average(shrunk, weights=self.weight)))
        if self.family.is_linear:
            return float(np.average(self._less_offset(rows), weights=self.weight))
        constant = compile_terms([plain_term(())], self.family, rows)
        return float(fit_penalised(constant, self.family)[0].beta[0])

    def _less_offset(self, rows: Rows) -> Array:
        return self.y - np.ravel(offset_of(rows.block))

    def at(self, eta: Array) -> tuple[float, Array]:
        """The risk, and the weighted negative gradient."""
        mu = self.family.mean(eta[None])
        risk = float(self.family.deviance(self.y, mu, self.weight).sum())
        return risk, self.family.working(self.y, eta[None], mu, self.weight)[0][0]


@dataclass(frozen=True)
class CheckLoss(Loss):
    """The gradient is only a sign, so it is scaled by the risk: steps then have the units of y."""

    tau: float = 0.5
    descends = False

    def start(self, rows: Rows) -> float:
        return weighted_quantile(self._less_offset(rows), self.weight, self.tau)

    def at(self, eta: Array) -> tuple[float, Array]:
        errors = self.y - eta
        slopes = self.weight * (self.tau - (errors < 0))
        risk = float(slopes @ errors)
        return 2 * risk, slopes * (risk / (self.weight.sum() * self.tau * (1 - self.tau)))


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Huber's loss, with its corner at the current median absolute residual (Friedman 2001)."""

    descends = False

    def start(self, rows: Rows) -> float:
        return weighted_quantile(self._less_offset(rows), self.weight, 0.5)

    def at(self, eta: Array) -> tuple[float, Array]:
        errors = self.y - eta
        corner = np.median(abs(errors)) or abs(errors).mean()
        clipped = np.clip(errors, -corner, corner)
        return float((self.weight * clipped) @ (2 * errors - clipped)), self.weight * clipped


def loss_of(family: Family, name: str, used: Prepared) -> Loss:
    y = used.block[RESPONSE]
    weight = used.block[WEIGHT]
    if isinstance(family, Quantile):
        return CheckLoss(family=family, y=y, weight=weight, tau=family.taus[0])
    return (HuberLoss if name == HUBER else Loss)(family=family, y=y, weight=weight)
