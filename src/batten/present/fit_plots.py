"""Plots of data with fitted curves, of several models' residuals, and of basis functions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.present import style
from batten.present.style import GREY, line_style, panels
from batten.tables import Columns, Panels


@dataclass(frozen=True)
class Scatter:
    """The data. `labels` name x, y and the groups; `of_levels` says that y codes outcomes."""

    x: Array
    y: Array
    groups: Array | None
    labels: tuple[str, str, str | None]
    is_date: bool
    of_levels: bool


class Line(NamedTuple):
    """One model's curve for one group."""

    model: str
    group: str
    table: Columns
    knots: Iterable[float]


def plot_curves(data: Scatter, curves: Sequence[Line], ax: Panels) -> Figure:
    models = list(dict.fromkeys(curve.model for curve in curves))
    apart = data.groups is not None and len(models) > 1
    figure, axes = style.panels(len(models) if apart else 1, ax, (4.8, 3.5))
    for j, panel in enumerate(axes):
        drawn = [curve for curve in curves if not apart or curve.model == models[j]]
        ticks = list(dict.fromkeys(drawn[0].table["x"])) if data.x.dtype == object else None
        _draw_data(panel, data, ticks, list(dict.fromkeys(curve.group for curve in drawn)))
        for i, (name, group, table, knots) in enumerate(drawn):
            label = group if apart or (group and len(models) == 1) else f"{name} {group}".strip()
            colour = style.line_style(i)["color"]
            if ticks:
                places = np.arange(len(ticks)) + 0.12 * (i - (len(drawn) - 1) / 2)
                panel.vlines(places, table["lower"], table["upper"], color=colour, lw=1.8, zorder=3)
                panel.plot(places, table["fit"], "o", color=colour, label=label, zorder=3)
            else:
                style.draw_band(panel, table["x"], table, i, label)
            for knot in knots:
                panel.axvline(knot, color=colour, lw=0.7, linestyle=":", zorder=0)
        if j == len(axes) - 1:
            style.draw_legend(panel, data.labels[2], outside=apart)
        style.label_axis(panel.xaxis, data.labels[0], data.is_date)
        panel.set_ylabel(
            style.plain(f"probability of {data.labels[1]}" if data.of_levels else data.labels[1])
        )
        if ticks:
            style.label_levels(panel, ticks)
        if apart:
            panel.set_title(style.plain(models[j]), fontsize="medium")
    return figure


def _draw_data(ax: Axes, data: Scatter, ticks: list[str] | None, groups: list[str]) -> None:
    picked = style.thinned(data.y)
    x = data.x[picked]
    y = data.y[picked]
    if ticks:
        place = {label: i for i, label in enumerate(ticks)}
        x = style.jittered(np.array([place.get(label, np.nan) for label in x]))
    if data.of_levels and np.isin(y[~np.isnan(y)], (0, 1)).all():
        style.draw_rug(ax, x[y == 0])
        style.draw_rug(ax, x[y == 1], top=True)
        ax.margins(y=0.08)
    elif data.of_levels and np.nanmax(y) > 1:
        style.draw_rug(ax, x)
    elif data.groups is None:
        style.draw_points(ax, x, y)
    else:
        for i, group in enumerate(groups):
            rows = data.groups[picked] == group
            style.draw_points(ax, x[rows], y[rows], style.line_style(i)["color"])


def plot_distributions(errors: Mapping[str, Array], ax: Panels) -> Figure:
    """A frequency polygon for each model."""
    figure, (panel,) = style.panels(1, ax)
    everything = np.concatenate(list(errors.values()))
    edges = np.histogram_bin_edges(
        everything, int(np.clip(2 * (len(everything) / len(errors)) ** (1 / 3), 8, 80))
    )
    middles = np.concatenate([[2 * edges[0] - edges[1]], edges]) + (edges[1] - edges[0]) / 2
    for i, (name, values) in enumerate(errors.items()):
        counts = np.pad(np.histogram(values, edges)[0], 1)
        panel.plot(middles, counts, lw=1.8, label=name, **style.line_style(i))
    panel.axvline(0, color=style.GREY, lw=0.7, linestyle=":")
    panel.set(xlabel="residual", ylabel="rows")
    style.draw_legend(panel)
    return figure


def plot_basis(x: Array, columns: Array, knots: Array, ax: Panels) -> Figure:
    figure, (panel,) = panels(1, ax)
    for knot in knots:
        panel.axvline(knot, color=GREY, lw=0.7, linestyle=":")
    for j, column in enumerate(columns.T):
        panel.plot(x, column, lw=1.6, **line_style(j))
    panel.set(xlabel="x", ylabel="basis function")
    return figure
