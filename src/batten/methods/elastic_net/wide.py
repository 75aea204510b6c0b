"""The elastic net of `solver` for many columns, which it holds in place of their cross-products."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.rows import Rows
from batten.data.threads import in_parallel, thread_count
from batten.engine.dense import DenseLayout
from batten.engine.plan import unwhitened_plan
from batten.errors import BattenError, warn
from batten.families import Family
from batten.frame.frame import RESPONSE, WEIGHT, offset_of
from batten.limits import within_limit
from batten.methods.elastic_net.descents import EXACT, FINE, ROUGH, Descents
from batten.methods.elastic_net.solver import ElasticNet, GramElasticNet, after_descent
from batten.selection.resampling import Fold
from batten.terms.term import Term

_LEAST_COLUMNS = 30  # for fewer, cross-products are quicker
_MOST_OPTIONAL_VALUES = 2**25  # of the dense columns, where cross-products would be smaller
_FINALISTS = 5  # values of lam whose rough scores are best, and are worked out again finely
_MOST_FOLDS_AT_ONCE = 16
_MOST_ROWS_AT_ONCE = 2**16  # over those folds
_WORTH_THREADS = 10**6  # values in the columns; with fewer, most of the time is in Python


class WideElasticNet(ElasticNet):
    def __init__(self, terms: Sequence[Term], family: Family, rows: Rows, alpha: float) -> None:
        super().__init__(unwhitened_plan(terms), family, rows, alpha)
        within_limit("values in a dense model matrix", self.plan.size * len(rows))
        weight = rows.block[WEIGHT]
        columns = DenseLayout(self.plan).encode(rows.block).columns
        self.means = columns @ weight / self.weight
        firsts = columns[:, 0].copy()  # taken off first, so that a constant leaves exact zeros
        columns -= firsts[:, None]
        centres = columns.mean(axis=1)
        columns -= centres[:, None]
        self._centres = firsts + centres
        lengths = np.sqrt(np.einsum("ji,ji->j", columns, columns))
        self._lengths = np.where(lengths > 1e-14 * abs(self._centres), lengths, np.inf)
        columns /= self._lengths[:, None]
        columns[0] = 1.0
        self._columns = columns
        self._whole = self._descents(weight[None])
        self._start_path(self._whole.standard_scores())

    def _descents(self, weights: Array) -> Descents:
        block = self.rows.block
        return Descents(self._columns, block, weights, self.family, self.alpha, self.null_intercept)

    def solve(self, lam: float) -> tuple[Array, float]:
        # At the head of the path a score equals its penalty, and rounding must not let it in.
        (settled,) = self._whole.solve(lam * (1 + 1e-12), EXACT)
        self.convergence = after_descent(bool(settled), 1)
        point = self._whole.point
        beta = point.betas[0] / self._lengths
        beta[0] = point.betas[0, 0] - self._centres[1:] @ beta[1:]
        return beta, float(point.losses[0] * self.weight)

    def eta(self, beta: Array) -> Array:
        active = np.flatnonzero(beta[1:]) + 1
        slopes = beta[active] * self._lengths[active]
        eta = beta @ self._centres + slopes @ self._columns[active]
        return eta[None] + offset_of(self.rows.block)

    def best_lam(self, folds: Sequence[Fold], pooled: bool) -> float:
        """That on the path whose mean deviance is least, over the folds or `pooled` over rows."""
        weight = self.rows.block[WEIGHT]
        shares = np.array([1.0 if pooled else 1 / weight[fold.test].sum() for fold in folds])
        lams = self.default_path()
        scores = shares @ self._held_out_deviances(folds, lams, ROUGH)
        failed = np.count_nonzero(~np.isfinite(scores))
        if failed == len(lams):
            raise BattenError("At every lam, the fit to some fold did not converge.")
        if failed:
            warn(f"{failed} values of lam were passed over: the fit to some fold did not converge.")
        best = np.sort(scores.argsort(kind="stable")[: min(_FINALISTS, len(lams) - failed)])
        finer = shares @ self._held_out_deviances(folds, lams[best], FINE)
        return float(lams[best[np.where(np.isfinite(finer), finer, scores[best]).argmin()]])

    def _held_out_deviances(
        self, folds: Sequence[Fold], lams: Array, tolerances: Sequence[float]
    ) -> Array:
        """Each fold's total at each falling `lam`; NaN where its fit did not settle."""
        block = self.rows.block
        count = len(block)

        def scored(chosen: Sequence[Fold]) -> Array:
            copies = [np.bincount(fold.trained(count), minlength=count) for fold in chosen]
            nets = self._descents(np.array(copies) * block[WEIGHT])
            owners = np.concatenate([np.full(len(fold.test), f) for f, fold in enumerate(chosen)])
            tests = np.concatenate([fold.test for fold in chosen])
            y = block[RESPONSE][tests]
            weight = block[WEIGHT][tests]
            sums = []
            for lam in lams:
                settled = nets.solve(lam, tolerances)
                mu = self.family.mean(nets.point.etas[None, owners, tests])
                deviances = np.bincount(owners, self.family.deviance(y, mu, weight))
                sums.append(np.where(settled, deviances, np.nan))
            return np.transpose(sums)

        threads = thread_count() if self._columns.size > _WORTH_THREADS else 1
        size = min(_MOST_FOLDS_AT_ONCE, _MOST_ROWS_AT_ONCE // count or 1, -(-len(folds) // threads))
        batches = [folds[start : start + size] for start in range(0, len(folds), size)]
        return np.vstack(list(in_parallel(scored, batches)))


def elastic_net(terms: Sequence[Term], family: Family, rows: Rows, alpha: float) -> ElasticNet:
    """The solver that suits this many columns and rows."""
    size = sum(len(term.selection) for term in terms)
    is_small = len(rows) * size <= _MOST_OPTIONAL_VALUES or len(rows) <= size
    wide = size > _LEAST_COLUMNS and is_small
    return (WideElasticNet if wide else GramElasticNet)(terms, family, rows, alpha)
