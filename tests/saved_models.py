"""Model files that every later version must open, and the answers that each gave when saved.

Run this file once for each new format version. Files that exist are never replaced.
"""

import contextlib
import json
import zipfile
from functools import partial

import numpy as np
from samples import MODELS, ROOT, small_table

import batten as bt
from batten.storage.archive import VERSION

FOLDER = ROOT / "tests" / "saved"


def table():
    """`small_table`, with a response for every family and a factor of many levels."""
    data = small_table(400)
    i = np.arange(len(data))
    return data.assign(
        id=[f"id{j:03}" for j in i * 7 % 100],
        mixed=data["y"] + np.sin(i * 7 % 100),
        positive=np.exp(data["y"] / 2),
        share=1 / (1 + np.exp(-data["y"])),
        claims=data["count"] * (0.5 + data["z"]),
        hour=24 * data["x"],
        text=data["w"].astype(str),
    )


def _with_family(response, family, link=None):
    return partial(bt.gam, f"{response} ~ s(x, bs = 'cr') + z", family=family, link=link)


FURTHER = {
    "large_random_effect": partial(bt.gam, "mixed ~ s(id, bs = 're') + s(x, bs = 'cr') + z"),
    "two_random_effects": partial(
        bt.gam, "mixed ~ s(id, bs = 're') + s(g, bs = 're') + s(id, z, bs = 're') + s(x, bs = 'ps')"
    ),
    "factor_smooth": partial(bt.gam, "y ~ s(x, g, bs = 'fs', k = 6, xt = 'cr') + z"),
    "large_factor_smooth": partial(bt.gam, "mixed ~ s(z, id, bs = 'fs', k = 4, xt = 'cr') + x"),
    "codings": partial(
        bt.lm,
        "y ~ factor(w) + I(x^2) + relevel(g, 'b') + as.numeric(text):z"
        " + as.character(grade) + interaction(high, z > 0.5)",
    ),
    "listed_levels": partial(bt.lm, "y ~ x + I(g %in% c('a', 'b'))"),
    "aliased": partial(bt.gam, "y ~ x + s(x, bs = 'cr') + z + I(2 * z)"),
    "overlapping": partial(bt.gam, "y ~ s(x, bs = 'cr') + te(x, z, k = 4)"),
    "cyclic": partial(bt.gam, "y ~ s(hour, bs = 'cc') + s(z, bs = 'cp')"),
    "ordinal_glm": partial(bt.glm, "grade ~ ns(x, 4) + z", family="ordinal"),
    "family_poisson": _with_family("count", "poisson"),
    "family_quasipoisson": _with_family("count", "quasipoisson"),
    "family_quasibinomial": _with_family("share", "quasibinomial", "probit"),
    "family_gamma": _with_family("positive", "gamma"),
    "family_inverse_gaussian": _with_family("positive", "inverse_gaussian", "log"),
    "family_tweedie": _with_family("claims", "tweedie"),
    "family_tweedie_fixed": _with_family("claims", "tweedie(1.3)"),
    "family_beta": _with_family("share", "beta"),
    "family_student_t": _with_family("y", "student_t"),
}
FURTHER["cyclic"] = partial(FURTHER["cyclic"], knots={"hour": [0, 24], "z": [0, 1]})
SAVED = MODELS | FURTHER


def answers(model):
    """The numbers that a user reads from a model, by member and column."""
    new = table()[5:395:20]
    readers = {
        "predict": lambda: {"fit": model.predict(new)},
        "coef": lambda: {"value": model.coef},
        "interval": lambda: model.interval(new, scale="link", unconditional=False),
        "effects": lambda: model.effects(points=4, unconditional=False),
        "smooths": model.smooths,
        "tidy": model.tidy,
        "glance": model.glance,
    }
    found = {}
    for member, read in readers.items():
        with contextlib.suppress(bt.BattenError):  # a member with no meaning for this model
            for column, values in read().items():
                found[f"{member}.{column}"] = np.ravel(values).tolist()
    return found


def members(path):
    """A file's parsed `model.json`, and its `arrays.bin`."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json")), archive.read("arrays.bin")


if __name__ == "__main__":
    folder = FOLDER / str(VERSION)
    folder.mkdir(exist_ok=True)
    for name, fit in SAVED.items():
        if not (path := folder / f"{name}.batten").exists():
            fit(small_table() if name in MODELS else table()).save(path)
        if not path.with_suffix(".json").exists():
            path.with_suffix(".json").write_text(json.dumps(answers(bt.load(path))) + "\n")
