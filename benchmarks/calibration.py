"""Do the intervals and tests hold their level, for every family, kind of term and verb?

    python benchmarks/calibration.py [--rows 200 5000 200000] [--sets 300 100 30] [TRIAL ...]

A 95% interval should cover 92 to 98%, and a 5% test should reject at most 8%. A cell outside that
is marked with *, or with ** if it is so by more than two standard errors of the simulation. An
interval for a discrete response cannot be exact, so it has no upper limit.
"""

import argparse
import time
import warnings
import zlib

import numpy as np
import pandas as pd
from trials import TRIALS

import batten as bt


def outcomes(trial: str, rows: int, sets: int) -> pd.DataFrame:
    """A row for each seeded data set."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bt.BattenWarning)
        seeds = ([zlib.crc32(trial.encode()), rows, i] for i in range(sets))
        found = [TRIALS[trial](rows, np.random.default_rng(seed)) for seed in seeds]
    return pd.DataFrame(found, dtype=float)


def shortfall(measure: str, values: pd.Series) -> float:
    """How far the mean is outside its target, in standard errors. Negative if it is inside."""
    low, high = (0, 0.08) if measure.startswith("test") else (0.92, 0.98)
    high = 1 if measure.endswith("discrete") else high
    mean, error = values.mean(), values.sem()
    if values.isin([0, 1]).all():
        limit = np.clip(mean, max(low, 0.01), high)
        error = np.sqrt(limit * (1 - limit) / len(values))
    return max(low - mean, mean - high) / (error or 1e-9)


def cell(measure: str, values: pd.Series) -> str:
    miss = shortfall(measure, values)
    return f"{measure} {100 * values.mean():.1f}{'*' * (int(miss > 0) + int(miss > 2))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", default=list(TRIALS))
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 5000, 200_000])
    parser.add_argument("--sets", type=int, nargs="+", default=[300, 100, 30])
    options = parser.parse_args()
    for rows, sets in zip(options.rows, options.sets, strict=False):
        print(f"\n{rows:,} rows, {sets} data sets")
        for trial in options.trials:
            started, found = time.perf_counter(), outcomes(trial, rows, sets)
            cells = ", ".join(cell(measure, values) for measure, values in found.items())
            print(f"{trial} ({time.perf_counter() - started:.0f} s): {cells}", flush=True)


if __name__ == "__main__":
    main()
