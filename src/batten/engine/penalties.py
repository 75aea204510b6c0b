"""Penalties over all of a model's coefficients: the S_j, and their weighted sum S.

Most are diagonal, which makes log|S| exact and every trace O(p^2). Those of a term that cannot
all be diagonal at once are held as the rows of a root, on the few columns `where` they act.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from batten.arrays import Array
from batten.engine.matrices import Arrow, Symmetric

_OVERWHELMING = 1e30  # times its information, a penalty that holds a coefficient still
_WIDEST_RATIOS = 8.0  # in logs; a dense penalty pushed further is lost to rounding in X'WX + S


@dataclass(frozen=True)
class PenaltyMatrix:
    """S = diag(`values`) + R'R, for the `root` R on the columns `where`, whose values are zero."""

    values: Array
    where: Array = field(default_factory=lambda: np.arange(0))
    root: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __matmul__(self, x: Array) -> Array:
        product = (self.values * x.T).T
        if len(self.where):
            product[self.where] += self.root.T @ (self.root @ x[self.where])
        return product

    def quadratic(self, beta: Array) -> float:
        """beta' S beta."""
        total = self.values @ beta**2
        return total + np.square(self.root @ beta[self.where]).sum() if len(self.where) else total

    def diagonal(self) -> Array:
        diagonal = self.values.copy()
        if len(self.where):
            diagonal[self.where] += np.square(self.root).sum(axis=0)
        return diagonal

    def plus(self, ridge: Array | float) -> "PenaltyMatrix":
        """S + diag(ridge)."""
        return replace(self, values=self.values + ridge)

    def holding(self, held: Array, gram: Arrow) -> "PenaltyMatrix":
        """With so much more on the coefficients that `held` marks that they cannot move."""
        return self.plus(held * _OVERWHELMING * (abs(gram.diagonal()) + self.values))

    def inverse_with(self, gram: Arrow) -> tuple[Symmetric, float] | None:
        """(X'WX + S)^-1 and log|X'WX + S|, if that matrix is positive definite."""
        if len(self.where):
            core = gram.core.copy()
            core[np.ix_(self.where, self.where)] += self.root.T @ self.root
            gram = replace(gram, core=core)
        return gram.inverse(self.values)

    def times_diagonal(self, matrix: Symmetric) -> Array:
        """The diagonal of S M."""
        diagonal = self.values * matrix.diagonal()
        if len(self.where):
            diagonal[self.where] += (self.root * (self.root @ matrix.among(self.where))).sum(axis=0)
        return diagonal

    def between(self, matrix: Symmetric) -> Symmetric:
        """M S M."""
        product = matrix.around(self.values)
        if len(self.where):
            return product.plus_outer(matrix.columns(self.where) @ self.root.T)
        return product

    def spectrum(self, positions: Array) -> tuple[Array, Array | None]:
        """S's eigenvalues among these positions, and its eigenvectors unless it is diagonal."""
        inside = np.isin(self.where, positions)
        if not inside.any():
            return self.values[positions], None
        root = np.zeros((len(self.root), len(positions)))
        root[:, positions.searchsorted(self.where[inside])] = self.root[:, inside]
        root = np.vstack([root, np.diag(np.sqrt(self.values[positions]))])
        _, singular, vectors = np.linalg.svd(root, full_matrices=False)
        return singular**2, vectors.T

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """R = Q T, with pivoting.

        With the heaviest rows first, each row keeps its own accuracy however far apart the
        smoothing parameters are (Cox and Higham 1998), as in Wood's (2011) reparameterisation.
        """
        heaviest_first = np.argsort(-abs(self.root).max(axis=1))
        q, triangle, _ = qr(self.root[heaviest_first], mode="economic", pivoting=True)
        return q[np.argsort(heaviest_first)], triangle

    @property
    def orthonormal_root(self) -> Array:
        """Q, for which Q Q' = R S^-1 R'."""
        return self._factors[0]

    def log_determinant(self) -> float:
        """log|S|, over the coefficients that it penalises."""
        total = np.log(self.values[self.values > 0]).sum()
        if len(self.where):
            total += 2 * np.log(abs(self._factors[1].diagonal())).sum()
        return total


