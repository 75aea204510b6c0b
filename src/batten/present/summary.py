"""The sections of a model's summary and of its check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from batten.data.frames import make_table
from batten.families import Family
from batten.inference.checks import Finding
from batten.inference.statistics import Statistics
from batten.present.document import Document, Printed, Section, degrees, number, p_value, text_table
from batten.tables import Columns, UserTable

SIGNIFICANCE = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def family_section(family: Family) -> Section:
    return Section(lines=[f"Family: {family}", f"Link function: {family.link}"])


def coefficient_section(heading: str, tidy: Columns, df: float) -> list[Section]:
    if not len(tidy["term"]):
        return []
    letter = "z" if np.isinf(df) else "t"
    headings = {"term": "", "estimate": "Estimate"}
    if not np.isnan(tidy["std_error"]).all():
        headings |= {
            "std_error": "Std. Error",
            "statistic": f"{letter} value",
            "p_value": f"Pr(>|{letter}|)",
        }
    return [Section(heading, text_table(tidy, headings))]


def smooth_section(heading: str, smooths: Columns, df: float) -> list[Section]:
    if not len(smooths["term"]):
        return []
    statistic = "Chi.sq" if np.isinf(df) else "F"
    headings = {"term": "", "edf": "edf", "ref_df": "Ref.df", "statistic": statistic}
    rounded = {name: np.round(smooths[name], 4) for name in ("edf", "statistic")}
    table = text_table({**smooths, **rounded}, headings | {"p_value": "p-value"})
    return [Section(heading, table)]


def variance_section(components: Columns) -> list[Section]:
    if not len(components["group"]):
        return []
    headings = {
        "group": "Group",
        "term": "Term",
        "sd": "Std. Dev.",
        "lower": "2.5%",
        "upper": "97.5%",
    }
    shown = dict(components)
    for name in (name for name in components if name.startswith("correlation")):
        shown[name] = np.array(
            [f"{r:.2f}" if np.isfinite(r) else "" for r in components[name]], object
        )
        headings |= (
            {name: name.replace("correlation", "Corr.").replace("_", " ")}
            if any(shown[name])
            else {}
        )
    return [Section("Random effects", text_table(shown, headings))]


def residual_error_line(glance: Statistics) -> str:
    df = degrees(glance["df_residual"])
    return f"Residual standard error: {number(glance['sigma'])} on {df} degrees of freedom"


def least_squares_lines(glance: Statistics) -> list[str]:
    """The foot of R's `summary.lm`."""
    lines = [
        residual_error_line(glance),
        f"Multiple R-squared: {number(glance['r_squared'])}, "
        f"adjusted R-squared: {number(glance['adj_r_squared'])}",
    ]
    if "statistic" in glance:
        lines.append(
            f"F-statistic: {number(glance['statistic'])} on {degrees(glance['df'])} and "
            f"{degrees(glance['df_residual'])} DF, p-value: {p_value(glance['p_value'])}"
        )
    return lines


def deviance_lines(glance: Statistics, null_df: float) -> list[str]:
    """The foot of R's `summary.glm`."""
    return [
        f"Dispersion: {number(glance['scale'], 5)}",
        f"Null deviance: {number(glance.get('null_deviance', np.nan), 5)} on {degrees(null_df)} "
        "degrees of freedom",
        f"Residual deviance: {number(glance['deviance'], 5)} on "
        f"{degrees(glance['df_residual'])} degrees of freedom",
        f"AIC: {number(glance['aic'], 5)}",
    ]


def additive_lines(glance: Statistics, criterion: str) -> list[str]:
    """The foot of mgcv's `summary.gam`."""
    fits = (
        [f"R-sq.(adj) = {number(glance['adj_r_squared'], 3)}"] if "adj_r_squared" in glance else []
    )
    if "deviance_explained" in glance:
        fits.append(f"Deviance explained = {number(100 * glance['deviance_explained'], 3)}%")
    return [
        "   ".join(fits),
        f"{criterion} = {number(glance['score'], 5)}   Scale est. = {number(glance['scale'], 5)}"
        f"   n = {glance['nobs']}",
    ]


_CHECK_TABLES = {
    "basis_size": (
        "Basis size",
        {"k": "k'", "edf": "edf", "k_index": "k-index", "p_value": "p-value"},
    ),
    "concurvity": ("Concurvity", {"observed": "observed", "worst": "worst"}),
}


@dataclass(frozen=True, repr=False)
class Check(Printed):
    """The result of `check()`. Print it to read it; its attributes are tables."""

    _findings: Sequence[Finding]
    _tables: Mapping[str, Columns]
    _library: str

    @property
    def ok(self) -> bool:
        """Whether nothing needs attention."""
        return all(finding.ok for finding in self._findings)

    @property
    def findings(self) -> UserTable:
        """A row for each finding: `topic`, `ok`, `message`."""
        names = ("topic", "ok", "message")
        return make_table(
            {n: [getattr(f, n) for f in self._findings] for n in names}, self._library
        )

    @property
    def basis_size(self) -> UserTable:
        """A row for each smooth: `term`, `k`, `edf`, `k_index`, `p_value`."""
        return self._table("basis_size")

    @property
    def concurvity(self) -> UserTable:
        """A row for each smooth: `term`, `observed`, `worst`."""
        return self._table("concurvity")

    @property
    def influence(self) -> UserTable:
        """The five most influential rows, counted from 1: `row`, `hat`, `cooksd`."""
        return self._table("influence")

    def _table(self, name: str) -> UserTable:
        return make_table(self._tables.get(name, {}), self._library)

    def _document(self) -> Document:
        sections = [
            Section(heading, lines=lines)
            for heading, ok in (("Needs attention", False), ("In order", True))
            if (lines := [f"- {f.message}" for f in self._findings if f.ok == ok])
        ]
        for name, (heading, headings) in _CHECK_TABLES.items():
            if name in self._tables and len(self._tables[name]["term"]):
                table = text_table(self._tables[name], {"term": ""} | headings)
                sections.append(Section(heading, table))
        return Document("Model check", sections)
