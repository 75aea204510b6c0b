"""Data, and one model of every kind, for the tests to share."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import batten as bt

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"


@cache
def _read(name):
    return pd.read_csv(REFERENCE / "data" / f"{name}.csv")


def reference_data(name):
    return _read(name).copy()


def small_table(n=200):
    """A table without randomness. R's answers on it are quoted in the tests."""
    i = np.arange(1, n + 1)
    x, z, e = (i - 0.5) / n, (i * np.sqrt(2)) % 1, ndtri((i * i * 0.6180339887498949) % 1)
    y = np.sin(2 * np.pi * x) + 0.3 * e
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "y": y,
            "w": (i - 1) % 4 + 1.0,
            "g": np.array(["a", "b", "c"])[i % 3],
            "count": np.floor(np.exp(1 + y)),
            "high": y + np.roll(e, 7) > 0,
            "grade": np.searchsorted([-0.7, 0, 0.7], y + np.roll(e, 11) / 2),
        }
    )


def _workflow(formula, data, **options):
    flow = bt.Workflow(bt.lm, formula, **options).imputed("tree").filtered(2)
    return flow.tuned({"df": [3, 5]}, folds=np.arange(len(data)) % 4).fit(data)


# Each is called as verb(data, **options). All use x; all but the smoothing spline use z.
GAUSSIAN = {
    "lm": partial(bt.lm, "y ~ ns(x, 5) + z + g"),
    "glm": partial(bt.glm, "y ~ poly(x, 3) + cut(z, 3)"),
    "gam": partial(bt.gam, "y ~ s(x) + s(z, bs = 'cr') + g"),
    "gam_terms": partial(bt.gam, "y ~ s(x, by = g, k = 6) + ti(x, z, k = 4) + s(g, bs = 're')"),
    "gam_shape": partial(bt.gam, "y ~ s(x, bs = 'ps') + s(z, shape = 'increasing')"),
    "gam_quantile": partial(bt.gam, "y ~ s(x) + z", family=bt.families.quantile(0.7)),
    "gaussian_ls": partial(bt.gam, ["y ~ s(x)", "~ z"], family="gaussian_ls"),
    "smooth_spline": partial(bt.smooth_spline, "y ~ x"),
    "loess": partial(bt.loess, "y ~ x + z", span=0.6),
    "backfit": partial(bt.backfit, "y ~ s(x, 6) + lo(z) + g"),
    "gamboost": partial(bt.gamboost, "y ~ x + bols(z) + g"),
    "rlm": partial(bt.rlm, "y ~ ns(x, 5) + z"),
    "quantreg": partial(bt.quantreg, "y ~ ns(x, 5) + z", tau=0.413),
    "glmnet": partial(bt.glmnet, "y ~ ns(x, 5) + z + g", lam=0.01),
    "tree": partial(bt.tree, "y ~ x + z + g"),
    "nls": partial(bt.nls, "y ~ a * sin(b * x) + c * z", start={"a": 1, "b": 6, "c": 0}),
}
MODELS = GAUSSIAN | {
    "poisson": partial(bt.gam, "count ~ s(x) + z + offset(log(w))", family="negative_binomial"),
    "logistic": partial(bt.gam, "high ~ s(x, z, k = 12)", family="binomial"),
    "ordinal": partial(bt.gam, "grade ~ s(x) + z", family="ordinal"),
    "multinomial": partial(bt.gam, "grade ~ s(x, k = 6) + z", family="multinomial"),
    "quantiles": partial(bt.gam, "y ~ s(x) + z", family=bt.families.quantile([0.2, 0.8])),
    "forest": partial(bt.tree, "high ~ x + z", method="forest", trees=5, min_leaf=10),
    "boosted_trees": partial(bt.tree, "y ~ x + z", method="boosting", trees=10),
    "workflow": partial(_workflow, "y ~ ns(x, {df}) + z + g"),
}


@cache
def fitted(name):
    return MODELS[name](small_table())


def operator(fit, n):
    """The matrix that takes a response to its fit."""
    return np.column_stack([fit(y) for y in np.eye(n)])
