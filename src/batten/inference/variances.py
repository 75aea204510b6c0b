"""The standard deviations and correlations of random effects, with intervals.

Along its own axes a term's coefficients have the variances v = scale / S. In a balanced design,
the estimate of v + c is (v + c) chi^2 / df, where c is the sampling variance of one level's
coefficient. So each interval is of that form, with the df that the criterion's curvature gives
(Satterthwaite 1946). It reaches zero where the data allow that, and is finite at zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.engine.covariances import unit_skews
from batten.fitting.penalised import PenalisedFit
from batten.frame.frame import Frame
from batten.tables import Columns
from batten.terms.parametric import INTERCEPT
from batten.terms.term import Term

_VANISHED = 1e-5  # the edf for a level, below which a variance is at its bound of zero
_LEAST_CURVATURE = 1e-9  # of the scaled Hessian, where two variances cannot be told apart
_LEAST_DF = 0.5  # for which an interval already spans six orders of magnitude
_EXACT = 2e-10  # a penalty over its information at which it is on its bound, and the effects exact
_FAINT = 1e-3  # the same, below which the criterion's curvature in it is lost to rounding


@dataclass(frozen=True, kw_only=True)
class _Component:
    """The coefficients under one penalty. `number` is its place in the search, if it has one.

    If the criterion's curvature in it is of no use, it `is_faint`, and counts as balanced.
    """

    variance: float
    sampling: float
    levels: float
    number: int | None
    is_faint: bool


def variance_table(fit: PenalisedFit, frame: Frame, scale: float, level: float) -> Columns:
    """A row for each random coefficient of a level, and one for the residual if it has a scale."""
    is_marginal = fit.method in ("REML", "ML")
    scale = fit.criterion_scale if is_marginal else scale
    components = _components(fit, scale)
    covariance = (
        _search_covariance(fit, components) if is_marginal and fit.rho_hessian.size else None
    )
    first_angle = int(np.isnan(fit.design.sp).sum())
    rows = []
    correlations: list[Array] = []
    for term, its_own in zip(fit.design.terms, components, strict=True):
        if not term.group:
            continue
        axes = term.transform if term.is_correlated else None
        axes = np.eye(len(its_own)) if axes is None else axes
        variances = np.array([component.variance for component in its_own])
        sigma = axes * variances @ axes.T
        sampling = np.square(axes) @ [component.sampling for component in its_own]
        errors = np.full(len(axes), np.nan)
        if covariance is not None and all(c.number is not None for c in its_own):
            slopes = _slopes(fit, axes, its_own, first_angle if term.is_correlated else None)
            faint = [c.is_faint * 2 * (c.variance + c.sampling) ** 2 / c.levels for c in its_own]
            errors = ((slopes @ covariance) * slopes).sum(axis=1) + axes**4 @ faint
        first_angle += len(unit_skews(len(axes))) * term.is_correlated
        sds = np.sqrt(sigma.diagonal())
        limits = _limits(sigma.diagonal(), sampling, errors, level)
        group = frame.variables[term.group].label
        names = _names(term, frame, fit.family.prefixes[term.predictor])
        rows += [(group, *row) for row in zip(names, sds, *limits, strict=True)]
        ratios = np.clip(sigma / np.outer(sds, sds), -1, 1)
        correlations += [ratios[k, : k * term.is_correlated] for k in range(len(sds))]
    if rows and not fit.family.scale_known:
        error = np.nan if covariance is None else scale**2 * covariance[-1, -1]
        lower, upper = _limits(np.array(scale), np.array(0.0), np.array(error), level)
        rows.append(("Residual", "", np.sqrt(scale), lower, upper))
        correlations.append(np.empty(0))
    table = columns_of(rows, group=str, term=str, sd=float, lower=float, upper=float)
    for k in range(max([1, *map(len, correlations)])):
        values = [row[k] if k < len(row) else np.nan for row in correlations]
        table[f"correlation_{k + 1}" if k else "correlation"] = np.array(values)
    return table


def _components(fit: PenalisedFit, scale: float) -> list[list[_Component]]:
    """For each term by group, its penalties'."""
    design = fit.design
    information = fit.gram.diagonal()
    numbers = np.cumsum(np.isnan(design.sp)) - 1
    found: list[list[_Component]] = []
    j = -1
    for term, slots in zip(design.terms, design.slots, strict=True):
        found.append([])
        for penalty in term.penalties:
            j += 1
            where = slots[penalty.diagonal[term.selection] > 0]
            if not term.group:
                continue
            variance = np.divide(scale, fit.sp[j] * penalty.values.max())
            edf = np.maximum(fit.edf[where], 1e-300)
            is_estimated = np.isnan(penalty.sp)
            is_exact = (
                is_estimated and fit.penalty.values[where].max() < _EXACT * information[where].min()
            )
            if is_exact:
                variance = (
                    np.nan if term.is_correlated else fit.beta[where] @ fit.beta[where] / edf.sum()
                )
            component = _Component(
                variance=0.0 if is_estimated and edf.mean() < _VANISHED else variance,
                sampling=variance * (edf.sum() / np.square(edf).sum() - 1),
                levels=edf.sum() ** 2 / np.square(edf).sum(),
                number=numbers[j] if is_estimated else None,
                is_faint=is_exact or edf.mean() < _FAINT,
            )
            found[-1].append(component)
    return found


