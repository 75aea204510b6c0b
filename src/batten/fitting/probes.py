"""Asking, of each margin of each smooth, whether the data need a larger basis."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.engine.cells import CellSums, Grid, Ruler
from batten.fitting.spectrum import Spectrum
from batten.terms.design import Design
from batten.terms.term import Expansion, Indicator, Term, Values

_MOST_CELLS = {1: 1024, 2: 64, 3: 16}  # along each axis, by their number; six for more
_LARGEST_GRID = 2**22
_SATURATED = 0.75  # the edf of a basis's roughest function, once the basis limits the fit


@dataclass(frozen=True)
class Probe:
    """The grid that looks along one margin, numbered among the term's bases, of `k` functions."""

    term: int
    margin: int
    k: int
    grid: Grid

    def doublings(self, design: Design, edf: Array, sums: CellSums, level: float) -> int:
        """How often k should double. `edf` is each coefficient's.

        Where the fit uses every function that it has, evidence at this `level` is enough.
        """
        spectrum = Spectrum(sums)
        term_edf = edf[design.slots[self.term]]
        if count := spectrum.doublings(self.k, term_edf.sum()):
            return count
        saturated = self._roughest_edf(design.terms[self.term], term_edf) > _SATURATED
        return int(saturated and spectrum.excess_p(self.k, term_edf.sum()) < level)

    def _roughest_edf(self, term: Term, term_edf: Array) -> float:
        """The edf of the function that is roughest along this margin."""
        edf = np.zeros(term.size)
        edf[term.selection] = term_edf
        if not term.penalties:
            return 1.0
        if term.group:
            return float(edf.reshape(-1, self.k).mean(axis=0).min())
        bases = term.smooths[0].basis.split(", ")
        each = len(term.penalties) // len(term.smooths)
        row = min(sum(name != "linear" for name in bases[: self.margin]), each - 1)
        penalties = np.array([penalty.diagonal for penalty in term.penalties[row::each]])
        return float(edf[(penalties >= (1 - 1e-9) * penalties.max()).any(axis=0)].max())


def probes(design: Design, rows: int, distinct: Callable[[str], Array]) -> list[Probe]:
    """One for each basis of each smooth. `distinct` gives a variable's sorted distinct values."""
    found = []
    for i, term in enumerate(design.terms):
        bases = [m for m in term.margins if isinstance(m, Expansion) and term.smooths]
        for j, margin in enumerate(bases):
            grid = _grid(term, margin, rows, distinct)
            if math.prod(grid.shape) <= _LARGEST_GRID:
                found.append(Probe(term=i, margin=j, k=margin.size, grid=grid))
    return found


def _grid(term: Term, margin: Expansion, rows: int, distinct: Callable[[str], Array]) -> Grid:
    """Fine along the margin, and across the other margins as coarse as their bases are."""

    def rulers(of: Expansion, cells: float) -> list[Ruler]:
        cycle = of.spline if of.is_periodic else None
        most = min(math.ceil(cells ** (1 / len(of.keys))), _MOST_CELLS.get(len(of.keys), 6))
        return [Ruler.through(key, distinct(key), most, cycle) for key in of.keys]

    across = [Ruler(m.keys[0], m.size) for m in term.margins if isinstance(m, Indicator)]
    for other in term.margins:
        if isinstance(other, Expansion) and other is not margin:
            across += rulers(other, other.size)
    strata = math.prod(ruler.size for ruler in across)
    return Grid(
        along=tuple(rulers(margin, max(rows / strata, 4 * margin.size))),
        across=tuple(across),
        multipliers=tuple(m.keys[0] for m in term.margins if isinstance(m, Values)),
        predictor=term.predictor,
    )
