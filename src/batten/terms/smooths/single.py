"""A smooth of one basis: centred, scaled as mgcv scales it, and in its penalty's eigenbasis."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.bases.penalised import BasisKind
from batten.bases.tabulated import Tabulated
from batten.terms.penalty import Penalty
from batten.terms.smooths.margins import BuiltMargin, centre, penalty_scale, read_margin, row_sums
from batten.terms.smooths.spec import Columns, Construction, SmoothCall, SmoothData, SmoothSpec
from batten.terms.term import Expansion

_SCALING_POINTS = 2000  # enough where the basis, and so the scale of sp, cannot be just mgcv's
_NEGLIGIBLE = 1e-8  # a singular value of a root that is rounding, as a share of the largest


@dataclass(frozen=True)
class OneBasis(Construction):
    """With no `basis`, the data choose it."""

    basis: BasisKind | None = None

    def read(self, call: SmoothCall) -> SmoothSpec:
        call.refuse(f'bs = "{self.basis.name if self.basis else "tp"}"', "xt")
        margin = read_margin(call.builder, call.given, call.variables, self.basis)
        return SmoothSpec(construction=self, margins=(margin,))

    def columns(
        self, spec: SmoothSpec, margins: list[BuiltMargin], data: SmoothData, centred: bool
    ) -> Columns:
        """One penalty is then diagonal. Several stay dense, but leave the same columns free."""
        (margin,) = margins
        whole = margin.penalised
        points = margin.request.points
        if isinstance(whole.basis, Tabulated):
            points = points[:_SCALING_POINTS]
        largest = row_sums(whole, points).max()
        penalised = centre(margin, data.column_means) if centred else whole
        values, vectors = penalised.spectrum()
        if whole.splits:
            scales = [penalty_scale(root, largest) for root in np.split(whole.root, whole.splits)]
            roots = np.split(penalised.root @ vectors, whole.splits)
            penalties = [
                _dense(root, values > 0, scale) for root, scale in zip(roots, scales, strict=True)
            ]
        else:
            penalties = [Penalty(penalty_scale(whole.root, largest) * values)]
        if margin.spec.fixed:
            penalties = []
        return Columns((Expansion(margin.spec.keys, penalised.basis.times(vectors)),), penalties)


def _dense(root: Array, penalised: Array, scale: float) -> Penalty:
    """scale * root'root, exactly zero outside the `penalised` columns."""
    _, singular, vectors = np.linalg.svd(root[:, penalised], full_matrices=False)
    kept = singular > _NEGLIGIBLE * singular[0]
    axes = np.zeros((kept.sum(), len(penalised)))
    axes[:, penalised] = vectors[kept]
    return Penalty(scale * singular[kept] ** 2, axes)
