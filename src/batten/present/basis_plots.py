"""Plots of basis functions."""

from typing import Any

from matplotlib.figure import Figure

from batten.arrays import Array
from batten.present.style import GREY, line_style, panels


def plot_basis(x: Array, columns: Array, knots: Array, ax: Any) -> Figure:
    figure, (panel,) = panels(1, ax)
    for knot in knots:
        panel.axvline(knot, color=GREY, lw=0.7, linestyle=":")
    for j, column in enumerate(columns.T):
        panel.plot(x, column, lw=1.6, **line_style(j))
    panel.set(xlabel="x", ylabel="basis function")
    return figure
