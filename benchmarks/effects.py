"""Seeded data built term by term, with each term's true effect and its text for each program."""

import numpy as np
import pandas as pd
from contests import Contest, batten_fit
from jobs import Peer, bam
from numpy.typing import NDArray
from responses import draw
from scipy.special import expit, ndtr, ndtri
from simulate import CURVES

KINDS = ("uniform", "normal", "skewed", "integer")
R_FAMILIES = {
    "gaussian": "gaussian",
    "binomial": "binomial",
    "poisson": "poisson",
    "gamma": "Gamma('log')",
    "negative_binomial": "nb",
    "tweedie": "tw",
    "beta": "betar",
    "student_t": "scat",
}
_SIGNAL_SD = 0.9  # on the link's scale, whatever the number of terms


def _call(function: str, *arguments: object, **options: object) -> str:
    stated = [f"{name} = {value}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*map(str, arguments), *stated])})"


def _labelled(codes: NDArray) -> pd.Categorical:
    """With text for levels, since Parquet would turn whole numbers back into a numeric column."""
    return pd.Categorical.from_codes(codes, list(map(str, range(codes.max() + 1))))


class Simulation:
    """Each method adds a term. The normal scores of all numeric columns share `correlation`.

    `terms` is for batten and mgcv, and `lme4_terms` for lme4, where a smooth is a natural spline
    of the same size. `sizes` describes the terms, and `coefficients` counts their columns.
    """

    def __init__(self, rows: int, random: np.random.Generator, correlation: float = 0.3) -> None:
        self.rows = rows
        self.random = random
        self.correlation = correlation
        self.common = random.normal(size=rows)
        self.columns: dict[str, object] = {}
        self.signal = np.zeros(rows)
        self.terms: list[str] = []
        self.lme4_terms: list[str] = []
        self.sizes: list[str] = []
        self.coefficients = 1

    def _number(self, kind: str | None = None) -> tuple[str, NDArray]:
        """A new column's name, and its ranks between 0 and 1, on which its effect depends."""
        noise = self.random.normal(size=self.rows)
        rank = ndtr(self.correlation**0.5 * self.common + (1 - self.correlation) ** 0.5 * noise)
        name = f"x{len(self.columns)}"
        match kind or self.random.choice(KINDS):
            case "uniform":
                self.columns[name] = rank
            case "normal":
                self.columns[name] = 50 + 10 * ndtri(rank)
            case "skewed":
                self.columns[name] = np.exp(0.7 * ndtri(rank))
            case "integer":
                count = self.random.choice([24, 60, 365])
                self.columns[name] = np.floor(count * rank)
                rank = (np.floor(count * rank) + 0.5) / count
        return name, rank

    def _store_factor(self, codes: NDArray) -> tuple[str, NDArray]:
        name = f"g{len(self.columns)}"
        codes = np.unique(codes, return_inverse=True)[1]
        self.columns[name] = _labelled(codes)
        return name, codes

    def _factor(self, levels: int) -> tuple[str, NDArray]:
        """Every level occurs, and they are of uneven sizes."""
        shares = self.random.dirichlet(np.full(levels, 3.0))
        others = self.random.choice(levels, self.rows - levels, p=shares)
        return self._store_factor(self.random.permutation(np.append(np.arange(levels), others)))

    def _curve(self, rank: NDArray) -> NDArray:
        return CURVES[self.random.integers(1, len(CURVES))](rank)

    def _by_level(self, codes: NDArray, sd: float = 0.6) -> NDArray:
        return self.random.normal(0, sd, codes.max() + 1)[codes]

    def _add(self, term: str, effect: NDArray, count: int, size: str, lme4: str = "") -> None:
        self.terms.append(term)
        self.lme4_terms.append(lme4 or term)
        self.sizes.append(size)
        self.signal += effect
        self.coefficients += count

    def linear(self, effect: float = 0.3) -> None:
        x, _ = self._number()
        values = np.asarray(self.columns[x])
        self._add(x, effect * values / values.std(), 1, "x")

    def factor(self, levels: int) -> None:
        g, codes = self._factor(levels)
        self._add(g, self._by_level(codes, 0.4), levels - 1, f"factor {levels}")

    def smooth(self, basis: str = "tp", k: int | None = None, kind: str | None = None) -> None:
        """A stated `k` of 20 or more has a column with enough distinct values."""
        kinds = KINDS[:3] if (k or 0) >= 20 else KINDS
        x, rank = self._number(kind or self.random.choice(kinds))
        term = _call("s", x, bs=None if basis == "tp" else f'"{basis}"', k=k)
        count = (k or 10) - 1
        size = f"{basis} {k}" if k else basis
        self._add(term, self._curve(rank), count, size, _call("ns", x, count))

    def by_factor(self, levels: int) -> None:
        x, rank = self._number()
        g, codes = self._factor(levels)
        effect = (1 + self._by_level(codes)) * self._curve(rank)
        self._add(f"{g} + s({x}, by = {g})", effect, 10 * levels - 1, f"by {levels}")

    def by_number(self) -> None:
        x, rank = self._number()
        z, multiplier = self._number("uniform")
        self._add(f"s({x}, by = {z})", multiplier * self._curve(rank), 10, "by x")

    def _bumps(self, dimensions: int, kind: str | None) -> tuple[tuple[str, ...], NDArray]:
        """New columns, and a sum of four Gaussian bumps in their ranks."""
        names, ranks = zip(*(self._number(kind) for _ in range(dimensions)), strict=True)
        effect = np.zeros(self.rows)
        for sign in (1, -1, 1, -1):
            centre = self.random.uniform(0.1, 0.9, (dimensions, 1))
            width = self.random.uniform(0.1, 0.2) * dimensions
            effect += 2 * sign * np.exp(-(((np.array(ranks) - centre) / width) ** 2).sum(axis=0))
        return names, effect

    def surface(self, k: int | None = None, dimensions: int = 2) -> None:
        """Its columns share a scale, as an isotropic smooth's must."""
        names, effect = self._bumps(dimensions, self.random.choice(KINDS[:3]))
        size = f"{dimensions}-d tp {k or ''}".strip()
        self._add(_call("s", *names, k=k), effect, k or {2: 30, 3: 110}[dimensions], size)

    def tensor(self, *k: int) -> None:
        """Five functions in every margin are left to the default, and so may grow."""
        names, effect = self._bumps(len(k), None)
        term = _call("te", *names, k=None if set(k) == {5} else _call("c", *k))
        self._add(term, effect, int(np.prod(k)), "te " + "x".join(map(str, k)))

    def interaction(self) -> None:
        (x, z), effect = self._bumps(2, None)
        self._add(f"s({x}) + s({z}) + ti({x}, {z})", effect, 34, "s + s + ti")

    def factor_smooth(self, levels: int, k: int | None = None) -> None:
        x, rank = self._number()
        g, codes = self._factor(levels)
        effect = sum(self._by_level(codes, 0.5) * np.cos(j * np.pi * rank) for j in range(3))
        term = _call("s", x, g, bs='"fs"', k=k)
        self._add(term, effect, levels * (k or 10), f"fs {levels} by {k or 10}")

    def intercepts(self, levels: int, bars: bool = False) -> None:
        """With `bars`, batten too is given lme4's notation."""
        g, codes = self._factor(levels)
        lme4 = f"(1 | {g})"
        size = f"(1 | {levels:,})" if bars else f"re {levels:,}"
        self._add(lme4 if bars else f's({g}, bs = "re")', self._by_level(codes), levels, size, lme4)

    def slopes(self, levels: int, bars: bool = False) -> None:
        """Intercepts and slopes, which are correlated with `bars` and independent without."""
        x, rank = self._number("uniform")
        g, codes = self._factor(levels)
        intercept = self._by_level(codes)
        effect = intercept + (0.5 + self._by_level(codes) + 0.5 * bars * intercept) * rank
        lme4 = f"{x} + (1 + {x} {'|' if bars else '||'} {g})"
        term = lme4 if bars else f'{x} + s({g}, bs = "re") + s({g}, {x}, bs = "re")'
        size = f"(1 + x | {levels:,})" if bars else f"re and slope {levels:,}"
        self._add(term, effect, 2 * levels + 1, size, lme4)

    def nested(self, levels: int, within: int, bars: bool = False) -> None:
        """Each of `levels` outer groups holds `within` inner ones."""
        inner, codes = self._factor(levels * within)
        outer, outer_codes = self._store_factor(codes // within)
        effect = self._by_level(codes, 0.4) + self._by_level(outer_codes)
        term = f's({outer}, bs = "re") + s({inner}, bs = "re")'
        lme4 = f"(1 | {outer}) + (1 | {inner})"
        size = f"re {levels * within:,} in {levels:,}"
        if bars:
            self.columns[inner] = _labelled(codes % within)
            term = lme4 = f"(1 | {outer}/{inner})"
            size = f"(1 | {levels:,}/{within})"
        self._add(term, effect, levels * (within + 1), size, lme4)

    def data(self, family: str) -> pd.DataFrame:
        """The columns, with the response `y` and its mean `truth`."""
        eta = _SIGNAL_SD * (self.signal - self.signal.mean()) / self.signal.std()
        if family in ("binomial", "beta"):
            truth = expit(1.3 * eta - 0.5)
        else:
            truth = eta if family in ("gaussian", "student_t") else np.exp(0.5 + 0.7 * eta)
        y = draw(family, truth, np.ones(self.rows), self.random)
        return pd.DataFrame(self.columns | {"y": y, "truth": truth})

    def contest(self, family: str, against: str) -> Contest:
        """`gam` against `"bam"`, against `"lme4"`, or `"alone"`."""
        formula = "y ~ " + " + ".join(self.terms)
        options = {"family": family} | ({"link": "log"} if family == "gamma" else {})
        peers = {"bam": (bam(formula, R_FAMILIES[family]),), "lme4": (self._lme4(family),)}
        counts = {size: self.sizes.count(size) for size in self.sizes}
        sizes = [size if count == 1 else f"{count} × {size}" for size, count in counts.items()]
        return Contest(
            name=f"{family}: {', '.join(sizes)}",
            data=self.data(family),
            own=batten_fit("gam", formula, **options),
            peers=peers.get(against, ()),
        )

    def _lme4(self, family: str) -> Peer:
        formula = "y ~ " + " + ".join(self.lme4_terms)
        verb, more = ("lmer", "") if family == "gaussian" else ("glmer", f", {R_FAMILIES[family]}")
        return Peer(verb, f"fitted({verb}({formula}, d{more}))", "library(lme4); library(splines)")
