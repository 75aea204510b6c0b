"""`backfit`: the additive models of R's `gam` package."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from batten.arrays import Array
from batten.bases.polynomial import Coordinates
from batten.data.frames import columns_of, make_table
from batten.data.threads import computing
from batten.engine.fit_sums import fit_sums_of, log_likelihood
from batten.engine.matrices import Arrow
from batten.engine.plan import Plan
from batten.errors import BattenError, concerning, unknown
from batten.families import Family, resolve
from batten.families.mean import MeanFamily
from batten.fitting.convergence import Convergence
from batten.fitting.penalised import (
    Compiled,
    column_centres,
    compile_terms,
    fit_penalised,
    null_deviance,
)
from batten.fitting.posterior import Aliasing, Posterior
from batten.formula.syntax import Call, Literal
from batten.formula.terms import special_call
from batten.frame.frame import RESPONSE, WEIGHT
from batten.frame.learning import Arguments
from batten.frame.training import FrameBuilder, Training
from batten.inference.distributions import chi_squared_p
from batten.inference.linear import LinearPredictor
from batten.inference.residuals import leverages
from batten.inference.separation import is_separated, unfounded
from batten.inference.statistics import information_criteria
from batten.limits import number_between, whole_number
from batten.methods.backfit.solver import Backfit, Backfitter, SmoothTerm
from batten.methods.loess.smoother import TiedLoessSmoother
from batten.methods.smoothing.fit import degeneracy_notes, lam_for_spar, spline_smoother
from batten.methods.smoothing.predictor import BackfitPredictor
from batten.model import assembly
from batten.model.core import StoredStatistics
from batten.model.linear import LinearModel
from batten.present import summary
from batten.present.document import Section, text_table
from batten.terms.parametric import parametric_terms, request_ingredients
from batten.terms.smooths.margins import Note
from batten.terms.term import Expansion, Term, plain_term

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class BackfitModel(StoredStatistics, LinearModel):
    """`coef` and `tidy()` hold the linear part of every term, smooths included."""

    fit: Backfit
    aliasing: Aliasing | None
    values: dict[str, Any]

    @cached_property
    def linear(self) -> LinearPredictor:
        fit = self.fit
        centres = column_centres(fit.plan, Arrow(fit.gram))
        posterior = Posterior(
            plan=fit.plan,
            beta=fit.beta,
            means=centres,
            inverse=fit.inverse,
            scale=self.values["scale"],
            aliasing=self.aliasing,
        )
        return LinearPredictor(posterior)

    @cached_property
    def predictor(self) -> BackfitPredictor:
        return BackfitPredictor(self.linear, self.fit.bends)

    @property
    def history(self) -> Any:
        """A row for each sweep, from the start: its deviance, its change and the coefficients."""
        fit = self.fit
        coefficients = zip(fit.plan.names, fit.plan.listed_values(fit.betas.T), strict=True)
        sweeps = {
            "iteration": np.arange(len(fit.betas)),
            "deviance": fit.deviances.copy(),
            "change": fit.changes.copy(),
        }
        named = {f"coef {name}" if name in sweeps else name: row for name, row in coefficients}
        return make_table(sweeps | named, self.kind)

    def plot_history(self, ax: Any = None) -> "Figure":
        """Draw `history`: each coefficient by sweep, and the change on a log scale."""
        from batten.present.path_plots import plot_history

        fit = self.fit
        return plot_history(fit.plan.names, fit.plan.listed_values(fit.betas.T), fit.changes, ax)

    def _smooths(self) -> dict[str, Any]:
        rows, df = [], self._test_df
        for bend in self.fit.bends:
            chi = bend.drop / np.float64(self.values["scale"])
            shown = chi if np.isinf(df) else chi / bend.df
            edf = bend.df + len(bend.keys)
            rows.append((bend.label, edf, bend.df, shown, chi_squared_p(max(chi, 0), bend.df, df)))
        return columns_of(rows, term=str, edf=float, ref_df=float, statistic=float, p_value=float)

    def _anova(self) -> dict[str, Any]:
        """The linear part of each term, added in order, in the last weighted least squares fit."""
        plan, df = self.fit.plan, self.values["df_residual"]
        order = plan.positions(range(len(plan.terms)))
        root = np.linalg.cholesky(self.fit.gram[np.ix_(order, order)])
        ends = np.cumsum([len(slots) for slots in plan.slots])[:-1]
        rows = []
        for term, effects in zip(
            plan.terms, np.split(self.fit.beta[order] @ root, ends), strict=True
        ):
            if term.margins and len(effects):
                chi = effects @ effects / (np.float64(self.values["pearson"]) / df)
                p = chi_squared_p(chi, len(effects), df)
                rows.append((term.label, len(effects), effects @ effects, chi / len(effects), p))
        return columns_of(rows, term=str, df=int, sum_sq=float, statistic=float, p_value=float)

    def _nested(self) -> tuple[float, float]:
        return self.values["df_residual"], self.values["deviance"]

    def _leverages(self) -> Array:
        block, eta = self._fitted.used.block, self._fitted.training.eta
        unit = BackfitPredictor(self.linear.at_unit_scale(), self.fit.bends).variance(block)
        return leverages(self.family, block[RESPONSE], eta, block[WEIGHT], unit)

    def _sections(self) -> list[Section]:
        tests = {"statistic": "F value", "p_value": "Pr(>F)"}
        parametric = text_table(self._anova(), {"term": "", "df": "Df", "sum_sq": "Sum Sq"} | tests)
        tests = {"statistic": "Npar F", "p_value": "Pr(F)"}
        if self.family.scale_known:
            tests = {"statistic": "Npar Chisq", "p_value": "P(Chi)"}
        curved = text_table(self._smooths(), {"term": "", "ref_df": "Npar Df"} | tests)
        foot = summary.deviance_lines(self.values, self.values["nobs"] - 1)
        return [
            summary.family_section(self.family),
            Section("Anova for parametric effects", parametric),
            *([Section("Anova for nonparametric effects", curved)] if self.fit.bends else []),
            Section(lines=[summary.SIGNIFICANCE]),
            Section(lines=[*foot, f"Backfitting sweeps: {len(self.fit.betas) - 1}"]),
        ]


@dataclass(frozen=True)
class _Request:
    label: str
    keys: tuple[str, ...]
    given: Arguments


def is_classical(call: Call) -> bool:
    """Whether a smooth is written as R's `gam` package has it: lo(x), s(x, 5) or s(x, df = 5)."""
    positional = [
        node for name, node in zip(call.names, call.arguments, strict=True) if name is None
    ]
    by_number = len(positional) == 2 and isinstance(positional[1], Literal)
    return call.function == "lo" or (
        call.function == "s" and (by_number or bool({"df", "spar"} & {*call.names}))
    )


