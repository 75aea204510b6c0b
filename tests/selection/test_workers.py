"""Folds in other processes, and the users' classes that they need."""

import os
import sys
import threading
from functools import partial
from types import ModuleType

import joblib
import pytest
from samples import small_table

import batten as bt
from batten.families.poisson import Poisson
from batten.families.registry import REGISTERED
from batten.selection.workers import REGISTRATIONS

DATA = small_table()


@pytest.fixture(scope="module", params=["loky", "dask"])
def workers(request):
    backend = partial(joblib.parallel_config, request.param, n_jobs=2)

    if request.param == "loky":
        yield backend
        return
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        yield backend


@pytest.fixture(autouse=True)
def stranded(monkeypatch):
    """A registered family from a module that only this process has."""
    before = [(registry, registry.copy()) for registry in (REGISTERED, REGISTRATIONS)]
    REGISTRATIONS.clear()
    module = ModuleType("only_here")
    module.Stranded = type("Stranded", (Poisson,), {"name": "stranded", "__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", module)
    bt.extend.register(module.Stranded)
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)


def processes(flow):
    scores = flow.cross_validate(DATA, folds=4, metric=lambda y, fit: os.getpid())
    return set(scores.folds["score"])


def test_a_class_that_the_model_does_not_use_is_not_sent(workers):
    with workers():
        assert os.getpid() not in processes(bt.Workflow(bt.glm, "count ~ x", family="poisson"))


def test_a_class_that_workers_cannot_import_is_fitted_here(workers):
    expected = bt.Workflow(bt.glm, "count ~ x", family="poisson").cross_validate(DATA, jobs=1).mean
    flow = bt.Workflow(bt.glm, "count ~ x", family="stranded")
    with workers(), pytest.warns(bt.BattenWarning, match="No module named 'only_here'") as caught:
        assert flow.cross_validate(DATA).mean == pytest.approx(expected)
    assert len(caught) == 1


def test_a_function_that_cannot_be_pickled_is_fitted_here(workers):
    lock = threading.Lock()

    def locked(formula, data):
        with lock:
            return bt.lm(formula, data)

    with workers(), pytest.warns(bt.BattenWarning, match="cannot pickle"):
        assert processes(bt.Workflow(locked, "y ~ x")) == {os.getpid()}


@pytest.mark.parametrize("by", ["option", "grid", "function"])
def test_a_class_that_is_used_is_sent(by, workers):
    REGISTRATIONS.clear()
    name = f"counts_{by}"
    bt.extend.register(type("Counts", (Poisson,), {"name": name}))
    flow = bt.Workflow(bt.glm, "count ~ x", family=f"{name}(link = log)")
    if by == "grid":
        flow = bt.Workflow(bt.glm, "count ~ x").tuned({"family": [name]}, folds=2)
    if by == "function":
        flow = bt.Workflow(lambda formula, data: bt.glm(formula, data, family=name), "count ~ x")
    with workers():
        assert os.getpid() not in processes(flow)


def test_a_worker_registers_a_class_once(workers, tmp_path):
    def record():
        with (tmp_path / "log").open("a") as log:
            print(os.getpid(), file=log)

    REGISTRATIONS[Poisson, "poisson"] = record
    with workers():
        bt.Workflow(bt.glm, "count ~ x", family="poisson").cross_validate(DATA, folds=10)
    pids = (tmp_path / "log").read_text().split()
    assert 1 <= len(pids) == len(set(pids))
