"""`gamboost`: additive models by componentwise boosting, as R's mboost."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from batten.arrays import Array
from batten.bases.pspline import even_knots
from batten.bases.spline import Spline
from batten.data.frames import make_table
from batten.data.rows import Block, Rows
from batten.data.threads import computing
from batten.engine.matrices import Arrow
from batten.engine.model_matrix import HeldMatrix, ModelMatrix
from batten.engine.plan import Plan, unwhitened_plan
from batten.errors import BattenError, concerning
from batten.families import Family, quantile, resolve
from batten.families.quantile import Quantile
from batten.fitting.convergence import Convergence
from batten.fitting.penalised import column_centres, compile_terms, fit_penalised
from batten.fitting.posterior import Posterior
from batten.formula.syntax import Call, Node, is_call
from batten.formula.terms import special_call, term_label
from batten.frame.frame import OFFSET, RESPONSE, WEIGHT, offset_of
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder, Training
from batten.inference.linear import LinearPredictor
from batten.limits import number_between, whole_number, within_limit
from batten.methods.boosting.solver import (
    Booster,
    CheckLoss,
    HuberLoss,
    Learner,
    Loss,
    Path,
    weighted_quantile,
)
from batten.model import assembly
from batten.model.linear import LinearModel
from batten.present import summary
from batten.present.document import Section, number, text_table
from batten.terms.parametric import Ingredient, parametric_terms, request_ingredients
from batten.terms.term import Expansion, Smooth, Term, plain_term

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class BoostedModel(LinearModel):
    """A boosting path, stopped after `mstop` steps. `start` is the constant that it began from."""

    plan: Plan
    means: Array
    learners: tuple[Learner, ...]
    written: tuple[str, ...]  # each learner's term, as the formula has it
    path: Path
    start: float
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
            level = self.means[where] @ beta[where]
            beta[where] -= level
            beta[0] += level
        return beta

    @property
    def statistics(self) -> dict[str, Any]:
        risks = self.path.risks
        risk, null = risks[min(self.mstop, len(risks) - 1)], self.null_risk
        explained = float(1 - risk / null) if null else np.nan
        values = {
            "nobs": self.rows,
            "deviance": risk,
            "null_deviance": null,
            "deviance_explained": explained,
        }
        if self.loss == "gaussian":
            values["r_squared"] = explained
        return values | {"mstop": self.mstop, "converged": self.convergence.converged}

    @computing()
    def at(self, mstop: int) -> "BoostedModel":
        """The model at an earlier step."""
        if whole_number("mstop", mstop) > self.mstop:
            raise BattenError(f"The path has {self.mstop} steps. Fit again with mstop={mstop}.")
        earlier = replace(self, mstop=int(mstop), convergence=_after(int(mstop), self.path))
        if self.sample is None:
            return earlier
        eta = ModelMatrix(self.plan, self.sample.rows).eta(earlier.linear.posterior.beta)
        return replace(earlier, sample=replace(self.sample, eta=eta))

    def _risk(self) -> dict[str, Any]:
        chosen = self.path.chosen[: self.mstop]
        labels = np.array([None, *(self.learners[j].label for j in chosen)], dtype=object)
        return {
            "step": np.arange(len(labels)),
            "term": labels,
            "risk": self.path.risks[: len(labels)].copy(),
        }

    @property
    def risk(self) -> Any:
        """A row for each `step` from 0: the `term` that it moved, and the training `risk` after."""
        return make_table(self._risk(), self.kind)

    @property
    def selected(self) -> list[str]:
        """The terms that any step moved, in the order of their first."""
        return list(dict.fromkeys(self._risk()["term"][1:]))

    def _importance(self) -> dict[str, Any]:
        chosen, count = self.path.chosen[: self.mstop], len(self.learners)
        falls = np.bincount(chosen, -np.diff(self.path.risks[: len(chosen) + 1]), count).astype(
            float
        )
        order = np.argsort(-falls, kind="stable")
        return {
            "term": np.array([learner.label for learner in self.learners], dtype=object)[order],
            "steps": np.bincount(chosen, minlength=count)[order],
            "reduction": falls[order],
            "share": falls[order] / (falls.sum() or 1.0),
        }

    @property
    def importance(self) -> Any:
        """A row for each `term`: its `steps`, their `reduction` in risk, and its `share`."""
        return make_table(self._importance(), self.kind)

    def plot_risk(self, ax: Any = None) -> "Figure":
        """Draw `risk` and `importance`."""
        from batten.present.path_plots import plot_boosting

        return plot_boosting(self._risk(), self._importance(), ax)

    def _smooths(self) -> dict[str, Any]:
        raise self._lacks("smooths()", "Use importance, or effects().")

    def _sections(self) -> list[Section]:
        values, headings = (
            self.statistics,
            {"term": "", "steps": "Steps", "share": "Share of the fall in risk"},
        )
        risk = f"Risk: {number(values['deviance'], 5)}, from {number(values['null_deviance'], 5)}"
        return [
            Section(lines=[f"Loss: {self.loss}", f"Steps: {self.mstop} of size {self.nu:g}"]),
            Section("Learners", text_table(self._importance(), headings)),
            *summary.coefficient_section("Linear coefficients", self._tidy(), np.inf),
            Section(lines=[f"{risk}   n = {self.rows}"]),
        ]

    def _refitter(self) -> Callable[..., tuple[Array, Family]]:
        """An earlier `mstop`, or the path with only some `terms`."""
        run: Any = None

        def refit(
            mstop: int = self.mstop, terms: Collection[str] | None = None
        ) -> tuple[Array, Family]:
            nonlocal run
            if terms is None:
                return self._coefficients(self.path, whole_number("mstop", mstop)), self.family
            run = run or _Run(
                self.plan, self.learners, self._fitted.used, self.family, self.loss, self.start
            )
            allowed = np.array([term in terms for term in self.written])
            return self._coefficients(run.path(mstop, self.nu, allowed), mstop), self.family

        return refit


class _Run:
    """Boosting on one set of rows, for any choice among the learners."""

    def __init__(
        self,
        plan: Plan,
        learners: Sequence[Learner],
        used: Any,
        family: Family,
        loss: str,
        start: float,
    ) -> None:
        self.matrix = HeldMatrix(plan, used.block)
        y, weight = used.block[RESPONSE], used.block[WEIGHT]
        self.booster = Booster(learners, self.matrix.gram(weight))
        self.eta = np.full(len(y), start) + np.ravel(used.offset)
        self.loss = (HuberLoss if loss == "huber" else Loss)(family, y, weight)
        if isinstance(family, Quantile):
            self.loss = CheckLoss(family, y, weight, family.taus[0])
        self.squares: tuple[Array, float] | None = None
        if loss == "gaussian" and family.is_linear:
            risk, gradient = self.loss.at(self.eta)
            self.squares = self.matrix.transposed_times(gradient), risk

    def path(self, mstop: int, nu: float, allowed: Array | None = None) -> Path:
        if self.squares:
            return self.booster.squared(*self.squares, mstop, nu, allowed)
        booster = self.booster
        if allowed is not None:
            kept = [
                learner for learner, used in zip(booster.learners, allowed, strict=True) if used
            ]
            booster = Booster(kept, booster.gram)
        return booster.general(self.matrix, self.loss, self.eta, mstop, nu)


@dataclass(frozen=True)
class _Request:
    """A term's learner: of `ingredients`, a P-spline if `given` has its options, else linear."""

    label: str
    ingredients: tuple[Ingredient, ...]
    given: Arguments | None = None
    intercept: bool = True
    bare: bool = False


