"""Does the search for smoothness end wherever mgcv's does, and at least as low?

    python benchmarks/robustness.py [--problems 1000] [--first 0] [--answers FILE]

Each seeded problem has 60 to 1,000 rows and combines a family, a link, a criterion, one to four
kinds of term, weights and an offset, on skewed, tied or outlying columns in extreme units.

The two programs' scores can differ by a constant that depends on the coordinates of a term. So
mgcv's score is taken as batten's criterion at mgcv's smoothing parameters. `--answers` keeps
mgcv's fits in a file, and reuses them.
"""

import argparse
import json
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from responses import draw, draw_level
from rscript import run_r, write_table
from scipy.special import expit, ndtr
from simulate import CURVES

import batten as bt

FAMILIES = {  # R's name, and the links
    "gaussian": ("gaussian", ["identity", "identity", "log"]),
    "binomial": ("binomial", ["logit", "logit", "probit", "cloglog", "cauchit"]),
    "poisson": ("poisson", ["log", "log", "sqrt"]),
    "gamma": ("Gamma", ["log", "log", "inverse", "identity"]),
    "inverse_gaussian": ("inverse.gaussian", ["log", "inverse"]),
    "quasipoisson": ("quasipoisson", ["log"]),
    "quasibinomial": ("quasibinomial", ["logit", "probit"]),
    "negative_binomial": ("nb", ["log", "log", "sqrt"]),
    "tweedie": ("tw", ["log"]),
    "beta": ("betar", ["logit", "cloglog"]),
    "student_t": ("scat", ["identity"]),
    "ordinal": ("ocat", ["logit"]),
    "multinomial": ("multinom", ["logit"]),
    "gaussian_ls": ("gaulss", ["identity"]),
}
WITH_GCV = list(FAMILIES)[:7]
IN_ANY_UNIT = ("gaussian", "gamma", "inverse_gaussian", "tweedie", "student_t", "gaussian_ls")
TERMS = (
    *(f's({{x}}, bs = "{basis}", k = 10)' for basis in ("tp", "ts", "cr", "cs", "ps")),
    's({x}, bs = "tp", k = 20)',
    's({c}, bs = "cc", k = 6)',
    's({c}, bs = "cp", k = 8)',
    "te({x}, {z}, k = 4)",
    's({x}, bs = "cr", k = 6) + ti({x}, {z}, k = 4)',
    "s({c}, {u}, k = 15)",
    'g + s({x}, by = g, bs = "cr", k = 5)',
    's({x}, by = {u}, bs = "cr", k = 6)',
    's({id}, bs = "re")',
    's({id}, {u}, bs = "re")',
    's({c}, {h}, bs = "fs", k = 4)',
    '{z} + s({x}, bs = "cr", k = 8)',
)
R_FIT = """
setTimeLimit(elapsed = 60, transient = TRUE)
m <- try(suppressWarnings(gam({formula}, {family}, read_table("{folder}"), {options})), TRUE)
setTimeLimit()
ok <- !inherits(m, "try-error") && all(m$converged, m$outer.info$conv == "full convergence")
cat(jsonlite::toJSON(if (ok) list(score = m$gcv.ubre[[1]], sp = I(unname(m$sp))) else list(),
    auto_unbox = TRUE, digits = NA), "\\n")
"""


@dataclass(frozen=True)
class Problem:
    formulas: list[str]
    data: pd.DataFrame
    options: dict

    def fit(self, **more: object):
        formula = self.formulas if len(self.formulas) > 1 else self.formulas[0]
        return bt.gam(formula, self.data, grow=False, **self.options, **more)

    def in_r(self, folder: Path) -> str:
        options = self.options
        name, formula = FAMILIES[options["family"]][0], ", ".join(self.formulas)
        arguments = {"ocat": "R = 4", "multinom": "K = 2", "gaulss": "b = 0"}.get(name)
        knots = ", ".join(f"{column} = c(0, 1)" for column in options["knots"])
        return R_FIT.format(
            formula=f"list({formula})" if len(self.formulas) > 1 else formula,
            family=f"{name}({arguments or 'link = ' + repr(options['link'])})",
            folder=folder,
            options=f"method = {options['method'].replace('GCV', 'GCV.Cp')!r}, "
            f"select = {str(options['select']).upper()}, knots = list({knots})"
            + (", weights = w" if options["weights"] else ""),
        )


