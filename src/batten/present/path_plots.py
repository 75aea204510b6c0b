"""Plots of paths: sweeps, boosting steps, shrinkage, subset sizes and tuning grids."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from batten.arrays import Array
from batten.present import style
from batten.tables import Columns, Panels


def plot_history(coefficients: Columns, changes: Array, ax: Panels) -> Figure:
    figure, (paths, steps) = style.panels(2, ax, (4.6, 3.4))
    sweeps = np.arange(len(changes))
    for j, (name, path) in enumerate(coefficients.items()):
        paths.plot(sweeps, path, marker=".", label=name, **style.line_style(j))
    if len(coefficients) <= 10:
        style.draw_legend(paths)
    steps.semilogy(sweeps, np.maximum(changes, 1e-17), marker=".", color=style.COLOURS[0])
    for panel, label in ((paths, "coefficient"), (steps, "relative change")):
        panel.set(xlabel="sweep", ylabel=label)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_boosting(risk: Mapping[str, Array], importance: Mapping[str, Array], ax: Panels) -> Figure:
    figure, (path, bars) = style.panels(2, ax, (4.6, 3.4))
    path.plot(risk["step"], risk["risk"], color=style.COLOURS[0], lw=1.8)
    path.set(xlabel="step", ylabel="training risk")
    labels = importance["term"][:20][::-1]
    shares = importance["share"][:20][::-1]
    bars.barh(range(len(shares)), shares, color=style.COLOURS[0])
    bars.set_yticks(
        range(len(shares)), [style.plain(label, 24) for label in labels], fontsize="small"
    )
    bars.set_xlabel("share of the fall in risk")
    return figure


def plot_shrinkage(lams: Array, slopes: Mapping[str, Array], chosen: float, ax: Panels) -> Figure:
    figure, (panel,) = style.panels(1, ax, (4.8, 3.3))
    largest = sorted(slopes, key=lambda name: -abs(slopes[name]).max())[: len(style.COLOURS)]
    for name, path in slopes.items():
        if name in largest:
            panel.semilogx(lams, path, label=name, lw=1.6, **style.line_style(largest.index(name)))
        else:
            panel.semilogx(lams, path, color=style.GREY, lw=0.6)
    panel.axvline(max(chosen, lams[-1]), color=style.GREY, lw=0.8, linestyle=":")
    sizes = [abs(slopes[name]).max() for name in largest]
    if sizes and 0 < 20 * sizes[-1] < sizes[0]:
        panel.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(sizes[-1])))
    panel.set(xlabel="lambda", ylabel="coefficient")
    style.draw_legend(panel, outside=True)
    return figure


def plot_subsets(table: Mapping[str, Array], ax: Panels) -> Figure:
    figure, axes = style.panels(3, ax)
    criteria = (("adj_r_squared", "adjusted R²", -1), ("bic", "BIC", 1), ("cp", "Mallows' Cp", 1))
    for panel, (name, label, sign) in zip(axes, criteria, strict=True):
        panel.plot(table["n_vars"], table[name], marker="o", ms=4, color=style.COLOURS[0])
        best = np.nan_to_num(sign * table[name], nan=np.inf).argmin()
        _mark_best(panel, table["n_vars"][best], table[name][best])
        panel.set(xlabel="number of columns", ylabel=label)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _mark_best(ax: Axes, x: float, y: float) -> None:
    ax.plot(x, y, "o", ms=11, mfc="none", mec="black", mew=1.2, zorder=4)


def plot_tuning(
    table: Mapping[str, Array], names: Sequence[str], metric: str, best: int, ax: Panels
) -> Figure:
    """The parameter with the most values runs along the axis, and the others get a curve each."""
    figure, (panel,) = style.panels(1, ax)
    along = max(names, key=lambda name: len(set(table[name])), default=None)
    x = np.zeros(1) if along is None else table[along]
    ticks = None if x.dtype.kind in "iuf" and along else list(dict.fromkeys(x.tolist()))
    x = np.array([ticks.index(value) for value in x.tolist()]) if ticks else x
    groups = np.array(
        [", ".join(f"{n} = {table[n][i]}" for n in names if n != along) for i in range(len(x))]
    )
    for i, group in enumerate(dict.fromkeys(groups)):
        rows = np.flatnonzero(groups == group)[np.argsort(x[groups == group], kind="stable")]
        mean = table["mean"][rows]
        error = table["std_err"][rows]
        colour = style.line_style(i)["color"]
        if len(rows) > 40:
            panel.fill_between(x[rows], mean - error, mean + error, color=colour, alpha=0.2, lw=0)
        else:
            panel.vlines(x[rows], mean - error, mean + error, color=colour, lw=1, alpha=0.7)
        line = "o-" if len(rows) <= 40 else "-"
        panel.plot(x[rows], mean, line, color=colour, ms=4, label=str(group) or "held out")
        line = "_--" if ticks else "--"
        colour = colour if group else style.COLOURS[1]
        label = None if i else "training"
        panel.plot(x[rows], table["training"][rows], line, color=colour, label=label)
    _mark_best(panel, x[best], table["mean"][best])
    if ticks:
        style.label_levels(panel, ticks if along else [""])
    elif x.min() > 0 and x.max() / x.min() > 50 and np.median(x) < x.max() / 5:
        panel.set_xscale("log")
    elif x.dtype.kind in "iu":
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(xlabel=style.plain(along or ""), ylabel=style.plain(metric))
    style.draw_legend(panel)
    return figure
