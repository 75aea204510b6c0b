"""What is timed: each job in batten, and the same job in R."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

import batten as bt


@dataclass(frozen=True)
class Peer:
    """R code that leaves the answer for the data `d`. `setup` is not timed."""

    name: str
    code: str
    setup: str = ""


@dataclass(frozen=True)
class Case:
    """`job(data)` does any set-up, and returns the function to time, which returns the answer."""

    group: str
    name: str
    rows: int
    formula: str
    job: Callable[[pd.DataFrame], Callable[[], Any]]
    peers: tuple[Peer, ...]

    @property
    def columns(self) -> list[str]:
        pattern = (
            r"\b(?:x\d+|g|w|id\d+|y\d*|binary|count|overdispersed|claims|spreading|grade|choice)\b"
        )
        return list(dict.fromkeys(re.findall(pattern, self.formula)))


def smooths(response: str, basis: str = "cr") -> str:
    return f"{response} ~ g + " + " + ".join(f's(x{i}, bs = "{basis}")' for i in range(4))


def bam(formula: str, family: str = "gaussian") -> Peer:
    call = f"mgcv::bam({formula}, {family}, d, discrete = TRUE, nthreads = threads)"
    return Peer("bam(discrete)", f"fitted({call})", "library(mgcv)")


def gam(formula: str, family: str = "gaussian", options: str = "") -> Peer:
    call = f"mgcv::gam({formula}, {family}, d, method = 'REML'{options})"
    return Peer("gam(REML)", f"fitted({call})", "library(mgcv)")


def fitting(verb: Callable[..., Any], formula: Any, **options: Any) -> Callable[..., Any]:
    """From the data frame to fitted values and `glance()`."""

    def run(data: pd.DataFrame) -> Any:
        model = verb(formula, data, **options)
        model.glance()
        return model.fitted

    return lambda data: lambda: run(data)


def additive(
    group: str,
    name: str,
    rows: int,
    formula: str,
    *peers: Callable[..., Peer],
    family: str = "gaussian",
) -> Case:
    job = fitting(bt.gam, formula, family=family)
    return Case(group, name, rows, formula, job, tuple(peer(formula, family) for peer in peers))


def predicting(rows: int) -> Case:
    formula = smooths("y")

    def job(data: pd.DataFrame) -> Callable[[], Any]:
        model = bt.gam(formula, data)
        return lambda: model.predict(data)

    setup = f"library(mgcv); m <- bam({formula}, data = d, discrete = TRUE)"
    peer = Peer("predict.bam", "predict(m, d, n.threads = threads)", setup)
    return Case("core", "predict", rows, formula, job, (peer,))


TERMS = {
    "tp": "y ~ s(x0) + s(x2)",
    "ts": 'y ~ s(x0, bs = "ts") + s(x2, bs = "ts")',
    "cs": 'y ~ s(x0, bs = "cs") + s(x2, bs = "cs")',
    "ps": 'y ~ s(x0, bs = "ps") + s(x2, bs = "ps")',
    "cc": 'y ~ s(x0, bs = "cc") + s(x2, bs = "cc")',
    "cp": 'y ~ s(x0, bs = "cp") + s(x2, bs = "cp")',
    "2-d tp": "y ~ s(x1, x2)",
    "te": "y ~ te(x1, x2)",
    "ti": "y ~ ti(x1) + ti(x2) + ti(x1, x2)",
    "by factor": 'y ~ g + s(x2, by = g, bs = "cr")',
    "by number": 'y ~ s(x0, bs = "cr") + s(x2, by = x1, bs = "cr")',
    "re": 'y50 ~ s(x2, bs = "cr") + s(id50, bs = "re")',
    "random slope": 'y50 ~ s(x2, bs = "cr") + s(id50, bs = "re") + s(id50, x1, bs = "re")',
    "fs": 'y20 ~ s(x2, id20, bs = "fs", k = 5)',
}
_MIXED = 'y500 ~ te(x1, x2) + s(x0, bs = "cr") + s(id500, bs = "re")'


def _many_levels(levels: int) -> Case:
    formula = f'y{levels} ~ s(x0, bs = "cr") + s(x2, bs = "cr") + s(id{levels}, bs = "re")'
    return additive("terms", f"re, {levels:,} levels", 10**6, formula)


def _smoother(name: str, rows: int, verb: Any, peer: Peer | None, **options: Any) -> Case:
    peers = (peer,) if peer else ()
    return Case("smoothers", name, rows, "y ~ x2", fitting(verb, "y ~ x2", **options), peers)


def _backfitting(rows: int) -> Case:
    formula = "y ~ " + " + ".join(f"s(x{i}, 5)" for i in range(4))
    peer = Peer("gam::gam", f"fitted(gam({formula}, data = d))", "library(gam)")
    return Case("smoothers", "backfit", rows, formula, fitting(bt.backfit, formula), (peer,))


def _on_wage(verb: Any, formula: str, r_code: str) -> Case:
    def job(_: pd.DataFrame) -> Any:
        wage = bt.datasets.load("Wage")
        return lambda: (model := verb(formula, wage)).statistics and model.fitted

    peer = Peer(r_code.partition("(")[0], f"fitted({r_code})", "library(gam); d <- ISLR2::Wage")
    return Case("smoothers", f"{verb.__name__}, Wage", 3_000, "y", job, (peer,))


_SPLINE = Peer("smooth.spline", "predict(smooth.spline(d$x2, d$y), d$x2)$y")
_LOESS = Peer("loess", "fitted(loess(y ~ x2, d, trace.hat = 'approximate'))")
_WAGE_GAM = "wage ~ s(year, 4) + s(age, 5) + education"

CASES = [
    additive("core", "Gaussian, cr", 2_000, smooths("y"), bam, gam),
    additive("core", "Gaussian, tp", 2_000, smooths("y", "tp"), bam, gam),
    additive("core", "Gaussian, cr", 10**5, smooths("y"), bam),
    additive("core", "Gaussian, cr", 10**6, smooths("y"), bam),
    additive("core", "logistic, cr", 10**6, smooths("binary"), bam, family="binomial"),
    additive("core", "Gaussian, tp", 10**6, smooths("y", "tp"), bam),
    predicting(10**6),
    additive("core", "Gaussian, cr", 10**7, smooths("y")),
    *(additive("terms", name, 2_000, formula, gam) for name, formula in TERMS.items()),
    additive("terms", "te and re, 500 levels", 10**6, _MIXED, bam),
    additive("terms", "negative binomial", 10**6, smooths("overdispersed"), bam, family="nb"),
    additive("terms", "Tweedie", 10**6, smooths("claims"), bam, family="tw"),
    *map(_many_levels, (5_000, 20_000, 80_000)),
    _smoother("smooth_spline, GCV", 10**6, bt.smooth_spline, _SPLINE),
    _smoother("smooth_spline, all knots", 10**5, bt.smooth_spline, None, all_knots=True),
    _smoother("smooth_spline, all knots", 10**6, bt.smooth_spline, None, all_knots=True),
    _smoother("loess", 10**6, bt.loess, _LOESS),
    _backfitting(10**5),
    _on_wage(bt.smooth_spline, "wage ~ age", "smooth.spline(d$age, d$wage)"),
    _on_wage(bt.loess, "wage ~ age", "loess(wage ~ age, d)"),
    _on_wage(bt.backfit, _WAGE_GAM, f"gam({_WAGE_GAM}, data = d)"),
]
