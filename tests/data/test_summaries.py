"""Sorted values of a column, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
from batten.bases.spline import Spline, clamped
from batten.data.rows import Block, Rows
from batten.data.sorting import sorted_copy
from batten.data.summaries import Numbers, distinct_points

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "one": np.ones(1),
    "constant": np.full(100, 3.0),
    "normal": RANDOM.normal(size=250_000),
    "heavy tails": RANDOM.standard_cauchy(70_000),
    "integers": RANDOM.integers(-5, 60, 250_000).astype(float),
    "every magnitude": np.exp(RANDOM.uniform(-600, 600, 5000)),
    "a range that overflows": np.array([1.5e308, 0.0, -1.5e308] * 20),
    "subnormal": np.append(RANDOM.integers(50, size=100) * 5e-324, 1.0),
    "strided": RANDOM.random(2000)[::-2],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_sorting_by_buckets_is_numpys(name):
    assert_array_equal(sorted_copy(COLUMNS[name]), np.sort(COLUMNS[name]))


@pytest.mark.parametrize("rows", [500, 250_000])
def test_distinct_values_and_their_counts_merge_near_ties(rows):
    whole = COLUMNS["integers"][:rows]
    x = Numbers.of(whole + 1e-13 * (np.arange(rows) % 3))
    values, counts = np.unique(whole, return_counts=True)
    assert_allclose(x.distinct, values, atol=1e-12)
    assert_array_equal(x.repeats(), counts)


@pytest.mark.parametrize("degree", [0, 1, 3, 5])
def test_a_splines_sums_are_those_of_its_values(degree):
    knots = clamped(np.array([-2, -1e-7, 0, 1e-7, 0.5, 3]), degree)
    spline = Spline(knots, degree, np.random.default_rng(1).normal(size=(5 + degree, 3)))
    x = np.sort(COLUMNS["normal"])
    assert_allclose(spline.sums(x) / len(x), spline(x).mean(axis=0), atol=1e-11)


def test_a_smooth_far_from_zero_is_centred_on_many_rows():
    x = 1.7e9 + COLUMNS["normal"]
    model = bt.gam("y ~ s(x)", {"x": x, "y": np.sin(x) + COLUMNS["integers"]})
    assert model.coef["(Intercept)"] == pytest.approx(model.fitted.mean(), abs=1e-9)


@pytest.mark.parametrize("places", [30, 150, 5000])
def test_a_sketch_has_the_same_points_however_often_they_repeat(places):
    def sketch(points):
        rows = Rows(Block({"x": points[:, 0], "z": points[:, 1]}, range(len(points))))
        return distinct_points(rows, [Numbers.at(rows, "x"), Numbers.at(rows, "z")], 100)

    points = np.random.default_rng(2).random((places, 2))
    once, repeated = sketch(points), sketch(np.tile(points, (20, 1)))
    assert len(once[0]) == min(places, 100)
    assert_array_equal(repeated[0], once[0])
    assert_array_equal(repeated[1], 20 * once[1])
