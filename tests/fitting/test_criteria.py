"""The criteria's derivatives, against differences of their values."""

import numpy as np
import pytest
import user_bases  # noqa: F401 (it registers them)
from numpy.testing import assert_allclose
from samples import reference_data

from batten.data.threads import computing
from batten.families import resolve
from batten.fitting.compiling import compile_terms
from batten.fitting.criteria.surrogate import Line
from batten.fitting.penalised import approach
from batten.fitting.search import Search
from batten.methods.gam.additive import Additive

TERMS = [
    "s(x2, bs = 'adaptive', k = 12, sp = c(-1, 3, -1, -1)) + s(x1, id, bs = 'fs', k = 4)",
    "s(x0, bs = 'cr') + te(x1, x2, k = 4) + g",
    "s(x2, k = 8) + s(x1, sp = 2) + s(x0, id, bs = 'fs', k = 4)",
]
MODELS = [
    *(("y", "gaussian", None, method) for method in ("REML", "ML", "GCV")),
    *(("binary", "binomial", "probit", method) for method in ("REML", "GCV")),
    ("count", "poisson", None, "ML"),
    ("count", "negative_binomial", None, "REML"),
    ("claims", "tweedie", None, "REML"),
    ("y", "student_t", None, "REML"),
]
CORRELATED = [
    "s(x2, bs = 'adaptive', k = 12) + (x0 + x1 | id) + (x3 | g)",
    "s(x2, k = 8) + (x1 | id) + (1 | g)",
]
CASES = [
    *((*model, terms) for model in MODELS for terms in TERMS),
    *((*model, terms) for model in MODELS for terms in CORRELATED if model[-1] != "GCV"),
]


def differences(function, x, step):
    return np.array([function(x + d) - function(x - d) for d in step * np.eye(len(x))]) / (2 * step)


@pytest.fixture(params=CASES, ids=str)
def criterion(request):
    """The true criterion's expansion at any x, and an x that is away from the optimum."""
    response, name, link, method, terms = request.param
    with computing():
        data, family = reference_data("simulated"), resolve(name, link)
        additive = Additive.read([f"{response} ~ {terms}"], data, family, None, "raise")
        compiled = compile_terms(additive.build().terms, family, additive.training.rows)
        route = approach(compiled, family, method, 1.2)
        best, family = route.finish()
        search = Search(route.irls, route.problem, family, best.surrogate.working.gram)
        x = best.point.x + 0.2 * np.cos(np.arange(len(best.point.x)))
        m = len(best.rho)
        x[:m] = search.biting.mean(axis=1) + np.cos(np.arange(m))

        def expanded(x):
            moved = family.with_free(x[m : m + len(family.free)])
            work = route.irls.expand(moved, best.point.beta)
            for _ in range(3):
                near = search._expand(x, work)
                work = route.irls.expand(moved, near.point.beta)
            return near

        yield expanded, expanded(x).point.x


def test_the_gradient_is_that_of_the_true_criterion(criterion):
    expanded, x = criterion
    here = expanded(x)
    gradient = here.surrogate.derivatives(here.point)[0]
    expected = differences(lambda x: expanded(x).point.value, x, 1e-3)
    assert abs(gradient).max() > 0.1
    assert_allclose(gradient, expected, rtol=2e-4, atol=2e-4)


def test_the_hessian_is_that_of_the_surrogate(criterion):
    expanded, x = criterion
    here = expanded(x)
    surrogate = here.surrogate
    hessian = surrogate.derivatives(here.point)[1]
    expected = differences(lambda x: surrogate.derivatives(surrogate.at(x))[0], x, 1e-4)
    has_scale = len(x) > surrogate.m + surrogate.t
    if has_scale and not surrogate.sensitivity.constant.hessian.any():  # `at` profiles it out
        hessian = hessian - np.outer(hessian[-1], hessian[-1]) / hessian[-1, -1]
    assert_allclose(hessian, expected, rtol=1e-4, atol=1e-5)


def test_a_line_is_the_surrogate_along_one_axis(criterion):
    expanded, x = criterion
    here = expanded(x)
    surrogate, point = here.surrogate, here.point
    if surrogate.expected or surrogate.sensitivity.constant.hessian.any():
        shifts, tolerance = np.array([-0.01, 0.01]), 2e-3  # right to first order only
    else:
        shifts, tolerance = np.array([-3.0, -1.0, 2.0, 6.0]), 1e-6
    for j, axis in enumerate(np.eye(len(x))[: surrogate.problem.free.log_count]):
        changes = surrogate.along(point, Line(surrogate.problem, point, j, np.exp(shifts)))
        expected = [surrogate.at(x + shift * axis).value - point.value for shift in shifts]
        assert_allclose(changes, expected, atol=tolerance)
