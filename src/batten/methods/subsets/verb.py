"""`regsubsets`: its options, and the steps of its fit."""

import itertools
from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.threads import computing
from batten.engine.fit_sums import summarise_response
from batten.engine.identify import standardised
from batten.engine.likelihood import least_squares_pass
from batten.engine.model_matrix import ModelMatrix
from batten.engine.plan import Plan
from batten.errors import BattenError, one_of
from batten.families import resolve
from batten.formula.parser import parse
from batten.formula.syntax import Literal, Node
from batten.formula.terms import expand, term_label
from batten.frame.frame import Frame
from batten.frame.training import Training
from batten.limits import whole_number, within_limit
from batten.methods.subsets import search
from batten.methods.subsets.model import Subsets, Variables
from batten.model.assembly import parametric_training
from batten.tables import Data, Weights
from batten.terms.term import Indicator, Term

_SEARCHES = {
    "exhaustive": search.exhaustive,
    "forward": search.forward,
    "backward": search.backward,
}
_CONSTANT = 1e-13  # a column that keeps less of its sum of squares, once centred, does not vary


@computing()
def regsubsets(
    formula: str,
    data: Data,
    *,
    method: str = "exhaustive",
    max_size: int | None = None,
    weights: Weights = None,
    missing: str = "warn",
) -> Subsets:
    """The best subset of the model's columns for each size, as `leaps::regsubsets`.

    Args:
        formula: As for `lm`. Each level of a factor is a column of its own.
        data: As for `lm`.
        method: `"exhaustive"` (by branch and bound), `"forward"` or `"backward"`.
        max_size: The largest size to report; by default, all.
        weights: As for `lm`.
        missing: As for `lm`.
    """
    find_best = _SEARCHES[one_of("method", method, _SEARCHES)]
    training, terms = parametric_training(formula, data, resolve("gaussian"), weights, missing)
    if len(terms) < 2 or not terms[0].is_intercept:
        raise BattenError("regsubsets() needs an intercept and at least one term.")
    plan = standardised(terms, training.rows)
    n = len(training.rows)
    limit = (
        "columns in an exhaustive search" if method == "exhaustive" else "basis functions in a term"
    )
    within_limit(limit, plan.size - 1)
    if plan.size > n and method != "forward":
        raise BattenError(
            f"With {plan.size - 1} columns and {n} rows, only method='forward' can be used."
        )
    squares = _correlations(plan, training)
    everything = search.forward(squares, n - 1)
    most = plan.size if max_size is None else whole_number("max_size", max_size, 1)
    best = find_best(squares, min(n - 1, most))

    count = np.array(sorted(best))
    rss = np.maximum([best[size][0] for size in count], 1e-300)
    spare = n - 1 - len(everything)
    scale = everything[len(everything)][0] / spare if spare > 0 else np.nan
    (written,) = expand([parse(formula)], training.table.names, [training.frame.weights])
    variables = np.empty(len(count), dtype=object)
    for row, size in enumerate(count):
        variables[row] = _variables(set(best[size][1]), written.terms, terms[1:], training.frame)
    offsets = "".join(f" + offset({node})" for node in written.offsets)
    columns = {
        "n_vars": count,
        "r_squared": 1 - rss,
        "adj_r_squared": 1 - rss * (n - 1) / (n - 1 - count),
        "bic": n * np.log(rss) + (count + 1) * np.log(n),
        "cp": rss / scale + 2 * (count + 1) - n,
        "variables": variables,
    }
    return Subsets(
        _columns=columns,
        _formulas=[f"{written.response} ~ {chosen}{offsets}" for chosen in variables],
        _method=method,
        _library=training.table.kind,
    )


def _correlations(plan: Plan, training: Training) -> Array:
    """[X y]'W[X y], centred and with a unit diagonal; zero for a column that is constant."""
    response = summarise_response(training.rows)
    flat = np.zeros(plan.size)
    flat[0] = response.mean - response.offset[0]
    sums = least_squares_pass(
        ModelMatrix(plan, training.rows), training.family, flat, response.mean
    )
    order = plan.listed
    gram = sums.gram.core[np.ix_(order, order)]
    squares = np.block([[gram, sums.score[order, None]], [sums.score[order], sums.loss]])
    centred = (squares - np.outer(squares[0], squares[0]) / squares[0, 0])[1:, 1:]
    varies = centred.diagonal() > _CONSTANT * squares.diagonal()[1:]
    if not (varies[-1] and varies[:-1].any()):
        raise BattenError("The response, or every predictor, is constant.")
    sizes = np.where(varies, np.sqrt(abs(centred.diagonal())), np.inf)
    return centred / np.outer(sizes, sizes)


def _variables(
    chosen: set[int], written: Sequence[tuple[Node, ...]], terms: Sequence[Term], frame: Frame
) -> Variables:
    """A term whose columns are all chosen is written whole."""
    texts = []
    start = 0
    for nodes, term in zip(written, terms, strict=True):
        kept = [
            text for j, text in enumerate(_column_texts(nodes, term, frame), start) if j in chosen
        ]
        texts += (
            [term_label(nodes)] if len(kept) == len(term.selection) and len(nodes) == 1 else kept
        )
        start += len(term.selection)
    return Variables(dict.fromkeys(texts))


def _column_texts(nodes: Sequence[Node], term: Term, frame: Frame) -> list[str]:
    """Each column as a term of its own. A column of a basis can only be written as all of it."""
    options = []
    for node, margin in zip(nodes[::-1], term.margins, strict=True):
        levels = (
            frame.variables[margin.keys[0]].domain.levels if isinstance(margin, Indicator) else None
        )
        options.append(
            [f"as.numeric({node} == {Literal(level)})" for level in levels]
            if levels
            else [str(node)] * margin.size
        )
    every = [":".join(parts[::-1]) for parts in itertools.product(*options)]
    return [every[i] for i in term.selection]
