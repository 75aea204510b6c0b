"""The present format: what it holds, that it is stable, and that edited files are refused."""

import copy
import dataclasses
import inspect
import json
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ROOT
from saved_models import FOLDER, FURTHER, SAVED, answers, members, table

import batten as bt
from batten.families.poisson import Poisson
from batten.model.saving import schema
from batten.storage import archive
from batten.storage.schema import Key, Record, Schema, Scope, Tagged
from batten.storage.tree import Packer, unpack
from batten.storage.types import COUNT, TEXTS
from batten.terms.term import Indicator

pytestmark = pytest.mark.filterwarnings("ignore:Some rows are outside")


def old_file(name):
    return FOLDER / "1" / f"{name}.batten"


def record_of(model, folder):
    model.save(folder / "plain")
    header, buffer = members(folder / "plain")
    return unpack(header["model"], buffer)


def write_members(path, header, buffer, checksum=None):
    """With a checksum that suits the contents, unless one is given."""
    text = json.dumps(header).encode()
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("model.json", text)
        file.writestr("arrays.bin", buffer)
        file.writestr("checksum", checksum or archive.checksum(text, buffer))
    return path


def assert_same_answers(model, other):
    found, expected = answers(model), answers(other)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if name.endswith((".term", ".level")):
            assert repr(found[name]) == repr(values)
        else:
            assert_allclose(found[name], values, rtol=1e-12, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", FURTHER)
def test_a_model_survives_saving_and_loading(name, tmp_path):
    model = FURTHER[name](table())
    model.save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    assert_same_answers(loaded, model)
    assert str(loaded.summary()) == str(model.summary())


def test_a_term_can_be_left_out_whenever_random_effects_go_in_blocks(monkeypatch):
    def without_slope():
        return bt.load(old_file("large_random_effect")).predict(table(), exclude="z")

    expected = without_slope()
    monkeypatch.setattr("batten.engine.plan._LEAST_GROUPED", 120)
    assert_array_equal(without_slope(), expected)


def test_each_term_has_its_own_coefficients_and_rows_of_the_covariance(tmp_path):
    model = bt.load(old_file("two_random_effects"))
    fit = record_of(model, tmp_path)["fit"]
    place = [term["label"] for term in fit["design"]["terms"]].index("s(id)")
    names = [f"s(id)[{level + 1}]" for level in range(100)]
    assert_array_equal(fit["coefficients"][place], model.coef[names])

    rows, matrix = fit["covariance"]["index"][place], fit["covariance"]["matrix"]
    whole = matrix["left"] @ matrix["right"].T
    for level, block in enumerate(matrix["blocks"]):
        start = len(whole) - 200 + 2 * level
        whole[start : start + 2, start : start + 2] += block
    covariance = model.glance()["scale"].item() * whole[np.ix_(rows, rows)]
    assert_allclose(covariance, model.vcov.loc[names, names], atol=1e-12)


@pytest.mark.parametrize("name", ["gam", "two_random_effects"])
def test_the_index_alone_gives_the_order_of_a_matrix(name, tmp_path):
    model = bt.load(old_file(name))
    record = record_of(model, tmp_path)
    covariance, information = record["fit"]["covariance"], record["fit"]["information"]
    core = len(information["matrix"]["core"])
    order = np.arange(sum(map(len, covariance["index"])))
    order[:core] = np.roll(order[:core], 3)
    head = order[:core]
    moves = {
        "matrix": np.ix_(order, order),
        "left": order,
        "right": order,
        "core": np.ix_(head, head),
        "border": np.s_[:, head] if core < len(order) else np.s_[:],
    }
    for indexed in (covariance, information):
        indexed["index"] = [np.argsort(order)[rows] for rows in indexed["index"]]
        for key in moves.keys() & indexed["matrix"].keys():
            indexed["matrix"][key] = indexed["matrix"][key][moves[key]]
    archive.write(tmp_path / "model", record)
    assert_same_answers(bt.load(tmp_path / "model"), model)


@pytest.mark.parametrize(
    ("formula", "family", "parameter", "value", "estimated"),
    [
        ("count ~ x", "nb(3)", "theta", 3, []),
        ("claims ~ x", "tweedie(1.3)", "p", 1.3, []),
        ("y ~ x", "student_t(df=5)", "df", 5, ["sigma"]),
    ],
)
def test_parameters_are_on_their_natural_scale(
    formula, family, parameter, value, estimated, tmp_path
):
    record = record_of(bt.glm(formula, table(), family=family), tmp_path)["family"]
    assert record[parameter] == pytest.approx(value)
    assert record["estimated"] == estimated


def test_a_class_and_its_fields_may_be_renamed_and_added_to():
    @dataclasses.dataclass
    class Dummies:
        variables: tuple
        count: int
        unsaved: str = "new"
        base: int = 0

    def read(record, node):
        return Tagged("indicator").read(node, Scope(Schema([record])))

    keys = {"keys": Key(TEXTS, "variables"), "size": Key(COUNT, "count")}
    renamed = Record("indicator", Dummies, **keys)
    node = Tagged("indicator").write(Indicator(("g",), 3), Scope(schema()))
    assert read(renamed, node) == Dummies(("g",), 3)
    assert Tagged("indicator").write(Dummies(("g",), 3), Scope(Schema([renamed]))) == node

    grown = Record("indicator", Dummies, **keys, base=Key(COUNT, optional=True))
    assert read(grown, node).base == 0
    assert read(grown, node | {"base": 2}).base == 2


def test_no_field_is_left_out_of_its_record_by_mistake():
    left_out = set()
    for record in schema().by_tag.values():
        fields = inspect.signature(record.cls).parameters
        saved = {key.attribute or name for name, key in record.keys.items()}
        left_out |= {name for name in fields if name not in saved}
    in_another_form = {"theta", "free", "link", "distribution", "cells", "reported", "written"}
    not_of_a_saved_model = {"sample", "strict", "muted", "boundary_shift"}
    assert left_out == in_another_form | not_of_a_saved_model


def test_every_tag_is_documented_with_its_keys():
    page = (ROOT / "docs" / "model-files.md").read_text().partition("### Models")[2]
    documented = {}
    for tags, keys in re.findall(r"^\| (`.*?) \|(.*?)\|", page, re.MULTILINE):
        documented |= dict.fromkeys(re.findall(r"`(\w+)`", tags), re.findall(r"`(\w+)`", keys))
    of_every_model = ["verb", "formula", "frame", "family", "tables", "notes", "workflow"]
    of_every_model += ["convergence"]
    assert documented == {
        tag: [key for key in record.keys if not tag.endswith("_model") or key not in of_every_model]
        for tag, record in schema().by_tag.items()
    }


def test_a_users_names_are_not_taken_for_the_formats(tmp_path):
    data = table().rename(columns={"x": "array", "z": "float", "g": "tag", "w": "dict"})
    model = bt.lm("y ~ array + float + tag + dict", data)
    model.save(tmp_path / "model")
    assert_array_equal(bt.load(tmp_path / "model").predict(data), model.predict(data))


def test_a_class_with_no_record_is_not_saved(tmp_path):
    class Counts(Poisson):
        pass

    with pytest.raises(bt.BattenError, match="A Counts cannot be saved"):
        bt.glm("count ~ x", table(), family=Counts()).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_any_change_to_the_contents_is_refused(tmp_path):
    bt.load(old_file("lm")).save(path := tmp_path / "model")
    header, buffer = members(path)
    with zipfile.ZipFile(path) as file:
        checksum = file.read("checksum")
    assert bt.load(write_members(path, header, buffer, checksum)).formula.startswith("y ~")

    edited = copy.deepcopy(header)
    edited["model"]["statistics"]["dict"]["scale"] *= 2
    for contents in ((edited, buffer), (header, buffer[:-1] + bytes([buffer[-1] ^ 1]))):
        with pytest.raises(bt.BattenError, match="edited or damaged after it was saved"):
            bt.load(write_members(path, *contents, checksum))
    with pytest.raises(bt.BattenError, match="damaged"):
        bt.load(write_members(path, header | {"version": 1}, buffer))


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("lm", "family.link", "logarithm", "in family.link, one of identity, log"),
        ("lm", "family.link", "log", "differ in their family"),
        ("lm", "family.tag", "Popen", "in family, a record is needed"),
        ("lm", "fit.colour", "red", "no key 'colour'"),
        ("lm", "fit.coefficients.0", np.zeros(2), "a term and its values differ in size"),
        ("lm", "fit.covariance.index.0", np.array([1]), "each row once"),
        ("lm", "fit.design.terms.1.selection", np.arange(1, 6), "a column is out of range"),
        ("lm", "fit.design.terms.1.margins.0.basis.knots", np.full(12, np.nan), "finite"),
        ("lm", "fit.design.terms.1.margins.0.keys.0", "age", "no variable 'age'"),
        ("lm", "statistics.dict.scale", -1.0, "not negative"),
        ("nls", "function.expression.function", "eval", "a known function"),
        ("large_random_effect", "fit.design.blocked", [], "does not suit the terms"),
        ("ordinal", "family.cuts.1", -2.0, "must rise"),
        ("family_tweedie", "family.p", 2.5, "below 2"),
        ("tree", "grown.trees.roots", np.array([10**6]), "a root is out of range"),
        ("loess", "smoother.cloud.degree", 1, "another span or degree"),
    ],
)
def test_a_record_that_breaks_a_rule_is_refused_with_the_cause(name, place, value, cause, tmp_path):
    node = record = record_of(bt.load(old_file(name)), tmp_path)
    *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
    for step in steps:
        node = node[step]
    node[last] = value
    archive.write(tmp_path / "model", record)
    with pytest.raises(bt.BattenError, match=f"is damaged.*{cause}"):
        bt.load(tmp_path / "model")


