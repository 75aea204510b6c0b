#!/usr/bin/env python3
"""Replay R's recorded answers through batten's public API.

    python check.py                  every case
    python check.py gam linear       whole groups (the files in cases/)
    python check.py -k wage-gam1     cases whose id contains the text

Exits 0 only if every chosen case passes.
"""

import argparse
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import batten as bt


def fit_case(case: dict, data: pd.DataFrame, grow: bool):
    """Return what the case's checks read from: a model, a table, or a result with `.table`."""
    args = case["args"] | ({"grow": grow} if case.get("verb") == "gam" else {})
    if case["kind"] == "subsets":
        return bt.regsubsets(case["formula"], data, **args)
    verb = getattr(bt, case["verb"])
    if case["kind"] == "anova":
        return bt.anova(*(verb(formula, data, **args) for formula in case["formulas"]))
    if case["kind"] == "tune":
        folds = np.arange(len(data)) % 10
        return bt.Workflow(verb, case["formula"], **args).tune(data, case["grid"], folds=folds)
    return verb(case["formula"], data, **args)


READERS = {
    "tidy": lambda fit, new: fit.tidy(),
    "slopes": lambda fit, new: fit.tidy()[1:],
    "smooths": lambda fit, new: fit.smooths(),
    "glance": lambda fit, new: fit.glance(),
    "predict": lambda fit, new: fit.predict(new),
    "link_only": lambda fit, new: fit.predict(new, scale="link"),
    "link": lambda fit, new: fit.interval(new, scale="link", unconditional=False),
    "prediction": lambda fit, new: fit.interval(new, kind="prediction", unconditional=False),
    "spread": lambda fit, new: fit.spread(new, unconditional=False),
    "augment": lambda fit, new: fit.augment().loc[new.index].rename(columns=lambda n: n.strip(".")),
    "residuals": lambda fit, new: {
        kind: fit.residuals(kind)[new.index]
        for kind in ("response", "pearson", "deviance", "working")
    },
    "diagnostics": lambda fit, new: fit.diagnostics().loc[new.index],
    "effects": lambda fit, new: fit.effects(points=7, unconditional=False),
    "concurvity": lambda fit, new: fit.check().concurvity,
    "variances": lambda fit, new: fit.variance_components(),
    "correlations": lambda fit, new: sorted(
        fit.variance_components().filter(like="correlation").melt()["value"].dropna()
    ),
    "anova": lambda table, new: table,
    "table": lambda result, new: result.table,
}


def compare(got, check: dict) -> str | None:
    """Describe the worst miss, or return None. A null in `want` asks for NaN."""
    got = np.asarray(got, dtype=float).ravel()
    want = np.array(check["want"], dtype=float)
    if got.shape != want.shape:
        return f"{got.size} values, R has {want.size}"
    tol = np.broadcast_to(np.array(check["tol"], dtype=float), want.shape)
    ok = np.where(np.isnan(want), np.isnan(got), np.abs(got - want) <= tol)
    if ok.all():
        return None
    i = int(
        np.argmax(np.where(ok, -1, np.nan_to_num(np.abs(got - want) / (tol + 1e-300), nan=np.inf)))
    )
    count = f"{(~ok).sum()} of {ok.size} off"
    return f"[{i}] is {got[i]:.8g}, R has {want[i]:.8g} +- {tol[i]:.2g} ({count})"


def run_case(case: dict, root: Path, grow: bool = False) -> list[str]:
    data = pd.read_csv(
        root / "data" / f"{case['data']}.csv", keep_default_na=False, na_values=["NA"]
    )
    new = data.iloc[case["rows"]] if "rows" in case else pd.DataFrame(case.get("new"))
    result = fit_case(case, data, grow)
    misses = []
    for check in case["checks"]:
        source, _, column = check["get"].partition(".")
        value = READERS[source](result, new)
        if miss := compare(value[column] if column else value, check):
            misses.append(f"{check['get']} {miss}")
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*")
    parser.add_argument("-k", default="", help="only ids that contain this text")
    parser.add_argument(
        "--root", type=Path, default=Path(__file__).parent, help="folder with cases/ and data/"
    )
    options = parser.parse_args()
    folder = options.root / "cases"
    files = [folder / f"{group}.jsonl" for group in options.groups] or sorted(
        folder.glob("*.jsonl")
    )
    warnings.simplefilter("ignore")
    passed = failed = 0
    for file in files:
        for case in map(json.loads, file.read_text().splitlines()):
            if options.k not in case["id"]:
                continue
            try:
                misses = run_case(case, options.root)
            except Exception as error:
                misses = [f"{type(error).__name__}: {error}"]
            for miss in misses:
                print(f"{file.stem}/{case['id']}: {miss}")
            passed += not misses
            failed += bool(misses)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
