"""What the rest of batten needs to know of a method. Each registers its own, beside its verb."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from batten.errors import BattenError
from batten.families import resolve
from batten.storage.schema import Record

AnyModel = TypeVar("AnyModel")
Options: TypeAlias = Mapping[str, Any]  # a verb's keyword arguments


def metric_of_family(options: Options) -> str:
    """The root mean squared error for a Gaussian family, and the deviance for any other."""
    with suppress(BattenError):  # the verb reports a family that it does not know either
        if resolve(options.get("family", "gaussian")).is_normal:
            return "rmse"
    return "deviance"


@dataclass(frozen=True)
class QuickOption:
    """An option for which one fit, at the `extreme` of some values, refits to all of them."""

    name: str
    extreme: Callable[[Iterable[float]], float]


@dataclass(frozen=True, kw_only=True)
class Method(Generic[AnyModel]):
    verb: Callable[..., AnyModel]
    model: Callable[[Any], AnyModel]  # the public class, which takes the fit
    records: tuple[Record, ...]  # for the model file: that of its fit, then those of its parts

    smooths: tuple[str, ...] = ()  # the functions by which its formulas ask for a smooth
    parameters_option: str | None = None  # the option naming what in a formula is not a column
    tests_smooths: bool = True  # whether `smooths()` has a meaning

    default_metric: Callable[[Options], str] = metric_of_family
    quick_option: QuickOption | None = None
    refits_terms: bool = False  # whether its `refitter` takes any subset of the `terms`
    is_projection: bool = False  # for a Gaussian family, so that leverages give leave-one-out


METHODS: dict[str, Method[Any]] = {}  # by the name of the verb


def register(method: Method[Any]) -> None:
    METHODS[method.verb.__name__] = method


def method_of(verb: Callable[..., object]) -> Method[Any] | None:
    """None for a user's own function."""
    return next((method for method in METHODS.values() if method.verb is verb), None)
