"""A fit against its own rows: residuals, influence, checks, and what plots show of them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.columns import Factor
from batten.data.frames import Table
from batten.data.rows import Block, Rows
from batten.design.frame import RAW, RESPONSE, WEIGHT
from batten.errors import BattenError, silently
from batten.inference import checks
from batten.inference.effects import Axis, Effect
from batten.inference.fitted import Fitted
from batten.inference.residuals import cooks_distances, residuals

_MOST_CHECKED = 20_000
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
        block, eta = self.used.block, self.training.eta
        return residuals(
            self.family, kind, block[RESPONSE][picked], eta[:, picked], block[WEIGHT][picked]
        )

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
        errors, scale = self._residuals("deviance"), self.find_scale()
        spread = np.sqrt(scale) if scale > 0 else errors.std() or 1.0
        table = {
            "row": self.used.block.index + 1,
            "fitted": self.training.eta[0].copy(),
            "residual": errors,
        }
        if hat is None:
            return table | {"standardised": errors / spread}
        room = np.where(hat < 1 - 1e-7, 1 - hat, np.nan)
        return table | {"standardised": errors / (spread * np.sqrt(room)), "hat": hat}

    def residuals_by_variable(self) -> tuple[list[tuple[Axis, Any]], Array]:
        """Some rows' values of each variable, and their deviance residuals."""
        block, errors = self.checked_rows()
        variables = ((key, self.frame.variables[key]) for key in self.predictor.keys)
        return [
            (Axis(key, v.label, v.domain), block[key]) for key, v in variables if v.width == 1
        ], errors

    def picked(self, most: int) -> Array:
        """Indices of up to `most` of the rows used, spread through them."""
        return Rows(Block({}, range(len(self.used.block)))).sample(most).index

    def checked_rows(self) -> tuple[Block, Array]:
        """Rows for the residual checks, and their deviance residuals."""
        picked = self.picked(_MOST_CHECKED)
        return self.used.block.take(picked), self._residuals("deviance", picked)

    def checks(
        self, statistics: dict[str, Any], hat: Array | None
    ) -> tuple[list[checks.Finding], dict[str, Any]]:
        """The checks that need only the residuals. The first finding is on convergence."""
        findings, tables = [checks.convergence(statistics.get("converged", True))], {}
        pearson, block = self._residuals("pearson"), self.used.block
        binary = self.family.takes_trials and np.isin(block[RESPONSE], (0, 1)).all()
        df = len(block) * statistics.get("df_residual", statistics["nobs"]) / statistics["nobs"]
        findings += checks.overdispersion(self.family, float(pearson @ pearson), df, bool(binary))
        if self.family.name == "gaussian":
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
            partial = None
            if (
                errors is not None
                and not effect.parts[0].predictor
                and not (smooth and smooth.by and smooth.level is None)
            ):
                level = (
                    self.predictor.average(effect.parts[0].predictor) if scale == "response" else 0
                )
                partial = (level + errors + self.predictor.effect(effect.parts, block).fit)[own]
            columns = [
                block[a.name if a.name in block.columns else RAW + a.name][own] for a in axes
            ]
            values = [c.labels() if isinstance(c, Factor) else c for c in columns]
            shown[effect.label] = Shown(values, partial)
        return shown
