"""Does the search for smoothness always end, and at the best optimum?

    python benchmarks/robustness.py [--problems 1000]

Each seeded problem has 60 to 1,000 rows, 1 to 5 smooths of correlated variables, and one of four
families. It is fitted as usual, then again from other starting smoothing parameters.
"""

import argparse
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import batten as bt
from batten.solvers import penalised, smoothness

SHAPES = (
    lambda x: 0 * x,
    lambda x: 2 * x,
    lambda x: 2 * np.sin(np.pi * x),
    lambda x: np.exp(2 * x) / 2,
    lambda x: np.sin(4 * np.pi * x),
    lambda x: (0.2 * x**11 * (10 * (1 - x)) ** 6 + 1e4 * x**3 * (1 - x) ** 10) / 3,
)
FAMILIES = ("gaussian", "binomial", "poisson", "gamma")


def problem(seed: int) -> tuple[str, pd.DataFrame, dict[str, str]]:
    random = np.random.default_rng(seed)
    rows, count = int(60 * (1000 / 60) ** random.random()), random.integers(1, 6)
    shared = random.uniform(0, 0.9)
    latent = np.sqrt(shared) * random.normal(size=rows)
    x = ndtr(latent + np.sqrt(1 - shared) * random.normal(size=(count, rows)))
    eta = sum(SHAPES[random.integers(len(SHAPES))](column) for column in x)
    eta = (eta - eta.mean()) * random.uniform(0.3, 1)
    family = FAMILIES[seed % 4]
    y = {
        "gaussian": lambda: eta + random.normal(size=rows),
        "binomial": lambda: random.binomial(1, expit(eta)),
        "poisson": lambda: random.poisson(np.exp(0.5 + eta / 2)),
        "gamma": lambda: random.gamma(3, np.exp(eta / 2) / 3),
    }[family]()
    basis = random.choice(["tp", "cr", "ps"])
    formula = "y ~ " + " + ".join(f's(x{j}, bs = "{basis}")' for j in range(count))
    data = pd.DataFrame({"y": y} | {f"x{j}": column for j, column in enumerate(x)})
    return formula, data, {"family": family} | ({"link": "log"} if family == "gamma" else {})


def restarted_score(
    formula: str, data: pd.DataFrame, options: dict[str, str], shift: object
) -> float:
    """The REML score reached from starting values moved by `shift`."""
    usual = smoothness.middling_rho

    def moved(*arguments: object) -> np.ndarray:
        return usual(*arguments) + shift

    with (
        mock.patch.object(smoothness, "middling_rho", moved),
        mock.patch.object(penalised, "middling_rho", moved),
    ):
        glance = bt.gam(formula, data, **options).glance()
    return glance["score"][0] if glance["converged"][0] else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1000)
    count, failed, beaten = parser.parse_args().problems, [], []
    warnings.simplefilter("ignore", bt.BattenWarning)
    for seed in range(count):
        formula, data, options = problem(seed)
        try:
            model = bt.gam(formula, data, **options)
        except bt.BattenError:
            failed.append(seed)
            continue
        if not (model.glance()["converged"][0] and np.isfinite(model.smooths()["p_value"]).all()):
            failed.append(seed)
        shifts = [-6, -3, 3, 6, *np.random.default_rng(seed).uniform(-6, 8, (2, len(model.sp)))]
        best = min(restarted_score(formula, data, options, shift) for shift in shifts)
        if best < model.glance()["score"][0] - 0.01:
            beaten.append(seed)
    print(f"{count} problems. Failed: {len(failed)} {failed}.")
    print(f"A restart, of six, found a REML better by 0.01: {len(beaten)} {beaten}.")


if __name__ == "__main__":
    main()
