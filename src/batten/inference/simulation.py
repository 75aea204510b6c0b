"""Random responses from a fit."""

import numpy as np

from batten.arrays import Array
from batten.data.columns import as_factor
from batten.data.frames import Table
from batten.inference.fitted import Fitted
from batten.inference.new_data import Prepared
from batten.tables import Data


def simulated(fitted: Fitted, new: Data, draws: int, seed: int | None) -> Array:
    """(rows, draws). In each draw, the rows of a new or excluded group share its random effect."""
    family = fitted.family
    random = np.random.default_rng(seed)
    new = None if new is None else fitted.table(new)
    rows = fitted.prepared(new)
    eta = fitted.eta(rows)
    weight = fitted.weights(new, rows)
    unknown_effects = [
        (effect.predictor, columns, _groups(fitted, new, rows, effect.group.keys[0]))
        for effect in fitted.predictor.group_effects
        if (columns := effect.columns(rows.block)).any()
    ]

    def draw() -> Array:
        drawn_eta = eta.copy()
        for k, columns, groups in unknown_effects:
            noise = random.standard_normal((groups.max() + 1, columns.shape[1]))
            drawn_eta[k] += np.einsum("ij,ij->i", columns, noise[groups])
        mu = family.allowed(family.mean(drawn_eta))
        return family.draw(random, mu, np.nan_to_num(weight, nan=1.0), fitted.dispersion())

    values = np.array([draw() for _ in range(draws)])
    return rows.placed(np.where(np.isnan(weight), np.nan, values)).T


def _groups(fitted: Fitted, new: Table | None, rows: Prepared, key: str) -> Array:
    """Each row's group, numbered. A row with no label is a group of its own."""
    if fitted.are_used(rows):
        return rows.block[key].codes
    table = fitted.table(new)
    names = fitted.frame.needs([key])
    alone = np.arange(len(rows.block))
    if not set(names) <= set(table.names):
        return alone
    factor = as_factor(fitted.frame.variables[key].raw(table.block(names)))
    codes = factor.codes[rows.block.selector]
    return np.where(codes < 0, len(factor.levels) + alone, codes)
