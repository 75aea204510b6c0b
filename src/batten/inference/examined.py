"""A fit against its own rows: residuals, influence, checks, and what plots show of them."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.frames import Table
from batten.data.rows import Block, Rows, add_each
from batten.engine.cells import CellSums, Grid, Ruler, block_sums
from batten.errors import BattenError, silently
from batten.frame.frame import RAW, RESPONSE, WEIGHT
from batten.inference import checks, patterns
from batten.inference.effects import Axis, Effect
from batten.inference.fitted import Fitted
from batten.inference.new_data import split_offset
from batten.inference.residuals import cooks_distances, envelope

_MOST_CHECKED = 20_000
_PATTERN_CELLS = 256
_MOST_DRAWN = 5_000


@dataclass(frozen=True)
class Shown:
    """The training rows on an effect's axes, and their partial residuals if wanted."""

    axes: list[Array]
    partial: Array | None


@dataclass(frozen=True)
class Examined(Fitted):
    def _residuals(self, kind: str, picked: Any = slice(None)) -> Array:
        """The residuals of some of the rows used."""
        block = self.used.block
        y, weight = block[RESPONSE][picked], block[WEIGHT][picked]
        eta, positions = self.training.eta[:, picked], block.index[picked]
        return self.residuals_of(kind, y, eta, weight, positions)

    @cached_property
    def _checked_kind(self) -> str:
        """The kind of residual that is Gaussian if the model is right, or the nearest."""
        if self.family.is_linear:
            return "deviance"
        block = self.used.block.take(picked := self.picked(200))
        mu = self.family.mean(self.training.eta[:, picked])
        known = self.family.cdf_range(block[RESPONSE], mu, block[WEIGHT], self.find_scale())
        return "quantile" if known is not None and np.isfinite(known).all() else "deviance"

    def residuals(self, kind: str) -> Array:
        values = self.used.placed(self._residuals(kind))
        if kind == "response" and self.training.has_weightless_rows:
            with contextlib.suppress(BattenError):  # such a row's response was never checked
                return np.where(np.isnan(values), self.errors(None), values)
        return values

    def augmented(self, new: Table | None) -> dict[str, Array]:
        columns: dict[str, Array]
        if self.family.outputs:
            names = (f".fitted_{output}" for output in self.family.outputs)
            columns = dict(zip(names, self.predict(new, "response").T, strict=True))
        elif self.predictor.has_errors:
            values = self.interval(new, "confidence", 0.95, "response")
            columns = {".fitted": values["fit"], ".se": values["se"]}
        else:
            columns = {".fitted": self.predict(new, "response")}
        errors = columns.pop(".se", None)
        if new is None:
            columns[".resid"] = self.residuals("response")
        elif self.observed(new) is not None:
            with silently():
                columns[".resid"] = self.errors(new)
        return columns if errors is None else columns | {".se": errors}

    def influence(self, hat: Array, edf: float) -> dict[str, Array]:
        cooks = cooks_distances(self._residuals("pearson"), hat, self.find_scale(), edf)
        return {".hat": self.used.placed(hat), ".cooksd": self.used.placed(cooks)}

    def diagnostics(self, hat: Array | None) -> dict[str, Array]:
        errors, scale = self._residuals(self._checked_kind), self.find_scale()
        spread = np.sqrt(scale) if scale > 0 else errors.std() or 1.0
        standardised = errors if self._checked_kind == "quantile" else errors / spread
        if hat is not None:
            standardised = standardised / np.sqrt(np.where(hat < 1 - 1e-7, 1 - hat, np.nan))
        table = {
            "row": self.used.block.index + 1,
            "fitted": self.training.eta[0].copy(),
            "residual": errors,
            "standardised": standardised,
        }
        is_gaussian = self._checked_kind == "quantile" or self.family.is_linear
        return table | ({} if hat is None else {"hat": hat}) | envelope(standardised, is_gaussian)

    def residuals_by_variable(self) -> tuple[list[tuple[Axis, Any]], Array]:
        """Some rows' values of each variable, and their residuals."""
        block, errors = self.checked_rows()
        variables = ((key, self.frame.variables[key]) for key in self.predictor.keys)
        return [
            (Axis(key, v.label, v.domain), block[key]) for key, v in variables if v.width == 1
        ], errors

    def picked(self, most: int) -> Array:
        """Indices of up to `most` of the rows used, spread through them."""
        return Rows(Block({}, range(len(self.used.block)))).sample(most).index

    def checked_rows(self) -> tuple[Block, Array]:
        """Rows for the residual checks, and their residuals."""
        picked = self.picked(_MOST_CHECKED)
        return self.used.block.take(picked), self._residuals(self._checked_kind, picked)

    def _over_rows(self, task: Callable[[Block, Array], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sums that a task makes from every training row and its linear predictors."""
        own, predictor = self.training, self.predictor
        if not own.rows.streamed:
            return task(own.block, own.eta)

        def on_block(block: Block) -> tuple[Any, ...]:
            rows = split_offset(block, len(block))
            return task(block, predictor.eta(rows.block) + rows.offset)

        return own.rows.reduce(on_block, add_each)

    def cell_sums(self, grids: Sequence[Grid]) -> tuple[CellSums, ...]:
        return self._over_rows(partial(block_sums, grids, self.family)) if grids else ()

    def _patterns(self, smoothed: Collection[str]) -> list[checks.Finding]:
        """Curves that are missed along variables other than the `smoothed`, and autocorrelation."""
        some, errors = self.checked_rows()
        numeric = {
            tuple(self.frame.needs([key])): key
            for key in reversed(self.predictor.keys)
            if self.frame.variables[key].width == 1 and not isinstance(some[key], Factor)
        }
        values = {key: np.unique(some[key]) for key in reversed(numeric.values())}
        labels = {key: self.frame.variables[key].label for key in values}
        smoothed_columns = set(self.frame.needs(smoothed))
        plain = [key for key in values if not set(self.frame.needs([key])) <= smoothed_columns]
        grids = [Grid((Ruler.through(key, values[key], _PATTERN_CELLS),)) for key in plain]
        findings = patterns.missed_curves([labels[key] for key in plain], self.cell_sums(grids))

        family = self.family
        (serial,) = self._over_rows(lambda block, eta: (patterns.serial_sums(family, block, eta),))
        explained = not all(finding.ok for finding in findings)
        along = {labels[key]: some[key] for key in values if not (explained and key in plain)}
        return findings + patterns.autocorrelation(serial, along, errors)

    def checks(
        self, statistics: dict[str, Any], hat: Array | None, smoothed: Collection[str]
    ) -> tuple[list[checks.Finding], dict[str, Any]]:
        """The checks that need only the residuals."""
        pearson, block, tables = self._residuals("pearson"), self.used.block, {}
        is_exact = statistics["deviance"] <= 1e-20 * statistics.get("null_deviance", 0)
        findings = [] if is_exact else self._patterns(smoothed)
        binary = self.family.takes_trials and np.isin(block[RESPONSE], (0, 1)).all()
        df = len(block) * statistics.get("df_residual", statistics["nobs"]) / statistics["nobs"]
        findings += checks.overdispersion(self.family, float(pearson @ pearson), df, bool(binary))
        if self.family.is_normal:
            some, errors = self.checked_rows()
            eta = self.training.eta[0, self.picked(_MOST_CHECKED)]
            findings += checks.unequal_variance(self.frame, self.predictor.keys, some, eta, errors)
        if hat is not None:
            cooks = cooks_distances(pearson, hat, self.find_scale(), statistics["edf"])
            found, tables["influence"] = checks.influence(block.index, hat, cooks)
            findings += found
        return findings, tables

    def shown_rows(
        self, tables: Sequence[tuple[Effect, Any]], with_residuals: bool, scale: str
    ) -> dict[str, Shown]:
        """What each effect's panel shows of the training rows."""
        picked = self.picked(_MOST_DRAWN)
        block, shown = self.used.block.take(picked), {}
        errors = self._residuals("working", picked) if with_residuals else None
        for effect, _ in tables:
            axes, smooth = (*effect.numeric, *effect.factors), effect.parts[0].smooth
            own: Any = slice(None)
            if smooth and smooth.by and smooth.level is not None:
                own = block[smooth.by].codes == smooth.level
            partials = None
            if (
                errors is not None
                and not effect.parts[0].predictor
                and not (smooth and smooth.by and smooth.level is None)
            ):
                level = (
                    self.predictor.average(effect.parts[0].predictor) if scale == "response" else 0
                )
                partials = (level + errors + self.predictor.effect(effect.parts, block).fit)[own]
            columns = [
                block[a.name if a.name in block.columns else RAW + a.name][own] for a in axes
            ]
            values = [c.labels() if isinstance(c, Factor) else c for c in columns]
            shown[effect.label] = Shown(values, partials)
        return shown
