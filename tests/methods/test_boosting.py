"""`gamboost`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import reference_data

import batten as bt


def test_an_earlier_step_is_the_shorter_path(small):
    long, short = (bt.gamboost("y ~ x + z + g", small, mstop=mstop) for mstop in (200, 30))
    assert_allclose(long.at(30).fitted, short.fitted)
    assert long.risk["risk"][30] == pytest.approx(np.sum(short.residuals() ** 2))
    assert long.selected[0] == long.importance["term"][0] == "x"
    assert long.importance["share"].sum() == pytest.approx(1) and len(long.plot_risk().axes) == 2


@pytest.mark.parametrize("family", ["absolute", "huber"])
def test_robust_losses_resist_outliers_in_any_units(family, small):
    dirty = small.assign(y=1e6 * (small["y"] + 50 * (np.arange(200) % 20 == 0)))
    model = bt.gamboost("y ~ x", dirty, family=family, mstop=600)
    assert np.abs(model.fitted / 1e6 - np.sin(2 * np.pi * small["x"])).mean() < 0.12


def test_quantile_loss_and_large_counts(simulated):
    upper = bt.gamboost("y ~ x0 + x1 + x2", simulated, family=bt.families.quantile(0.9), mstop=500)
    assert (simulated["y"] < upper.fitted).mean() == pytest.approx(0.9, abs=0.03)
    counts = bt.gamboost("bikers ~ hr + temp", reference_data("Bikeshare"), family="poisson")
    assert (np.diff(counts.risk["risk"]) <= 0).all() and counts.statistics[
        "deviance_explained"
    ] > 0.5


def test_no_learner_gives_the_mean(small):
    assert_allclose(bt.gamboost("y ~ 1", small).fitted, small["y"].mean())
