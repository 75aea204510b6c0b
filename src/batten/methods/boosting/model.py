"""The fit and the model of `gamboost`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.data.threads import computing
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.posterior import Posterior
from batten.inference.linear import LinearPredictor
from batten.inference.statistics import Statistics, glance_row
from batten.limits import whole_number
from batten.methods.boosting.losses import HUBER, loss_of
from batten.methods.boosting.solver import Learner, Path, Run
from batten.model.fit import Refit
from batten.model.linear import LinearFit, LinearModel
from batten.present.document import Section, number, text_table
from batten.tables import Columns, Panels, Plot, UserTable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoostedFit(LinearFit):
    plan: Plan
    means: Array
    learners: tuple[Learner, ...]
    written: tuple[str, ...]  # each learner's term, as the formula has it
    path: Path
    start: float  # the constant that the path began from
    loss: str
    nu: float
    mstop: int
    rows: int
    null_risk: float

    @cached_property
    def linear(self) -> LinearPredictor:
        beta = self._coefficients(self.path, self.mstop)
        return LinearPredictor(Posterior(plan=self.plan, beta=beta, means=self.means))

    def _coefficients(self, path: Path, mstop: int) -> Array:
        """With each spline's mean moved to the intercept; B-splines sum to one."""
        beta = path.coefficients(self.plan.size, mstop)
        beta[0] += self.start
        for _, _, where in self.plan.smooths:
            mean = self.means[where] @ beta[where]
            beta[where] -= mean
            beta[0] += mean
        return beta

    @property
    def statistics(self) -> Statistics:
        risks = self.path.risks
        return glance_row(
            nobs=self.rows,
            deviance=risks[min(self.mstop, len(risks) - 1)],
            null_deviance=self.null_risk,
            is_least_squares=self.family.is_normal and self.loss != HUBER,
            further={"mstop": self.mstop},
            convergence=self.convergence,
        )

    def at(self, mstop: int) -> Self:
        earlier = replace(self, mstop=mstop, convergence=self.path.convergence(mstop))
        if self.sample is None:
            return earlier
        eta = ModelMatrix(self.plan, self.sample.rows).eta(earlier.linear.posterior.beta)
        return replace(earlier, sample=replace(self.sample, eta=eta))

    def risk(self) -> Columns:
        chosen = self.path.chosen[: self.mstop]
        labels = np.array([None, *(self.learners[j].label for j in chosen)], dtype=object)
        return {
            "step": np.arange(len(labels)),
            "term": labels,
            "risk": self.path.risks[: len(labels)].copy(),
        }

    def importance(self) -> Columns:
        chosen = self.path.chosen[: self.mstop]
        count = len(self.learners)
        by_step = -np.diff(self.path.risks[: len(chosen) + 1])
        falls = np.bincount(chosen, by_step, count).astype(float)
        order = np.argsort(-falls, kind="stable")
        return {
            "term": np.array([learner.label for learner in self.learners], dtype=object)[order],
            "steps": np.bincount(chosen, minlength=count)[order],
            "reduction": falls[order],
            "share": falls[order] / (falls.sum() or 1.0),
        }

    def smooths(self) -> Columns:
        raise self.lacks("smooths()", "Use importance, or effects().")

    def sections(self) -> list[Section]:
        headings = {"term": "", "steps": "Steps", "share": "Share of the fall in risk"}
        risk = f"Risk: {number(self.statistics['deviance'], 5)}, from {number(self.null_risk, 5)}"
        return [
            Section(lines=[f"Loss: {self.loss}", f"Steps: {self.mstop} of size {self.nu:g}"]),
            Section("Learners", text_table(self.importance(), headings)),
            *self.coefficient_sections("Linear coefficients"),
            Section(lines=[f"{risk}   n = {self.rows}"]),
        ]

    def refitter(self) -> Refit:
        """An earlier `mstop`, or the path with only some `terms`."""

        @cache
        def run() -> Run:
            loss = loss_of(self.family, self.loss, used := self.fitted().used)
            return Run(self.plan, self.learners, used, loss, self.start)

        def refit(
            mstop: int = self.mstop, terms: Collection[str] | None = None
        ) -> tuple[Array, Family]:
            path = self.path
            if terms is not None:
                path = run().path(mstop, self.nu, np.array([t in terms for t in self.written]))
            return self._coefficients(path, whole_number("mstop", mstop)), self.family

        return refit


class BoostedModel(LinearModel):
    """A boosting path, stopped after `mstop` steps."""

    _fit: BoostedFit

    @property
    def mstop(self) -> int:
        """The number of steps."""
        return self._fit.mstop

    @property
    def start(self) -> float:
        """The constant that the path began from."""
        return self._fit.start

    @computing()
    def at(self, mstop: int) -> "BoostedModel":
        """The model at an earlier step."""
        if whole_number("mstop", mstop) > self.mstop:
            raise BattenError(f"The path has {self.mstop} steps. Fit again with mstop={mstop}.")
        return BoostedModel(self._fit.at(int(mstop)))

    @property
    def risk(self) -> UserTable:
        """A row for each `step` from 0: the `term` that it moved, and the training `risk` after."""
        return self._table(self._fit.risk())

    @property
    def selected(self) -> list[str]:
        """The terms that any step moved, in the order of their first."""
        return list(dict.fromkeys(self._fit.risk()["term"][1:]))

    @property
    def importance(self) -> UserTable:
        """A row for each `term`: its `steps`, their `reduction` in risk, and its `share`."""
        return self._table(self._fit.importance())

    def plot_risk(self, ax: Panels = None) -> Plot:
        """Draw `risk` and `importance`."""
        from batten.present.path_plots import plot_boosting

        return plot_boosting(self._fit.risk(), self._fit.importance(), ax)
