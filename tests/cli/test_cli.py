"""The command line."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import REFERENCE

import batten as bt
from batten.cli.main import main

WAGE = str(REFERENCE / "data" / "Wage.csv")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, small):
    """Run the command in this process, in a folder that holds small.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    small.to_csv("small.csv", index=False)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["batten", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def test_demo(run, tmp_path):
    status, out, _ = run("demo", "--report", "page.html")
    assert status == 0 and "s(age)  5.068" in out
    assert (tmp_path / "batten-demo.png").stat().st_size > 10_000 and (
        tmp_path / "page.html"
    ).exists()


@pytest.mark.parametrize(
    "words",
    [
        "y~s(x) --method GCV --gamma 1.4 --weights w",
        "count~s(x,bs='cc') --family nb(theta=3) --knots x=0,1 --select",
        "y~s(x);~z --family gaulss",
        "y~x --model lm",
        "high~x --model glm --family binomial --link probit",
        "y~x --model smooth_spline --df 5",
        "y~x --model loess --span 0.4 --degree 1",
        "y~s(x,4) --model backfit",
        "y~x --model gamboost --mstop 20",
        "y~x --model rlm --psi bisquare",
        "y~x --model quantreg --tau 0.3",
        "y~x+z --model glmnet --alpha 0.5",
        "y~x --model tree --method forest --trees 3",
        "y~a*sin(b*x) --model nls --start a=1,b=1:9",
    ],
)
def test_every_verb_fits_saves_and_predicts(words, run):
    formula, *options = words.split()
    status, out, err = run("fit", formula, "small.csv", *options, "--json", "--save", "model")
    assert (status, err) == (0, "")
    found = json.loads(out, parse_constant=pytest.fail)
    assert list(found) == ["glance", "tidy", "smooths"] and found["glance"]["nobs"] == 200
    predicted = pd.read_csv(io.StringIO(run("predict", "model", "small.csv")[1]))
    assert_allclose(predicted[".fitted"], bt.load("model").predict("small.csv"))


def test_predict_keeps_the_input_as_it_was(run, tmp_path):
    run("fit", "y ~ s(x) + g", "small.csv", "--save", "model")
    rows = ["id;g;x", "007;b;0,50", '"a;b";NA;0,25', "3;a;"]
    (tmp_path / "new.csv").write_text("\n".join(rows))
    lines = run("predict", "model", "new.csv", "--interval", "prediction")[1].splitlines()
    assert lines[0] == "id;g;x;.fitted;.se;.lower;.upper" and lines[2:] == [
        row + ";;;;" for row in rows[2:]
    ]
    assert lines[1].startswith(rows[1]) and "." not in lines[1]
    assert run("predict", "model", "new.csv", "-o", "out.parquet")[0] == 0
    assert list(pd.read_parquet("out.parquet")[".fitted"].isna()) == [False, True, True]
    assert run("predict", "model", "new.csv", "-o", "./new.csv")[0] == 2
    assert (tmp_path / "new.csv").read_text() == "\n".join(rows)


def test_the_options_that_settle_a_file(run, tmp_path):
    rows = [f'{i}\t{i * i}\t"12 inch\t01/0{i}/55' for i in range(1, 6)]
    (tmp_path / "odd.tsv").write_text("\n".join(["y\tnote\tday", *rows, "Total\t55\t\t"]))
    options = "--quote none --row-names yes --footer 1 --dates dmy1930 --model lm --json"
    status, out, _ = run("fit", "y ~ day", "odd.tsv", *options.split())
    expected = bt.lm(
        "y ~ day", {"y": [1, 4, 9, 16, 25], "day": pd.date_range("1955", periods=5, freq="MS")}
    )
    assert status == 0
    assert_allclose([row["estimate"] for row in json.loads(out)["tidy"]], expected.coef)


def test_tune(run):
    status, out, _ = run(
        "tune",
        "wage ~ poly(age, {degree})",
        WAGE,
        "--grid",
        "degree=1:5",
        "--rule",
        "one_se",
        "--save",
        "best",
    )
    assert status == 0 and "Chosen (one_se): degree = 2" in out and len(bt.load("best").coef) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit y~s(xx) small.csv", "Did you mean 'x'"),
        ("fit y~x absent.csv", "No such file"),
        ("fit y~x small.csv --span 1", "--span does not apply to gam"),
        ("fit y~x small.csv --model glmm", "Did you mean 'glm'"),
        ("fit y~x small.csv --save small.csv", "would overwrite"),
        ("fit y~x small.csv --save no/folder", "Cannot write"),
        ("predict small.csv small.csv", "not a batten model"),
        ("tune y~x small.csv --grid degree", "NAME=VALUES"),
        ("fit y~x small.csv --famly poisson", "--family"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(words, message, run):
    status, out, err = run(*words.split())
    assert (status, out) == (2, "") and message in err and "Traceback" not in err


def test_help_and_version(run):
    assert run("--version")[1] == f"batten {bt.__version__}\n"
    assert all(
        "Example" in run(*words, "--help")[1]
        for words in ([], ["demo"], ["fit"], ["predict"], ["tune"])
    )


def test_quiet_in_a_pipe(tmp_path):
    batten = f"{sys.executable} -m batten"
    script = f"{batten} fit 'wage ~ s(age)' - --save m < {WAGE} > /dev/null"
    script += f" && cat {WAGE} | {batten} predict m - | head -1"
    done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == "" and done.stdout.endswith("wage,.fitted\n")


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    code = """
import resource, zipfile, numpy as np, batten as bt
data = {name: np.arange(50_000.0) for name in "xyz"}
bt.lm("y ~ x", data)
with zipfile.ZipFile("bomb", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb, (
    bomb.open("model.json", "w")
) as file:
    for _ in range(210):
        file.write(bytes(10**6))
used = int(open("/proc/self/statm").read().split()[0]) * 4096
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
formulas = "factor(x)", "factor(x):factor(z)", "s(x, k = 1e7)", "te(x, z, k = 1000)"
formulas += "poly(x, 1e6)", "ns(x, 1e8)", "cut(x, 1e9)"
formulas += "s(x, by = factor(z))", "I(" * 9999 + "x" + ")" * 9999
jobs = [lambda f=f: bt.gam("y ~ " + f, data) for f in formulas]
jobs += [lambda: bt.data_grid(data, "x", "y", "z")]
jobs += [lambda: bt.seq_range([0, 1], 10**11), lambda: bt.load("bomb")]
for job in jobs:
    try:
        job()
    except bt.BattenError as error:
        print("limit is" in str(error))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == ["True"] * 12, done.stderr
