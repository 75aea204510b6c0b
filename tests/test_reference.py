"""R's recorded answers."""

import json

import pytest
from reference import check
from samples import REFERENCE, reference_data

import batten as bt

CASES = {
    f"{file.stem}/{case['id']}": case
    for file in sorted((REFERENCE / "cases").glob("*.jsonl"))
    for case in map(json.loads, file.read_text().splitlines())
}

# mgcv stops in a local optimum. Given batten's smoothing parameters, it reports the lower score
# too. Each has R's score where it stopped, R's at the better optimum, and R's own `sp`.
LOCAL_OPTIMA_IN_R = {
    "gam/college-gamma": (
        3555357.365,
        3555230.824,
        [0.0572163, 75185.5, 3087.41, 0.817611, 1.1245e9, 9.64251],
    ),
    "gam/four-cr": (1183.952478, 1183.789966, [644.68737, 441.80967, 1.83559, 1521.34382]),
}


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@pytest.mark.parametrize("name", [name for name in CASES if name not in LOCAL_OPTIMA_IN_R])
def test_matches_r(name):
    assert check.run_case(CASES[name], REFERENCE) == []


@pytest.mark.parametrize("name", LOCAL_OPTIMA_IN_R)
def test_finds_a_better_optimum_than_r_and_matches_r_at_its_own(name):
    case, (theirs, better, sp) = CASES[name], LOCAL_OPTIMA_IN_R[name]
    score = bt.gam(case["formula"], reference_data(case["data"]), **case["args"]).glance()["score"][
        0
    ]
    assert score < theirs
    assert score == pytest.approx(better, rel=1e-8)
    assert check.run_case(case | {"args": case["args"] | {"sp": sp}}, REFERENCE) == []


TEXTBOOK = [
    name
    for name, case in CASES.items()
    if case.get("verb") == "gam" and case["data"] in ("Wage", "Auto", "mcycle")
]


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@pytest.mark.parametrize("name", TEXTBOOK)
def test_growth_leaves_the_textbook_fits_alone(name):
    assert check.run_case(CASES[name], REFERENCE, grow=True) == []


def test_textbook_figures():
    wage = bt.datasets.load("Wage")
    table = bt.anova(
        bt.lm("wage ~ age", wage), *(bt.lm(f"wage ~ poly(age, {d})", wage) for d in range(2, 6))
    )
    assert table["statistic"][1] == pytest.approx(143.5931, abs=1e-4)
    smooth = bt.gam("wage ~ s(age, k = 5) + s(year, k = 4) + education", wage, method="GCV")
    assert list(smooth.smooths()["edf"]) == pytest.approx([3.381, 1.073], abs=1e-3)
    assert smooth.glance()["score"][0] == pytest.approx(1241.3, abs=0.05)
    spline = bt.smooth_spline("wage ~ age", wage, cv=True).glance().iloc[0]
    assert (spline["edf"], spline["score"]) == pytest.approx((6.7936, 1593.383), abs=1e-3)
    classical = bt.gam("wage ~ s(year, 4) + s(age, 5) + education", wage)
    assert classical.glance()["deviance"][0] == pytest.approx(3689770, abs=10)
    assert classical.smooths()["statistic"][1] == pytest.approx(32.380, abs=5e-3)


@pytest.mark.parametrize("name", bt.datasets.NAMES)
def test_bundled_data_are_the_books(name):
    ours, theirs = bt.datasets.load(name), reference_data(name)
    assert list(ours) == list(theirs)
    numeric = theirs.select_dtypes("number").columns
    assert ours[numeric].to_numpy(float) == pytest.approx(theirs[numeric].to_numpy(float))


def test_bundled_levels_keep_their_order():
    assert list(bt.datasets.load("Bikeshare")["mnth"].cat.categories[:3]) == ["Jan", "Feb", "March"]
