"""The other verbs, shapes of model that nothing was tuned to, and the Python packages."""

from typing import Any

import pandas as pd
from jobs import Case, Peer, additive, bam, fitting

import batten as bt

_SPLINES = "g + ns(x0, 5) + bs(x1, 6) + ns(x2, 8) + poly(x3, 3)"
_LINEAR = "y ~ x0 + x1 + x2 + x3"
_MATRIX = "as.matrix(d[paste0('x', 0:3)])"
_SMOOTHS = " + ".join(f's(x{i}, bs = "cr")' for i in range(4))


def _verb(verb: Any, rows: int, formula: str, *peers: Peer, **options: Any) -> Case:
    return Case("verbs", verb.__name__, rows, formula, fitting(verb, formula, **options), peers)


def _verbs(rows: int) -> list[Case]:
    def r(name: str, library: str, formula: str, options: str = "") -> Peer:
        return Peer(name, f"fitted({name}({formula}, data = d{options}))", f"library({library})")

    splines, counts, curve = f"y ~ {_SPLINES}", f"count ~ {_SPLINES}", "y ~ a + b * exp(c * x1)"
    lasso = f"predict(glmnet({_MATRIX}, d$y, lambda = 0.01), {_MATRIX})"
    cart = f"predict(rpart({_LINEAR}, d, xval = 0))"
    return [
        _verb(bt.lm, rows, splines, r("lm", "splines", splines)),
        _verb(
            bt.glm,
            rows,
            counts,
            r("glm", "splines", counts, ", family = poisson"),
            family="poisson",
        ),
        _verb(bt.rlm, rows, _LINEAR, r("rlm", "MASS", _LINEAR)),
        _verb(bt.quantreg, rows, _LINEAR, r("rq", "quantreg", _LINEAR, ", method = 'fn'")),
        _verb(bt.glmnet, rows, _LINEAR, Peer("glmnet", lasso, "library(glmnet)"), lam=0.01),
        _verb(bt.tree, rows, _LINEAR, Peer("rpart", cart, "library(rpart)")),
        _verb(
            bt.nls,
            rows,
            curve,
            r("nls", "stats", curve, ", start = c(a = 1, b = 1, c = 1)"),
            start=dict.fromkeys("abc", 1),
        ),
    ]


def _shapes(rows: int) -> list[Case]:
    formulas = {
        "30 smooths": "y ~ " + " + ".join(f's(x{i}, bs = "cr")' for i in range(30)),
        "k = 200": 'y ~ s(x2, bs = "cr", k = 200)',
        "factor of 1,000 levels": 'y1000 ~ id1000 + s(x2, bs = "cr")',
        "skewed and tied": 'y ~ s(skewed, bs = "cr") + s(tied, bs = "cr") + s(x2, bs = "cr")',
    }
    weighted = bam(f"y ~ {_SMOOTHS}, weights = w")
    job = fitting(bt.gam, f"y ~ {_SMOOTHS}", weights="w")
    return [
        *(additive("shapes", name, rows, formula, bam) for name, formula in formulas.items()),
        Case("shapes", "weights", rows, f"y ~ {_SMOOTHS} + w", job, (weighted,)),
    ]


def _one_row() -> Case:
    formula = f"y ~ g + {_SMOOTHS}"

    def job(data: pd.DataFrame) -> Any:
        model, row = bt.gam(formula, data), data[:1]
        return lambda: model.predict(row)

    peer = Peer(
        "predict.gam",
        "predict(m, row)",
        f"m <- mgcv::gam({formula}, data = d, method = 'REML'); row <- d[1, ]",
    )
    return Case("shapes", "predict one row", 1_000, formula, job, (peer,))


def _python(rows: int) -> list[Case]:
    columns = "X = d[['x0', 'x1', 'x2', 'x3']]"

    def peer(name: str, code: str, setup: str) -> Peer:
        """pyGAM has other bases and another criterion, so only a rough likeness is expected."""
        return Peer(
            name, code, f"{setup}; {columns}", python=True, most_gap=0.4 if name == "pyGAM" else 0.1
        )

    data, features = (
        "{name: d[name].to_numpy() for name in d}",
        "{name: Spline(kind='cr', k=10) for name in X}",
    )
    peers = (
        peer("mgcv-rust", "Gam(k_default=10).fit(X, d.y).predict(X)", "from mgcv_rust import Gam"),
        peer(
            "gamrs",
            "Gam(terms=[CrTerm(name, k=10) for name in X]).fit(X, d.y).predict(X)",
            "from gamrs import Gam, CrTerm",
        ),
        peer(
            "superglm",
            f"(m := SuperGLM(family='gaussian', selection_penalty=0.0, features={features}), "
            "m.fit_reml(X, d.y.to_numpy()), m.predict(X))[2]",
            "from superglm import Spline, SuperGLM",
        ),
    )
    slower = (
        peer(
            "whittaker",
            f"(m := GAM('''y ~ {_SMOOTHS}'''), m.fit(D, method='REML'), m.predict(D).values)[2]",
            f"from whittaker import GAM; D = {data}",
        ),
        peer(
            "pyGAM",
            "LinearGAM(n_splines=10).gridsearch(X.to_numpy(), d.y.to_numpy(), "
            "progress=False).predict(X)",
            "from pygam import LinearGAM",
        ),
    )
    formula, counts = f"y ~ {_SMOOTHS}", "count ~ x0 + x1 + x2 + x3"
    glum = peer(
        "glum",
        "Model(family='poisson', alpha=0).fit(X, d['count']).predict(X)",
        "from glum import GeneralizedLinearRegressor as Model",
    )
    peers += slower if rows < 10**6 else ()
    return [
        Case("python", "gam", rows, formula, fitting(bt.gam, formula), peers),
        Case("python", "glm", rows, counts, fitting(bt.glm, counts, family="poisson"), (glum,)),
    ]


CASES = [
    *(case for rows in (100, 10**4, 10**6) for case in _verbs(rows)),
    *(case for rows in (10**4, 10**6) for case in _shapes(rows)),
    _one_row(),
    *(case for rows in (100, 10**4, 10**6) for case in _python(rows)),
]
