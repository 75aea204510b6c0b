"""What `check()` looks at. Each check gives findings in plain words, and some a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.data.rows import Block
from batten.design.frame import Frame
from batten.errors import listing
from batten.families import Family
from batten.solvers.penalised import PenalisedFit


@dataclass(frozen=True)
class Finding:
    topic: str
    ok: bool
    message: str


def convergence(converged: bool) -> Finding:
    if converged:
        return Finding("convergence", True, "The fit converged.")
    return Finding(
        "convergence",
        False,
        "The fit did not converge, so do not rely on it. Simplify the model or try another link.",
    )


def basis_size(
    fit: PenalisedFit, block: Block, errors: Array
) -> tuple[list[Finding], dict[str, Any]]:
    """Compare residuals of neighbouring rows with those of rows at random (Wood 2017, 5.9).

    A k-index below one means that a pattern is left along the smooth's variables.
    """
    rows, findings = [], []
    for _, smooth, where in fit.design.smooths:
        if smooth.group or not len(where):
            continue
        own: Any = (
            slice(None) if smooth.level is None else block[smooth.by or ""].codes == smooth.level
        )
        points = np.column_stack([block[key][own] for key in smooth.keys])
        index, p = _neighbour_test(points, errors[own])
        edf = float(fit.edf[where].sum())
        rows.append((smooth.label, len(where), edf, index, p))
        saturated = len(np.unique(points, axis=0)) <= len(where) + 1
        if not saturated and (p < 0.001 or (p < 0.05 and edf > 0.75 * len(where))):
            message = (
                f"k may be too small for {smooth.label}: it uses {edf:.1f} of {len(where)} degrees "
                f"of freedom and leaves a pattern in the residuals (k-index {index:.2f}). Double k "
                "and refit; if the edf hardly moves, look for a missing term instead."
            )
            findings.append(Finding("basis size", False, message))
    if rows and not findings:
        findings.append(Finding("basis size", True, "k is large enough for every smooth."))
    return findings, columns_of(rows, term=str, k=int, edf=float, k_index=float, p_value=float)


def _neighbour_test(points: Array, errors: Array) -> tuple[float, float]:
    count = len(errors)
    if count < 8 or not errors.var() > 0:
        return np.nan, np.nan
    random = np.random.default_rng(0)
    scaled = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300)
    scaled += 1e-9 * random.standard_normal(points.shape)  # ties in a random order
    if points.shape[1] == 1:
        order = np.argsort(scaled[:, 0])
        first, second = order[:-1], order[1:]
    else:
        from scipy.spatial import KDTree

        near = KDTree(scaled).query(scaled, 4)[1][:, 1:]
        pairs = np.sort(np.column_stack([np.arange(count).repeat(3), near.ravel()]), axis=1)
        first, second = np.divmod(np.unique(pairs @ [count, 1]), count)
    centred = errors - errors.mean()
    correlation = np.mean(centred[first] * centred[second]) / errors.var()
    return 1 - correlation, float(special.ndtr(-correlation * np.sqrt(len(first))))


def concurvity(fit: PenalisedFit) -> tuple[list[Finding], dict[str, Any]]:
    """The share of each smooth that the other terms can mimic: as fitted, and at worst."""
    design = fit.design
    rows: list[tuple[Any, ...]] = []
    fixed = design.positions([i for i, term in enumerate(design.terms) if not term.group])
    fixed.sort()
    smooths = [(s, where) for _, s, where in design.smooths if not s.group and len(where)]
    if smooths:
        gram = fit.gram.among(fixed)
        sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        gram = gram / np.outer(sizes, sizes) + 1e-9 * np.eye(len(gram))
        inverse = np.linalg.inv(gram)
    for smooth, where in smooths:
        own = fixed.searchsorted(where)
        whole, unique = gram[np.ix_(own, own)], np.linalg.inv(inverse[np.ix_(own, own)])
        beta = fit.beta[where] * sizes[own]
        observed = 1 - (beta @ unique @ beta) / (beta @ whole @ beta)
        worst = 1 - np.linalg.eigvals(np.linalg.solve(whole, unique)).real.min()
        rows.append((smooth.label, *np.clip([observed, worst], 0, 1)))
    findings = [
        Finding(
            "concurvity",
            False,
            f"The other terms can mimic {observed:.0%} of {label}, so its shape and its p-value "
            "are unstable. Predictions are still sound; to read the effects, drop or merge terms.",
        )
        for label, observed, _ in rows
        if observed > 0.8
    ]
    if len(rows) and not findings:
        findings.append(
            Finding("concurvity", True, "No smooth can be mimicked by the other terms.")
        )
    return findings, columns_of(rows, term=str, observed=float, worst=float)


def overdispersion(family: Family, pearson: float, df: float, binary: bool) -> list[Finding]:
    """Pearson's statistic against its degrees of freedom, for counts and proportions."""
    if family.name not in ("poisson", "binomial") or binary or df <= 0:
        return []
    ratio = pearson / df
    if ratio < 1.2 or special.chdtrc(df, pearson) > 0.001:
        return [Finding("dispersion", True, f"There is no sign of overdispersion ({ratio:.2f}).")]
    remedy = (
        "'negative_binomial' or 'quasipoisson'" if family.name == "poisson" else "'quasibinomial'"
    )
    message = (
        f"The data are overdispersed: they vary {ratio:.1f} times as much as the {family.name} "
        f"family allows, so errors and p-values are too small. Use family={remedy}."
    )
    return [Finding("dispersion", False, message)]


