"""Holding smooths to their shapes: the penalised fit under linear inequalities."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from batten.arrays import Array
from batten.bases.shaped import inequalities
from batten.engine.likelihood import Working, working_pass
from batten.engine.matrices import Arrow, Symmetric
from batten.engine.penalties import PenaltyMatrix
from batten.engine.plan import Plan
from batten.families import Family
from batten.fitting.irls import Irls, is_valid
from batten.fitting.shaped_sums import sum_inequalities
from batten.terms.term import Expansion, Smooth, Term


def to_b_splines(term: Term, smooth: Smooth) -> Array:
    """The map from a shaped smooth's working coefficients to those of its B-splines."""
    margin = term.margins[-1]
    assert isinstance(margin, Expansion)
    columns = term.selection[smooth.holds(term.selection)]
    return margin.spline.matrix[:, columns - smooth.start]


@dataclass(frozen=True)
class Shapes:
    """`rows` @ beta[`where`] must not be negative."""

    where: Array
    rows: Array

    @classmethod
    def of(cls, plan: Plan, family: Family) -> "Shapes | None":
        """Each shaped smooth has its shape, and so has the sum of the terms in its variable."""
        parts = [
            (where, inequalities(s.knots[0], s.shape) @ to_b_splines(plan.terms[i], s))
            for i, s, where in plan.smooths
            if s.shape
        ]
        if not parts:
            return None
        for key, shape in dict.fromkeys(
            (s.keys[0], s.shape) for _, s, _ in plan.smooths if s.shape
        ):
            if sum(key in term.keys for term in plan.terms) > 1:
                parts.append(sum_inequalities(plan, key, shape))
        where = np.unique(np.concatenate([positions for positions, _ in parts]))
        rows = np.zeros((sum(len(block) for _, block in parts), len(where)))
        start = 0
        for positions, block in parts:
            rows[start : (start := start + len(block)), where.searchsorted(positions)] = block
        sizes = np.linalg.norm(rows, axis=1)
        direction = 1 if family.inverse_link.increasing else -1
        return cls(where, direction * rows[sizes > 0] / sizes[sizes > 0, None])

    def project(self, beta: Array, inverse: Symmetric) -> tuple[Array, Array]:
        """The nearest allowed coefficients in the metric of the fit, and the active rows.

        They are beta + V A'u, for the multipliers u >= 0 that minimise |L'A'u + L^-1 beta|, where
        V = L L' (the dual problem).
        """
        from scipy.optimize import nnls

        root = np.linalg.cholesky(inverse.among(self.where))
        normals = (self.rows @ root).T
        target = -solve_triangular(root, beta[self.where], lower=True)
        sizes = np.linalg.norm(normals, axis=0)
        unit = np.linalg.norm(target) or 1.0
        multipliers = (
            nnls(normals / sizes, target / unit, maxiter=100 * len(sizes))[0] * unit / sizes
        )
        held = beta + inverse.columns(self.where) @ (multipliers @ self.rows)
        margin = 1e-12 * abs(held[self.where]).max()  # so that rounding cannot break the shape
        short = np.maximum(margin - self.rows @ held[self.where], 0)
        held[self.where] += np.linalg.lstsq(self.rows, short, rcond=None)[0]
        return held, multipliers > 0

    def fit(
        self, irls: Irls, family: Family, work: Working, penalty: PenaltyMatrix
    ) -> tuple[Working, Array, Array, bool]:
        """From the free fit: the last quadratic model, beta, the active rows, convergence."""
        for attempt in range(100):
            work, step = irls.newton_step(family, work, penalty)
            beta, active = self.project(work.beta + step, irls.inverse(work, penalty))
            step = beta - work.beta
            negligible = irls.tolerance(family, work) * irls.scale(family, work)
            if family.is_linear or step @ (work.gram @ step) < negligible:
                return work, beta, active, True
            moved = (
                irls.advance(family, work, step, penalty)
                if attempt
                else working_pass(irls.matrix, family, beta)
            )
            if moved is None or not is_valid(moved):
                return work, beta, active, moved is None
            work = moved
        return work, beta, active, False

    def lost_edf(self, active: Array, inverse: Symmetric, gram: Arrow) -> Array:
        """Each coefficient's degrees of freedom that the active rows A take away:

        the diagonal of V A' (A V A')^-1 A V X'WX
        """
        moves = inverse.columns(self.where) @ self.rows[active].T
        precision = np.linalg.pinv(self.rows[active] @ moves[self.where], 1e-14, hermitian=True)
        return ((moves @ precision) * (gram @ moves)).sum(axis=1)
