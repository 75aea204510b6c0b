"""Conditioning and aliasing of the unpenalised columns.

Cross-products square the condition number, so the dense parametric columns are first made
nearly orthonormal by the QR decomposition of a sample of rows, or of all where that fails.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from batten.arrays import Array
from batten.bases.spline import Spline
from batten.data.rows import Rows
from batten.engine.plan import Plan, Whitening
from batten.terms.term import Expansion, Indicator, Joined, Term, plain_term

# A column is aliased when what earlier columns leave of it is below one of these shares of:
_OF_SPREAD = 1e-7  # its standard deviation (R's tolerance, but R takes it of the norm)
_OF_SIZE = 1e-14  # its root mean square, where only rounding is left
_OF_WORKING = 1e-5  # its working column, where cross-products cannot tell
_WIDEST = 128  # columns of a factor term that are still worth whitening densely
_GOLDEN = 0.6180339887498949  # its multiples make a mixture that no data cancel by chance
SAMPLE_ROWS = 2000
_WORST_CONDITION = 1e4  # of the whitened columns' cross-products, if the sample stood for all rows


def whitened(terms: Sequence[Term], predictors: int, rows: Rows, exact: bool = False) -> Plan:
    """The plan of these terms, with each predictor's dense parametric columns whitened.

    An `exact` whitening is from every row.
    """
    whitening = (_whitening(terms, k, rows, exact) for k in range(predictors))
    return Plan(tuple(terms), tuple(whitening))


def is_poorly_whitened(plan: Plan, gram: Array) -> bool:
    """Whether the rows outside the sample are unlike it, or some column may be aliased."""
    for whitening in plan.whitening:
        if not whitening.floors.any():
            continue
        where = plan.positions(whitening.terms)
        values = np.linalg.eigvalsh(gram[np.ix_(where, where)])
        if not values[-1] < _WORST_CONDITION * values[0]:
            return True
    return False


def standardised(terms: Sequence[Term], rows: Rows) -> Plan:
    """The plan with its numeric columns roughly centred and scaled, each on its own.

    The first term is the intercept.
    """
    chosen = (0, *(i for i, term in enumerate(terms) if _has_numbers(term)))
    sample = rows.sample(SAMPLE_ROWS)
    columns = np.hstack([terms[i](sample) for i in chosen])
    spreads = np.ptp(columns, axis=0)
    matrix = np.diag(1 / np.where(spreads > 0, spreads, 1.0))
    matrix[0, 1:] = -np.median(columns[:, 1:], axis=0) * matrix.diagonal()[1:]
    return Plan(tuple(terms), (Whitening(chosen, matrix, np.zeros(len(matrix))),))


def _whitening(terms: Sequence[Term], predictor: int, rows: Rows, exact: bool) -> Whitening:
    parametric = {i: t for i, t in enumerate(terms) if t.predictor == predictor and not t.smooths}
    numeric = [i for i, term in parametric.items() if _has_numbers(term)]
    has_intercept = any(term.is_intercept for term in parametric.values())
    factors_matter = numeric and (
        not has_intercept or any(parametric[i].has_factor for i in numeric)
    )
    chosen = tuple(
        i
        for i, term in parametric.items()
        if (factors_matter and term.size <= _WIDEST)
        or term.is_intercept
        or (i in numeric and not term.has_factor)
    )
    width = sum(len(terms[i].selection) for i in chosen)
    if not width or not numeric:
        return Whitening(chosen, np.eye(width), np.zeros(width))
    parts = (plain_term(()), *(terms[i] for i in chosen))

    rows = rows if exact else Rows(rows.sample(max(SAMPLE_ROWS, 4 * width)))
    whole = rows.triangle(Joined(parts))
    return Whitening(chosen, *_orthonormaliser(whole / np.sqrt(len(rows))))


def _triangle(columns: Array) -> Array:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _has_numbers(term: Term) -> bool:
    """Whether the term has a margin that may be badly scaled."""
    return not all(
        isinstance(m, Indicator) or (isinstance(m, Expansion) and isinstance(m.basis, Spline))
        for m in term.margins
    )


def _orthonormaliser(factored: Array) -> tuple[Array, Array]:
    """An upper triangular P that makes the columns orthonormal in mean square, and the floors.

    `factored` is R of the QR decomposition of [1, columns] / sqrt(n). A column that is dependent
    keeps its residual, and no later one uses it.
    """
    columns = factored[:, 1:]
    width = columns.shape[1]
    sizes = abs(columns).max(axis=0)
    sizes[sizes == 0] = 1.0
    columns = columns / sizes
    spreads = np.linalg.norm(columns[1:], axis=0)
    least = np.maximum(_OF_SPREAD * spreads, _OF_SIZE)
    triangle = np.zeros((width, width))
    triangle[: len(columns)] = _triangle(columns)
    good = np.arange(width)
    factor = triangle
    while (weak := np.flatnonzero(abs(factor.diagonal()) <= least[good])).size:
        good = np.delete(good, weak[0])
        factor = _triangle(triangle[:, good])
    matrix = np.zeros((width, width))
    if len(good):
        matrix[np.ix_(good, good)] = solve_triangular(factor, np.diag(np.sign(factor.diagonal())))
    for j in np.setdiff1d(np.arange(width), good):
        earlier = matrix[:, good[good < j]]
        matrix[:, j] = -earlier @ ((triangle @ earlier).T @ triangle[:, j])
        matrix[j, j] = 1.0
        matrix[:, j] /= spreads[j] if spreads[j] > 1e-12 else 1.0
    return matrix / sizes[:, None], np.square(least * matrix.diagonal())


def aliased_columns(plan: Plan, mean_squares: Array) -> tuple[Array, Array]:
    """Mark the unpenalised columns that earlier ones already span, given X'WX / sum(w).

    The intercept comes first, then the smooths' free parts, then the other terms in order.
    Also returns a combination of the columns that is zero wherever a prediction is determined.
    """

    def rank(i: int) -> tuple[bool, bool, int]:
        term = plan.terms[i]
        return bool(term.margins), not term.smooths, len(term.keys) if term.smooths else 0

    order = np.arange(0)
    for i in sorted(range(len(plan.terms)), key=rank):
        free = plan.slots[i][~plan.penalised[plan.slots[i]]]
        overlaps = len(plan.terms[i].keys) > 1 and plan.terms[i].smooths and len(free) > 1
        order = np.append(order, _freshest_first(mean_squares, order, free) if overlaps else free)
    floors = np.zeros(plan.size)
    for whitening in plan.whitening:
        floors[plan.positions(whitening.terms)] = whitening.floors
    square = mean_squares[np.ix_(order, order)]
    weak = _dependent(square, np.maximum(floors[order], _OF_WORKING**2 * square.diagonal()))
    dropped = np.zeros(plan.size, dtype=bool)
    probe = np.zeros(plan.size)
    dropped[order[weak]] = True
    if weak.any():
        mixture = 1 + (np.arange(weak.sum()) * _GOLDEN) % 1
        probe[order[weak]] = mixture
        probe[order[~weak]] = -np.linalg.solve(
            square[~weak][:, ~weak], square[~weak][:, weak] @ mixture
        )
    return dropped, probe


def _freshest_first(squares: Array, earlier: Array, free: Array) -> Array:
    """A smooth's free columns, those most like the earlier ones last, so that they are dropped."""
    between = squares[np.ix_(earlier, free)]
    solved = np.linalg.lstsq(squares[np.ix_(earlier, earlier)], between, rcond=None)[0]
    shares = (between * solved).sum(axis=0) / np.maximum(squares[free, free], 1e-300)
    return free[np.argsort(np.round(shares, 6), kind="stable")]


def _dependent(square: Array, floors: Array) -> Array:
    """Cholesky's method in order, skipping each column whose pivot is at or below its floor."""
    weak = square.diagonal() <= floors
    remaining = np.flatnonzero(~weak)
    square = square[np.ix_(remaining, remaining)]
    while len(remaining):
        factor, failed = lapack.dpotrf(square, lower=True)
        reached = failed - 1 if failed else len(remaining)
        small = np.flatnonzero(factor.diagonal()[:reached] ** 2 <= floors[remaining[:reached]])
        j = small[0] if small.size else reached
        if j == len(remaining):
            break
        weak[remaining[j]] = True
        rest = square[j + 1 :, j + 1 :]
        if j and len(rest):
            lead = np.linalg.cholesky(square[:j, :j])
            explained = solve_triangular(lead, square[:j, j + 1 :], lower=True)
            rest = rest - explained.T @ explained
        square = rest
        remaining = remaining[j + 1 :]
    return weak
