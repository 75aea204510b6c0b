"""Regression beyond straight lines, from R's formulas."""

from batten import families
from batten.data import datasets
from batten.errors import BattenError, BattenWarning
from batten.explore.bases import bs, cut, model_matrix, ns, ntile, poly
from batten.models.anova import anova
from batten.models.model import Model
from batten.models.verbs import gam, glm, lm

__version__ = "0.1.0"

__all__ = [
    "BattenError",
    "BattenWarning",
    "Model",
    "anova",
    "bs",
    "cut",
    "datasets",
    "families",
    "gam",
    "glm",
    "lm",
    "model_matrix",
    "ns",
    "ntile",
    "poly",
]
