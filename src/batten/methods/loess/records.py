"""Records of loess. Compiled code reads these, and trusts their indices."""

import math

import numpy as np

from batten.methods.loess.fit import LoessFit
from batten.methods.loess.kd_tree import Tree
from batten.methods.loess.local_fits import Cloud, LocalFits, Neighbourhoods
from batten.methods.loess.surface import LoessSurface
from batten.methods.smoothing.fit import SQUARES_RECORD
from batten.model.records import fit_record
from batten.storage.records.frames import VARIABLE_KEY
from batten.storage.schema import Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    FLAG,
    POSITIVE,
    TEXT,
    Finite,
    Flags,
    Floats,
    Integers,
    Many,
    Maybe,
    require_within,
)

_POINTS = Tagged("loess_points", same_sizes=True)


def _check_loess_fit(fit: LoessFit, scope: Scope) -> None:
    each_once = np.array_equal(np.sort(fit.order), np.arange(fit.squares.rows))
    require(each_once, "the order must name each row once")


def _check_points(cloud: Cloud, scope: Scope) -> None:
    require((np.diff(cloud.points[0]) >= 0).all(), "the points must be sorted")
    require(cloud.neighbours > 0, "the span takes in no points")


def _check_loess(surface: LoessSurface, scope: Scope) -> None:
    cloud = surface.cloud
    tree = surface.tree
    fits = surface.vertex_fits
    if tree is None or fits is None:
        require(tree is None and fits is None, "a tree and its fits go together")
        return
    near = fits.neighbourhoods
    same = (near.cloud.span, near.cloud.degree) == (cloud.span, cloud.degree)
    require(same, "the fits have another span or degree")
    require(len(tree.vertices) == len(near.centres), "each vertex needs a fit")
    require_within(near.reach, 0, len(surface.y) + 1, "a neighbourhood")
    dimensions = len(cloud.points)
    monomials = math.comb(dimensions + cloud.degree, dimensions)
    require(fits.solvers.shape[1:] == (1 + dimensions, monomials), "the fits have another degree")


def _check_kd_tree(tree: Tree, scope: Scope) -> None:
    require_within(tree.axes, -1, scope.sizes["d"], "an axis")
    require_within(tree.children, -1, len(tree.axes), "a child")
    splits = np.flatnonzero(tree.axes >= 0)
    children = tree.children[splits]
    require(((splits < children) & (children < len(tree.axes) - 1)).all(), "a tree has a loop")


RECORDS = (
    fit_record(
        "loess_model",
        LoessFit,
        label=TEXT,
        squares=Tagged("sums_of_squares"),
        keys=Many(VARIABLE_KEY, "d"),
        smoother=Tagged("loess", same_sizes=True),
        order=Integers("n"),
        robust=FLAG,
        check=_check_loess_fit,
    ),
    SQUARES_RECORD,
    Record(
        "loess",
        LoessSurface,
        cloud=_POINTS,
        centre=Finite("d"),
        divisor=Finite("d"),
        y=Floats("n"),
        prior=Floats("n"),
        robust=Floats("n"),
        tree=Maybe(Tagged("kd_tree", same_sizes=True)),
        vertex_fits=Maybe(Tagged("local_fits", same_sizes=True)),
        check=_check_loess,
    ),
    Record(
        "loess_points",
        Cloud,
        points=Finite("d", "n"),
        span=POSITIVE,
        degree=COUNT,
        check=_check_points,
    ),
    Record(
        "kd_tree",
        Tree,
        boxes=Finite("nodes", 2, "d"),
        axes=Integers("nodes"),
        children=Integers("nodes"),
        check=_check_kd_tree,
    ),
    Record(
        "local_fits",
        LocalFits,
        neighbourhoods=Tagged("neighbourhoods", same_sizes=True),
        weights=Floats("n"),
        solvers=Floats("vertices", "outputs", None),
        values=Floats("vertices", "outputs"),
        full_rank=Flags("vertices"),
    ),
    Record(
        "neighbourhoods",
        Neighbourhoods,
        cloud=_POINTS,
        centres=Finite("vertices", "d"),
        radii=Floats("vertices"),
        reach=Integers("vertices", 2),
    ),
)
