"""Regression beyond straight lines, from R's formulas."""

from batten import extend, families
from batten.data import datasets
from batten.data.files import read
from batten.errors import BattenError, BattenWarning
from batten.explore.bases import bs, cut, model_matrix, ns, ntile, poly
from batten.explore.comparison import mae, plot_fits, plot_residuals, predictions, residuals, rmse
from batten.explore.grids import data_grid, seq_range
from batten.fitting.convergence import Convergence
from batten.methods.backfit.verb import backfit
from batten.methods.boosting.verb import gamboost
from batten.methods.elastic_net.verb import glmnet
from batten.methods.gam.verbs import gam, glm, lm
from batten.methods.loess.verb import loess
from batten.methods.nls.verb import nls
from batten.methods.quantreg.verb import quantreg
from batten.methods.rlm.verb import rlm
from batten.methods.smooth_spline.verb import smooth_spline
from batten.methods.subsets.verb import regsubsets
from batten.methods.trees.verb import tree
from batten.model.anova import anova
from batten.model.model import Model, load
from batten.selection.resampling import holdout, kfold, leave_one_out, split, time_ordered
from batten.selection.workflow import Workflow

__version__ = "0.1.0"

__all__ = [
    "BattenError",
    "BattenWarning",
    "Convergence",
    "Model",
    "Workflow",
    "anova",
    "backfit",
    "bs",
    "cut",
    "data_grid",
    "datasets",
    "extend",
    "families",
    "gam",
    "gamboost",
    "glm",
    "glmnet",
    "holdout",
    "kfold",
    "leave_one_out",
    "lm",
    "load",
    "loess",
    "mae",
    "model_matrix",
    "nls",
    "ns",
    "ntile",
    "plot_fits",
    "plot_residuals",
    "poly",
    "predictions",
    "quantreg",
    "read",
    "regsubsets",
    "residuals",
    "rlm",
    "rmse",
    "seq_range",
    "smooth_spline",
    "split",
    "time_ordered",
    "tree",
]
