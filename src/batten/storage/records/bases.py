"""Records of the bases."""

import dataclasses
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.bases.bins import Bins
from batten.bases.custom import REGISTERED, Custom
from batten.bases.polynomial import Coordinates, Polynomial
from batten.bases.radial import Radial, null_size
from batten.bases.spline import Spline
from batten.bases.tabulated import Tabulated, is_small
from batten.errors import NotRegistered
from batten.storage.schema import Record, Scope, Tagged
from batten.storage.tree import require
from batten.storage.types import (
    COUNT,
    FINITE,
    FLAG,
    SIZE,
    TEXT,
    TEXTS,
    Anything,
    Finite,
    Floats,
    Many,
    Maybe,
    Named,
    among,
)


def _check_spline(spline: Spline, scope: Scope) -> None:
    low, high = spline.boundary
    require(low < high and (np.diff(spline.knots) >= 0).all(), "the knots must rise")


def _check_thin_plate(basis: Radial, scope: Scope) -> None:
    count, dimensions = basis.knots.shape
    rows = count + null_size(dimensions, basis.order)
    require(len(basis.matrix) == rows, "the knots, order and matrix differ in size")


def _check_tabulated(basis: Tabulated, scope: Scope) -> None:
    radial = basis.radial
    require(len(basis.breaks) == len(radial.centre) in (2, 3), "the breaks do not suit the knots")
    require(
        all(len(b) > 1 and (np.diff(b) > 0).all() for b in basis.breaks), "the breaks must rise"
    )
    require(is_small(basis.breaks, radial.size), "the grid is too large")
    fits = basis.matrix is None or basis.size <= len(basis.matrix) == radial.size
    require(fits, "the functions and the matrix differ in size")


def _check_polynomial(basis: Polynomial, scope: Scope) -> None:
    require(basis.only <= basis.size, "the degree is out of range")


def _check_bins(bins: Bins, scope: Scope) -> None:
    require(len(bins.breaks) == len(bins.levels) + 1, "the breaks do not suit the levels")


def _describe_custom(basis: Custom) -> dict[str, object]:
    written: Any = basis.written
    values = {field.name: getattr(written, field.name) for field in dataclasses.fields(written)}
    return {"name": written.name, "fields": values}


def _build_custom(name: str, fields: dict[str, object], matrix: Array) -> Custom:
    cls: Any = REGISTERED.get(name)
    if cls is None:
        raise NotRegistered("basis", name)
    if {field.name for field in dataclasses.fields(cls)} != fields.keys():
        raise NotRegistered("basis", name, f"with the fields {', '.join(fields)}")
    return Custom(cls(**fields), matrix)


RECORDS = (
    Record(
        "custom_basis",
        Custom,
        name=TEXT,
        fields=Named(Anything()),
        matrix=Finite(None, None),
        derive=_describe_custom,
        build=_build_custom,
    ),
    Record(
        "spline",
        Spline,
        knots=Finite(None),
        degree=COUNT,
        matrix=Finite(None, None),
        beyond=among(("line", "polynomial", "periodic")),
        check=_check_spline,
    ),
    Record(
        "thin_plate",
        Radial,
        centre=Finite("d"),
        knots=Finite(None, "d"),
        order=SIZE,
        matrix=Finite(None, None),
        check=_check_thin_plate,
    ),
    Record(
        "tabulated",
        Tabulated,
        radial=Tagged("thin_plate"),
        breaks=Many(Finite(None)),
        matrix=Maybe(Finite(None, None)),
        check=_check_tabulated,
    ),
    Record(
        "polynomial",
        Polynomial,
        centre=FINITE,
        constant=FINITE,
        shifts=Finite("degree"),
        carries=Finite("degree"),
        scales=Finite("degree"),
        only=COUNT,
        check=_check_polynomial,
    ),
    Record("coordinates", Coordinates, size=SIZE),
    Record(
        "bins", Bins, breaks=Floats(None), levels=TEXTS, right=FLAG, closed=FLAG, check=_check_bins
    ),
)
