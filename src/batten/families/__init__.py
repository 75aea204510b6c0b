"""Response distributions, one to a file. Those with a parameter of their own are made here."""

from collections.abc import Callable
from dataclasses import replace

from batten.errors import BattenError, one_of
from batten.families.beta import beta
from batten.families.binomial import Binomial, QuasiBinomial
from batten.families.family import Family
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian
from batten.families.gaussian_ls import GaussianLocationScale
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import negative_binomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson, QuasiPoisson
from batten.families.quantile import quantile
from batten.families.student_t import student_t
from batten.families.tweedie import tweedie

__all__ = ["Family", "beta", "negative_binomial", "quantile", "student_t", "tweedie"]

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


def resolve(family: str | Family, link: str | None = None) -> Family:
    """The family of that name, with its usual link unless another is given."""
    if isinstance(family, str) and "(" in family:
        family = _from_text(family)
    if not isinstance(family, Family):
        name = _R_SPELLINGS.get(family, family) if isinstance(family, str) else family
        family = FAMILIES[one_of("family", name, FAMILIES)]()
    if link is None:
        return family
    name = _R_SPELLINGS.get(str(link), link)
    return replace(family, link=one_of(f"link for {family.name}", name, family.links))


def _from_text(text: str) -> Family:
    """A family written with its arguments, such as "nb(theta=3)" or "quantile(0.1, 0.9)"."""
    name, _, rest = text.strip().removesuffix(")").partition("(")
    pairs = [
        part.rpartition("=")
        for part in rest.replace("c(", "").replace(")", "").split(",")
        if part.strip()
    ]
    named = {key.strip(): value.strip(" '\"") for key, _, value in pairs if key}
    link, make = named.pop("link", None), FAMILIES[resolve(name.strip()).name]
    try:
        values = [float(value) for key, _, value in pairs if not key]
        numbers = {key: float(value) for key, value in named.items()}
        if (values or numbers) and isinstance(make, type):
            raise TypeError("it has no parameter")
        family = make(*([values] if len(values) > 1 and make is quantile else values), **numbers)
    except (TypeError, ValueError) as error:
        raise BattenError(f"Cannot read the family {text!r}: {error}") from None
    return resolve(family, link)
