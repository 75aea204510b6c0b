"""The fit and the model of `tree`."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.methods.trees.predictor import TreePredictor
from batten.model.fit import Fit
from batten.model.model import Model
from batten.present.document import Section, number, text_table
from batten.tables import Columns, UserTable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreeFit(Fit):
    method: str
    grown: TreePredictor
    importances: Array

    @property
    def predictor(self) -> TreePredictor:
        return self.grown

    def importance(self) -> Columns:
        order = np.argsort(-self.importances, kind="stable")
        labels = np.array([feature.label for feature in self.grown.features], dtype=object)
        return {"term": labels[order], "share": self.importances[order]}

    def require_slopes(self) -> None:
        raise self.lacks("derivative()", "Trees are step functions. Use effects().")

    def sections(self) -> list[Section]:
        trees = self.grown.trees
        leaves = (trees.features < 0).sum()
        size = f"Method: {self.method}   trees: {len(trees.roots)}   leaves: {leaves:,}"
        percent = number(100 * self.statistics["deviance_explained"], 3)
        explained = f"Deviance explained on the training rows = {percent}%"
        return [
            Section(lines=[size, f"Family: {self.family}"]),
            Section("Importance", text_table(self.importance(), {"term": "", "share": "Share"})),
            Section(lines=[f"{explained}   n = {self.statistics['nobs']}"]),
        ]


class TreeModel(Model):
    """One tree or an ensemble. Its effects are partial dependence curves."""

    _fit: TreeFit

    @property
    def importance(self) -> UserTable:
        """A row for each `term`, with its `share` of the fall in impurity."""
        return self._table(self._fit.importance())
