"""Does `check()` keep quiet about correct models, and find the flaws that are planted in others?

python benchmarks/alarms.py [--sets 100] [--rows 200 2000]
"""

import argparse
import warnings
from collections import Counter
from functools import partial

import numpy as np
from responses import draw
from scipy.signal import lfilter
from trials import LINKS, MEANS, VERBS, bumps, columns

import batten as bt


def correct_gam(family, rows, random):
    data = columns(rows, random)
    mean = MEANS[LINKS[family]](bumps(data["x"]) + data["z"] - 0.5).to_numpy()
    data["y"] = draw(family, mean, np.ones(rows), random)
    return bt.gam("y ~ s(x) + z + s(u) + g", data, family=family, link=LINKS[family])


def noisy(rows, random, signal, spread=0.7):
    data = columns(rows, random)
    return data.assign(y=signal(data) + spread * random.normal(size=rows))


def correct_verb(verb, rows, random):
    return VERBS[verb](noisy(rows, random, lambda d: 1 + 2 * d["x"] ** 2))


def correct_terms(terms, rows, random):
    effects = random.normal(size=20)
    data = noisy(rows, random, lambda d: np.sin(4 * d["x"]) * d["z"] + effects[d["id"].astype(int)])
    return bt.gam(f'y ~ {terms} + s(id, bs = "re")', data)


def small_basis(rows, random):
    return bt.gam("y ~ s(x, k = 5)", noisy(rows, random, lambda d: np.sin(16 * d["x"])))


def line_through_a_wave(rows, random):
    return bt.lm("y ~ x + z", noisy(rows, random, lambda d: np.sin(12 * d["x"])))


def logistic_line_through_a_bowl(rows, random):
    data = columns(rows, random)
    data["y"] = draw(
        "binomial", MEANS["logit"](20 * (data["x"] - 0.5) ** 2 - 2), np.ones(rows), random
    )
    return bt.glm("y ~ x", data, family="binomial")


def serial_errors(shuffled, rows, random):
    data = columns(rows, random).sort_values("x")
    data["y"] = bumps(data["x"]) + lfilter([0.5], [1, -0.6], random.normal(size=rows))
    return bt.gam("y ~ s(x)", data.sort_index() if shuffled else data)


def concurvity(rows, random):
    data = noisy(rows, random, lambda d: bumps(d["x"]))
    return bt.gam("y ~ s(x) + s(z)", data.assign(z=data["x"] ** 2 + data["z"] / 30))


def overdispersion(rows, random):
    data = columns(rows, random)
    data["y"] = draw("negative_binomial", np.exp(1 + data["x"]), np.ones(rows), random)
    return bt.gam("y ~ s(x)", data, family="poisson")


def changing_spread(rows, random):
    data = columns(rows, random)
    return bt.gam("y ~ s(x)", data.assign(y=(0.1 + data["x"]) * random.normal(size=rows)))


def lone_level(rows, random):
    data = noisy(rows, random, lambda d: d["x"])
    return bt.lm("y ~ x + h", data.assign(h=["rare", *["usual"] * (rows - 1)]))


def far_outlier(rows, random):
    data = noisy(rows, random, lambda d: d["x"])
    data.loc[0, ["x", "y"]] = 5.0, -10.0
    return bt.lm("y ~ x", data)


CORRECT = {
    **{family: partial(correct_gam, family) for family in LINKS},
    **{verb: partial(correct_verb, verb) for verb in VERBS},
    **{terms: partial(correct_terms, terms) for terms in ("te(x, z)", "s(x, z)", "s(x, by = z)")},
}
FLAWED = {  # the topic of the finding that each should get
    "k too small": ("basis size", small_basis),
    "a line through a wave": ("pattern", line_through_a_wave),
    "a logistic line through a bowl": ("pattern", logistic_line_through_a_bowl),
    "AR(1) errors": ("autocorrelation", partial(serial_errors, False)),
    "AR(1) errors, rows shuffled": ("autocorrelation", partial(serial_errors, True)),
    "concurvity": ("concurvity", concurvity),
    "overdispersion": ("dispersion", overdispersion),
    "changing spread": ("variance", changing_spread),
    "a leverage of 1": ("influence", lone_level),
    "a far outlier": ("influence", far_outlier),
}


def alarms(make, rows: int, sets: int) -> Counter:
    """How many of the seeded models get each topic's alarm."""
    raised: Counter = Counter()
    for seed in range(sets):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bt.BattenWarning)
            findings = make(rows, np.random.default_rng([rows, seed])).check().findings
        raised.update(set(findings.loc[~findings["ok"], "topic"]))
    return raised


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    for rows in options.rows:
        print(f"\n{rows:,} rows: false alarms in {options.sets} correct models")
        for name, make in CORRECT.items():
            print(f"{name}: {dict(alarms(make, rows, options.sets))}", flush=True)
        print(f"\n{rows:,} rows: flaws found in {options.sets}")
        for name, (topic, make) in FLAWED.items():
            print(f"{name}: {alarms(make, rows, options.sets)[topic]}", flush=True)


if __name__ == "__main__":
    main()
