"""The trials of the calibration study. Each fits one random data set, at the defaults.

A trial returns the share of the truth that each kind of interval covered, and whether each test of
a true null hypothesis rejected it at 5%. The names of tests start with "test".
"""

from functools import partial

import numpy as np
import pandas as pd
from responses import CUTS, draw, draw_level
from scipy import stats
from scipy.special import expit, softmax

import batten as bt

NEW_ROWS = 100
MEANS = {
    "identity": lambda eta: eta,
    "log": lambda eta: np.exp(1 + eta / 2),
    "logit": expit,
}
LINKS = {
    "gaussian": "identity",
    "student_t": "identity",
    "binomial": "logit",
    "quasibinomial": "logit",
    "beta": "logit",
    "poisson": "log",
    "quasipoisson": "log",
    "negative_binomial": "log",
    "gamma": "log",
    "inverse_gaussian": "log",
    "tweedie": "log",
}


def bumps(x):
    """Wood's curve with two bumps, centred and of about unit spread."""
    return (0.2 * x**11 * (10 * (1 - x)) ** 6 + 1e4 * x**3 * (1 - x) ** 10 - 3.4) / 3


def wave(x):
    return np.exp(np.sin(2 * np.pi * x)) - 1.27


def hills(x, z):
    """Wood's surface with two hills."""
    first = np.exp(-((x - 0.2) ** 2) / 0.09 - (z - 0.3) ** 2 / 0.16)
    return 3 * first + 2 * np.exp(-((x - 0.7) ** 2) / 0.09 - (z - 0.8) ** 2 / 0.16)


def columns(rows, random):
    """x and z carry the signal, and u, v and the line t none. `id` has 20 levels."""
    data = pd.DataFrame(random.random((rows, 5)), columns=list("xzuvt"))
    levels = {"g": 2, "id": 20, "other": 20}
    return data.assign(
        **{name: pd.Categorical(random.permutation(rows) % n) for name, n in levels.items()}
    )


def covered(band, truth):
    truth = np.ravel(truth)
    return np.mean((band["lower"].to_numpy() <= truth) & (truth <= band["upper"].to_numpy()))


def along_x(new):
    return new.iloc[[0] * 40].assign(x=np.linspace(0.02, 0.98, 40))


def bands(model, new, mean):
    line = along_x(new)
    whole = covered(model.interval(line, kind="simultaneous"), mean(line))
    return {"band": covered(model.interval(new), mean(new)), "simultaneous": whole == 1}


def curves(model, data, curve, label="s(x)"):
    """The bands of one effect, on the link scale, and of its slope."""
    effect, slope = model.effects(label, points=40), model.derivative("x", points=40)[:40]
    true_slope = (curve(slope["x"] + 1e-6) - curve(slope["x"] - 1e-6)) / 2e-6
    return {
        "effect": covered(effect, curve(effect["x"]) - curve(data["x"]).mean()),
        "slope": covered(slope, true_slope),
    }


def p_values(table, *columns):
    chosen = table[table["term"].str.contains(rf"\b(?:{'|'.join(columns)})\b")]
    return np.mean(chosen["p_value"] < 0.05)


def null_tests(model, fit):
    """`fit` makes the same model with a line in u."""
    found = {
        "test smooth": p_values(model.smooths(), "u"),
        "test coefficient": p_values(model.tidy(), "t"),
    }
    if model.family.name != "quantile":
        found["test anova"] = bt.anova(fit("s(x) + z + u + t"), model)["p_value"][1] < 0.05
    return found


def of_family(family, rows, random):
    data, new, link = columns(rows, random), columns(NEW_ROWS, random), LINKS[family]
    on_link = 0.5 if link == "log" else 1.0

    def mean(d):
        return MEANS[link](bumps(d["x"]) + d["z"] - 0.5).to_numpy()

    def fit(terms):
        return bt.gam(f"y ~ {terms}", data, family=family, link=link)

    data["y"] = draw(family, mean(data), np.ones(rows), random)
    model = fit("s(x) + z + s(u) + t")
    slope = model.tidy().set_index("term").loc["z"]
    effect = model.effects("s(x)", scale="response", points=40)
    found = bands(model, new, mean) | curves(model, data, lambda x: on_link * bumps(x))
    found["coefficient"] = abs(slope["estimate"] - on_link) < 1.96 * slope["std_error"]
    found["response effect"] = covered(effect, mean(effect.assign(z=data["z"].mean())))
    if not family.startswith("quasi"):
        y = draw(family, mean(new), np.ones(NEW_ROWS), random)
        name = "prediction, discrete" if model.family.boundaries else "prediction"
        found[name] = covered(model.interval(new, kind="prediction"), y)
    return found | null_tests(model, fit)


