"""The options that several commands share, and their values from text."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
import typer

import batten as bt
from batten.data.files import File
from batten.errors import BattenError, one_of
from batten.frame.constants import sequence
from batten.model.method import METHODS

VERBS = sorted(METHODS)
Options = Mapping[str, tuple[Any, str]]

MODEL_OPTIONS: Options = {
    "family": (str, "A family, such as binomial, 'nb(theta=3)' or 'quantile(0.9)'."),
    "link": (str, "A link, if not the family's usual one."),
    "method": (str, "gam: REML, ML or GCV. tree: cart, forest or boosting."),
    "weights": (str, "The column of prior weights."),
    "missing": (str, "For rows with a missing value: warn, drop or raise."),
    "gamma": (float, "gam: above 1 for smoother fits."),
    "select": (bool, "gam: let terms shrink to nothing."),
    "grow": (bool, "gam: enlarge a basis that is too small, as by default."),
    "knots": (list[str], "gam: a column's knots, as hour=0,24. Repeatable."),
    "sp": (str, "gam: smoothing parameters, as 0.1,-1."),
    "df": (float, "smooth_spline: degrees of freedom."),
    "spar": (float, "smooth_spline: R's smoothing parameter."),
    "lam": (float, "smooth_spline, glmnet: the weight of the penalty."),
    "cv": (bool, "smooth_spline: choose by leave-one-out."),
    "all_knots": (bool, "smooth_spline: a knot at every value."),
    "span": (float, "loess: the share of rows in each fit."),
    "degree": (int, "loess: 0, 1 or 2."),
    "surface": (str, "loess: interpolate or direct."),
    "mstop": (int, "gamboost: the number of steps."),
    "nu": (float, "gamboost, tree: the size of each step."),
    "psi": (str, "rlm: huber or bisquare."),
    "tau": (float, "quantreg: the quantile."),
    "alpha": (float, "glmnet: 1 for the lasso, 0 for ridge."),
    "trees": (int, "tree: the number in an ensemble."),
    "max_depth": (int, "tree: the greatest depth."),
    "min_leaf": (int, "tree: the fewest rows in a leaf."),
    "cp": (float, "tree: the gain that a split must make."),
    "start": (list[str], "nls, backfit: a starting value, as a=1 or a=1,b=2. Repeatable."),
    "loss": (str, "nls: squared or absolute."),
}
FILE_OPTIONS: Options = {
    "sep": (str, "The separator, if not found by itself; 'tab' for a tab."),
    "decimal": (str, "The decimal mark, '.' or ','."),
    "encoding": (str, "The encoding, if not UTF-8."),
    "na": (list[str], "A mark of a missing value, in place of NA, N/A and NaN. Repeatable."),
    "sheet": (str, "A workbook's sheet, by name or number."),
    "dates": (str, "dmy, mdy or ymd; dmy1930 if two-digit years run from 1930."),
    "quote": (str, "none if quotes are part of the text; double if they enclose cells."),
    "row_names": (str, "yes if each row starts with a cell that the header lacks; or no."),
    "footer": (int, "How many rows at the end are not data, such as totals."),
}


def _flag(name: str) -> str:
    return "--grow/--no-grow" if name == "grow" else f"--{name.replace('_', '-')}"


def with_options(*groups: Options) -> Callable[[Any], Any]:
    """Give a command these options. They reach it as `**options`."""

    def decorate(command: Any) -> Any:
        signature = inspect.signature(command)
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[
                    value_type | None, typer.Option(_flag(name), help=text, show_default=False)
                ],
            )
            for group in groups
            for name, (value_type, text) in group.items()
        ]
        command.__signature__ = signature.replace(
            parameters=[*list(signature.parameters.values())[:-1], *added]
        )
        return command

    return decorate


def file_of(path: str, options: Mapping[str, Any]) -> File:
    given = {name: options[name] for name in FILE_OPTIONS if options[name] not in (None, "", [])}
    if "sep" in given:
        given["sep"] = {"tab": "\t", "\\t": "\t"}.get(given["sep"], given["sep"])
    return File(path, **given)


def verb_and_options(
    name: str, options: Mapping[str, Any], **if_taken: Any
) -> tuple[Callable[..., bt.Model], dict[str, Any]]:
    """The verb, and the keyword arguments that the command line asks of it."""
    verb = METHODS[one_of("model", name.replace("-", "_"), VERBS)].verb
    known = inspect.signature(verb).parameters
    given = {key: options[key] for key in MODEL_OPTIONS if options[key] not in (None, [])}
    if given.get("grow"):
        del given["grow"]
    if strange := [key for key in given if key not in known]:
        flags = ", ".join(f"--{key.replace('_', '-')}" for key in known if key in MODEL_OPTIONS)
        raise BattenError(
            f"{_flag(strange[0])} does not apply to {name}, which takes {flags}. Choose the "
            "model with --model."
        )
    if "sp" in given:
        given["sp"] = values(given["sp"])
    for key in {"knots", "start"} & given.keys():
        given[key] = assignments(given[key], f"--{key}")
    if "start" in given:
        given["start"] = {
            key: tried[0] if len(tried) == 1 else tried for key, tried in given["start"].items()
        }
    return verb, given | {key: value for key, value in if_taken.items() if key in known}


def _value(text: str) -> Any:
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


def values(text: str) -> list[Any]:
    """`1,2,5`; `1:10`; or `0.5:2:0.25`, from, to and by."""
    listed = []
    for piece in map(str.strip, text.split(",")):
        ends = [_value(part) for part in piece.split(":")]
        if len(ends) not in (2, 3) or not all(isinstance(end, int | float) for end in ends):
            listed += [_value(piece)] if piece else []
            continue
        steps = np.round(sequence(*ends), 12)
        listed += steps.astype(int if all(isinstance(end, int) for end in ends) else float).tolist()
    return listed


def assignments(texts: list[str], flag: str) -> dict[str, list[Any]]:
    """`name=values`, several to a text if wished."""
    pairs = [pair.partition("=") for text in texts for pair in re.split(r",(?=[^,=]+=)", text)]
    for name, sign, _ in pairs:
        if not sign:
            raise BattenError(
                f"{flag} takes NAME=VALUES, such as degree=1:10 or span=0.3,0.5, not {name!r}."
            )
    return {name.strip(): values(text) for name, _, text in pairs}
