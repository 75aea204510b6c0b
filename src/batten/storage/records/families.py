"""Records of the families, with each parameter on its natural scale."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from batten.errors import BattenError, NotRegistered
from batten.families.beta import Beta
from batten.families.binomial import Binomial, QuasiBinomial
from batten.families.distributional import DistributionFamily
from batten.families.family import Family
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian, GaussianLocationScale
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import NegativeBinomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson, QuasiPoisson
from batten.families.quantile import Quantile, Tuning
from batten.families.registry import FAMILIES, REGISTERED, resolve
from batten.families.student_t import StudentT
from batten.families.tweedie import Tweedie
from batten.storage.schema import Key, Record, Scope, Tagged, Type
from batten.storage.tree import Node, require
from batten.storage.types import (
    FINITE,
    FLAG,
    NUMBER,
    POSITIVE,
    TEXT,
    TEXTS,
    Many,
    Named,
    among,
    between,
)


def _family(tag: str, cls: type[Family], **keys: Any) -> Record:
    return Record(tag, cls, link=among(cls.links), **keys)


def _with_parameters(
    tag: str, cls: type[Family], working: Callable[[float], float], **parameters: Type
) -> Record:
    """`parameters` come in the order of `theta`, and `working` takes each to the scale of that."""
    names = list(parameters)

    def derive(family: Family) -> dict[str, Any]:
        return {**family.parameters, "estimated": [names[j] for j in family.free]}

    def build(link: str, estimated: tuple[str, ...], **natural: float) -> Family:
        theta = tuple(float(working(natural[name])) for name in names)
        return cls(link=link, theta=theta, free=tuple(map(names.index, estimated)))

    return _family(tag, cls, **parameters, estimated=Many(among(names)), derive=derive, build=build)


def _ordinal(
    link: str, levels: tuple[str, ...], cuts: tuple[float, ...], estimated: bool
) -> Ordinal:
    gaps = np.diff(cuts)
    require(cuts[:1] == (-1,) and (gaps > 0).all(), "the cut points must rise from -1")
    require(len(levels) in (0, len(cuts) + 1), "the cut points do not suit the levels")
    free = tuple(range(len(gaps))) if estimated else ()
    return Ordinal(link=link, levels=levels, theta=tuple(np.log(gaps).tolist()), free=free)


_FAMILIES = (
    _family("gaussian", Gaussian),
    _family("binomial", Binomial),
    _family("poisson", Poisson),
    _family("gamma", Gamma),
    _family("inverse_gaussian", InverseGaussian),
    _family("quasipoisson", QuasiPoisson),
    _family("quasibinomial", QuasiBinomial),
    _family("gaussian_ls", GaussianLocationScale),
    _family("multinomial", Multinomial, levels=TEXTS),
    _family("quantile", Quantile, taus=Many(between(0, 1)), tuning=Many(Tagged("quantile_tuning"))),
    _family(
        "ordinal",
        Ordinal,
        levels=TEXTS,
        cuts=Many(FINITE),
        estimated=FLAG,
        derive=lambda family: {"estimated": bool(family.free)},
        build=_ordinal,
    ),
    _with_parameters("negative_binomial", NegativeBinomial, np.log, theta=POSITIVE),
    _with_parameters("beta", Beta, np.log, theta=POSITIVE),
    _with_parameters("student_t", StudentT, np.log, df=POSITIVE, sigma=POSITIVE),
    _with_parameters("tweedie", Tweedie, lambda p: logit(p - 1), p=between(1, 2)),
)
_BUILT_IN = {record.cls for record in _FAMILIES}


def _registered(name: str) -> Family:
    if name not in FAMILIES and name not in REGISTERED:
        raise NotRegistered("family", name)
    return resolve(name)


def _links(family: DistributionFamily) -> dict[str, str]:
    return {p.name: family.link_of(k) for k, p in enumerate(family.distribution.parameters)}


def _distribution(name: str, links: dict[str, str]) -> DistributionFamily:
    """Coefficients mean nothing under other parameters or links, so those must be as they were."""
    require(links and set(links.values()) <= set(DistributionFamily.links), "a link is unknown")
    if distribution := _registered(name).distribution:
        family = DistributionFamily(next(iter(links.values())), distribution=distribution)
        if list(_links(family).items()) == list(links.items()):
            return family
    raise NotRegistered("family", name, f"with the parameters and links {links}")


class _Subclass(NamedTuple):
    """A user's subclass of a built-in family, as its `name` and its fields in the `base` class."""

    name: str
    base: Family


def _as_class(family: Family, cls: type[Family]) -> Family:
    return cls(**{field.name: getattr(family, field.name) for field in fields(family)})


def _base(cls: type[Family]) -> type[Family] | None:
    """The built-in family that it derives from, if it adds no field to that."""
    base = next((parent for parent in cls.__mro__ if parent in _BUILT_IN), None)
    return base if base and len(fields(base)) == len(fields(cls)) else None


def _subclass(name: str, base: Family) -> Family:
    cls = type(_registered(name))
    if _base(cls) is not type(base):
        raise NotRegistered("family", name, f"as a subclass of {type(base).__name__}")
    return _as_class(base, cls)


class _AnyFamily(Tagged):
    def write(self, value: Family, scope: Scope) -> Node:
        cls = type(value)
        if cls in scope.schema.by_class or (base := _base(cls)) is None:
            return super().write(value, scope)
        if type(REGISTERED.get(value.name)).__name__ != cls.__name__:
            raise BattenError(
                f"A {cls.__name__} cannot be saved in a model file until it has a name of its own "
                "and is given to batten.extend.register."
            )
        return super().write(_Subclass(value.name, _as_class(value, base)), scope)


_TAGS = tuple(record.tag for record in _FAMILIES)
FAMILY = _AnyFamily(*_TAGS, "distribution", "family_subclass")

RECORDS = (
    *_FAMILIES,
    Record(
        "distribution",
        DistributionFamily,
        name=TEXT,
        links=Named(TEXT),
        derive=lambda family: {"links": _links(family)},
        build=_distribution,
    ),
    Record("family_subclass", _Subclass, name=TEXT, base=Tagged(*_TAGS), build=_subclass),
    Record(
        "quantile_tuning",
        Tuning,
        centre=NUMBER,
        level=Key(NUMBER, "tau"),
        width=NUMBER,
        bend=Key(NUMBER, "curvature"),
        sigma=NUMBER,
    ),
)
