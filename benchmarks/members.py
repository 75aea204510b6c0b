"""Milliseconds for every member of every verb, and for `gam` through each interface.

python benchmarks/members.py [--rows 100 10000 1000000]
"""

import argparse
import io
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from matplotlib import pyplot
from simulate import table
from timing import best_time, seconds

import batten as bt
from batten.sklearn import GAMRegressor

SMOOTHS, LINEAR = "y ~ g + s(x0) + s(x1) + s(x2)", "y ~ g + x0 + x1 + x2"
VERBS: dict[str, Callable[..., bt.Model]] = {
    "lm": partial(bt.lm, "y ~ g + ns(x0, 5) + x1 + bs(x2, 8)"),
    "glm": partial(bt.glm, "binary ~ g + x0 + x1 + ns(x2, 8)", family="binomial"),
    "gam": partial(bt.gam, SMOOTHS),
    "smooth_spline": partial(bt.smooth_spline, "y ~ x2"),
    "loess": partial(bt.loess, "y ~ x2"),
    "backfit": partial(bt.backfit, "y ~ g + s(x0, 4) + x1 + lo(x2)"),
    "gamboost": partial(bt.gamboost, LINEAR),
    "rlm": partial(bt.rlm, LINEAR),
    "quantreg": partial(bt.quantreg, LINEAR),
    "glmnet": partial(bt.glmnet, LINEAR),
    "tree": partial(bt.tree, LINEAR),
    "nls": partial(bt.nls, "y ~ a + b * exp(c * x1)", start=dict.fromkeys("abc", 1)),
}


def drawn(figure: Any) -> None:
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def members(model: bt.Model, data: pd.DataFrame, folder: Path) -> dict[str, Callable[[], Any]]:
    return {
        "predict": lambda: model.predict(data),
        "interval": lambda: model.interval(data),
        "summary": lambda: str(model.summary()),
        "check": model.check,
        "plot": lambda: drawn(model.plot()),
        "diagnostics": lambda: drawn(model.plot_diagnostics()),
        "report": lambda: model.report(folder / "report.html"),
        "save": lambda: model.save(folder / "model"),
        "load": lambda: bt.load(folder / "model"),
    }


def first_call(job: Callable[[], Any]) -> str:
    """Models cache what they work out, so only a first call counts."""
    try:
        return f"{1000 * seconds(job):,.0f}"
    except bt.BattenError:
        return "–"


def time_members(data: pd.DataFrame, folder: Path) -> None:
    for j, (name, verb) in enumerate(VERBS.items()):
        verb(data[:20_000]).report(folder / "report.html")  # imports and compiles
        fit = 1000 * best_time(partial(verb, data), 0.3)
        cells = {key: first_call(job) for key, job in members(verb(data), data, folder).items()}
        if j == 0:
            print(f"\n| {len(data):,} rows | fit | {' | '.join(cells)} |\n|---{'|--:' * 10}|")
        print(f"| {name} | {fit:,.0f} | {' | '.join(cells.values())} |", flush=True)


def time_interfaces(data: pd.DataFrame, folder: Path) -> None:
    data.to_parquet(file := folder / "data.parquet")
    frame, command = pl.from_pandas(data), [sys.executable, "-m", "batten", "fit", SMOOTHS, file]
    jobs = {
        "pandas": lambda: bt.gam(SMOOTHS, data),
        "Polars": lambda: bt.gam(SMOOTHS, frame),
        "scikit-learn": lambda: GAMRegressor().fit(data[["g", "x0", "x1", "x2"]], data["y"]),
        "command": lambda: subprocess.run(command, check=True, capture_output=True),
    }
    print("\ngam:", ", ".join(f"{name} {1000 * best_time(job):,.0f}" for name, job in jobs.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10**4, 10**6])
    warnings.simplefilter("ignore", bt.BattenWarning)
    for rows in parser.parse_args().rows:
        data = table(rows, ["y", "binary", "g", "x0", "x1", "x2"])
        with tempfile.TemporaryDirectory() as folder:
            time_members(data, Path(folder))
            time_interfaces(data, Path(folder))


if __name__ == "__main__":
    main()
