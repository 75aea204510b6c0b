"""Records of the families, with each parameter on its natural scale."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

from batten.families.beta import Beta
from batten.families.binomial import Binomial, QuasiBinomial
from batten.families.family import Family
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian
from batten.families.gaussian_ls import GaussianLocationScale
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import NegativeBinomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson, QuasiPoisson
from batten.families.quantile import Quantile, Tuning
from batten.families.student_t import StudentT
from batten.families.tweedie import Tweedie
from batten.storage.schema import Record, Tagged, Type
from batten.storage.tree import require
from batten.storage.types import FINITE, FLAG, NUMBER, POSITIVE, TEXTS, Many, among, between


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
FAMILY = Tagged(*(record.tag for record in _FAMILIES))

RECORDS = (
    *_FAMILIES,
    Record(
        "quantile_tuning",
        Tuning,
        centre=NUMBER,
        level=NUMBER,
        width=NUMBER,
        bend=NUMBER,
        sigma=NUMBER,
    ),
)