_BBS = ["x", "...", "knots", "degree", "differences", "df"]


def _request(builder: FrameBuilder, term: tuple[Node, ...]) -> _Request:
    call, label = special_call(term, ("bbs", "bols")), term_label(term)
    if call is None:
        (ingredients,) = request_ingredients(builder, [term])
        single = len(term) == 1 and ingredients[0].basis is None
        options = Arguments(builder.learner, Call("bbs", (), ()), _BBS) if single else None
        return _Request(":".join(i.label for i in ingredients), ingredients, options, bare=True)
    with concerning(call):
        given = Arguments(
            builder.learner, call, _BBS if is_call(call, "bbs") else ["x", "...", "intercept"]
        )
        if given.rest:
            raise BattenError("a learner takes one variable, and then named options.")
        if is_call(call, "bbs"):
            return _Request(
                label, (Ingredient(label, builder.add_node(given.node("x"), "number")),), given
            )
        (ingredients,) = request_ingredients(builder, [(given.node("x"),)])
        return _Request(label, ingredients, None, given.flag("intercept", True))


def _learner_term(request: _Request, training: Training) -> tuple[Term, Array | None, float]:
    """The term, and for a P-spline its penalty's root and its df."""
    key, given = request.ingredients[0].key, request.given
    if given and request.bare:
        x = training.numbers.get(key)
        given = given if x and not np.isin(training.rows.block[key], x.range).all() else None
    if given is None:
        term = parametric_terms([request.ingredients], True, training.frame)[1]
        return replace(term, label=request.label), None, np.inf
    x, cells = training.varying(key), whole_number("knots", given.number("knots", 20)) + 1
    degree = whole_number("degree", given.number("degree", 3), 1)
    order = whole_number("differences", given.number("differences", 2))
    within_limit("basis functions in a term", cells + degree)
    within_limit("degrees of a polynomial or spline", max(degree, order))
    df = number_between("df", given.number("df", 4), order, cells + degree + 1e-9)
    identity = np.eye(cells + degree)
    spline = Spline(even_knots(*x.range, cells, degree), degree, identity)
    smooth = Smooth(request.label, "s", "ps", (key,), 0, len(identity), (spline.knots,))
    term = replace(plain_term([Expansion((key,), spline)], request.label), smooths=(smooth,))
    return term, np.diff(identity, order, axis=0), df


