"""Error against the truth where the method is not R's: shapes beside scam, quantiles beside qgam.

python benchmarks/accuracy.py [--sets 40]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from rscript import find_rscript, run_r, write_table
from scipy import stats
from scipy.special import expit

import batten as bt

SHAPES = {
    "step": ('"increasing"', "mpi", lambda x: 2 * expit(20 * (x - 0.5))),
    "logarithm": ('"increasing"', "mpi", lambda x: np.log(1 + 20 * x)),
    "hinge": ('"increasing"', "mpi", lambda x: 12 * np.maximum(x - 0.5, 0) ** 2),
    "bowl": ('"convex"', "cx", lambda x: 8 * (x - 0.4) ** 2),
    "exponential": ('c("increasing", "convex")', "micx", lambda x: np.exp(3 * x) / 7),
    "root": ('c("increasing", "concave")', "micv", lambda x: 2 * np.sqrt(x)),
}
R_STUDY = """
suppressMessages(library({library})); all <- read_table("{folder}")
errors <- sapply(split(all, all$set), function(d) mean((fitted({call}) - d$truth)^2))
cat("\\n", sqrt(mean(errors)))
"""


def compare(name: str, sets: pd.DataFrame, formula: str, family: object, call: str) -> None:
    fits = (bt.gam(formula, d, family=family).fitted - d["truth"] for _, d in sets.groupby("set"))
    error = np.sqrt(np.mean([np.mean(gap**2) for gap in fits]))
    row = f"| {name} | {error:.4f} |"
    if find_rscript():
        with tempfile.TemporaryDirectory() as folder:
            write_table(sets, Path(folder))
            code = R_STUDY.format(library=call[:4], folder=folder, call=call)
            r_error = float(run_r(code).split()[-1])
        row += f" {r_error:.4f} | {error / r_error:.2f} |"
    print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=40)
    count = parser.parse_args().sets
    print("| Truth | batten, RMSE | R | Ratio |\n|---|--:|--:|--:|")
    for rows in (200, 1000):
        random = np.random.default_rng(rows)
        sets = pd.DataFrame(
            {"set": np.arange(count).repeat(rows), "x": random.random(count * rows)}
        )
        x, noise, skewed = sets["x"], random.normal(size=len(sets)), random.gamma(2, size=len(sets))
        for name, (shape, basis, truth) in SHAPES.items():
            data = sets.assign(truth=truth(x), y=truth(x) + 0.4 * noise)
            call = f"scam(y ~ s(x, bs = '{basis}'), data = d)"
            compare(f"{name}, {rows} rows", data, f"y ~ s(x, shape = {shape})", "gaussian", call)
        for tau in (0.1, 0.5, 0.9):
            truth = np.sin(6 * x) + (0.1 + x) * stats.gamma.ppf(tau, 2)
            data = sets.assign(truth=truth, y=np.sin(6 * x) + (0.1 + x) * skewed)
            call = f"qgam(y ~ s(x), d, {tau}, control = list(progress = FALSE))"
            compare(
                f"quantile {tau}, {rows} rows", data, "y ~ s(x)", bt.families.quantile(tau), call
            )


if __name__ == "__main__":
    main()
