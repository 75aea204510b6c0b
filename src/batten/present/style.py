"""What every plot shares: colour-blind safe colours, plain labels, and figures."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.errors import BattenError, setting
from batten.present.document import printable
from batten.tables import Columns, Panels

# Okabe and Ito's palette, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
GREY = "#6E6E6E"
MOST_NAMED = 30  # levels that get a tick of their own
_MOST_POINTS = 20_000
_SEPARATE: ContextVar[list[Figure] | None] = ContextVar("separate", default=None)


def line_style(index: int) -> dict[str, Any]:
    """A colour, and past the last colour a dash, for one of several curves."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index // len(COLOURS) % 4]}


def plain(text: object, most: int = 48) -> str:
    """Users' text for a label: never read as mathematics, and not too long."""
    words = printable(str(text))
    return (words if len(words) <= most else words[: most - 1] + "…").replace("$", r"\$")


def panels(
    count: int, ax: Panels = None, size: tuple[float, float] = (3.9, 3.1)
) -> tuple[Figure, list[Axes]]:
    """The user's axes, or a new figure with `count` of them."""
    if ax is not None:
        given = list(np.asarray(ax).flat)
        if len(given) < count:
            raise BattenError(f"This plot has {count} panels: pass as many axes, or name one term.")
        return given[0].figure, given[:count]
    if (figures := _SEPARATE.get()) is not None:
        figures += [Figure(figsize=(4.2, 3.3), layout="constrained") for _ in range(count)]
        return figures[0], [_open(figure.add_subplot()) for figure in figures[-count:]]
    from matplotlib import pyplot

    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    zoom = 1.4 if count == 1 else 1.0
    figure = pyplot.figure(
        figsize=(zoom * size[0] * columns, zoom * size[1] * rows), layout="constrained"
    )
    return figure, [_open(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]


def _open(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def separate_panels() -> AbstractContextManager[list[Figure]]:
    """Within this, each panel is drawn on a figure of its own, which pyplot never sees."""
    return setting(_SEPARATE, [])


def thinned(*columns: Array) -> Array | slice:
    """The rows to draw: all, or a seeded sample and the extremes of each column."""
    count = len(columns[0])
    if count <= _MOST_POINTS:
        return slice(None)
    ends = [
        np.argpartition(np.nan_to_num(sign * column, nan=np.inf), 100)[:100]
        for column in columns
        for sign in (1, -1)
    ]
    return np.unique(
        np.concatenate([np.random.default_rng(0).integers(count, size=_MOST_POINTS), *ends])
    )


def jittered(places: Array | list[int]) -> Array:
    return places + np.random.default_rng(0).uniform(-0.25, 0.25, len(places))


def label_levels(ax: Axes, labels: Sequence[object]) -> None:
    """Name the positions 0, 1, 2... along the bottom; where there are many, only some."""
    step = -(-len(labels) // MOST_NAMED)
    texts = [plain(label, 20) for label in labels[::step]]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    crowded = max(map(len, texts)) * len(texts) > 36
    size = "small" if len(texts) < 14 else "x-small"
    ax.set_xticks(range(0, len(labels), step), texts, fontsize=size, **(slant if crowded else {}))
    ax.set_xlim(-0.5, len(labels) - 0.5)


def draw_rug(ax: Axes, x: Array, top: bool = False) -> None:
    """A tick for each distinct value, along the bottom or the top."""
    values = np.unique(x)
    ends = (0.975, 1.0) if top else (0.0, 0.025)
    xs = np.repeat(values, 3)
    ys = np.tile([*ends, np.nan], len(values))
    alpha = 0.6 if len(values) < 300 else 0.25
    ax.plot(
        xs, ys, transform=ax.get_xaxis_transform(), color=GREY, lw=0.6, alpha=alpha, scaley=False
    )


def draw_points(ax: Axes, x: Array, y: Array, colour: str = GREY) -> None:
    """A scatter that stays legible, and quick, however many points there are."""
    size, alpha = (3.5, 0.6) if len(x) < 300 else (2.5, 0.35) if len(x) < 2000 else (2.0, 0.2)
    ax.plot(
        x, y, "o", color=colour, ms=size, mew=0, alpha=alpha, zorder=1, rasterized=len(x) > 2000
    )


def draw_band(ax: Axes, x: Array, table: Columns, index: int = 0, label: str | None = None) -> None:
    """A curve with its band, if it has one."""
    style = line_style(index)
    if not np.isnan(table["lower"]).all():
        ax.fill_between(
            x, table["lower"], table["upper"], color=style["color"], alpha=0.2, lw=0, zorder=2
        )
    ax.plot(x, table["fit"], lw=1.8, label=label, zorder=3, **style)


def label_axis(axis: Axis, text: str, is_date: bool = False) -> None:
    """Name an axis. Days since 1970 are shown as dates."""
    axis.set_label_text(plain(text))
    if is_date:
        from matplotlib import dates

        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def draw_legend(ax: Axes, title: str | None = None, outside: bool = False) -> None:
    """A legend of the labelled lines. Matplotlib alone would skip labels that start with "_"."""
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    labels = [plain(line.get_label(), 28) for line in lines]
    options: dict[str, Any] = {"frameon": False, "fontsize": "small", "title_fontsize": "small"}
    options |= {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {}
    legend = ax.legend(lines, ["-"] * len(lines), title=title and plain(title), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
