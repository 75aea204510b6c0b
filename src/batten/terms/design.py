"""A model as declared: its terms, and an index of their coefficients."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batten.arrays import Array
from batten.errors import unknown
from batten.limits import within_limit
from batten.terms.term import Smooth, Term


@dataclass(frozen=True)
class Design:
    """Every vector and matrix over the coefficients is read through the index `slots`.

    Its order is the solver's choice (`engine.plan`), and nothing here may depend on it.
    """

    terms: tuple[Term, ...]

    @cached_property
    def slots(self) -> list[Array]:
        """For each term, the positions of its selected columns."""
        raise NotImplementedError

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for term in self.terms for key in term.keys))

    @cached_property
    def size(self) -> int:
        return sum(len(term.selection) for term in self.terms)

    def positions(self, terms: Collection[int]) -> Array:
        return np.concatenate([np.arange(0), *(self.slots[i] for i in terms)])

    @cached_property
    def sp(self) -> Array:
        """Each penalty's fixed smoothing parameter, or NaN."""
        return np.array([value for term in self.terms for value in term.sp])

    @cached_property
    def penalised(self) -> Array:
        """Which coefficients have a penalty."""
        penalised = np.zeros(self.size, dtype=bool)
        for term, slots in zip(self.terms, self.slots, strict=True):
            for penalty in term.penalties:
                if penalty.sp != 0:
                    penalised[slots] |= penalty.diagonal[term.selection] > 0
        return penalised

    @cached_property
    def random(self) -> Array:
        """The positions of the random effects and factor smooths."""
        return self.positions([i for i, term in enumerate(self.terms) if term.group])

    @property
    def sp_labels(self) -> list[str]:
        return [penalty.label for term in self.terms for penalty in term.penalties]

    def penalty_matrices(self) -> Iterator[tuple[str, list[str], Array]]:
        """Each penalty's label, the names of its smooth's coefficients, and its matrix on them."""
        for term in self.terms:
            for penalty in term.penalties:
                smooth = next(s for s in term.smooths if penalty.diagonal[s.start : s.stop].any())
                columns = term.selection[smooth.holds(term.selection)]
                within_limit("coefficients held densely", len(columns))
                names = [f"{smooth.label}[{i + 1}]" for i in columns - smooth.start]
                yield penalty.label, names, penalty.matrix(columns)

    @cached_property
    def smooths(self) -> list[tuple[int, Smooth, Array]]:
        """Each smooth, with its term's index and its positions."""
        return [
            (i, smooth, slots[smooth.holds(term.selection)])
            for i, (term, slots) in enumerate(zip(self.terms, self.slots, strict=True))
            for smooth in term.smooths
        ]

    @cached_property
    def names(self) -> list[str]:
        """The name of every offered column, in formula order."""
        return [name for term in self.terms for name in term.column_names()]

    @cached_property
    def listed(self) -> Array:
        """For each of `names`, its position, or -1 if it is aliased."""
        found = [np.arange(0)]
        for term, slots in zip(self.terms, self.slots, strict=True):
            lookup = np.full(term.size, -1)
            lookup[term.selection] = slots
            found.append(lookup[term.offered])
        return np.concatenate(found)

    def find(self, label: str) -> Array:
        """The positions of a term or smooth. Spaces and brackets do not matter."""
        known = {term.label: slots for term, slots in zip(self.terms, self.slots, strict=True)}
        known |= {smooth.label: slots for _, smooth, slots in self.smooths}
        for name, slots in known.items():
            if same_label(name, label):
                return slots
        raise unknown("term", label, known)

    def of_predictor(self, predictor: int) -> Array:
        return self.positions([i for i, t in enumerate(self.terms) if t.predictor == predictor])

    def parametric(self, predictor: int) -> Array:
        """The positions of one linear predictor's terms that are not smooths."""
        terms = enumerate(self.terms)
        return self.positions([i for i, t in terms if t.predictor == predictor and not t.smooths])


def same_label(first: str, second: object) -> bool:
    ignored = str.maketrans("", "", " []`:")
    return first.translate(ignored) == str(second).translate(ignored)