def unequal_variance(
    frame: Frame, keys: Sequence[str], block: Block, fitted: Array, errors: Array
) -> list[Finding]:
    """Levene's test of the absolute residuals, across fifths of the fit and of each variable."""
    candidates = {"the fitted values": _fifths(fitted)}
    for key in keys:
        variable = frame.variables[key]
        if variable.width == 1 and len(variable.domain.levels or ()) <= 12:
            values = block[key]
            candidates[variable.label] = values.codes if variable.domain.levels else _fifths(values)
    tests = [(*_levene(groups, abs(errors)), name) for name, groups in candidates.items()]
    flagged = [(ratio, name) for p, ratio, name in tests if p < 0.002 / len(tests) and ratio > 1.5]
    if not flagged:
        return [Finding("variance", True, "The residuals' spread is about constant.")]
    ratio, name = max(flagged)
    message = (
        f"The residuals' spread changes {ratio:.1f}-fold with {name}, so intervals are too narrow "
        "in some places and too wide in others. Model it with family='gaussian_ls' and a second "
        "formula for the spread, or transform "
        "the response."
    )
    return [Finding("variance", False, message)]


def _fifths(values: Array) -> Array:
    return np.quantile(values, [0.2, 0.4, 0.6, 0.8]).searchsorted(values)


def _levene(groups: Array, sizes: Array) -> tuple[float, float]:
    counts = np.bincount(groups)
    means = np.bincount(groups, sizes) / np.maximum(counts, 1)
    used, within = counts >= 10, np.square(sizes - means[groups]).mean()
    if used.sum() < 2 or not within > 0:
        return 1.0, 1.0
    between = counts[used] @ np.square(means[used] - sizes.mean())
    return float(special.chdtrc(used.sum() - 1, between / within)), means[used].max() / means[
        used
    ].min()


def influence(positions: Array, hat: Array, cooks: Array) -> tuple[list[Finding], dict[str, Any]]:
    """The rows that move the fit most. Rows are numbered from 1."""
    order = np.argsort(-np.nan_to_num(cooks))[:5]
    table = {"row": positions[order] + 1, "hat": hat[order], "cooksd": cooks[order]}
    strong = order[cooks[order] > 0.5]
    if not len(strong):
        return [Finding("influence", True, "No single row has much influence on the fit.")], table
    message = (
        f"Influential rows, counting from 1: {listing((positions[strong] + 1).tolist())} (Cook's "
        f"distance up to {cooks[strong[0]]:.2f}). Check their values, and compare a fit without "
        "them."
    )
    return [Finding("influence", False, message)], table