def of_levels(family, rows, random):
    data, new = columns(rows, random), columns(NEW_ROWS, random)

    def log_odds(d):
        first = bumps(d["x"]) + d["z"] - 0.5
        return np.array([first] if family == "ordinal" else [first, wave(d["x"])])

    def chances(d):
        if family == "multinomial":
            return softmax(np.vstack([np.zeros(len(d)), log_odds(d)]), axis=0).T
        return np.diff(expit(CUTS - log_odds(d).T), prepend=0, append=1)

    def fit(terms):
        return bt.gam(f"y ~ {terms}", data, family=family)

    eta = log_odds(data)
    data["y"] = draw(family, eta[0], eta[0], random) if len(eta) == 1 else draw_level(eta, random)
    model = fit("s(x) + z + s(u) + t")
    slope = model.tidy().loc[lambda table: table["term"].str.endswith("z")].iloc[0]
    label = "s(x)" if family == "ordinal" else "1: s(x)"
    found = bands(model, new, chances) | curves(model, data, bumps, label)
    found["coefficient"] = abs(slope["estimate"] - 1) < 1.96 * slope["std_error"]
    return found | null_tests(model, fit)


def of_spread(rows, random):
    data, new = columns(rows, random), columns(NEW_ROWS, random)

    def mean(d):
        return (bumps(d["x"]) + d["z"]).to_numpy()

    def spread(d):
        return np.exp(wave(d["x"]) / 2 - 0.5).to_numpy()

    def fit(terms):
        return bt.gam([f"y ~ {terms}", "~ s(x) + s(v)"], data, family="gaussian_ls")

    data["y"] = random.normal(mean(data), spread(data))
    model = fit("s(x) + z + s(u) + t")
    found = bands(model, new, mean) | curves(model, data, bumps) | null_tests(model, fit)
    return found | {
        "spread": covered(model.spread(new), spread(new)),
        "prediction": covered(
            model.interval(new, kind="prediction"), random.normal(mean(new), spread(new))
        ),
        "test smooth": p_values(model.smooths(), "u", "v"),
    }


def of_quantile(tau, rows, random):
    data, new, noise = columns(rows, random), columns(NEW_ROWS, random), stats.gamma(4, scale=0.3)

    def response(d, errors):
        return (bumps(d["x"]) + d["z"] + (0.6 + 0.8 * d["x"]) * errors).to_numpy()

    def fit(terms):
        return bt.gam(f"y ~ {terms}", data, family=bt.families.quantile(tau))

    data["y"] = response(data, noise.rvs(rows, random_state=random))
    model, level = fit("s(x) + z + s(u) + t"), noise.ppf(tau)
    found = bands(model, new, lambda d: response(d, level))
    return (
        found | curves(model, data, lambda x: bumps(x) + 0.8 * level * x) | null_tests(model, fit)
    )


def of_basis(basis, rows, random):
    """One variable; `basis` is the options of its smooth."""
    data, new = columns(rows, random), columns(NEW_ROWS, random)
    curve = (
        wave
        if "period" in basis
        else (lambda x: 3 * expit(12 * x - 6))
        if "shape" in basis
        else bumps
    )
    data["y"] = curve(data["x"]) + 0.7 * random.normal(size=rows)
    model = bt.gam(f"y ~ s(x, {basis}) + s(u, {basis}) + s(v, {basis})", data)
    found = bands(model, new, lambda d: curve(d["x"])) | curves(model, data, curve)
    return found | {"test smooth": p_values(model.smooths(), "u", "v")}


def of_terms(terms, truth, rows, random, **options):
    """`truth` takes the columns and three random numbers for each level of `id`."""
    data, new = columns(rows, random), columns(NEW_ROWS, random)
    effects = random.normal(size=(3, 20))

    def mean(d, effects=effects):
        return np.asarray(truth(d, *effects[:, d["id"].astype(int)]))

    data["y"] = mean(data) + 0.7 * random.normal(size=rows)
    model = bt.gam(f"y ~ {terms}", data, **options)
    found = bands(model, new, mean) | {"test smooth": p_values(model.smooths(), "u", "other")}
    if "by = g" in terms:
        gap = model.difference("x", "g", 1, 0, points=40)
        found["difference"] = covered(gap, wave(gap["x"]) - bumps(gap["x"]))
    if "id" in terms:
        y = truth(new, *random.normal(size=(3, NEW_ROWS))) + 0.7 * random.normal(size=NEW_ROWS)
        found["new group"] = covered(model.interval(new.assign(id="new"), kind="prediction"), y)
        smaller = bt.gam(f"y ~ {terms.rpartition(' + ')[0]}", data)
        found["test anova"] = bt.anova(smaller, model)["p_value"][1] < 0.05
    return found


