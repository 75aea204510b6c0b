"""Checks for what is left in the residuals: a missed curve, too small a basis, autocorrelation."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.frames import columns_of
from batten.data.rows import Block
from batten.engine.cells import CellSums
from batten.families import Family
from batten.fitting.penalised import PenalisedFit
from batten.fitting.probes import Probe
from batten.fitting.spectrum import Spectrum
from batten.frame.frame import RESPONSE, WEIGHT
from batten.inference.checks import Finding
from batten.inference.residuals import residuals
from batten.tables import Columns

_ALPHA = 0.01  # the false alarms of each check, shared among the variables that it looks along
_LEAST_CORRELATION = 0.1  # between neighbours; less changes a standard error by under a tenth


def missed_curves(labels: Sequence[str], sums: Sequence[CellSums]) -> list[Finding]:
    """A pattern along each of the variables that have no penalised smooth."""
    findings = [
        Finding(
            "pattern",
            False,
            f"The residuals rise and fall with {label}, so the fit misses a curve there. Give it "
            f"more freedom: s({label}) in gam(), or ns({label}, df) with a larger df.",
        )
        for label, cells in zip(labels, sums, strict=True)
        if Spectrum(cells.centred()).pattern_p(2, 0.0) < _ALPHA / len(labels)
    ]
    if labels and not findings:
        return [Finding("pattern", True, "The residuals show no curve that the fit has missed.")]
    return findings


def basis_size(
    fit: PenalisedFit, probes: Sequence[Probe], sums: Sequence[CellSums]
) -> list[Finding]:
    """A pattern along the variables of each smooth."""
    design = fit.design
    alpha = _ALPHA / max(len(probes), 1)
    findings = {}
    for probe, cells in zip(probes, sums, strict=True):
        term = design.terms[probe.term]
        where = design.slots[probe.term]
        edf = float(fit.edf[where].sum())
        problem = (
            f"k may be too small for {term.label}: it uses {edf:.1f} of {len(where)} degrees of "
            "freedom and leaves a pattern in the residuals, so its band is too narrow."
        )
        if probe.doublings(design, fit.edf, cells, alpha):
            findings[term.label] = f"{problem} Double k and refit."
        elif Spectrum(cells).pattern_p(probe.k, edf) < alpha:
            findings.setdefault(
                term.label,
                f"{problem} Correlated errors or a missing term would look the same, so rule "
                "those out first. Double k if neither explains it.",
            )
    if probes and not findings:
        return [Finding("basis size", True, "k is large enough for every smooth.")]
    return [Finding("basis size", False, message) for message in findings.values()]


def k_indices(fit: PenalisedFit, block: Block, errors: Array) -> Columns:
    """Residuals of neighbouring rows against those of rows at random (Wood 2017, 5.9).

    A k-index below one means that a pattern is left along the smooth's variables.
    """
    rows = []
    for _, smooth, where in fit.design.smooths:
        if smooth.group or not len(where):
            continue
        at_level: Array | slice = slice(None)
        if smooth.level is not None:
            at_level = block[smooth.by or ""].codes == smooth.level
        points = np.column_stack([block[key][at_level] for key in smooth.keys])
        correlation, p = _neighbour_test(points, errors[at_level])
        rows.append((smooth.label, len(where), fit.edf[where].sum(), 1 - correlation, p))
    return columns_of(rows, term=str, k=int, edf=float, k_index=float, p_value=float)


def _neighbour_test(points: Array, errors: Array) -> tuple[float, float]:
    """The correlation of neighbouring rows' errors, and its one-sided p-value."""
    count = len(errors)
    if count < 8 or not errors.var() > 0:
        return np.nan, np.nan
    random = np.random.default_rng(0)
    scaled = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300)
    scaled += 1e-9 * random.standard_normal(points.shape)  # ties in a random order
    if points.shape[1] == 1:
        order = np.argsort(scaled[:, 0])
        first = order[:-1]
        second = order[1:]
    else:
        from scipy.spatial import KDTree

        near = KDTree(scaled).query(scaled, 4)[1][:, 1:]
        pairs = np.sort(np.column_stack([np.arange(count).repeat(3), near.ravel()]), axis=1)
        first, second = np.divmod(np.unique(pairs @ [count, 1]), count)
    centred = errors - errors.mean()
    products = centred[first] * centred[second]
    return products.mean() / errors.var(), _sign_p(products.sum(), products @ products)


def _sign_p(total: float, squares: float) -> float:
    """Of a sum of uncorrelated terms of mean zero, whose variances may differ."""
    return float(special.ndtr(-total / np.sqrt(np.float64(squares))))


def serial_sums(family: Family, block: Block, eta: Array) -> Array:
    """Sums over consecutive rows, for `autocorrelation`."""
    y = block[RESPONSE]
    errors = residuals(family, "pearson", y, eta, block[WEIGHT])
    errors = errors - errors.mean()
    products = errors[1:] * errors[:-1]
    steps = np.diff(y)
    reversals = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    return np.array([products.sum(), products @ products, errors @ errors, reversals])


def autocorrelation(serial: Array, along: dict[str, Array], errors: Array) -> list[Finding]:
    """In the order of the rows, unless that is the response's; or else `along` some variable."""
    total, squares, rss, reversals = serial
    tests = {"consecutive rows": (total / rss, _sign_p(total, squares))} if reversals else {}
    for label, values in along.items():
        tests[f"rows with neighbouring values of {label}"] = _neighbour_test(
            values[:, None], errors
        )
    for rows, (correlation, p) in tests.items():
        if correlation > _LEAST_CORRELATION and p < _ALPHA / len(tests):
            message = (
                f"The residuals are autocorrelated: those of {rows} have a correlation of "
                f"{correlation:.2f}, so bands and p-values are too small and smooths may follow "
                "the noise. Look for a missing term, such as a lagged response or a random effect."
            )
            return [Finding("autocorrelation", False, message)]
    return [Finding("autocorrelation", True, "Neighbouring residuals are not correlated.")]