@dataclass(frozen=True)
class Penalties:
    """S_j = diag(`diagonals[j]`) + R_j'R_j, where R_j is the rows of `root` whose owner is j."""

    diagonals: Array
    where: Array
    root: Array
    owners: Array

    def __len__(self) -> int:
        return len(self.diagonals)

    def __getitem__(self, chosen: Array) -> "Penalties":
        """Those that a mask marks."""
        rows = chosen[self.owners]
        renumbered = np.cumsum(chosen)[self.owners[rows]] - 1
        return Penalties(
            diagonals=self.diagonals[chosen],
            where=self.where,
            root=self.root[rows],
            owners=renumbered,
        )

    @property
    def log_count(self) -> int:
        """How many of the variables, from the first on, are log smoothing parameters."""
        return len(self.diagonals)

    def _is_dense(self, j: int) -> bool:
        return len(self.where) > 0 and j in self.owners

    @cached_property
    def _membership(self) -> Array:
        """(m, rows of the root): one where the row is that penalty's."""
        return (np.arange(len(self))[:, None] == self.owners).astype(float)

    @cached_property
    def supports(self) -> Array:
        """(m, p): which coefficients each penalty acts on."""
        supports = self.diagonals > 0
        if len(self.where):
            supports[:, self.where] |= self._membership @ abs(self.root) > 0
        return supports

    def scaled(self, sp: Array) -> "Penalties":
        """sp_j S_j."""
        root = self._scaled_root(sp) if len(self.where) else self.root
        return Penalties(
            diagonals=sp[:, None] * self.diagonals, where=self.where, root=root, owners=self.owners
        )

    def _scaled_root(self, sp: Array) -> Array:
        return np.sqrt(sp)[self.owners, None] * self.root

    def total(self, sp: Array, fixed: PenaltyMatrix | None = None) -> PenaltyMatrix:
        """sum_j sp_j S_j, plus a `fixed` part, whose rows of the root come last."""
        values = sp @ self.diagonals if fixed is None else fixed.values + sp @ self.diagonals
        if not len(self.where):
            return PenaltyMatrix(values, self.where, self.root)
        root = self._scaled_root(sp)
        return PenaltyMatrix(values, self.where, np.vstack([root, fixed.root]) if fixed else root)

    def root_of(self, j: int) -> Array:
        """A root of S_j, on the coefficients that it acts on."""
        if self._is_dense(j):
            return self.root[self.owners == j][:, self.supports[j, self.where]]
        return np.diag(np.sqrt(self.diagonals[j, self.supports[j]]))

    def times(self, beta: Array) -> Array:
        """S_j beta, (m, p)."""
        products = self.diagonals * beta
        if len(self.where):
            products[:, self.where] += (
                self._membership * (self.root @ beta[self.where])
            ) @ self.root
        return products

    def quadratics(self, beta: Array) -> Array:
        """beta' S_j beta, (m,)."""
        values = self.diagonals @ beta**2
        if len(self.where):
            values += self._membership @ np.square(self.root @ beta[self.where])
        return values

    def traces(self, matrix: Symmetric) -> Array:
        """trace(M S_j), (m,)."""
        traces = self.diagonals @ matrix.diagonal()
        if len(self.where):
            by_row = ((self.root @ matrix.among(self.where)) * self.root).sum(axis=1)
            traces += self._membership @ by_row
        return traces

    def paired_traces(self, first: Symmetric, second: Symmetric) -> Array:
        """trace(A S_j B S_k), (m, m)."""
        traces = first.paired_traces(second, self.diagonals)
        if len(self.where):
            a, b = (matrix.columns(self.where) @ self.root.T for matrix in (first, second))
            mixed = self.diagonals @ (a * b) @ self._membership.T
            by_rows = (self.root @ a[self.where]) * (self.root @ b[self.where])
            traces = traces + mixed + mixed.T + self._membership @ by_rows @ self._membership.T
        return traces

    def sandwiched(self, columns: Array) -> Array:
        """sum_z Y_z' S_j Y_z, (m, b, b), for matrices Y_z side by side in (p, b, z)."""
        products = np.tensordot(self.diagonals, columns @ columns.swapaxes(1, 2), 1)
        if len(self.where):
            rooted = np.tensordot(self.root, columns[self.where], 1)
            products += np.tensordot(self._membership, rooted @ rooted.swapaxes(1, 2), 1)
        return products

    def add_bends(self, hessian: Array, slopes: Array, left: Array, right: Array) -> None:
        """Add left' (d2S / d rho_j d rho_k) right, which is diag(`slopes`) = left' S_j right."""
        add_to_diagonal(hessian, slopes[: len(self)])

    def determinant_derivatives(
        self, inverse: Symmetric, total: PenaltyMatrix
    ) -> tuple[Array, Array]:
        """Of log|H| - log|S| in rho, for H = X'WX + S. For each matrix A of the two:

        d log|A| / d rho_j = trace(A^-1 S_j)
        d2 log|A| / d rho_j d rho_k = [j = k] trace(A^-1 S_j) - trace(A^-1 S_j A^-1 S_k)
        """
        shares, paired_shares = self._shares(total)
        traces = self.traces(inverse) - shares
        return traces, np.diag(traces) + paired_shares - self.paired_traces(inverse, inverse)

    def _shares(self, total: PenaltyMatrix) -> tuple[Array, Array]:
        """trace(S^-1 S_j) and trace(S^-1 S_j S^-1 S_k), where these are the S_j within `total`."""
        shares = self.diagonals / np.where(total.values > 0, total.values, 1.0)
        traces = shares.sum(axis=1)
        paired = shares @ shares.T
        if len(self.where):
            q = total.orthonormal_root[: len(self.root)]
            traces += self._membership @ np.square(q).sum(axis=1)
            paired += self._membership @ np.square(q @ q.T) @ self._membership.T
        return traces, paired

    def share_spectrum(self, j: int, sp: float, total: PenaltyMatrix) -> Array:
        """The eigenvalues of S^-1 sp S_j, where `total` is S and holds sp S_j."""
        if self._is_dense(j):
            rows = total.orthonormal_root[np.flatnonzero(self.owners == j)]
            return np.clip(np.linalg.eigvalsh(rows @ rows.T), 0, 1)
        support = self.supports[j]
        return sp * self.diagonals[j, support] / total.values[support]

    def bounds_within(self, variance: float, mean_squares: Array) -> Array:
        """(m, 2): the rho at which each diagonal penalty gives eta at most this variance.

        `mean_squares` are the columns'; those that are zero have no bound.
        """
        shares = np.where(self.diagonals > 0, mean_squares / self.diagonals, 0.0).sum(axis=1)
        return np.column_stack([np.log(shares / variance), np.full(len(shares), np.inf)])

    def log_ratios(self, gram: Arrow) -> list[Array]:
        """For each penalty, the log of information over penalty along each of its axes."""
        diagonal = abs(gram.diagonal())
        ratios = []
        for j, values in enumerate(self.diagonals):
            information = diagonal
            widest = np.inf
            if self._is_dense(j):
                _, singular, axes = np.linalg.svd(self.root[self.owners == j], full_matrices=False)
                values = singular**2
                information = abs(((axes @ gram.among(self.where)) * axes).sum(axis=1))
                widest = _WIDEST_RATIOS
            acts = (values > 0) & (information > 0)
            logs = np.log(information[acts] / values[acts]) if acts.any() else np.zeros(1)
            ratios.append(np.minimum(logs, logs.min() + widest))
        return ratios


def add_to_diagonal(matrix: Array, values: Array) -> None:
    """Add to the first entries of the diagonal."""
    matrix.flat[: len(values) * (len(matrix) + 1) : len(matrix) + 1] += values