def awkward(uniform: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The column as it is, skewed, tied or with an outlier, and in any unit."""
    kind, x = random.integers(5), uniform.copy()
    if kind == 0:
        x = np.exp(4 * x)
    elif kind == 1:
        x = np.round(24 * x)
    elif kind == 2:
        x[x.argmax()] = 4.0
    return (x + random.choice([0, 0, 100])) * 10.0 ** random.choice([-6, -2, 0, 0, 3, 6])


def random_terms(rows: int, random: np.random.Generator) -> tuple[list[str], dict, np.ndarray]:
    """Some terms, their columns, and the sum of their true effects."""
    shared = random.uniform(0, 0.7)
    latent = np.sqrt(shared) * random.normal(size=rows)
    columns = {"g": pd.Categorical(np.arange(rows) % 3)}
    terms, signal = [], np.zeros(rows)
    for j in range(random.integers(1, 3 if rows < 150 else 5)):
        x, z, u = ndtr(latent + np.sqrt(1 - shared) * random.normal(size=(3, rows)))
        group, term = random.permutation(rows) % 12, random.choice(TERMS)
        own = {"x": awkward(x, random), "z": awkward(z, random), "c": x, "u": u}
        own |= {"id": pd.Categorical(group), "h": pd.Categorical(group % 4)}
        columns |= {f"{name}{j}": values for name, values in own.items()}
        terms.append(term.format(**{name: f"{name}{j}" for name in own}))
        curve = CURVES[random.integers(len(CURVES))](x)
        signal += random.normal(size=12)[group] / 2 if '"re"' in term else curve
    return terms, columns, (signal - signal.mean()) * random.uniform(0.3, 1)


def problem(seed: int) -> Problem:
    random = np.random.default_rng(seed)
    family = list(FAMILIES)[seed % len(FAMILIES)]
    link, rows = str(random.choice(FAMILIES[family][1])), int(60 * (1000 / 60) ** random.random())
    terms, columns, signal = random_terms(rows, random)
    formulas, plain = ["y ~ " + " + ".join(terms)], family not in ("multinomial", "gaussian_ls")
    weighted = plain and random.random() < 0.3
    weight = random.integers(1, 6, rows).astype(float) if weighted else np.ones(rows)
    if plain and link in ("log", "logit") and random.random() < 0.3:
        columns["o"] = random.normal(0, 0.5, rows)
        formulas[0] += " + offset(o)"
        signal += columns["o"]
    if family == "multinomial":
        formulas.append('~ s(x0, bs = "cr", k = 6)')
        y = draw_level(np.array([signal, np.sin(5 * columns["c0"])]), random)
    elif family == "gaussian_ls":
        formulas.append('~ s(x0, bs = "cr", k = 6)')
        y = signal + np.exp(np.sin(5 * columns["c0"]) - 1) * random.normal(size=rows)
    elif family in ("binomial", "quasibinomial", "beta"):
        y = draw(family, expit(signal), weight, random)
    elif family in ("student_t", "ordinal") or (family, link) == ("gaussian", "identity"):
        y = draw(family, signal, weight, random)
    else:
        y = draw(family, np.exp(1 + signal / (2 if link == "log" else 4)), weight, random)
        y = np.maximum(y, 0.01) if family == "gaussian" else y
    unit = 10.0 ** random.choice([-5, 0, 0, 3, 7]) if family in IN_ANY_UNIT else 1.0
    methods = ["REML", "REML", "ML" if plain else "REML", "GCV" if family in WITH_GCV else "REML"]
    cyclic = [f"c{j}" for j, term in enumerate(terms) if '"cc"' in term or '"cp"' in term]
    options = {
        "family": family,
        "link": link,
        "method": str(random.choice(methods)),
        "select": bool(random.random() < 0.15),
        "knots": {name: [0, 1] for name in cyclic},
        "weights": "w" if weighted else None,
    }
    return Problem(formulas, pd.DataFrame(columns | {"y": unit * y, "w": weight}), options)


def mgcv_answers(seeds: list[int]) -> dict[str, dict]:
    """The score and smoothing parameters of each fit; nothing where it did not converge."""
    with tempfile.TemporaryDirectory() as root:
        code = ["suppressMessages(library(mgcv))"]
        for seed in seeds:
            (folder := Path(root, str(seed))).mkdir()
            write_table((own := problem(seed)).data, folder)
            code.append(own.in_r(folder))
        lines = run_r("\n".join(code)).splitlines()
    return {str(seed): json.loads(line) for seed, line in zip(seeds, lines, strict=True)}


def score(own: Problem, **more: object) -> float:
    """On the scale of a log-likelihood. NaN if the fit is refused or does not converge."""
    try:
        glance = own.fit(**more).glance().iloc[0]
    except bt.BattenError:
        return np.nan
    value = glance["score"] if glance["converged"] else np.nan
    if own.options["method"] != "GCV":
        return value
    is_ubre = own.options["family"] in ("binomial", "poisson")
    return glance["nobs"] / 2 * (value if is_ubre else np.log(value))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--answers", type=Path)
    options = parser.parse_args()
    seeds, kept = range(options.first, options.first + options.problems), options.answers
    answers = json.loads(kept.read_text()) if kept and kept.exists() else {}
    missing = [seed for seed in seeds if str(seed) not in answers]
    for start in range(0, len(missing), 50):
        answers |= mgcv_answers(missing[start : start + 50])
        if kept:
            kept.write_text(json.dumps(answers))

    warnings.simplefilter("ignore", bt.BattenWarning)
    outcomes: dict[str, list[int]] = {}
    for seed in seeds:
        own, theirs = problem(seed), answers[str(seed)]
        ours = score(own)
        if not theirs:
            outcome = "Neither converges" if np.isnan(ours) else "Only batten converges"
        elif np.isnan(ours):
            outcome = "Only mgcv converges"
        else:
            gap = ours - score(own, sp=theirs["sp"])
            outcome = "Above mgcv" if gap > 0.01 else "Below mgcv" if gap < -0.01 else "Equal"
            outcome = "No fit at mgcv's sp" if np.isnan(gap) else outcome
        outcomes.setdefault(outcome, []).append(seed)
    for outcome, found in sorted(outcomes.items()):
        print(f"{outcome}: {len(found)}", found if len(found) <= 60 else "")


if __name__ == "__main__":
    main()
