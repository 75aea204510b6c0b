import sys

import matplotlib
import pytest
from hypothesis import settings
from samples import ROOT, reference_data, small_table

sys.path.append(str(ROOT / "benchmarks"))  # the studies, of which the tests run a quick form
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture
def small():
    return small_table()


@pytest.fixture
def simulated():
    return reference_data("simulated")


@pytest.fixture
def wage():
    return reference_data("Wage")
