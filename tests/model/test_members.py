"""A model shows its documented members, and nothing else."""

import dataclasses
import pydoc
import re

import pytest
from samples import MODELS, ROOT, fitted

import batten as bt
from batten.model.method import METHODS

API = [pydoc.locate(name) for name in re.findall(r"::: (\S+)", (ROOT / "docs/api.md").read_text())]

OF_EVERY_MODEL = """augment check coef derivative diagnostics difference effects fitted formula
    glance interval plot plot_diagnostics predict report residuals save simulate smooths statistics
    summary tidy vcov workflow write_predictions"""
LINEAR = "model_matrix posterior posterior_predict"
OF_A_METHOD = {
    "gam": f"{LINEAR} knots penalties sp spread",
    "backfit": f"{LINEAR} history plot_history",
    "gamboost": f"{LINEAR} at importance mstop plot_risk risk selected start",
    "glmnet": f"{LINEAR} default_path path plot_path",
    "rlm": LINEAR,
    "quantreg": LINEAR,
    "smooth_spline": "knots predict_derivative spar",
    "tree": "importance",
}


@pytest.mark.parametrize("name", MODELS)
def test_every_public_name_is_on_the_api_page(name):
    model = fitted(name)
    model.summary()  # whatever this caches stays out of sight
    public = {member for member in dir(model) if not member.startswith("_")}
    documented = {
        member
        for cls in type(model).__mro__
        if cls in API
        for member, value in vars(cls).items()
        if not member.startswith("_") and value.__doc__
    }
    assert public == documented


@pytest.mark.parametrize(("name", "members"), OF_A_METHOD.items())
def test_released_members_remain(name, members):
    assert {*OF_EVERY_MODEL.split(), *members.split()} <= set(dir(fitted(name)))


def test_nothing_can_be_set_deleted_or_changed_through_a_member():
    model = fitted("gam")
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.label = "mine"
    with pytest.raises(dataclasses.FrozenInstanceError):
        del model.formula
    model.statistics["nobs"] = 0
    assert model.glance()["nobs"][0] == 200


def test_every_verb_is_registered_and_loads_as_its_own_class(tmp_path):
    assert {fitted(name).verb for name in MODELS} == set(METHODS)
    for verb, method in METHODS.items():
        assert method.verb is getattr(bt, verb)
        fitted(verb).save(tmp_path / "model")
        assert type(bt.load(tmp_path / "model")) is type(fitted(verb)) is method.model
