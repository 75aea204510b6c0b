"""Measures of how well predictions match held-out responses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, one_of
from batten.families import Family

_LEAST_PROBABILITY = 1e-15  # so that one confident mistake has a finite log loss


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Responses, their prior weights, and the linear predictors for them, (K, n)."""

    family: Family
    y: Array
    weight: Array
    eta: Array

    @property
    def errors(self) -> Array:
        return self.family.errors(self.y, self.family.mean(self.eta))

    def classes(self) -> tuple[Array, Array]:
        """Each class's observed share and predicted probability, both (classes, n)."""
        predicted = self.family.predicted(self.eta)
        if predicted.ndim == 2 and self.family.takes_levels:
            return self.y == np.arange(len(predicted))[:, None], predicted
        if predicted.ndim == 2 or self.y.min() < 0 or self.y.max() > 1:
            raise BattenError(
                "this metric is for classification, with a response of levels or of 0 and 1."
            )
        return np.array([1 - self.y, self.y]), np.array([1 - predicted, predicted])


@dataclass(frozen=True)
class Metric:
    """The weighted mean of `by_row`, to the `power`; or else `whole` of the outcome."""

    name: str
    by_row: Callable[[Outcome], Array] | None = None
    whole: Callable[[Outcome], float] | None = None
    power: float = 1.0
    higher_is_better: bool = False
    of_squares: bool = False  # for least squares, it depends on the mean squared error alone

    def __call__(self, outcome: Outcome) -> float:
        if self.by_row is None:
            assert self.whole
            return float(self.whole(outcome))
        mean = (outcome.weight * self.by_row(outcome)).sum() / outcome.weight.sum()
        return float(mean) ** self.power

    def standard_error(self, outcome: Outcome) -> float:
        """Of the metric over independent rows, where it is a mean m. By the delta method:

        se(m^power) = power m^(power - 1) se(m)
        """
        if self.by_row is None:
            return np.nan
        values = self.by_row(outcome)
        shares = outcome.weight / outcome.weight.sum()
        mean = shares @ values
        n = len(values)
        se = np.linalg.norm(shares * (values - mean)) * np.sqrt(n / (n - 1))
        return float(se * self.power * mean ** (self.power - 1))


def _r_squared(outcome: Outcome) -> float:
    centred = outcome.y - np.average(outcome.y, weights=outcome.weight)
    return 1 - (outcome.weight @ outcome.errors**2) / (outcome.weight @ centred**2)


def _log_loss(outcome: Outcome) -> Array:
    observed, predicted = outcome.classes()
    return -(observed * np.log(np.maximum(predicted, _LEAST_PROBABILITY))).sum(axis=0)


def _accuracy(outcome: Outcome) -> Array:
    observed, predicted = outcome.classes()
    return observed[predicted.argmax(axis=0), np.arange(len(outcome.y))]


def _auc(outcome: Outcome) -> float:
    """The chance that a case outranks a non-case; for many classes, the mean over each."""
    areas = []
    for observed, predicted in zip(*outcome.classes(), strict=True):
        rank = np.unique(predicted, return_inverse=True)[1]
        cases, others = (
            np.bincount(rank, outcome.weight * share) for share in (observed, 1.0 - observed)
        )
        areas.append(cases @ (others.cumsum() - others / 2) / (cases.sum() * others.sum()))
    return float(np.mean(areas))


def _deviance(outcome: Outcome) -> Array:
    """A family whose own parameter is estimated is judged by its likelihood instead."""
    family = outcome.family
    y = outcome.y
    weight = outcome.weight
    if family.free and family.scale_known:
        constant = family.log_constant(y, weight, 1.0) / weight.sum()
        return family.loss(y, family.mean(outcome.eta), weight) / weight - 2 * constant
    measure = family.deviance if family.shares_formula else family.loss
    return measure(y, family.mean(outcome.eta), weight) / weight


METRICS = {
    metric.name: metric
    for metric in (
        Metric("rmse", lambda outcome: outcome.errors**2, power=0.5, of_squares=True),
        Metric("mse", lambda outcome: outcome.errors**2, of_squares=True),
        Metric("mae", lambda outcome: abs(outcome.errors)),
        Metric("r_squared", whole=_r_squared, higher_is_better=True),
        Metric("deviance", _deviance, of_squares=True),
        Metric("log_loss", _log_loss),
        Metric("auc", whole=_auc, higher_is_better=True),
        Metric("accuracy", _accuracy, higher_is_better=True),
    )
}


MetricOption: TypeAlias = str | Metric | Callable[[Array, Array], float] | None


def resolve_metric(metric: MetricOption, maximise: bool = False) -> Metric:
    """A metric by name, or from a function of the responses and the predictions."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):

        def whole(outcome: Outcome) -> float:
            return metric(outcome.y, outcome.family.predicted(outcome.eta).T)

        return Metric(getattr(metric, "__name__", "metric"), whole=whole, higher_is_better=maximise)
    name = {"r2": "r_squared", "rsq": "r_squared", "logloss": "log_loss"}.get(str(metric), metric)
    return METRICS[one_of("metric", name, METRICS)]
