"""Files saved by released versions open with the answers that they gave then."""

import json
import re
import zipfile

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_models import FOLDER, answers

import batten as bt
from batten.models.saving import CLASSES

FILES = sorted(FOLDER.glob("*/*.batten"))


@pytest.mark.filterwarnings("ignore:Some rows are outside")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_gives_its_recorded_answers(path):
    model = bt.load(path)
    found = answers(model)
    for name, recorded in json.loads(path.with_suffix(".json").read_text()).items():
        if name.endswith((".term", ".level")):
            assert pd.Series(found[name]).equals(pd.Series(recorded)), name
        else:
            assert_allclose(found[name], recorded, rtol=1e-7, atol=1e-9, err_msg=name)
    assert model.formula in str(model.summary())
    assert model.plot().axes


def test_every_saved_class_has_a_file():
    texts = (zipfile.ZipFile(path).read("model.json").decode() for path in FILES)
    saved = {name for text in texts for name in re.findall(r'"class": "(\w+)"', text)}
    assert {kind.__name__ for kind in CLASSES} <= saved