def test_arrays_must_lie_end_to_end():
    packer = Packer()
    first, second = packer.pack([np.arange(3.0), np.arange(2.0)])
    assert_array_equal(unpack([first, second], packer.buffer)[1], [0, 1])
    for moved in (second | {"offset": 16}, second | {"shape": [1]}):
        with pytest.raises(ValueError, match="end to end"):
            unpack([first, moved], packer.buffer)


def places(node):
    """Each container and key; of a long list, only its ends."""
    keys = node if isinstance(node, dict) else sorted({0, len(node) - 1}) if node else ()
    for key in list(keys):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def careless_values(value):
    """What someone might put in place of this value."""
    others = [None, "x", [], 0, -1]
    if isinstance(value, bool):
        return [not value, *others]
    if isinstance(value, int | float):
        return [value + 1, value - 1, value / 2, 10**12, {"float": "nan"}, *others]
    if isinstance(value, str):
        return ["", "z", "g", "log", "lm", "gam", "F", "<i8", "ordered", "date", *others]
    return [value + value[-1:], value[::-1], *others] if isinstance(value, list) else others


def edited_once(header, random):
    header = copy.deepcopy(header)
    spots = list(places(header["model"]))
    node, key = spots[random.integers(len(spots))]
    values = careless_values(node[key])
    choice = random.integers(len(values) + 1)
    if choice < len(values):
        node[key] = values[choice]
    else:
        del node[key]
    return header


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", SAVED)
def test_an_edited_file_is_refused_or_works(name, version, tmp_path):
    """Format 1 has no checksum, and here format 2 is given a new one."""
    bt.load(old_file(name)).save(path := tmp_path / "model")
    header, buffer = members(old_file(name) if version == 1 else path)
    random = np.random.default_rng([version, *name.encode()])
    refused = 0
    for _ in range(12):
        try:
            model = bt.load(write_members(path, edited_once(header, random), buffer))
        except bt.BattenError as error:
            assert "is damaged" in str(error)
            refused += 1
            continue
        answers(model)
        with suppress(bt.BattenError):
            assert model.formula in str(model.summary())
    assert refused >= 6
