"""Families by name, and from text such as "nb(theta=3)"."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace

from batten.errors import BattenError, one_of
from batten.families.beta import beta
from batten.families.binomial import Binomial, QuasiBinomial
from batten.families.family import Family
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian, GaussianLocationScale
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import negative_binomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson, QuasiPoisson
from batten.families.quantile import quantile
from batten.families.student_t import student_t
from batten.families.tweedie import tweedie
from batten.formula.parser import parse
from batten.formula.syntax import Call, Literal, Node

FAMILIES: dict[str, Callable[..., Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "quasipoisson": QuasiPoisson,
    "quasibinomial": QuasiBinomial,
    "negative_binomial": negative_binomial,
    "tweedie": tweedie,
    "beta": beta,
    "student_t": student_t,
    "ordinal": Ordinal,
    "multinomial": Multinomial,
    "gaussian_ls": GaussianLocationScale,
    "quantile": quantile,
}
_R_SPELLINGS = {
    "Gamma": "gamma",
    "inverse.gaussian": "inverse_gaussian",
    "nb": "negative_binomial",
    "tw": "tweedie",
    "betar": "beta",
    "scat": "student_t",
    "ocat": "ordinal",
    "multinom": "multinomial",
    "gaulss": "gaussian_ls",
    "1/mu^2": "inverse_squared",
}
REGISTERED: dict[str, Family] = {}  # those of users


def add_family(family: Family) -> None:
    """Let `resolve` find it by its name. It replaces any that was added under that name."""
    if not isinstance(family.name, str) or not family.name.isidentifier():
        raise BattenError(f"A family's name is letters, digits and '_', not {family.name!r}.")
    if family.name in FAMILIES or family.name in _R_SPELLINGS:
        raise BattenError(f"{family.name!r} is a built-in family. Give yours another name.")
    REGISTERED[family.name] = family


def resolve(family: str | Family, link: str | None = None) -> Family:
    """The family of that name, with its usual link unless another is given."""
    if isinstance(family, str) and "(" in family:
        try:
            family = _from_text(family)
        except (TypeError, ValueError) as error:
            raise BattenError(f"Cannot read the family {family!r}: {error}") from None
    if not isinstance(family, Family):
        family = _maker(family)()
    if link is None:
        return family
    name = _R_SPELLINGS.get(str(link), link)
    return replace(family, link=one_of(f"link for {family.name}", name, family.links))


def _maker(name: str) -> Callable[..., Family]:
    name = one_of("family", _R_SPELLINGS.get(str(name), name), [*FAMILIES, *REGISTERED])
    return FAMILIES.get(name) or (lambda: REGISTERED[name])


def _from_text(text: str) -> Family:
    try:
        call = parse("~" + re.sub(r",\s*\)", ")", text)).predictors
    except BattenError:
        call = None
    if not isinstance(call, Call) or len(call.names) != len(call.arguments):
        raise BattenError("write it as a call, such as 'nb(theta = 3)'.")
    make = _maker(call.function)
    arguments = list(zip(call.names, call.arguments, strict=True))
    named = {name: node for name, node in arguments if name}
    link = _text(named.pop("link")) if "link" in named else None
    numbers = [number for name, node in arguments if not name for number in _numbers(node)]
    parameters = () if isinstance(make, type) else inspect.signature(make).parameters
    if (numbers or named) and not parameters:
        raise BattenError("it has no parameter")
    positional = [_one_or_all(numbers)] if numbers and len(parameters) == 1 else numbers
    keywords = {name: _one_or_all(_numbers(node)) for name, node in named.items()}
    return resolve(make(*positional, **keywords), link)


def _text(node: Node) -> str:
    """An argument's text, quoted or not."""
    return str(node.value if isinstance(node, Literal) else node)


def _numbers(node: Node) -> list[float]:
    if isinstance(node, Call) and node.function == "c":
        return [number for part in node.arguments for number in _numbers(part)]
    return [float(_text(node))]


def _one_or_all(numbers: list[float]) -> float | list[float]:
    return numbers[0] if len(numbers) == 1 else numbers