def _request(builder: FrameBuilder, call: Call) -> _Request:
    with concerning(call):
        if call.function == "s":
            given = Arguments(builder.learner, call, ["x", "df", "spar"])
            nodes = [given.node("x")]
            if {"df", "spar"} <= given.named.keys():
                raise BattenError("give only one of df and spar.")
        else:
            given = Arguments(builder.learner, call, ["...", "span", "degree"])
            nodes = given.rest
            if not 1 <= len(nodes) <= 4:
                raise BattenError("lo() takes one to four variables.")
        return _Request(str(call), tuple(builder.add_node(node, "number") for node in nodes), given)


def _linear_part(request: _Request) -> Term:
    count = len(request.keys)
    names = [f"{request.label}[{j + 1}]" for j in range(count)] if count > 1 else [request.label]
    term = plain_term([Expansion(request.keys, Coordinates(count))], request.label)
    return replace(term, names=tuple(names))


def _smooth_term(request: _Request, training: Training, notes: list[Note]) -> SmoothTerm | None:
    """The smoother for a term's non-linear part, or None if it has none."""
    given, keys, block = request.given, request.keys, training.rows.block
    variables = [training.varying(key) for key in keys]
    if given.call.function == "lo":
        local = TiedLoessSmoother(
            [block[key] for key in keys],
            given.number("span", 0.5),
            whole_number("degree", given.number("degree", 1)),
        )
        if not local.cloud.degree:
            raise BattenError("degree must be 1 or 2.")
        return SmoothTerm(request.label, keys, block, local, lambda: None)
    df, spar = number_between("df", given.number("df", 4), 1 - 1e-9), given.number("spar")
    if df <= 1 or (
        np.isin(block[keys[0]][:50], variables[0].range).all() and len(variables[0].distinct) == 2
    ):
        notes += [Note(f"{keys[0]!r} has only two values, so {request.label} is a line.")] * (
            df > 1
        )
        return None
    spline = spline_smoother(training, keys[0])
    if df > (most := len(spline.cells.knots) - 1):
        notes.append(
            Note(f"{keys[0]!r} has too few distinct values for {request.label}: df is {most}.")
        )

    def tune() -> None:
        spline.lam = (
            spline.lam_for_edf(min(df, most) + 1) if spar is None else lam_for_spar(spline, spar)
        )

    return SmoothTerm(request.label, keys, block, spline, tune)


def _starting_values(
    compiled: Compiled, family: Family, start: Mapping[str, float] | None
) -> Array:
    """Zero slopes for least squares, and otherwise the linear fit; then the user's values."""
    plan: Plan = compiled.matrix.plan
    beta = compiled.first.beta if family.is_linear else fit_penalised(compiled, family)[0].beta
    if start is None:
        return beta
    if not isinstance(start, Mapping):
        raise BattenError('start must be a dict by coefficient, such as {"age": 2.0}.')
    plain, positions = plan.unwhitened(beta), dict(zip(plan.names, plan.listed, strict=True))
    for name, value in start.items():
        if positions.get(name, -1) < 0:
            raise unknown(
                "coefficient in start=", name, (n for n, at in positions.items() if at >= 0)
            )
        plain[positions[name]] = number_between(f"start[{name!r}]", value, -np.inf)
    return np.linalg.solve(plan.unwhitened(np.eye(plan.size)), plain)


