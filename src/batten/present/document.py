"""Headings, lines and tables that print as text and render as HTML."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from batten.arrays import Array

_WIDTH = 100


@dataclass(frozen=True)
class Section:
    """`lines` come after the `table`, whose columns are already text."""

    heading: str = ""
    table: Mapping[str, Sequence[str]] | None = None
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Document:
    title: str
    sections: Sequence[Section]

    def __str__(self) -> str:
        return "\n\n".join([printable(self.title), *map(_section_text, self.sections)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return render("document.html", document=self)


class Printed(ABC):
    """A result that prints, and shows in a notebook, as a document."""

    @abstractmethod
    def _document(self) -> Document: ...

    def __repr__(self) -> str:
        return str(self._document())

    def _repr_html_(self) -> str:
        return self._document()._repr_html_()


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("batten.present")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a terminal does not obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _section_text(section: Section) -> str:
    lines = [f"{section.heading}:"] if section.heading else []
    if section.table:
        columns = [[name.strip(), *map(printable, cells)] for name, cells in section.table.items()]
        widths = [max(map(len, column)) for column in columns]
        for first, *rest in zip(*columns, strict=True):
            cells = (
                cell.ljust(width) if name.isspace() else cell.rjust(width)
                for cell, width, name in zip(rest, widths[1:], list(section.table)[1:], strict=True)
            )
            lines.append("  ".join([first.ljust(widths[0]), *cells]).rstrip())
    for line in map(printable, section.lines):
        lines += textwrap.wrap(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(lines)


def number(value: float, digits: int = 4) -> str:
    """A number to a few significant digits, without an exponent where that reads well."""
    if not np.isfinite(value):
        return "NA" if np.isnan(value) else f"{value:g}".replace("inf", "Inf")
    if value == 0 or not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}" if value else "0"
    return f"{value:.{max(0, digits - 1 - int(np.floor(np.log10(abs(value)))))}f}"


def degrees(value: float) -> str:
    """Degrees of freedom: whole if they are."""
    return f"{value:.0f}" if abs(value - round(value)) < 1e-9 else f"{value:.2f}"


def p_value(value: float) -> str:
    return "<2e-16" if value < 2e-16 else number(value, 3)


def stars(value: float) -> str:
    marks = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((mark for limit, mark in marks if value < limit), "")


def text_table(columns: Mapping[str, Array], headings: Mapping[str, str]) -> dict[str, list[str]]:
    """The `columns` named in `headings`, as text under those headings, with stars for p-values."""
    table = {}
    for name, heading in headings.items():
        values = np.asarray(columns[name])
        spell = p_value if name == "p_value" else number if values.dtype.kind == "f" else str
        table[heading] = [spell(value) for value in values]
    if "p_value" in headings:
        table[" "] = [stars(value) for value in columns["p_value"]]
    return table
