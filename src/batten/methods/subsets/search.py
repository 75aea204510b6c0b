"""The best subsets of columns for least squares, from their centred cross-products.

`squares` is [X y]'W[X y] with a unit diagonal. Each search returns, by size, the residual sum of
squares and the columns.
"""

from typing import TypeAlias

import numpy as np

from batten.arrays import Array

Best: TypeAlias = dict[int, tuple[float, list[int]]]
_DEPENDENT = 1e-10  # a column with less of its variance left is spanned by those chosen


def _explain(squares: Array, j: int) -> Array:
    """Regress every column on column j: S - S_j S_j' / S_jj."""
    return squares - np.outer(squares[j], squares[j] / squares[j, j])


def independent_columns(squares: Array) -> list[int]:
    """Those that the ones before them do not span."""
    kept = []
    for j in range(len(squares) - 1):
        if squares[j, j] > _DEPENDENT:
            squares = _explain(squares, j)
            kept.append(j)
    return kept


def forward(squares: Array, most: int) -> Best:
    best: Best = {}
    chosen: list[int] = []
    while len(chosen) < most and (usable := squares.diagonal()[:-1] > _DEPENDENT).any():
        j = int(np.where(usable, squares[-1, :-1] ** 2 / squares.diagonal()[:-1], -1).argmax())
        squares = _explain(squares, j)
        chosen = [*chosen, j]
        best[len(chosen)] = float(squares[-1, -1]), chosen
    return best


def _full_fit(squares: Array, columns: list[int]) -> tuple[Array, Array, float]:
    inverse = np.linalg.inv(squares[np.ix_(columns, columns)])
    beta = inverse @ squares[-1, columns]
    return inverse, beta, float(squares[-1, -1] - beta @ squares[-1, columns])


def _drop(inverse: Array, beta: Array, j: int, kept: Array) -> tuple[Array, Array]:
    """The inverse and the coefficients for the positions `kept`, once position j is dropped.

    V - V_j V_j' / V_jj and beta - V_j beta_j / V_jj; the sum of squares rises by beta_j^2 / V_jj.
    """
    column = inverse[j, kept]
    smaller = inverse[kept][:, kept] - column[:, None] * (column / inverse[j, j])
    return smaller, beta[kept] - column * (beta[j] / inverse[j, j])


def backward(squares: Array, most: int) -> Best:
    columns = independent_columns(squares)
    inverse, beta, rss = _full_fit(squares, columns)
    best: Best = {}
    while columns:
        best[len(columns)] = rss, columns
        rises = beta**2 / inverse.diagonal()
        j = int(rises.argmin())
        inverse, beta = _drop(inverse, beta, j, np.delete(np.arange(len(columns)), j))
        rss = rss + rises[j]
        columns = columns[:j] + columns[j + 1 :]
    return {size: subset for size, subset in best.items() if size <= most}


def exhaustive(squares: Array, most: int) -> Best:
    """Branch and bound over the tree of deletions (Hofmann, Gatu and Kontoghiorghes 2007).

    A node keeps its `fixed` columns and may drop any of its `free` ones. No subset fits better
    than the node itself, which prunes the branches that cannot improve on any size.
    """
    columns = independent_columns(squares)
    best = forward(squares, most)
    for size, subset in backward(squares, most).items():
        best[size] = min(best.get(size, subset), subset)

    def visit(fixed: list[int], free: Array, inverse: Array, beta: Array, rss: float) -> None:
        rises = beta**2 / inverse.diagonal()
        order = np.argsort(-rises)
        ranked = free[order].tolist()
        losses = (rss + rises[order]).tolist()
        size = len(fixed) + len(free) - 1
        if size in best and losses[-1] < best[size][0]:
            best[size] = losses[-1], fixed + ranked[:-1]
        for i in range(len(ranked) - 2, -1, -1):
            least = max(len(fixed) + i, 1)
            if least in best and losses[i] < best[least][0]:
                later = order[i + 1 :]
                smaller = _drop(inverse, beta, order[i], later)
                visit(fixed + ranked[:i], free[later], *smaller, losses[i])

    visit([], np.array(columns), *_full_fit(squares, columns))
    return best
