"""The formula language."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import small_table

import batten as bt
from batten.formula.parser import parse
from batten.formula.terms import expand

DATA = pd.DataFrame(
    {"y": [1.0, 4, 2, 8, 5, 7], "x": [1.0, 2, 3, 4, 5, 6], "a": list("pqpqpq"), "b": list("uuvvww")}
)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("~ x * a", "(Intercept) x a[q] x:a[q]"),
        ("~ a:x + b", "(Intercept) b[v] b[w] a[p]:x a[q]:x"),
        ("~ 0 + a + b", "a[p] a[q] b[v] b[w]"),
        ("~ a / x", "(Intercept) a[q] a[p]:x a[q]:x"),
        ("~ a + x %in% a - 1", "a[p] a[q] a[p]:x a[q]:x"),
        ("~ (x + a + b)^2 - a:b - x:b", "(Intercept) x a[q] b[v] b[w] x:a[q]"),
        ("y ~ . - b + offset(x)", "(Intercept) x a[q]"),
        ("~ -1 + x + 1", "(Intercept) x"),
        ("~ I(x**2) + I(x>2)", "(Intercept) I(x^2) I(x_>_2)[TRUE]"),
        ("~ relevel(b, 'w')", '(Intercept) relevel(b,_"w")[u] relevel(b,_"w")[v]'),
    ],
)
def test_columns_come_as_in_r(formula, names):
    assert [name.replace(" ", "_") for name in bt.model_matrix(formula, DATA)] == names.split()


def test_dotted_and_quoted_names():
    data = DATA.rename(columns={"x": "Room.Board", "y": "net pay ($)"})
    assert (
        list(bt.lm("`net pay ($)` ~ splines::ns(Room.Board, 2)", data).coef.index)[1]
        == "ns(Room.Board, 2)[1]"
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + * a", r"y ~ x \+ \* a\n {10}\^"),
        ("y ~ s(x", "ends too soon"),
        ("y + x", "needs a '~'"),
        ("y ~ x + lgo(x)", r"Did you mean 'log'.*\n.*\n {10}\^"),
        ("y ~ I(system('touch hacked'))", "Unknown function 'system'"),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x | a", "in brackets"),
        ("y ~ s(x):a", "by = g"),
        ("y ~ s(x, kk = 3)", "Did you mean 'k'"),
        ("y ~ s(x, 3) + s(y)", "mixes two kinds"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "limit is 50 levels"),
        ("y ~ x" + " + x" * 30_000, "limit is 100,000 characters"),
        ("y ~ poly(x, 1e9)", "limit is 50"),
        ("y ~ s(x, k = 1e9, bs = 'ps')", "limit is 2,000"),
        ("y ~ ns(x, knots = 1:1e12)", "limit is 100,000"),
        ("y ~ (" + " + ".join(f"I(x^{p})" for p in range(30)) + ")^30", "limit is 5,000 terms"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(formula, DATA)


ATOMS = st.sampled_from(
    [
        "x",
        "z",
        "g",
        "`a b`",
        "1",
        "0",
        "2",
        "2.5",
        "1e-3",
        "TRUE",
        "NULL",
        "NA",
        "'a'",
        '"b\\""',
        ".",
    ]
)
FUNCTIONS = [
    "I",
    "log",
    "s",
    "te",
    "ns",
    "bs",
    "poly",
    "cut",
    "factor",
    "c",
    "seq",
    "ifelse",
    "mean",
    "scale",
    "offset",
    "cbind",
    "relevel",
    "ntile",
    "quantile",
    "interaction",
    "as.numeric",
    "round",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", ">", "==", "&", "%%"]
NAMES = ["", "", "", "k = ", "by = ", "bs = ", "df = ", "knots = ", "m = ", "labels = "]


def _larger(parts):
    arguments = st.lists(st.tuples(st.sampled_from(NAMES), parts).map("".join), max_size=3).map(
        ", ".join
    )
    return st.one_of(
        st.tuples(parts, st.sampled_from(OPERATORS), parts).map(lambda p: "({} {} {})".format(*p)),
        st.tuples(st.sampled_from(FUNCTIONS), arguments).map(lambda p: "{}({})".format(*p)),
        parts.map("(-{})".format),
    )


EXPRESSIONS = st.recursive(ATOMS, _larger, max_leaves=6)


@settings(max_examples=200)
@given(EXPRESSIONS)
def test_a_formula_printed_and_parsed_again_is_the_same(expression):
    printed = str(parse(f"y ~ {expression}"))
    assert repr(parse(printed)) == repr(parse(f"y ~ {expression}"))


@settings(max_examples=300)
@given(st.text() | st.text("xy~+-*:/^()[],=`'\" 019.e%"))
def test_the_parser_raises_only_its_own_error(text):
    try:
        assert "~" in str(parse(text))
    except bt.BattenError as error:
        assert str(error)


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@settings(max_examples=400)
@given(EXPRESSIONS)
def test_any_formula_fits_or_is_refused(expression):
    data = small_table(40).assign(**{"a b": np.arange(40) % 5})
    try:
        model = bt.gam(f"y ~ {expression}", data)
    except bt.BattenError as error:
        assert str(error)
    else:
        assert_allclose(model.predict(data), model.fitted, atol=1e-6)
        assert str(model.summary())


def test_the_dot_leaves_out_the_response_and_reserved_columns_in_every_formula():
    formulas = [parse("log(y) ~ . - b"), parse("~ . + w")]
    first, second = expand(formulas, ["", "y", "a", "b", "w"], reserved=["w"])
    assert [str(node) for node in first.variables] == ["a"]
    assert [str(node) for node in second.variables] == ["a", "b", "w"]
    assert second.dotted == {"a", "b"}
