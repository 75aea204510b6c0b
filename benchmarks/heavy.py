"""The models for which R users wait, models that test growth in memory, and the Rust packages.

    python benchmarks/heavy.py [CASE ...] [--seed 0] [--keep FILE] [--list]

The sides are timed as in `sweep.py`, on skewed, correlated and integer columns.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from contests import HEADER, Contest, add_options, batten_fit, compete
from effects import KINDS, Simulation
from jobs import Peer

_RUST = {
    "mgcv-rust": ("from mgcv_rust import Gam", "Gam(k_default=10, family={!r})"),
    "gamrs": (
        "from gamrs import Gam, CrTerm",
        "Gam(terms=[CrTerm(name, k=10) for name in X], family={!r})",
    ),
}


def _crossed(model: Simulation, *levels: int, family: str = "gaussian") -> Contest:
    model.smooth()
    for count in levels:
        model.intercepts(count)
    return model.contest(family, "lme4")


def _nested(model: Simulation) -> Contest:
    model.smooth()
    model.nested(3_000, 4)
    return model.contest("gaussian", "lme4")


def _factor_smooths(model: Simulation) -> Contest:
    model.factor_smooth(60, 5)
    model.factor_smooth(90, 5)
    return model.contest("gaussian", "bam")


def _surface(model: Simulation, family: str) -> Contest:
    model.surface(300)
    return model.contest(family, "bam")


def _tensor(model: Simulation) -> Contest:
    model.tensor(10, 10, 6)
    return model.contest("binomial", "bam")


def _smooths(model: Simulation, count: int, family: str, against: str = "bam") -> Contest:
    for j in range(count):
        model.smooth(kind=KINDS[j % len(KINDS)])
    return model.contest(family, against)


def _slopes(model: Simulation, family: str) -> Contest:
    model.smooth(k=6)
    model.slopes(500, bars=True)
    return model.contest(family, "lme4")


def _loess(model: Simulation, predictors: int, span: float) -> Contest:
    for _ in range(predictors):
        model.smooth(kind="normal")
    formula = "y ~ " + " + ".join(model.columns)
    peer = Peer("loess", f"fitted(loess({formula}, d, span = {span}, trace.hat = 'approximate'))")
    return Contest(
        name=f"loess: {predictors} × x, span {span}",
        data=model.data("gaussian"),
        own=batten_fit("loess", formula, span=span),
        peers=(peer,),
    )


def _wide(model: Simulation, columns: int, family: str, lam: float | None) -> Contest:
    """Ten columns matter. With no `lam`, both sides cross-validate."""
    for j in range(columns):
        model.linear(0.3 if j < 10 else 0)
    verb = f"glmnet(X, d$y, '{family}', lambda = {lam})"
    if lam is None:
        verb = f"cv.glmnet(X, d$y, family = '{family}'), s = 'lambda.min'"
    code = f"X <- as.matrix(d[names(d) != 'y']); predict({verb}, X, type = 'response')"
    return Contest(
        name=f"glmnet, {family}: {columns:,} columns, {f'lam {lam}' if lam else 'cross-validated'}",
        data=model.data(family),
        own=batten_fit("glmnet", "y ~ .", family=family, lam=lam),
        peers=(Peer("glmnet", code, "library(glmnet)"),),
    )


def _rust(model: Simulation, family: str) -> Contest:
    for kind in KINDS:
        model.smooth("cr", 10, kind)
    peers = tuple(
        Peer(
            name,
            f"{call.format(family)}.fit(X, d.y).predict(X)",
            f"{setup}; X = d.drop(columns='y')",
            python=True,
        )
        for name, (setup, call) in _RUST.items()
    )
    return replace(model.contest(family, "alone"), peers=peers)


_BOTH = ("gaussian", "binomial")
CASES: list[tuple[int, Callable[[Simulation], Contest]]] = [
    (80_000, lambda model: _crossed(model, 4_000, 1_000)),
    (100_000, _nested),
    (150_000, _factor_smooths),
    *((100_000, partial(_surface, family=family)) for family in _BOTH),
    (100_000, _tensor),
    (50_000, partial(_smooths, count=60, family="binomial")),
    *((10**6, partial(_smooths, count=4, family=family)) for family in _BOTH),
    (1_500, partial(_smooths, count=4, family="gaussian")),
    (10**6, partial(_loess, predictors=1, span=0.3)),
    (10**6, partial(_loess, predictors=2, span=0.3)),
    (100_000, lambda model: _crossed(model, 2_000, 2_000, 2_000)),
    (10**6, lambda model: _crossed(model, 100_000, 5_000)),
    (5_000, partial(_smooths, count=100, family="gaussian")),
    (5_000, partial(_smooths, count=200, family="gaussian", against="alone")),
    (20_000, lambda model: _crossed(model, 1_000, 200, family="binomial")),
    (20_000, partial(_slopes, family="poisson")),
    (100, partial(_wide, columns=3_000, family="gaussian", lam=0.05)),
    *((100, partial(_wide, columns=3_000, family=family, lam=None)) for family in _BOTH),
    (300, partial(_wide, columns=10_000, family="gaussian", lam=None)),
    *((rows, partial(_rust, family=family)) for family in _BOTH for rows in (10**4, 10**5)),
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_options(parser, cap=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--list", action="store_true", help="fit nothing; name the cases")
    options = parser.parse_args()
    if not options.list:
        print(HEADER)
    for number in options.cases or range(1, len(CASES) + 1):
        rows, build = CASES[number - 1]
        contest = build(Simulation(rows, np.random.default_rng([options.seed, number])))
        if options.list:
            print(f"{number}: {contest.name}; {rows:,} rows")
        else:
            list(compete(number, contest, options))


if __name__ == "__main__":
    main()
