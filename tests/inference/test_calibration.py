"""The quick form of the studies in `benchmarks`: intervals, tests, alarms and the search."""

import alarms
import calibration
import numpy as np
import pandas as pd
import pytest
import robustness
from trials import TRIALS

import batten as bt

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")
GROUPS = [list(TRIALS)[first::4] for first in range(4)]


@pytest.mark.parametrize("trials", GROUPS, ids=lambda trials: trials[0])
def test_intervals_cover_and_tests_hold_their_level(trials):
    """Each trial has few data sets, so each measure is judged over a group of trials."""
    found = pd.concat({trial: calibration.outcomes(trial, 200, 16) for trial in trials})
    for measure, values in found.items():
        assert calibration.shortfall(measure, values.dropna()) < 2.5, measure
    assert found["band"].groupby(level=0).mean().min() > 0.87


def test_correct_models_seldom_get_an_alarm():
    raised = [alarms.alarms(make, 300, 4) for make in alarms.CORRECT.values()]
    for topic, count in sum(raised[1:], raised[0]).items():
        assert count < 0.1 * 4 * len(raised), topic


@pytest.mark.parametrize("flaw", alarms.FLAWED)
def test_a_planted_flaw_is_found(flaw):
    topic, make = alarms.FLAWED[flaw]
    assert alarms.alarms(make, 400, 4)[topic] == 4


@pytest.mark.parametrize("first", range(0, 56, 14))
def test_random_models_of_every_family_converge(first):
    for seed in range(first, first + 14):
        record = robustness.problem(seed).fit().convergence
        assert record.converged and not record.gradient > 0.01, (seed, record)


def test_the_default_band_covers_for_a_binary_response():
    shares = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        data = pd.DataFrame(random.random((400, 4)), columns=list("abce"))
        signal = 2 * np.sin(np.pi * data["a"]) + np.exp(2 * data["b"]) + 3 * alarms.bumps(data["c"])
        truth = (signal - 1.6) / 3
        data["y"] = random.logistic(size=400) < truth
        model = bt.gam("y ~ s(a) + s(b) + s(c) + s(e)", data, family="binomial")
        bands = (model.interval(scale="link", unconditional=own) for own in (True, False))
        shares.append([truth.between(band["lower"], band["upper"]).mean() for band in bands])
    default, plain = np.mean(shares, axis=0)
    assert plain < 0.925 < default < 0.98
