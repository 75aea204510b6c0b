"""Smooths with no stated k grow where the data need it, and only there."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from responses import draw, draw_level
from scipy.signal import lfilter
from scipy.special import expit
from trials import bumps, covered

import batten as bt

pytestmark = pytest.mark.filterwarnings("ignore:Some rows are outside")


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.random((rows, 3)), columns=list("xzu"))
    return data.assign(g=random.choice(list("abc"), rows), noise=random.normal(size=rows)), random


def grown(model):
    return [note.partition(" grew")[0] for note in model.notes if " grew from k = " in note]


def test_the_band_covers_on_large_data_and_the_summary_says_what_grew():
    shares, grid = [], {"x": np.linspace(0.02, 0.98, 40), "u": np.full(40, 0.5)}
    for seed in range(4):
        data, _ = table(100_000, seed)
        data["y"] = bumps(data["x"]) + 0.7 * data["noise"]
        models = [bt.gam("y ~ s(x) + s(u)", data, grow=grow) for grow in (True, False)]
        shares.append([covered(model.interval(grid), bumps(grid["x"])) for model in models])
        assert [grown(model) for model in models] == [["s(x)"], []]
    assert "s(x) grew from k = 10 to " in str(models[0].summary())
    assert np.mean(shares, axis=0)[0] > 0.92 and np.mean(shares, axis=0)[1] < 0.5


def fast(x):
    return np.sin(12 * np.pi * x)


@pytest.mark.parametrize(
    ("terms", "truth"),
    [
        *((f"s(x, bs = '{name}')", lambda d: fast(d["x"])) for name in ("tp", "ts", "cr", "ps")),
        *((f"s(x, bs = '{name}', period = 1)", lambda d: fast(d["x"])) for name in ("cc", "cp")),
        ("s(x, shape = 'increasing')", lambda d: 12 * d["x"] + fast(d["x"]) / 3.2),
        ("g + s(x, by = g)", lambda d: fast(d["x"]) * (d["g"] == "b")),
        ("s(x, by = z)", lambda d: fast(d["x"]) * 2 * d["z"]),
        ("s(x, g, bs = 'fs')", lambda d: fast(d["x"]) * (d["g"] == "b")),
        ("te(x, z)", lambda d: fast(d["x"]) * d["z"]),
        ("s(x) + s(z) + ti(x, z)", lambda d: fast(d["x"]) * (d["z"] - 0.5)),
        ("s(x, z)", lambda d: np.sin(12 * d["x"]) * np.cos(12 * d["z"])),
    ],
)
def test_every_kind_of_smooth_grows(terms, truth):
    data, _ = table(4000)
    data["y"] = truth(data) + 0.2 * data["noise"]
    model, small = (bt.gam(f"y ~ {terms}", data, grow=grow) for grow in (True, False))
    assert len(grown(model)) == 1
    assert np.std(model.fitted - truth(data)) < 0.35 * np.std(small.fitted - truth(data))
    assert covered(model.interval(), truth(data)) > 0.88


def test_only_the_margin_that_needs_it_grows():
    data, _ = table(4000)
    model = bt.gam("y ~ te(x, z)", data.assign(y=fast(data["z"]) * data["x"] + data["noise"] / 5))
    assert len(model.knots["te(x,z)"][0]) == 5 and len(model.knots["te(x,z)"][1]) >= 20


@pytest.mark.parametrize(
    "family",
    ["binomial", "negative_binomial", "gamma", "tweedie", "beta", "student_t", "ordinal"]
    + ["multinomial", "gaussian_ls", "quantile(0.8)"],
)
def test_growth_in_every_kind_of_family(family):
    data, random = table(5000)
    eta, formula, options = fast(data["x"]).to_numpy(), "y ~ s(x, bs = 'cr')", {}
    if family == "multinomial":
        data["y"] = draw_level(np.array([0 * eta, eta]), random)
    elif family == "gaussian_ls":
        data["y"], formula = np.exp(eta) * data["noise"], ["y ~ 1", "~ s(x, bs = 'cr')"]
    elif family.startswith("quantile"):
        data["y"] = eta + data["noise"]
    else:
        inverse = {"binomial": expit, "beta": expit, "student_t": np.array, "ordinal": np.array}
        data["y"] = draw(family, inverse.get(family, np.exp)(eta), np.ones(5000), random)
        options = {"link": "log"} if family == "gamma" else {}
    model = bt.gam(formula, data, family=family, **options)
    fitted = model.predict(scale="link").reshape(5000, -1)[:, -1]
    assert np.std(fitted - eta) < 0.25


@pytest.mark.parametrize("rows", [300, 1000, 10_000])
@pytest.mark.parametrize("noise", [0.5, 0.7, 0.9, 0.98, "runs", "ties"])
def test_growth_does_not_chase_serial_or_grouped_noise(noise, rows):
    errors = []
    for seed in range(4):
        random, x = np.random.default_rng(seed), np.arange(rows) / rows
        group, white = np.arange(rows) * 100 // rows, random.normal(size=rows)
        if isinstance(noise, float):
            y = lfilter([np.sqrt(1 - noise**2)], [1, -noise], white)
        else:
            x = group / 100 if noise == "ties" else x
            y = random.normal(size=100)[group] + white
        data = {"x": x, "y": np.sin(6 * x) + y / 2}
        fits = (bt.gam("y ~ s(x, bs = 'cr')", data, grow=grow) for grow in (True, False))
        errors.append([np.std(fit.fitted - np.sin(6 * x)) for fit in fits])
    with_growth, without = np.mean(errors, axis=0)
    assert with_growth < 1.25 * without


def test_what_the_user_sets_is_obeyed():
    data, _ = table(2000)
    data["y"] = fast(data["x"]) + data["noise"] / 5
    for term in ("s(x, k = 10)", "s(x, fx = TRUE)", "s(x, sp = 0.01)"):
        assert len(bt.gam(f"y ~ {term}", data).coef) == 10
    knots = {"x": np.linspace(0, 1, 10)}
    assert len(bt.gam("y ~ s(x, bs = 'cr')", data, knots=knots).coef) == 10
    model = bt.gam("y ~ s(x)", data)
    assert_allclose(bt.gam("y ~ s(x)", data, sp=model.sp).fitted, model.fitted, atol=1e-8)


def test_a_streamed_source_grows_and_is_checked_as_a_frame_is(tmp_path, monkeypatch):
    data, random = table(30_000)
    data["y"] = random.poisson(np.exp(fast(data["x"]) + np.sin(9 * data["z"]) / 8))
    data.sort_values("u").to_parquet(tmp_path / "data.parquet", row_group_size=4000)
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0")
    loaded, streamed = (
        bt.gam("y ~ s(x) + z", source, family="poisson")
        for source in (data, tmp_path / "data.parquet")
    )
    assert grown(streamed) == ["s(x)"]
    assert_allclose(streamed.predict(data), loaded.fitted, rtol=1e-6)
    for model in (loaded, streamed):
        findings = model.check().findings
        assert list(findings.loc[~findings["ok"], "topic"]) == ["pattern"]
