"""Seeded data for the benchmarks: Wood's four-function example, with many kinds of response."""

import zlib
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

CURVES = (  # on [0, 1]
    lambda x: 0 * x,
    lambda x: 2 * x,
    lambda x: 2 * np.sin(np.pi * x),
    lambda x: np.exp(2 * x) / 2,
    lambda x: np.sin(4 * np.pi * x),
    lambda x: (0.2 * x**11 * (10 * (1 - x)) ** 6 + 1e4 * x**3 * (1 - x) ** 10) / 3,
)


def wood(x0: NDArray, x1: NDArray, x2: NDArray) -> NDArray:
    """The true function. It does not depend on the fourth variable."""
    bumps = 0.2 * x2**11 * (10 * (1 - x2)) ** 6 + 1e4 * x2**3 * (1 - x2) ** 10
    return 2 * np.sin(np.pi * x0) + np.exp(2 * x1) + bumps


def table(rows: int, names: Iterable[str], seed: int = 0) -> pd.DataFrame:
    """The named columns. Each is the same whichever others are asked for.

    `x0`, `x1`... are uniform, `g` has five levels, `id500` has 500, and `y500` is `y` with a
    random effect of `id500`.
    """

    @cache
    def column(name: str) -> NDArray:
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        if name.startswith("x"):
            return random.random(rows)
        if name == "g" or name.startswith("id"):
            return random.integers(0, int(name[2:] or 5) if name != "g" else 5, rows, np.int32)
        if name == "w":
            return random.uniform(0.5, 3, rows)
        if name == "skewed":
            return np.exp(5 * column("x1"))
        if name == "tied":
            return np.round(20 * column("x0"))
        if name == "signal":
            return wood(*map(column, ("x0", "x1", "x2"))) + 0.3 * column("g")
        if name[1:].isdigit():
            return column("y") + random.normal(size=int(name[1:]))[column(f"id{name[1:]}")]
        return _response(name, column("signal"), random)

    def finished(name: str) -> object:
        values = column(name)
        if values.dtype != np.int32:
            return values
        return pd.Categorical.from_codes(values, [f"l{i:05}" for i in range(values.max() + 1)])

    return pd.DataFrame({name: finished(name) for name in names}, copy=False)


def _response(name: str, signal: NDArray, random: np.random.Generator) -> NDArray:
    if name == "y":
        return signal + random.normal(0, 2, len(signal))
    eta = (signal - 8.5) / 4
    draws = {
        "binary": lambda: random.random(len(eta)) < 1 / (1 + np.exp(-1.5 * eta)),
        "count": lambda: random.poisson(np.exp(eta)),
        "overdispersed": lambda: random.poisson(random.gamma(3, np.exp(1 + eta) / 3)),
        "claims": lambda: random.gamma(
            1.5 * random.poisson(np.exp(0.6 * eta) / 0.9), 0.6 * np.exp(0.4 * eta)
        ),
        "spreading": lambda: signal + random.normal(0, np.exp(eta / 2)),
        "grade": lambda: (
            1 + np.searchsorted([-1, 0, 1.5], 2 * eta + random.logistic(size=len(eta)))
        ),
        "choice": lambda: (np.outer(eta, [0, 1, -1]) + random.gumbel(size=(len(eta), 3))).argmax(1),
    }
    return draws[name]().astype(float)