def _start(rows: Rows, family: Family, loss: str) -> float:
    """The best constant; for a binomial response, as in mboost, halfway from it to a half."""
    block: Block = rows.block
    if family.takes_trials and OFFSET not in block.columns:
        y, weight = block[RESPONSE], block[WEIGHT]
        return float(
            family.inverse_link.forward(
                np.average((weight * y + 0.5) / (weight + 1), weights=weight)
            )
        )
    if isinstance(family, Quantile) or loss == "huber":
        tau = family.taus[0] if isinstance(family, Quantile) else 0.5
        return weighted_quantile(block[RESPONSE] - np.ravel(offset_of(block)), block[WEIGHT], tau)
    if family.is_linear:
        return float(
            np.average(block[RESPONSE] - np.ravel(offset_of(block)), weights=block[WEIGHT])
        )
    return float(fit_penalised(compile_terms([plain_term(())], family, rows), family)[0].beta[0])


def _family(family: str | Family) -> tuple[Family, str]:
    named = {"absolute": quantile(0.5), "laplace": quantile(0.5), "huber": "gaussian"}
    chosen = resolve(named.get(family, family) if isinstance(family, str) else family)  # type: ignore[arg-type]
    if chosen.name not in ("gaussian", "binomial", "poisson", "quantile") or chosen.predictors > 1:
        raise BattenError(
            "gamboost() takes family='gaussian', 'binomial', 'poisson', 'absolute', 'huber' or one "
            f"quantile, not {chosen}."
        )
    return chosen, family if isinstance(family, str) else str(chosen)


def _after(mstop: int, path: Path) -> Convergence:
    finite = bool(np.isfinite(path.risks[mstop]))
    return Convergence(finite, "mstop was reached" if finite else "the risk overflowed", mstop)


@computing()
def gamboost(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    mstop: int = 100,
    nu: float = 0.1,
    weights: Any = None,
    missing: str = "warn",
) -> BoostedModel:
    """An additive model by componentwise boosting, as `mboost::gamboost`.

    Args:
        formula: With learners `bbs(x, knots = 20, df = 4)` and `bols(x)`. A bare number is `bbs`,
            and a factor, a number with two values or any other term is `bols`.
        data: As for `lm`.
        family: `"gaussian"`, `"binomial"`, `"poisson"`, `"absolute"`, `"huber"`, or
            `families.quantile(tau)`.
        mstop: The number of steps. To choose it, tune it with a `Workflow`.
        nu: The share of each step that is taken.
        weights: As for `glm`.
        missing: As for `lm`.
    """
    (chosen, loss), mstop = _family(family), whole_number("mstop", mstop)
    within_limit("boosting steps", mstop)
    nu = number_between("nu", nu, 0, 1 + 1e-12)
    builder = FrameBuilder([formula], data, weights, ("bbs", "bols"))
    requests = [_request(builder, term) for term in builder.terms[0].terms]
    training = builder.finish(chosen, missing)
    built = []
    for request in requests:
        with concerning(request.label):
            built.append(_learner_term(request, training))
    plan = unwhitened_plan([*parametric_terms([], True, training.frame), *(b[0] for b in built)])
    within_limit("coefficients outside the largest random effect", plan.size)
    learners = tuple(
        Learner(r.label, np.append(0, where) if root is None and r.intercept else where, root, df)
        for r, where, (_, root, df) in zip(requests, plan.slots[1:], built, strict=True)
    )
    start, used = _start(training.rows, chosen, loss), assembly.used_rows(training)
    run = _Run(plan, learners, used, chosen, loss, start)
    path = run.path(mstop, nu)
    eta = run.eta + run.matrix.times(path.coefficients(plan.size, mstop))
    return BoostedModel(
        **assembly.common_fields(
            "gamboost", training, eta[None], assembly.response_notes(training), _after(mstop, path)
        ),
        plan=plan,
        means=column_centres(plan, Arrow(run.booster.gram)),
        learners=learners,
        written=tuple(map(term_label, builder.terms[0].terms)),
        path=path,
        start=start,
        loss=loss,
        nu=nu,
        mstop=mstop,
        rows=len(eta),
        null_risk=assembly.deviances(training, eta[None])["null_deviance"]
        if chosen.takes_trials
        else path.risks[0],
    )
