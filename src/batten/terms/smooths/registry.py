"""Every kind of smooth, by the name that `bs=` takes."""

from batten.bases import custom
from batten.bases.penalised import BasisKind
from batten.bases.registry import BASES
from batten.errors import BattenError, one_of
from batten.frame.learning import Arguments
from batten.terms.smooths.grouped import FactorSmooth, RandomEffect
from batten.terms.smooths.shaped import SCAM_SHAPES, Shaped
from batten.terms.smooths.single import OneBasis
from batten.terms.smooths.spec import Construction
from batten.terms.smooths.tensor import Tensor

SMOOTHS: dict[str, Construction] = {
    **{name: OneBasis(kind) for name, kind in BASES.items()},
    "re": RandomEffect(),
    "fs": FactorSmooth(),
    **{name: Shaped(shape=shape) for name, shape in SCAM_SHAPES.items()},
}


def add_basis(cls: type[custom.Basis]) -> None:
    """Let `bs=` find a user's basis. It replaces any that was added under that name."""
    kind = custom.kind_of(cls)
    if kind.name == "linear" or (kind.name in SMOOTHS and kind.name not in custom.REGISTERED):
        raise BattenError(f"{kind.name!r} is a built-in basis. Give yours another name.")
    custom.REGISTERED[kind.name] = cls
    SMOOTHS[kind.name] = OneBasis(kind)


def marginal_bases() -> dict[str, BasisKind]:
    """Those that can also be a margin of another smooth."""
    return {name: c.basis for name, c in SMOOTHS.items() if isinstance(c, OneBasis) and c.basis}


def construction_for(given: Arguments) -> Construction:
    if given.call.function != "s":
        return Tensor(given.call.function)
    names = given.texts("bs")
    if names and len(names) > 1:
        raise BattenError("s() takes one basis. For one to each variable, use te().")
    if given.texts("shape"):
        return Shaped()
    return SMOOTHS[one_of("basis", names[0], SMOOTHS)] if names else OneBasis()
