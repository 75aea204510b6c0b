"""Plots of the effects table: curves, levels, surfaces and random effects."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from batten.arrays import Array
from batten.errors import BattenError
from batten.inference.effects import Effect
from batten.inference.partial_residuals import Shown
from batten.present import style
from batten.tables import Columns, Panels

_MOST_COLOURED = 8  # curves that get a band and a legend entry
_TOO_FAR = 0.1  # from the data, in the unit square, for a surface to be drawn


def plot_effects(
    tables: Sequence[tuple[Effect, Columns]],
    shown: Mapping[str, Shown],
    response: str | None,
    rug: bool,
    ax: Panels,
) -> Figure:
    """`response` names the vertical axis where effects are on the response's scale."""
    groups = _panel_groups(tables)
    figure, axes = style.panels(max(len(groups), 1), ax)
    if not groups:
        axes[0].set_axis_off()
        axes[0].text(0.5, 0.5, "The model has no terms to plot.", ha="center")
    for panel, group in zip(axes, groups, strict=False):
        effect, first = group[0]
        table = {name: np.concatenate([part[name] for _, part in group]) for name in first}
        rows = [shown[one.label] for one, _ in group if one.label in shown]
        label = effect.whole_label if len(group) > 1 else effect.label
        if len(effect.numeric) == 2:
            label += f" [{first['level'][0]}]" if effect.factors else ""
            _surface(panel, effect, table, rows, rug, response)
            panel.set_title(style.plain(label), fontsize="medium")
            continue
        if effect.numeric:
            _curves(panel, effect, table, rows, rug)
        elif len(table["fit"]) > style.MOST_NAMED and effect.parts[0].smooth:
            _random_effects(panel, table)
        else:
            _levels(panel, effect, table, rows)
        named = label if "(" in label else f"effect of {label}"
        panel.set_ylabel(style.plain(response or named, 36))
    return figure


def _panel_groups(tables: Sequence[tuple[Effect, Columns]]) -> list[list[tuple[Effect, Columns]]]:
    """The curves of one `by` factor share a panel; a surface has one for each level."""
    groups: dict[str | tuple[str, str], list[tuple[Effect, Columns]]] = {}
    for effect, table in tables:
        smooth = effect.parts[0].smooth
        if len(effect.numeric) == 2 and effect.factors:
            for level in dict.fromkeys(table["level"]):
                groups[effect.label, level] = [(effect, _rows(table, table["level"] == level))]
        elif smooth and smooth.level is not None and len(effect.numeric) == 1:
            groups.setdefault(effect.whole_label, []).append((effect, table))
        else:
            groups[effect.label] = [(effect, table)]
    if len(groups) > 60:
        raise BattenError(f"That would be {len(groups)} panels. Name the term to plot.")
    return list(groups.values())


def _rows(table: Columns, picked: Array) -> Columns:
    return {name: column[picked] for name, column in table.items()}


def _curves(ax: Axes, effect: Effect, table: Columns, shown: list[Shown], rug: bool) -> None:
    axis = effect.numeric[0]
    levels = list(dict.fromkeys(table["level"]))
    for i, rows in enumerate(shown):
        if rows.partial is not None:
            colour = style.line_style(i)["color"] if len(shown) > 1 else style.GREY
            style.draw_points(ax, rows.axes[0], rows.partial, colour)
    if len(levels) > _MOST_COLOURED:
        curves = table["fit"].reshape(len(levels), -1)[:200]
        ax.plot(table["x"][: curves.shape[1]], curves.T, color=style.COLOURS[0], lw=0.8, alpha=0.5)
    else:
        for i, level in enumerate(levels):
            curve = _rows(table, table["level"] == level)
            style.draw_band(ax, curve["x"], curve, i, level)
        if levels != [None]:
            smooth = effect.parts[0].smooth
            style.draw_legend(
                ax, ":".join(f.label for f in effect.factors) or (smooth.by if smooth else None)
            )
    if rug and shown:
        style.draw_rug(ax, np.concatenate([rows.axes[0] for rows in shown]))
    style.label_axis(ax.xaxis, axis.label, axis.domain.is_date)


def _levels(ax: Axes, effect: Effect, table: Columns, shown: list[Shown]) -> None:
    """A point and a bar for each level. One with no finite estimate is marked at the edge."""
    labels = table["level"]
    places = np.arange(len(table["fit"]))
    vague = table["se"] > max(100, 300 * table["se"].min())
    for rows in shown:
        if rows.partial is not None and len(rows.axes) == 1:
            place = {label: i for i, label in enumerate(labels)}
            style.draw_points(
                ax, style.jittered([place[label] for label in rows.axes[0]]), rows.partial
            )
    finite = _rows(table, ~vague)
    colour = style.COLOURS[0]
    ax.vlines(places[~vague], finite["lower"], finite["upper"], color=colour, lw=1.8, zorder=3)
    ax.plot(
        places[~vague], finite["fit"], "o", color=colour, ms=5 if len(labels) < 50 else 2, zorder=3
    )
    for i in np.flatnonzero(vague):
        low = table["fit"][i] < table["fit"][table["se"].argmin()]
        edge = ax.get_xaxis_transform()
        ax.plot(
            i, 0.03 if low else 0.97, "v" if low else "^", color=style.COLOURS[1], transform=edge
        )
    style.label_levels(ax, labels.tolist())
    ax.set_xlabel(style.plain(":".join(axis.label for axis in effect.factors)))


def _random_effects(ax: Axes, table: Columns) -> None:
    """The estimates against Gaussian quantiles, on which they should lie in a line."""
    values = np.sort(table["fit"])
    quantiles = ndtri((np.arange(len(values)) + 0.5) / len(values))
    ends = quantiles[[0, -1]]
    ax.plot(ends, values.mean() + values.std() * ends, color=style.GREY, lw=1, linestyle="--")
    ax.plot(quantiles, values, "o", color=style.COLOURS[0], ms=3, mew=0)
    ax.set_xlabel("Gaussian quantiles")


def _surface(
    ax: Axes, effect: Effect, table: Columns, shown: list[Shown], rug: bool, response: str | None
) -> None:
    x = np.unique(table["x"])
    y = np.unique(table["x2"])
    z = np.full((len(y), len(x)), np.nan)
    z[y.searchsorted(table["x2"]), x.searchsorted(table["x"])] = table["fit"]
    for rows in shown:
        z[_far_from(x, y, *rows.axes[:2])] = np.nan
    reach = np.nanmax(abs(z)) or 1.0
    colours = {"cmap": "viridis"} if response else {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    filled = ax.contourf(x, y, z, levels=14, **colours)
    if np.nanmax(z) > np.nanmin(z):
        ax.contour(x, y, z, levels=filled.levels, colors="black", linewidths=0.3, alpha=0.5)
    ax.figure.colorbar(filled, ax=ax, label=style.plain(response) if response else "")
    for rows in shown if rug else ():
        ax.plot(*(values[:1500] for values in rows.axes[:2]), ".", color="black", ms=1, alpha=0.3)
    for side, axis in zip((ax.xaxis, ax.yaxis), effect.numeric, strict=True):
        style.label_axis(side, axis.label, axis.domain.is_date)


def _far_from(x: Array, y: Array, data_x: Array, data_y: Array) -> Array:
    across = np.square(np.subtract.outer(x, data_x) / np.ptp(x))
    up = np.square(np.subtract.outer(y, data_y) / np.ptp(y))
    return np.array([(across + row).min(axis=1) for row in up]) > _TOO_FAR**2
