"""The random effects of groups that a prediction knows nothing of: new ones, or excluded ones."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data.rows import Block
from batten.terms.design import Design
from batten.terms.term import Indicator, Margin, row_product


@dataclass(frozen=True)
class GroupEffect:
    """One level's share of a term: the product of its other `margins`, with coefficients
    that are `root` times unit noise. `group` is the margin of the levels.
    """

    margins: tuple[Margin, ...]
    group: Indicator
    root: Array
    predictor: int
    excluded: bool

    def columns(self, block: Block) -> Array:
        """What multiplies the group's unit noise, (n, width); zero where the group is known."""
        columns = row_product([margin(block) for margin in self.margins], len(block))
        if not self.excluded:
            columns = columns * (block[self.group.keys[0]].codes >= self.group.size)[:, None]
        return columns @ self.root


def group_effects(design: Design, variances: Array, muted: Array | None) -> list[GroupEffect]:
    """One for each random effect or factor smooth. `variances` are the coefficients' priors."""
    found = []
    for term, slots in zip(design.terms, design.slots, strict=True):
        if not term.group:
            continue
        axis = max(j for j, margin in enumerate(term.margins) if isinstance(margin, Indicator))
        group = term.margins[axis]
        assert isinstance(group, Indicator)
        whole = np.zeros(term.size)
        whole[term.selection] = variances[slots]
        by_margin = whole.reshape([margin.size for margin in term.margins])
        root = np.diag(np.sqrt(by_margin.take(0, axis).ravel()))
        effect = GroupEffect(
            margins=term.margins[:axis] + term.margins[axis + 1 :],
            group=group,
            root=root if term.transform is None else term.transform @ root,
            predictor=term.predictor,
            excluded=muted is not None and bool(muted[slots].all()),
        )
        found.append(effect)
    return found