@computing()
def backfit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    start: Mapping[str, float] | None = None,
    weights: Any = None,
    missing: str = "warn",
) -> BackfitModel:
    """An additive model by backfitting and local scoring, as `gam::gam`.

    Args:
        formula: With smooths `s(x, df = 4)` and `lo(x, ..., span = 0.5, degree = 1)`.
        data: As for `lm`.
        family: As for `glm`. A family's own parameter must be given.
        link: As for `glm`.
        start: Starting values, by the name of a coefficient.
        weights: As for `glm`.
        missing: As for `lm`.
    """
    chosen = resolve(family, link)
    if chosen.free or not isinstance(chosen, MeanFamily):
        raise BattenError(
            f"backfit() cannot estimate the {chosen.name} family. Use gam() with s(x)."
        )
    builder = FrameBuilder([formula], data, weights, ("s", "lo"))
    (written,) = builder.terms
    calls = [special_call(term, ("s", "lo")) for term in written.terms]
    ingredients = request_ingredients(
        builder, [t for t, c in zip(written.terms, calls, strict=True) if not c]
    )
    requests = [_request(builder, call) for call in calls if call]
    training = builder.finish(chosen, missing)
    if not written.intercept:
        raise BattenError("backfit() needs an intercept, since its smooths are centred.")
    plain, straight = (
        iter(parametric_terms(ingredients, True, training.frame)),
        map(_linear_part, requests),
    )
    terms = [next(plain), *(next(straight if call else plain) for call in calls)]
    return _fit(training, terms, requests, start)


def _fit(
    training: Training,
    terms: Sequence[Term],
    requests: Sequence[_Request],
    start: Mapping[str, float] | None,
) -> BackfitModel:
    family, rows, notes, smooths = training.family, training.rows, list[Note](), []
    for request in requests:
        with concerning(request.label):
            smooths += [own] if (own := _smooth_term(request, training, notes)) else []
    compiled = compile_terms(terms, family, rows)
    plan, mean = compiled.matrix.plan, compiled.response.mean
    fit, eta = Backfitter(plan, rows.block, family.nudged(mean), smooths).run(
        _starting_values(compiled, family, start)
    )
    sums = fit_sums_of(rows.block, family, eta[None])
    if family.takes_levels and sums.at_boundary > len(rows) / 2:
        _require_overlap(training, fit, eta)
    n, edf = len(rows), plan.size + sum(bend.df for bend in fit.bends)
    if edf >= n:
        raise BattenError(f"The model takes {edf:.1f} degrees of freedom, and has only {n} rows.")
    null = np.float64(null_deviance(family, rows, compiled.response, True))
    scale = 1.0 if family.scale_known else sums.pearson / (n - edf)
    at_scale = family.likeliest_scale(sums.deviance, n, compiled.response.weight)
    loglik, size = (
        log_likelihood(rows, family, sums.loss, at_scale, True),
        edf + (not family.scale_known),
    )
    values = {
        "nobs": n,
        "edf": edf,
        "df_residual": n - edf,
        "deviance": sums.deviance,
        "null_deviance": float(null),
        "deviance_explained": float(1 - sums.deviance / null),
        "pearson": sums.pearson,
        "sigma": scale**0.5,
        "scale": scale,
        **information_criteria(loglik, size, n),
        "converged": fit.converged,
    }
    notes += [
        note
        for s in smooths
        if hasattr(s.smoother, "cloud")
        for note in degeneracy_notes(s.smoother)
    ]
    notes += assembly.fit_notes(training, plan, sums.at_boundary)
    reason = "the sweeps " + ("settled" if fit.converged else "did not settle")
    ended = Convergence(fit.converged, reason, len(fit.betas) - 1)
    fields = assembly.common_fields("backfit", training, eta[None], notes, ended)
    return BackfitModel(**fields, fit=fit, aliasing=compiled.aliasing, values=values)


def _require_overlap(training: Training, fit: Backfit, eta: Array) -> None:
    """Refuse separated outcomes. Smoothers of a given df have no penalty that could hold them."""
    unit = LinearPredictor(
        Posterior(plan=fit.plan, beta=fit.beta, means=0 * fit.beta, inverse=fit.inverse, scale=1.0)
    )
    variance = BackfitPredictor(unit, fit.bends).variance(training.rows.block)[0]
    family = training.family
    count = unfounded(family, eta[None], variance) if fit.converged else len(eta)
    if is_separated(count, fit.plan.terms, training.frame, family, training.rows):
        raise BattenError(
            "Separation: the predictors tell the outcomes apart completely, or nearly, so "
            "backfit() would be certain without cause. Use fewer terms or a lower df, or gam() "
            "with s(x), which holds such a fit by a weak prior."
        )
