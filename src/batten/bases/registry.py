"""The built-in penalised bases."""

from batten.bases.cubic import cubic_regression, cyclic_cubic
from batten.bases.penalised import BasisKind
from batten.bases.pspline import cyclic_p_spline, p_spline
from batten.bases.thin_plate import thin_plate

_KINDS = (
    BasisKind("tp", thin_plate, orders=2, variables=None),
    BasisKind("ts", thin_plate, orders=2, variables=None, shrinks=True),
    BasisKind("cr", cubic_regression),
    BasisKind("cs", cubic_regression, shrinks=True),
    BasisKind("cc", cyclic_cubic, least_k=4, cyclic=True, tied=1),
    BasisKind("ps", p_spline, least_k=4, orders=2, needs_distinct=False),
    BasisKind("cp", cyclic_p_spline, least_k=4, cyclic=True, orders=2, needs_distinct=False),
)
BASES = {kind.name: kind for kind in _KINDS}
