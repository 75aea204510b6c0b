"""`tree`."""

import numpy as np
import pytest

import batten as bt


@pytest.mark.parametrize("method", ["cart", "forest", "boosting"])
def test_trees(method, small):
    model = bt.tree("y ~ x + z + g", small, method=method, trees=50)
    assert model.statistics["r_squared"] > 0.75 and model.importance["term"][0] == "x"
    curve = model.effects("x")
    assert np.corrcoef(curve["fit"], np.sin(2 * np.pi * curve["x"]))[0, 1] > 0.9
    chances = bt.tree("high ~ x", small, method=method, trees=50).fitted
    assert ((chances > 0.5) == small["high"]).mean() > 0.7
