"""Model files that are damaged, or that fail to be written."""

import json
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import MODELS, ROOT, fitted, small_table

import batten as bt


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        new.writestr("model.json", json.dumps(change(json.loads(old.read("model.json")))))
        new.writestr("arrays.bin", old.read("arrays.bin"))
    return target


def test_bad_model_files_say_which_they_are(tmp_path):
    good, path = ROOT / "tests/saved/1/gam.batten", tmp_path / "model"
    for content, message in (
        (good.read_bytes()[:900], "truncated"),
        (b"", "truncated"),
        (b"y,x\n1,2\n", "not a batten model"),
    ):
        path.write_bytes(content)
        with pytest.raises(bt.BattenError, match=message):
            bt.load(path)
    with pytest.raises(bt.BattenError, match="newer batten"):
        bt.load(rewritten(good, path, lambda own: own | {"version": 99}))
    with pytest.raises(bt.BattenError, match="damaged"):
        bt.load(
            rewritten(
                good,
                path,
                lambda own: own | {"model": {"class": "Popen", "fields": {"args": "touch hacked"}}},
            )
        )


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(list(MODELS)),
    st.integers(0),
    st.sampled_from([None, -1, 0, 3, 10**12, 0.5, "x", [], {}, True]),
)
def test_the_loader_raises_only_its_own_error(tmp_path, name, place, value):
    def change(description):
        spots = list(leaves(description))
        node, key = spots[place % len(spots)]
        node[key] = value
        return description

    try:
        assert isinstance(
            bt.load(rewritten(ROOT / f"tests/saved/1/{name}.batten", tmp_path / "model", change)),
            bt.Model,
        )
    except bt.BattenError as error:
        assert "model" in str(error)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    fitted("lm").save(path := tmp_path / "model")
    before = path.read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(bt.BattenError, match="No space left"):
        fitted("gam").save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "name", ["lm", "gam", "gamboost", "rlm", "glmnet", "nls", "smooth_spline", "ordinal"]
)
def test_a_model_file_holds_no_rows(name, tmp_path):
    sizes = []
    for n in (4000, 40_000):
        data = small_table(n)
        MODELS[name](data).save(path := tmp_path / "model")
        assert data["y"].to_numpy()[17].tobytes() not in path.read_bytes()
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    with pytest.raises(bt.BattenError, match="holds no training rows"):
        bt.load(path).residuals()
