"""What `check()` looks at. Each check gives findings in plain words, and some a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.data.rows import Block, Rows
from batten.errors import listing
from batten.families import Family
from batten.fitting.convergence import Convergence
from batten.fitting.penalised import PenalisedFit
from batten.frame.frame import Frame
from batten.tables import Columns

_PINNED = 0.99  # a leverage that is one for all purposes
_INFLUENTIAL = 0.5  # Cook's distance at which one row moves the fit by about its error
_MIMICKED = 0.8  # concurvity at which a smooth's variance is five times what it could be
# An alarm needs a flaw that matters, and a p-value that right models seldom give.
_LEAST_OVERDISPERSION = 1.2
_OVERDISPERSION_P = 0.001
_LEAST_SPREAD_RATIO = 1.5
_SPREAD_P = 0.002


@dataclass(frozen=True)
class Finding:
    topic: str
    ok: bool
    message: str


def convergence(record: Convergence) -> Finding:
    if record.converged:
        return Finding("convergence", True, "The fit converged.")
    message = (
        f"The fit did not converge ({record.reason}), so do not rely on it. Simplify the model or "
        "try another link."
    )
    return Finding("convergence", False, message)


def concurvity(fit: PenalisedFit, rows: Rows) -> tuple[list[Finding], Columns]:
    """The share of each smooth that the other terms can mimic over the rows: as fitted, at worst.

    Random effects are not among the other terms, since they are there to be shrunk.
    """
    design = fit.design
    shares: list[tuple[str, float, float]] = []
    fixed = design.positions([i for i, term in enumerate(design.terms) if not term.group])
    fixed.sort()
    smooths = [(s, where) for _, s, where in design.smooths if not s.group and len(where)]
    if smooths:
        gram = fit.plain_gram(rows).among(fixed)
        sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        gram = gram / np.outer(sizes, sizes) + 1e-9 * np.eye(len(gram))
        inverse = np.linalg.inv(gram)
    for smooth, where in smooths:
        inside = fixed.searchsorted(where)
        whole = gram[np.ix_(inside, inside)]
        unique = np.linalg.inv(inverse[np.ix_(inside, inside)])
        beta = fit.beta[where] * sizes[inside]
        observed = 1 - (beta @ unique @ beta) / (beta @ whole @ beta)
        worst = 1 - np.linalg.eigvals(np.linalg.solve(whole, unique)).real.min()
        shares.append((smooth.label, np.clip(observed, 0, 1), np.clip(worst, 0, 1)))
    findings = [
        Finding(
            "concurvity",
            False,
            f"The other terms can mimic {observed:.0%} of {label}, so its shape and its p-value "
            "are unstable. Predictions are still sound; to read the effects, drop or merge terms.",
        )
        for label, observed, _ in shares
        if observed > _MIMICKED
    ]
    if shares and not findings:
        findings.append(
            Finding("concurvity", True, "No smooth can be mimicked by the other terms.")
        )
    return findings, columns_of(shares, term=str, observed=float, worst=float)


def overdispersion(family: Family, pearson: float, df: float, binary: bool) -> list[Finding]:
    """Pearson's statistic against its degrees of freedom, for counts and proportions."""
    if not family.overdispersed_alternatives or binary or df <= 0:
        return []
    ratio = pearson / df
    if ratio < _LEAST_OVERDISPERSION or special.chdtrc(df, pearson) > _OVERDISPERSION_P:
        return [Finding("dispersion", True, f"There is no sign of overdispersion ({ratio:.2f}).")]
    remedy = " or ".join(map(repr, family.overdispersed_alternatives))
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
    flagged = [
        (ratio, name)
        for p, ratio, name in tests
        if p < _SPREAD_P / len(tests) and ratio > _LEAST_SPREAD_RATIO
    ]
    if not flagged:
        return [Finding("variance", True, "The residuals' spread is about constant.")]
    ratio, name = max(flagged)
    message = (
        f"The residuals' spread changes {ratio:.1f}-fold with {name}, so intervals are too narrow "
        "in some places and too wide in others. Model it with family='gaussian_ls' and a second "
        "formula for the spread, or transform the response."
    )
    return [Finding("variance", False, message)]


def _fifths(values: Array) -> Array:
    return np.quantile(values, [0.2, 0.4, 0.6, 0.8]).searchsorted(values)


def _levene(groups: Array, sizes: Array) -> tuple[float, float]:
    counts = np.bincount(groups)
    means = np.bincount(groups, sizes) / np.maximum(counts, 1)
    used = counts >= 10
    within = np.square(sizes - means[groups]).mean()
    if used.sum() < 2 or not within > 0:
        return 1.0, 1.0
    between = counts[used] @ np.square(means[used] - sizes.mean())
    p = float(special.chdtrc(used.sum() - 1, between / within))
    return p, means[used].max() / means[used].min()


def influence(positions: Array, hat: Array, cooks: Array) -> tuple[list[Finding], Columns]:
    """The rows that move the fit most. Rows are numbered from 1."""
    pinned = hat > _PINNED
    order = np.argsort(-np.where(pinned, np.inf, np.nan_to_num(cooks)), kind="stable")[:5]
    table = {"row": positions[order] + 1, "hat": hat[order], "cooksd": cooks[order]}
    messages = []
    if pinned.any():
        rows = listing((positions[pinned] + 1).tolist())
        messages.append(
            f"Rows with a leverage of 1, counting from 1: {rows}. The fit passes through each "
            "whatever its response, so its influence is total and its residual shows nothing. "
            "Look for a far-out value, or a level with one row."
        )
    if len(strong := np.flatnonzero((cooks > _INFLUENTIAL) & ~pinned)):
        strong = strong[np.argsort(-cooks[strong])[:5]]
        messages.append(
            f"Influential rows, counting from 1: {listing((positions[strong] + 1).tolist())} "
            f"(Cook's distance up to {cooks[strong[0]]:.2f}). Check their values, and compare a "
            "fit without them."
        )
    if not messages:
        return [Finding("influence", True, "No single row has much influence on the fit.")], table
    return [Finding("influence", False, message) for message in messages], table
