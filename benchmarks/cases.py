"""The main jobs: the core, each kind of term, smoothers, boosting, and the wider families."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jobs import Case, Peer, additive, bam, fitting, gam, smooths

import batten as bt


def predicting(rows: int) -> Case:
    formula = smooths("y")

    def job(data: pd.DataFrame) -> Callable[[], Any]:
        model = bt.gam(formula, data, grow=False)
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
_CYCLES = {"x0": [0, 1], "x2": [0, 1]}
_MIXED = 'y500 ~ te(x1, x2) + s(x0, bs = "cr") + s(id500, bs = "re")'


def _many_levels(levels: int) -> Case:
    formula = f'y{levels} ~ s(x0, bs = "cr") + s(x2, bs = "cr") + s(id{levels}, bs = "re")'
    return additive("terms", f"re, {levels:,} levels", 10**6, formula)


def _smoother(name: str, rows: int, verb: Any, *peers: Peer, **options: Any) -> Case:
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


def _boosting(response: str, family: str, r_family: str, observed: str) -> Case:
    formula = f"{response} ~ x0 + x1 + x2 + x3"
    call = f"gamboost({formula}, d, family = {r_family}, control = boost_control(mstop = 500))"
    setup = f"library(mboost); d${response} <- {observed}"
    peer = Peer("mboost", f"predict({call}, type = 'response')", setup)
    job = fitting(bt.gamboost, formula, family=family, mstop=500)
    return Case("selection", f"gamboost, {family}", 10**5, formula, job, (peer,))


def _tuning() -> Case:
    columns = ["Room.Board", "PhD", "perc.alumni", "Expend", "Grad.Rate", "Top10perc"]
    formula = "Outstate ~ " + " + ".join(f"s({name})" for name in columns)

    def job(_: pd.DataFrame) -> Any:
        college, flow = bt.datasets.load("College"), bt.Workflow(bt.gam, formula)
        grid, folds = {"gamma": np.linspace(1, 10, 30)}, np.arange(len(college)) % 10
        return lambda: flow.tune(college, grid, folds=folds, metric="rmse").table["mean"]

    fit = f"gam({formula}, data = d[fold != j, ], method = 'REML', gamma = gamma)"
    error = f"sqrt(mean((predict({fit}, d[fold == j, ]) - d$Outstate[fold == j])^2))"
    loop = (
        f"sapply(seq(1, 10, length = 30), function(gamma) mean(sapply(0:9, function(j) {error})))"
    )
    setup = "library(mgcv); d <- ISLR2::College; fold <- (seq(nrow(d)) - 1) %% 10"
    # The scores span only 8 in 2,090, and in a few fits mgcv stops at a higher minimum.
    peer = Peer("gam in a loop", loop, setup, most_gap=0.5)
    return Case("selection", "tuning gamma, College", 777, "y", job, (peer,))


def _selecting(_: pd.DataFrame) -> Any:
    ozone = bt.read(Path(__file__).parents[1] / "tests/reference/data/Ozone.csv")
    training, _test = bt.split(ozone.dropna(subset="Ozone"), 2 / 3)
    flow = bt.Workflow(bt.gamboost, "Ozone ~ .").imputed("tree").selected("sfbs", folds=10)
    return lambda: flow.fit(training).fitted


def _beyond(rows: int) -> list[Case]:
    terms = 's(x0, bs = "cr") + s(x1, bs = "cr") + s(x2, bs = "cr")'

    def case(name: str, formula: Any, family: Any, peer: Peer) -> Case:
        job = fitting(bt.gam, formula, family=family)
        return Case("beyond", name, rows, str(formula), job, (peer,))

    def mgcv(formula: str, family: str) -> Peer:
        call = f"gam({formula}, {family}, d, method = 'REML')"
        return Peer(
            family.partition("(")[0], f"predict({call}, type = 'response')[, 1]", "library(mgcv)"
        )

    shaped = 'y ~ s(x1, {}) + s(x0, bs = "cr") + s(x2, bs = "cr")'
    monotone = shaped.format('bs = "mpi"')
    scam = Peer("scam", f"fitted(scam({monotone}, data = d))", "library(scam)")
    qgam = Peer(
        "qgam",
        f"fitted(qgam(spreading ~ {terms}, d, 0.9, control = list(progress = FALSE)))",
        "library(qgam)",
        most_gap=0.15,
    )
    return [
        case(
            "gaussian_ls",
            [f"spreading ~ {terms}", f"~ {terms}"],
            "gaussian_ls",
            mgcv(f"list(spreading ~ {terms}, ~ {terms})", "gaulss()"),
        ),
        case("ordinal", f"grade ~ {terms}", "ordinal", mgcv(f"grade ~ {terms}", "ocat(R = 4)")),
        case(
            "multinomial",
            f"choice ~ {terms}",
            "multinomial",
            mgcv(f"list(choice ~ {terms}, ~ {terms})", "multinom(K = 2)"),
        ),
        case("increasing", shaped.format('shape = "increasing"'), "gaussian", scam),
        case("quantile", f"spreading ~ {terms}", bt.families.quantile(0.9), qgam),
    ]


_SKMISC = Peer(
    "scikit-misc",
    "(m := loess(d.x2, d.y, statistics='approximate', trace_hat='approximate'), m.fit(), "
    "m.outputs.fitted_values)[2]",
    "from skmisc.loess import loess",
    python=True,
)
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
    additive("core", "Gaussian, cr, with growth", 2_000, smooths("y"), bam, gam, grow=True),
    additive("core", "Gaussian, cr, with growth", 10**6, smooths("y"), bam, grow=True),
    additive(
        "core",
        "logistic, cr, with growth",
        10**6,
        smooths("binary"),
        bam,
        family="binomial",
        grow=True,
    ),
    predicting(10**6),
    additive("core", "Gaussian, cr", 10**7, smooths("y")),
    *(
        additive(
            "terms", name, 2_000, formula, gam, knots=_CYCLES if name in ("cc", "cp") else None
        )
        for name, formula in TERMS.items()
    ),
    additive("terms", "te and re, 500 levels", 10**6, _MIXED, bam),
    additive("terms", "negative binomial", 10**6, smooths("overdispersed"), bam, family="nb"),
    additive("terms", "Tweedie", 10**6, smooths("claims"), bam, family="tw"),
    *map(_many_levels, (5_000, 20_000, 80_000)),
    _smoother("smooth_spline, GCV", 10**6, bt.smooth_spline, _SPLINE),
    _smoother("smooth_spline, all knots", 10**5, bt.smooth_spline, all_knots=True),
    _smoother("smooth_spline, all knots", 10**6, bt.smooth_spline, all_knots=True),
    _smoother("loess", 10**6, bt.loess, _LOESS, _SKMISC),
    _backfitting(10**5),
    _on_wage(bt.smooth_spline, "wage ~ age", "smooth.spline(d$age, d$wage)"),
    _on_wage(bt.loess, "wage ~ age", "loess(wage ~ age, d)"),
    _on_wage(bt.backfit, _WAGE_GAM, f"gam({_WAGE_GAM}, data = d)"),
    _boosting("y", "gaussian", "Gaussian()", "d$y"),
    _boosting("binary", "binomial", "Binomial(type = 'glm')", "factor(d$binary)"),
    _tuning(),
    Case("selection", "imputation and sfbs, Ozone", 241, "y", _selecting, ()),
    *_beyond(1_000),
    *_beyond(50_000),
]
