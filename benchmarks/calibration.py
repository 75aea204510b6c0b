"""Do the bands and tests hold their level? batten and mgcv on the same seeded data sets.

    python benchmarks/calibration.py [--sets 1000]

Wood's four-function example with 400 rows; the fourth variable has no effect.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from rscript import find_rscript, run_r, write_table
from scipy.special import expit
from simulate import wood

import batten as bt

ROWS = 400
FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
R_STUDY = """
suppressMessages(library(mgcv)); all <- read_table("{folder}"); set.seed(1)
found <- sapply(split(all, all$set), function(d) {{
  m <- gam({formula}, {family}, d, method = "REML"); p <- predict(m, se.fit = TRUE)
  wider <- c(predict(m, se.fit = TRUE, unconditional = TRUE)$se.fit)
  draws <- predict(m, type = "lpmatrix") %*% t(rmvn(2000, 0 * coef(m), m$Vc)) / wider
  errors <- abs(p$fit - d$truth)
  c(mean(errors / p$se.fit < qnorm(0.975)), mean(errors / wider < qnorm(0.975)),
    max(errors / wider) < quantile(apply(abs(draws), 2, max), 0.95),
    summary(m)$s.table[4, 4] < 0.05)
}})
cat(rowMeans(found))
"""


def data_set(family: str, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x = random.random((4, ROWS))
    signal = wood(*x[:3])
    if family == "gaussian":
        truth, y = signal, signal + random.normal(0, 2, ROWS)
    elif family == "binomial":
        truth = (signal - 5) / 3
        y = random.binomial(1, expit(truth))
    else:
        truth = signal / 5
        y = random.poisson(np.exp(truth))
    return pd.DataFrame({f"x{j}": x[j] for j in range(4)} | {"y": y, "truth": truth, "set": seed})


def outcomes(family: str, data: pd.DataFrame) -> tuple[float, float, bool, bool]:
    model = bt.gam(FORMULA, data, family=family)
    options = ({}, {"unconditional": True}, {"kind": "simultaneous"})
    bands = (model.interval(scale="link", **own) for own in options)
    usual, wider, whole = (data["truth"].between(band["lower"], band["upper"]) for band in bands)
    return usual.mean(), wider.mean(), whole.all(), model.smooths()["p_value"][3] < 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--no-r", action="store_true")
    options = parser.parse_args()
    with_r = find_rscript() and not options.no_r
    if not with_r:
        print("R is absent, so only batten is studied.\n")
    print(
        "| Family | Fitted by | 95% band covers | Unconditional | Simultaneous | Null smooth "
        "rejected |"
    )
    print("|---|---|--:|--:|--:|--:|")
    for family in ("gaussian", "binomial", "poisson"):
        sets = [data_set(family, seed) for seed in range(options.sets)]
        rates = {"batten": np.mean([outcomes(family, data) for data in sets], axis=0)}
        if with_r:
            with tempfile.TemporaryDirectory() as folder:
                write_table(pd.concat(sets), Path(folder))
                text = run_r(R_STUDY.format(folder=folder, formula=FORMULA, family=family))
            rates["mgcv"] = np.array(text.split(), dtype=float)
        for name, values in rates.items():
            print(
                f"| {family} | {name} | " + " | ".join(f"{v:.1%}" for v in values) + " |",
                flush=True,
            )


if __name__ == "__main__":
    main()
