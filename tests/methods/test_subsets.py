"""`regsubsets`."""

import itertools

import pytest
from samples import reference_data

import batten as bt


def test_exhaustive_search_is_brute_force():
    boston = reference_data("Boston").iloc[:, 3:]
    found = bt.regsubsets("medv ~ .", boston)
    for size in (2, 4, 7):
        fits = (
            bt.lm(f"medv ~ {' + '.join(own)}", boston)
            for own in itertools.combinations(list(boston)[:-1], size)
        )
        assert found.table["r_squared"][size - 1] == pytest.approx(
            max(own.statistics["r_squared"] for own in fits)
        )


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_each_subset_is_ready_for_a_formula(method, wage):
    found = bt.regsubsets("wage ~ age + education + jobclass + age:health", wage, method=method)
    for row in found.table.itertuples():
        assert bt.lm(f"wage ~ {row.variables}", wage).statistics["r_squared"] == pytest.approx(
            row.r_squared
        )
    assert found.formula("bic").startswith("wage ~ ") and len(found.plot().axes) == 3
