"""Records of smoothing splines and loess. Compiled code reads these, and trusts their indices."""

import math
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.methods.loess.kd_tree import Tree
from batten.methods.loess.local_fits import Cloud, LocalFits, Neighbourhoods
from batten.methods.loess.smoother import LoessSurface
from batten.methods.smooth_spline.smoother import Cells, SplineCurve
from batten.storage.schema import Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    FINITE,
    POSITIVE,
    Finite,
    Flags,
    Floats,
    Integers,
    Maybe,
    require_within,
)

_POINTS = Tagged("loess_points", same_sizes=True)


def _smoothing_spline(knots: Array, **others: Any) -> SplineCurve:
    return SplineCurve(cells=Cells(knots), **others)


def _check_smoothing_spline(curve: SplineCurve, scope: Scope) -> None:
    require((np.diff(curve.cells.knots) > 0).all(), "the knots must rise")
    require(curve.rows.flags.c_contiguous, "the rows must be in C order")


def _check_points(cloud: Cloud, scope: Scope) -> None:
    require((np.diff(cloud.points[0]) >= 0).all(), "the points must be sorted")
    require(cloud.neighbours > 0, "the span takes in no points")


def _check_loess(surface: LoessSurface, scope: Scope) -> None:
    cloud, tree, fits = surface.cloud, surface.tree, surface.vertex_fits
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
    Record(
        "smoothing_spline",
        SplineCurve,
        knots=Finite(None),
        states=Floats("cells", 4),
        rows=Floats("cells", 4, 4),
        lam=POSITIVE,
        edf=FINITE,
        derive=lambda curve: {"knots": curve.cells.knots},
        build=_smoothing_spline,
        check=_check_smoothing_spline,
    ),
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
