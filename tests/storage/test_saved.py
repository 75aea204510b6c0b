"""Files saved by released versions open with the answers that they gave then."""

import ast
import inspect
import json
import re

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import fitted, small_table
from saved_models import FOLDER, answers, members, table
from user_bases import Plain

import batten as bt
from batten.families.poisson import Poisson
from batten.families.registry import REGISTERED
from batten.model.saving import schema
from batten.storage.tree import Packer, unpack
from batten.storage.upgrade import v1

pytestmark = pytest.mark.filterwarnings("ignore:Some rows are outside")

FILES = sorted(FOLDER.glob("*/*.batten"))
every_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def assert_recorded_answers(model, path):
    found = answers(model)
    for name, recorded in json.loads(path.with_suffix(".json").read_text()).items():
        if name.endswith((".term", ".level")):
            assert pd.Series(found[name]).equals(pd.Series(recorded)), name
        else:
            assert_allclose(found[name], recorded, rtol=1e-7, atol=1e-9, err_msg=name)


@every_file
def test_a_saved_model_gives_its_recorded_answers(path):
    model = bt.load(path)
    assert_recorded_answers(model, path)
    assert model.formula in str(model.summary())
    assert model.plot().axes


@every_file
def test_no_answer_depends_on_when_a_random_effect_goes_in_blocks(path, tmp_path, monkeypatch):
    """Neither from the old file, nor from the same model saved in the present format."""
    bt.load(path).save(tmp_path / "model")
    for least in (2, 120):
        monkeypatch.setattr("batten.engine.plan._LEAST_GROUPED", least)
        assert_recorded_answers(bt.load(path), path)
        assert_recorded_answers(bt.load(tmp_path / "model"), path)


def as_text(tree):
    return json.dumps(Packer().pack(tree))


def format_1_tree(path):
    header, buffer = members(path)
    return unpack(header["model"], buffer)


def test_every_tag_has_a_file(tmp_path, monkeypatch):
    """Those that format 1 had no counterpart of are in a file saved now, which opens again."""

    class Counts(Poisson):
        name = "counts"

    monkeypatch.setitem(REGISTERED, "counts", Counts())
    monkeypatch.setattr("batten.engine.plan._DEAR_CORE", 0)
    models = [
        bt.gam("mixed ~ (z | id) + (1 | g)", table()),
        fitted("ordinal"),
        bt.gam("y ~ s(x, z)", pd.concat([table().eval(f"x = x + {i / 97}") for i in range(6)])),
        bt.glm(["y ~ x", "~ z"], small_table(), family="student_t"),
        bt.glm("count ~ x", small_table(), family="counts"),
        bt.gam(f"y ~ s(x, bs = '{Plain.name}')", small_table()),
    ]
    texts = [as_text(v1.upgrade(format_1_tree(path))) for path in FOLDER.glob("1/*.batten")]
    for model in models:
        model.save(path := tmp_path / "model")
        path.with_suffix(".json").write_text(json.dumps(answers(model)))
        assert_recorded_answers(bt.load(path), path)
        texts.append(json.dumps(members(path)[0]))
    found = {tag for text in texts for tag in re.findall(r'"tag": "(\w+)"', text)}
    assert found == set(schema().by_tag)


def test_the_upgrade_leaves_its_input_as_it_was():
    for path in FOLDER.glob("1/*.batten"):
        tree = format_1_tree(path)
        before = as_text(tree)
        v1.upgrade(tree)
        assert as_text(tree) == before


def test_the_upgrade_imports_nothing_that_can_change():
    nodes = list(ast.walk(ast.parse(inspect.getsource(v1))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {node.names[0].name for node in nodes if isinstance(node, ast.Import)}
    assert modules == {"collections", "collections.abc", "math", "numpy", "typing"}
