"""Tests that a term is zero, and the degrees of freedom that go with them."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.fitting.penalised import PenalisedFit
from batten.fitting.posterior import Posterior
from batten.inference.distributions import chi_squared_p, mixture_p
from batten.tables import Columns

_FLAT = 1e-9  # a curvature of the criterion at which rho is taken as infinite, and so as known
_RHO_PRIOR = 0.1  # the precision of rho where the criterion is nearly flat, as in mgcv
_LEAST_SHARE = 1e-7  # of a direction's information that is its own, for it to count in a rank
_FEW = 60  # coefficients in a random effect, for which the exact test is the quicker
_BEYOND_DOUBT = 1e-20  # a p-value that need not be exact
_MOST_EXACT = 400  # coefficients in a random effect whose null distribution is found exactly


def reference_edf(fit: PenalisedFit) -> Array:
    """The diagonal of 2F - F^2 in the core, where F = I - V S has the edf on its diagonal."""
    core = np.arange(len(fit.gram.core))
    columns = fit.inverse.columns(core)
    shrunk = fit.penalty @ columns
    mirrored = (replace(fit.penalty, values=fit.penalty.values[core]) @ columns.T).T
    return (1 - fit.lost_edf * np.ones(len(columns)))[core] - (shrunk * mirrored).sum(axis=0)


def total_reference_edf(fit: PenalisedFit) -> float:
    """trace(2F - F^2)."""
    squares = fit.penalty.times_diagonal(fit.penalty.between(fit.inverse))
    return float((1 - squares - fit.lost_edf).sum())


def corrected_edf(fit: PenalisedFit) -> float:
    """The model's edf, allowing for smoothness having been estimated (Wood, Pya, Säfken 2016).

    This is trace(Vc X'WX), where Vc adds to the covariance the spread of the coefficients and of
    their covariance root over the uncertainty in rho. It is at most the reference edf.
    The root is not unique: its share is 1/4 of a trace if symmetric and up to 1/2 if triangular,
    as in mgcv, so the midpoint is used.
    """
    edf = float(fit.edf.sum())
    estimated = np.isnan(fit.design.sp)
    if fit.method not in ("REML", "ML") or not estimated.any():
        return edf
    penalties = fit.estimated_penalties
    inverse = fit.inverse
    curvatures, axes = np.linalg.eigh(np.nan_to_num(fit.rho_hessian))
    usable = curvatures > _FLAT
    axes = axes[: len(penalties), usable]
    curvatures = curvatures[usable]
    jacobian = inverse @ penalties.times(fit.beta).T @ axes  # of beta in rho, up to sign
    first = (jacobian * (fit.gram @ jacobian)).sum(axis=0) @ (1 / curvatures) / fit.criterion_scale
    paired = penalties.paired_traces(inverse, inverse)
    traces = paired - penalties.paired_traces(fit.penalty.between(inverse), inverse)
    second = (axes * (traces @ axes)).sum(axis=0) @ (1 / (curvatures + _RHO_PRIOR)) * 3 / 8
    if not estimated.all() or np.any(fit.ridge):
        return min(edf + float(first + second), total_reference_edf(fit))
    return edf + float(min(first + second, penalties.traces(inverse).sum() - paired.sum()))


def smooth_table(fit: PenalisedFit, scale: float, df: float) -> Columns:
    """A row for each smooth. The statistic is F where the scale is estimated, else chi-squared."""
    design = fit.design
    rows = []
    reference = reference_edf(fit) if design.smooths else np.empty(0)
    for _, smooth, where in design.smooths:
        if not len(where):
            statistic = np.nan
            rank = 0.0
            p = np.nan
        elif design.penalised[where].all():
            statistic, rank, p = _variance_test(
                fit, where, np.setdiff1d(design.random, where), scale, df
            )
            # Each estimated variance is a chance to find an effect (Šidák 1967).
            chances = fit.estimated_penalties.supports[:, where].any(axis=1).sum()
            p = float(-np.expm1(chances * np.log1p(-p))) if chances > 1 else p
        else:
            statistic, rank, p = _function_test(fit, where, reference[where].sum(), scale, df)
        shown = statistic if np.isinf(df) or not rank else statistic / rank
        rows.append((smooth.label, fit.edf[where].sum(), rank, shown, p))
    return columns_of(rows, term=str, edf=float, ref_df=float, statistic=float, p_value=float)


def _root(matrix: Array) -> Array:
    """R with R'R the positive semi-definite matrix."""
    sizes = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    factor, pivots, rank, _ = lapack.dpstrf(matrix / sizes / sizes[:, None])
    factor[rank:] = 0.0
    return np.triu(factor).take(pivots.argsort(), axis=1) * sizes


def _function_test(
    fit: PenalisedFit, where: Array, rank: float, scale: float, df: float
) -> tuple[float, float, float]:
    """Wood's (2013a) Wald test of the fitted values, with a pseudoinverse of fractional rank."""
    root = _root(fit.gram.among(where))
    values, vectors = np.linalg.eigh(root @ fit.inverse.among(where) @ root.T)
    keep = np.flatnonzero(values > 1e-14 * values[-1])[::-1]
    z = (root @ fit.beta[where]) @ vectors[:, keep] / np.sqrt(scale * values[keep])
    rank = float(np.clip(rank, 1, max(len(z), 1)))
    whole = int(rank)
    part = rank % 1
    if part < 1e-9:
        statistic = float(z[:whole] @ z[:whole])
        return statistic, rank, float(chi_squared_p(statistic, rank, df))
    # The sign of an eigenvector is arbitrary, so the p-value is averaged over both.
    statistic = float(z[:whole] @ z[:whole] + part * z[whole] ** 2)
    cross = np.sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole]
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    weights = np.array([1, larger, 1 + part - larger])
    counts = np.array([whole - 1, 1, 1])
    tails = (mixture_p(statistic + c, weights, df, counts) for c in (cross, -cross))
    return statistic, rank, sum(tails) / 2


