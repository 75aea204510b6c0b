"""What a user adds to batten from outside it. See docs/extending.md."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from batten.bases.custom import Basis
from batten.errors import BattenError
from batten.families.distribution import Distribution, Parameter
from batten.families.distributional import family_of
from batten.families.family import Family
from batten.families.registry import add_family
from batten.families.support import COUNTS, NOT_NEGATIVE, POSITIVE, REAL, Support
from batten.selection.workers import REGISTRATIONS
from batten.terms.smooths.registry import add_basis

__all__ = [
    "COUNTS",
    "NOT_NEGATIVE",
    "POSITIVE",
    "REAL",
    "Basis",
    "Distribution",
    "Parameter",
    "Support",
    "register",
]

Class = TypeVar("Class", bound=type)

# How a subclass of each of these is registered.
_REGISTRARS: dict[type, Callable[[Any], None]] = {
    Basis: add_basis,
    Distribution: lambda cls: add_family(family_of(cls)),
    Family: lambda cls: add_family(cls()),
}


def register(cls: Class) -> Class:
    """Make a class known by its `name`, to fit with and to load models. Use it as a decorator.

    It is a `Basis`, a `Distribution`, or a subclass of a built-in family.
    """
    for base, add in _REGISTRARS.items():
        if isinstance(cls, type) and issubclass(cls, base):
            add(cls)
            REGISTRATIONS[base, getattr(cls, "name", "")] = partial(add, cls)
            return cls
    bases = " or ".join(base.__name__ for base in _REGISTRARS)
    raise BattenError(f"register() takes a subclass of {bases}, not {cls!r}.")