def _search_covariance(fit: PenalisedFit, components: list[list[_Component]]) -> Array:
    """Of rho, the angles, the family's parameters and the log scale. The flat ones are held."""
    hessian = np.nan_to_num(fit.rho_hessian)
    sizes = np.sqrt(np.maximum(hessian.diagonal(), 0))
    faint = [c.number for its in components for c in its if c.is_faint and c.number is not None]
    sizes[faint] = 0.0
    scaling = np.where(sizes > 0, 1 / sizes, 0.0)
    values, vectors = np.linalg.eigh(hessian * np.outer(scaling, scaling))
    root = scaling[:, None] * vectors / np.sqrt(np.maximum(abs(values), _LEAST_CURVATURE))
    return root @ root.T


def _slopes(
    fit: PenalisedFit, axes: Array, components: list[_Component], first_angle: int | None
) -> Array:
    """The derivatives of the diagonal of T diag(v) T' in the variables of the search."""
    variances = np.array([component.variance for component in components])
    shares = np.square(axes) * variances
    slopes = np.zeros((len(axes), len(fit.rho_hessian)))
    slopes[:, np.array([component.number for component in components])] = -shares
    if first_angle is not None:
        in_angles = 2 * (axes @ unit_skews(len(axes)) * variances * axes).sum(axis=2)
        slopes[:, first_angle : first_angle + len(in_angles)] = in_angles.T
    if not fit.family.scale_known:
        slopes[:, -1] = shares.sum(axis=1)
    return slopes


def _limits(variance: Array, sampling: Array, error: Array, level: float) -> Iterator[Array]:
    """Of a standard deviation, where `error` is the variance of the estimate of `variance`."""
    total = variance + sampling
    df = np.maximum(2 * total**2 / error, _LEAST_DF)
    for tail in ((1 - level) / 2, (1 + level) / 2):
        yield np.sqrt(np.maximum(total * df / special.chdtri(df, tail) - sampling, 0))


def _names(term: Term, frame: Frame, prefix: str) -> list[str]:
    """Of what each penalty of a term by group acts on. `prefix` names its linear predictor."""
    smooth = term.smooths[0]
    if smooth.has_curve or smooth.by:
        return [penalty.label for penalty in term.penalties]
    names = [":".join(frame.variables[key].label for key in smooth.keys) or INTERCEPT]
    names = term.joined.names if term.joined else names
    return [f"{prefix}: {name}" if prefix else name for name in names]