def _variance_test(
    fit: PenalisedFit, where: Array, other_random: Array, scale: float, df: float
) -> tuple[float, float, float]:
    """Wood's (2013b) test that a fully penalised term has no variance.

    The statistic is b' V^-1 b for the term's own block, a weighted sum of chi-squares under
    the null. Other random effects count as random, and other smooths as fixed.
    """
    if len(where) > _FEW and where[0] >= len(fit.gram.core):
        approximate = _large_variance_test(fit, where, scale, df)
        if len(where) > _MOST_EXACT or approximate[2] < _BEYOND_DOUBT:
            return approximate
    values, vectors = fit.penalty.spectrum(where)
    columns = fit.inverse.columns(where)
    block = columns[where]
    beta = fit.beta[where]
    information = fit.gram.diagonal()[where]
    if vectors is not None:
        columns = columns @ vectors
        block = vectors.T @ block @ vectors
        beta = beta @ vectors
        information = (vectors.T @ fit.gram.among(where) @ vectors).diagonal()
    root = np.sqrt(values)
    shares, axes = np.linalg.eigh(root[:, None] * (block * root))
    shares = np.clip(shares, 1e-300, 1)
    standardising = axes / np.sqrt(shares)
    statistic = float(np.square((root * beta) @ standardising).sum() / scale)
    columns = (columns * root) @ standardising
    scores = fit.gram @ columns
    of_others = scores[other_random]
    noise = columns.T @ scores + (of_others.T / fit.penalty.values[other_random]) @ of_others
    weights = np.linalg.eigvalsh(noise)
    weights = weights[weights > 1e-12 * weights[-1]]
    relative = (root / np.sqrt(information + 1e-300))[:, None] * axes
    unique = np.linalg.eigvalsh((relative * (1 / shares - 1)) @ relative.T)
    rank = float(np.count_nonzero(unique > _LEAST_SHARE))
    return statistic, rank, mixture_p(statistic, weights, df)


def _large_variance_test(
    fit: PenalisedFit, where: Array, scale: float, df: float
) -> tuple[float, float, float]:
    """The same without the block: with so many levels, two moments fix the null distribution.

    For H = X'WX + S, and the other coefficients o, the inverse of the block is
    H_ww - H_wo H_oo^-1 H_ow. The weights are the eigenvalues of I - V_ww S_w.
    """
    chosen = np.zeros(len(fit.beta), dtype=bool)
    chosen[where] = True
    beta = fit.beta * chosen
    score = fit.gram @ beta + fit.penalty @ beta
    others = fit.penalty.holding(chosen, fit.gram).inverse_with(replace(fit.gram))  # not kept
    if others is None:
        return np.nan, 0.0, np.nan
    explained = (score * ~chosen) @ (others[0] @ (score * ~chosen))
    statistic = float(max(beta @ score - explained, 0.0) / scale)
    mean = fit.edf[where].sum()
    shrunk = fit.inverse.paired_traces(fit.inverse, (fit.penalty.values * chosen)[None])[0, 0]
    squares = max(2 * mean - len(where) + shrunk, np.square(fit.edf[where]).sum())
    p = chi_squared_p(statistic * mean / squares, mean**2 / squares, df)
    return statistic, float(_identified(fit, where)), float(p)


def _identified(fit: PenalisedFit, where: Array) -> int:
    """The rank of a term by group, less that of the unpenalised columns which it spans."""
    assert fit.gram.tail
    core = len(fit.gram.core)
    blocks = fit.gram.tail.pattern.level_blocks(fit.gram.tail.values, where - core)
    values, vectors = np.linalg.eigh(blocks)
    informed = values > _LEAST_SHARE**2 * values[:, -1:]
    roots = vectors * np.where(informed, 1 / np.sqrt(values), 0.0)[:, None]
    free = np.flatnonzero(fit.penalty.diagonal()[:core] == 0)
    border = fit.gram.border[np.ix_(where - core, free)].reshape(*values.shape, len(free))
    projected = (roots.swapaxes(1, 2) @ border).reshape(len(where), len(free))
    whole = fit.gram.among(free)
    sizes = np.sqrt(whole.diagonal() + 1e-300)
    left = np.linalg.eigvalsh((whole - projected.T @ projected) / np.outer(sizes, sizes))
    return int(informed.sum() - np.count_nonzero(left < _LEAST_SHARE))


def wald_table(fit: PenalisedFit, posterior: Posterior, df: float) -> Columns:
    """Each parametric term tested as a whole by b' V^-1 b, and then each smooth."""
    design = fit.design
    coefficients = posterior.coefficients()
    rows = []
    for term, where in zip(design.terms, design.slots, strict=True):
        if not (term.is_intercept or term.smooths) and len(where):
            chosen = np.isin(design.listed, where)
            covariance = replace(posterior, scale=1.0).covariance(chosen)
            errors = np.sqrt(covariance.diagonal())
            z = coefficients[chosen] / errors
            correlation = covariance / np.outer(errors, errors)
            chi = z @ np.linalg.pinv(correlation, 1e-15, hermitian=True) @ z / posterior.scale
            shown = chi if np.isinf(df) else chi / len(where)
            rows.append((term.label, len(where), shown, chi_squared_p(chi, len(where), df)))
    smooths = smooth_table(fit, posterior.scale, df)
    rows += zip(
        *(smooths[name] for name in ("term", "ref_df", "statistic", "p_value")), strict=True
    )
    return columns_of(rows, term=str, df=float, statistic=float, p_value=float)
