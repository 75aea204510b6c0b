"""One self-contained HTML page for a model."""

import base64
import io
import os
from collections.abc import Callable, Mapping

from matplotlib.figure import Figure

from batten.data.writing import replacing
from batten.present.document import Document, render
from batten.present.style import separate_panels


def _data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def write_report(
    path: str | os.PathLike[str],
    summary: Document,
    check: Document | None,
    plots: Mapping[str, Callable[[], object]],
) -> None:
    """Each panel is a picture of its own, so that the page can reflow to any width."""
    pictures = {}
    for heading, draw in plots.items():
        with separate_panels() as figures:
            draw()
        pictures[heading] = [
            (_data_url(figure), figure.axes[0].get_title() or figure.axes[0].get_ylabel())
            for figure in figures
        ]
    page = render("report.html", summary=summary, check=check, pictures=pictures)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
