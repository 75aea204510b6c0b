"""Plots of residuals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.errors import BattenError
from batten.inference.effects import Axis
from batten.present import style
from batten.tables import Columns, Panels

_GAUSSIAN_IQR = 1.349  # in standard deviations


def plot_diagnostics(table: Columns, edf: float | None, ax: Panels) -> Figure:
    """A model with no leverages gets a histogram in their place."""
    figure, (versus, normal, location, last) = style.panels(4, ax, (4.2, 3.2))
    standardised = table["standardised"]
    picked = style.thinned(standardised, *([table["hat"]] if "hat" in table else []))
    _with_trend(versus, table["fitted"], table["residual"], picked)
    versus.axhline(0, color=style.GREY, lw=0.7, linestyle=":")
    versus.set(xlabel="fitted (link scale)", ylabel="residual")
    _with_trend(location, table["fitted"], np.sqrt(abs(standardised)), picked)
    location.set(xlabel="fitted (link scale)", ylabel="√|standardised residual|")
    _quantile_plot(normal, table)
    if "hat" in table and edf:
        _leverage_plot(last, table["hat"][picked], standardised[picked], edf)
    else:
        values = standardised[~np.isnan(standardised)]
        last.hist(
            values, int(np.clip(np.sqrt(len(values)), 5, 60)), color=style.COLOURS[0], alpha=0.7
        )
        last.set(xlabel="standardised residual", ylabel="rows")
    titles = ["Residuals against the fit", "Normal Q-Q", "Scale and location"]
    titles.append("Leverage" if "hat" in table else "Distribution")
    for panel, title in zip((versus, normal, location, last), titles, strict=True):
        panel.set_title(title, fontsize="medium")
    return figure


def _with_trend(ax: Axes, x: Array, y: Array, picked: Array | slice) -> None:
    """The points, and the mean of y in bins of x with about equal counts."""
    style.draw_points(ax, x[picked], y[picked])
    known = np.flatnonzero(~np.isnan(y))[:: max(1, len(y) // 100_000)]
    if len(known) >= 20:
        count = int(np.clip(len(known) ** 0.4, 3, 30))
        bins = np.unique(np.quantile(x[known], np.arange(1, count) / count)).searchsorted(x[known])
        sizes = np.bincount(bins)
        means = [
            np.bincount(bins, values[known])[sizes > 0] / sizes[sizes > 0] for values in (x, y)
        ]
        ax.plot(*means, color=style.COLOURS[1], lw=1.6, zorder=3)


def _quantile_plot(ax: Axes, table: Columns) -> None:
    """With the envelope, or else a line through the quartiles."""
    order = np.argsort(table["expected"])[: np.count_nonzero(~np.isnan(table["expected"]))]
    count = len(order)
    values = table["standardised"]
    quartiles = values[order[[count // 4, 3 * count // 4]]] if count else np.zeros(2)
    if count > 2000:
        ranks = np.arange(count)
        shown = np.concatenate([ranks[:500], ranks[:: count // 1000], ranks[-500:]])
        order = order[np.unique(shown)]
    expected, lower, upper = (table[name][order] for name in ("expected", "lower", "upper"))
    line = quartiles.mean() + np.diff(quartiles) / _GAUSSIAN_IQR * expected
    if not np.isnan(lower).all():
        ax.fill_between(expected, lower, upper, color=style.COLOURS[0], alpha=0.2, lw=0)
        line = expected
    ax.plot(expected, line, color=style.COLOURS[1], lw=1.2)
    ax.plot(expected, values[order], "o", color=style.GREY, ms=3, mew=0, alpha=0.7)
    ax.set(xlabel="Gaussian quantile", ylabel="standardised residual")


def _leverage_plot(ax: Axes, hat: Array, standardised: Array, edf: float) -> None:
    """With the curves where Cook's distance is a half, if any row comes near them."""
    style.draw_points(ax, hat, standardised)
    ax.set(xlabel="leverage", ylabel="standardised residual")
    grid = np.linspace(hat.max() / 100, min(hat.max(), 0.999), 200)
    bound = np.sqrt(0.5 * edf * (1 - grid) / grid)
    limits = ax.get_ylim()
    if bound[-1] < max(abs(limits[0]), limits[1]):
        ax.plot(grid, bound, "--", color=style.COLOURS[1], lw=1, label="Cook's distance 0.5")
        ax.plot(grid, -bound, "--", color=style.COLOURS[1], lw=1)
        ax.set_ylim(limits)
        style.draw_legend(ax)


def plot_against_predictors(
    variables: Sequence[tuple[Axis, Column]], errors: Array, ax: Panels
) -> Figure:
    if not variables:
        raise BattenError("The model has no predictors to plot residuals against.")
    figure, axes = style.panels(min(len(variables), 60), ax)
    for panel, (axis, values) in zip(axes, variables, strict=False):
        if isinstance(values, Factor):
            style.draw_points(panel, style.jittered(values.codes), errors)
            means = np.bincount(values.codes, errors, len(values.levels)) / values.counts()
            panel.plot(means, "o", color=style.COLOURS[1], ms=4, zorder=3)
            style.label_levels(panel, values.levels)
        else:
            _with_trend(panel, values, errors, slice(None))
        panel.axhline(0, color=style.GREY, lw=0.7, linestyle=":")
        style.label_axis(panel.xaxis, axis.label, axis.domain.is_date)
        panel.set_ylabel("residual")
    return figure
