"""Limits on input, set well above real use, and checks on numeric options."""

import math
from numbers import Real

from batten.errors import BattenError

LIMITS = {
    "characters in a formula": 100_000,
    "levels of nesting in a formula": 50,
    "terms in a formula": 5_000,
    "values in a sequence": 100_000,
    "degrees of a polynomial or spline": 50,
    "basis functions in a term": 2_000,
    "coefficients held densely": 10_000,
    "random coefficients that stay crossed": 25_000,
    "correlated coefficients for a level": 20,
    "values in a dense model matrix": 1_000_000_000,
    "levels of a factor": 2_000_000,
    "boosting steps": 1_000_000,
    "points in a tuning grid": 100_000,
    "columns in an exhaustive search": 45,
    "bytes in a model file, unpacked": 2_000_000_000,
    "bytes in a model file's description": 200_000_000,
    "rows in a grid": 10_000_000,
}


def within_limit(what: str, count: float) -> None:
    """Refuse a `count` above the limit of that name."""
    if count > LIMITS[what]:
        raise BattenError(f"The limit is {LIMITS[what]:,} {what}, and this needs {count:,.0f}.")


def number_between(name: str, value: object, low: float, high: float = math.inf) -> float:
    """Return `value` if it is a number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        upper = f" and below {high:g}" if high < math.inf else ""
        raise BattenError(f"{name} must be a number above {low:g}{upper}, not {value!r}.")
    return float(value)


def whole_number(name: str, value: object, least: int = 0) -> int:
    """Return `value` as an int if it is a whole number of at least `least`."""
    if isinstance(value, Real) and float(value).is_integer() and float(value) >= least:
        return int(float(value))
    raise BattenError(f"{name} must be a whole number of at least {least}, not {value!r}.")