def of_verb(fit, rows, random):
    """The other verbs, on a curve that each can follow. `fit` takes more terms, and the data."""
    data, new = columns(rows, random), columns(NEW_ROWS, random)

    def mean(d):
        return 1 + 2 * d["x"].to_numpy() ** 2

    data["y"] = mean(data) + 0.7 * random.normal(size=rows)
    model = fit(data)
    found = bands(model, new, mean)
    if model.verb != "quantreg":
        y = mean(new) + 0.7 * random.normal(size=NEW_ROWS)
        found["prediction"] = covered(model.interval(new, kind="prediction"), y)
    if len(model.tidy()):
        found["test coefficient"] = p_values(model.tidy(), "t", "c")
    if model.verb == "backfit":
        found["test smooth"] = p_values(model.smooths(), "u", "v")
    if model.verb in ("smooth_spline", "loess"):
        null = fit(data.assign(y=data["y"] - mean(data)))
        found["test smooth"] = p_values(null.smooths(), "x")
        line = bt.lm("y ~ x", data.assign(y=data["y"] - mean(data)))
        found["test anova"] = bt.anova(line, null)["p_value"][1] < 0.05
    if model.verb in ("lm", "glm"):
        found["test anova"] = p_values(bt.anova(model), "t")
    return found


BASES = {name: f'bs = "{name}"' for name in ("tp", "ts", "cr", "cs", "ps")}
BASES |= {name: f'bs = "{name}", period = 1' for name in ("cc", "cp")}
BASES["shape"] = 'shape = "increasing"'
TERMS = {
    "2-d tp": ("s(x, z) + s(u, v)", lambda d, *_: hills(d["x"], d["z"])),
    "te": ("te(x, z) + te(u, v)", lambda d, *_: hills(d["x"], d["z"])),
    "ti": (
        "s(x) + s(z) + ti(x, z) + ti(u, v)",
        lambda d, *_: hills(d["x"], d["z"]),
    ),
    "by a factor": (
        "g + s(x, by = g) + s(u, by = g)",
        lambda d, *_: np.where(d["g"] == 0, bumps(d["x"]), wave(d["x"])),
    ),
    "by a number": ("s(x, by = z) + s(u, by = v)", lambda d, *_: 2 * d["z"] * bumps(d["x"])),
    "re": ('s(x) + s(id, bs = "re") + s(other, bs = "re")', lambda d, a, *_: bumps(d["x"]) + a),
    "random slope": (
        's(x) + s(id, bs = "re") + s(id, x, bs = "re") + s(other, x, bs = "re")',
        lambda d, a, b, _: bumps(d["x"]) + a + 2 * b * d["x"],
    ),
    "fs": (
        's(x, id, bs = "fs") + s(u, g, bs = "fs")',
        lambda d, a, b, c: a + b * np.cos(3 * d["x"]) + c * np.sin(6 * d["x"]) / 2,
    ),
}
CRITERIA = {"select": {"select": True}, "ML": {"method": "ML"}, "GCV": {"method": "GCV"}}
VERBS = {
    "lm": partial(bt.lm, "y ~ poly(x, 2) + t"),
    "glm": partial(bt.glm, "y ~ poly(x, 2) + t"),
    "rlm": partial(bt.rlm, "y ~ poly(x, 2) + t"),
    "quantreg": partial(bt.quantreg, "y ~ poly(x, 2) + t"),
    "nls": partial(bt.nls, "y ~ a + b * x^p + c * t", start={"a": 0, "b": 1, "p": 1, "c": 0}),
    "smooth_spline": partial(bt.smooth_spline, "y ~ x"),
    "loess": partial(bt.loess, "y ~ x"),
    "backfit": partial(bt.backfit, "y ~ s(x, 8) + s(u, 4) + lo(v) + t"),
}
TRIALS = {
    **{family: partial(of_family, family) for family in LINKS},
    **{family: partial(of_levels, family) for family in ("ordinal", "multinomial")},
    "gaussian_ls": of_spread,
    **{f"quantile {tau}": partial(of_quantile, tau) for tau in (0.5, 0.95)},
    **{name: partial(of_basis, basis) for name, basis in BASES.items()},
    **{name: partial(of_terms, *own) for name, own in TERMS.items()},
    **{
        name: partial(of_terms, "s(x) + s(u)", lambda d, *_: bumps(d["x"]), **options)
        for name, options in CRITERIA.items()
    },
    **{name: partial(of_verb, fit) for name, fit in VERBS.items()},
}
