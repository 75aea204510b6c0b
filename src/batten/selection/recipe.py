"""One way to get a model from rows: a verb, its formula and options, and the steps before it."""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from batten.data.columns import is_missing
from batten.data.frames import BlockTable, Table
from batten.errors import BattenError, unknown
from batten.families import Family, resolve
from batten.fitting.imputation import Imputer, learn_imputer
from batten.formula.parser import parse
from batten.formula.syntax import NAME_PATTERN, Literal, Name, names_in
from batten.formula.terms import expand
from batten.frame.missing import report_incomplete
from batten.frame.usage import level_columns
from batten.model.method import Method, Options, method_of
from batten.model.model import Model
from batten.selection.metrics import Metric
from batten.selection.resampling import Folds, Resampling
from batten.selection.terms import Written
from batten.selection.tuning import Point

WEIGHTS = "~weights"  # the column that carries an array of weights through the folds
# A name in braces, bare or as the whole of a string; braces within other quotes are just text.
_PLACEHOLDER = re.compile(
    r"""("(?!\{\w+\}")[^"]*"|'(?!\{\w+\}')[^']*'|`[^`]*`)|\{(\w+)\}|["']\{(\w+)\}["']"""
)


@dataclass(frozen=True)
class Filter:
    """Keep the `size` terms most correlated with the response. Text is a placeholder's name."""

    size: float | str


@dataclass(frozen=True)
class Validation:
    """How candidates are compared."""

    folds: Folds
    metric: Metric
    seed: int | None


@dataclass(frozen=True)
class Search:
    """Keep the terms that a sequential search by cross-validation chooses."""

    method: str
    size: int | None
    validation: Validation


class UsedColumns(NamedTuple):
    response: list[str]
    terms: list[str]
    rest: list[str]  # of the offsets and weights


def _spelt(value: Any) -> str:
    """A grid's value as formula text."""
    if isinstance(value, str):
        return value
    if np.ndim(value):
        return f"c({', '.join(map(_spelt, value))})"
    plain = value is None or isinstance(value, bool | np.bool_)
    return str(Literal(value if value is None else bool(value) if plain else float(value)))


@dataclass(frozen=True)
class Recipe:
    verb: Callable[..., Model]
    formulas: tuple[str, ...]
    options: Options
    imputation: str | None = None
    choosers: tuple[Filter | Search, ...] = ()
    hidden: tuple[str, ...] = ()  # columns that ride along, and that `.` must not take

    @property
    def method(self) -> Method[Any]:
        """What is known of the verb. Of a user's function, that is only the defaults."""
        return method_of(self.verb) or Method(verb=self.verb, model=Model, records=())

    @property
    def name(self) -> str:
        return self.verb.__name__ if method_of(self.verb) else "function"

    @property
    def family(self) -> Family | None:
        """The family, if the options give one that any verb would know."""
        try:
            return resolve(self.options["family"])
        except (KeyError, BattenError):
            return None

    @property
    def placeholders(self) -> list[str]:
        matches = (match for text in self.formulas for match in _PLACEHOLDER.finditer(text))
        in_text = [match[2] or match[3] for match in matches if not match[1]]
        in_steps = [step.size for step in self.choosers if isinstance(step.size, str)]
        return list(dict.fromkeys([*in_text, *in_steps]))

    @property
    def mentioned(self) -> list[str]:
        """The names in the formulas and the weights, to find a file's header by."""
        names = re.findall(rf"`([^`]+)`|({NAME_PATTERN})", " ".join(self.formulas))
        weights = self.options.get("weights")
        return [quoted or plain for quoted, plain in names] + [weights] * isinstance(weights, str)

    def require_known(self, names: Sequence[str], placeholders: Sequence[str] = ()) -> None:
        """Refuse a name that is neither a placeholder nor one of the verb's options."""
        parameters = list(inspect.signature(self.verb).parameters.values())[2:]
        known = [*placeholders, *(p.name for p in parameters)]
        strange = [name for name in names if name not in known]
        if strange and not any(p.kind == p.VAR_KEYWORD for p in parameters):
            raise unknown("placeholder or option" if placeholders else "option", strange[0], known)

    def at(self, point: Point) -> "Recipe":
        """With each key filling the placeholder of that name, or else passed to the verb."""
        placeholders = self.placeholders
        options = {name: value for name, value in point.items() if name not in placeholders}

        def fill(match: re.Match[str]) -> str:
            if match[3] in point:
                return str(Literal(str(point[match[3]])))
            return _spelt(point[match[2]]) if match[2] in point else match[0]

        return replace(
            self,
            formulas=tuple(_PLACEHOLDER.sub(fill, text) for text in self.formulas),
            options={**self.options, **options},
            choosers=tuple(
                replace(s, size=point.get(s.size, s.size)) if isinstance(s.size, str) else s
                for s in self.choosers
            ),
        )

    def keeping(self, written: Written, labels: Collection[str]) -> "Recipe":
        """With only these of the first formula's terms."""
        return replace(self, formulas=(written.keeping(labels), *self.formulas[1:]))

    def require_filled(self) -> None:
        if self.placeholders:
            name = self.placeholders[0]
            raise BattenError(
                f"{{{name}}} has no value. Tune it: .tune(data, {{{name!r}: [...]}}), or "
                ".tuned(...)."
            )

    @property
    def reserved(self) -> tuple[str, ...]:
        """The columns that `.` must not take."""
        weights = self.options.get("weights")
        return (weights, *self.hidden) if isinstance(weights, str) else self.hidden

    def columns(self, table: Table) -> UsedColumns:
        parsed = [parse(text) for text in self.formulas]
        if parsed[0].response is None:
            raise BattenError("The formula needs a response to the left of '~'.")
        response = names_in(parsed[0].response)
        table.require_columns(name for name in response if name != "pi")
        terms: list[str] = []
        rest = [self.options.get("weights")]
        if (option := self.method.parameters_option) and option in self.options:
            mentioned = names_in(*(formula.predictors for formula in parsed))
            terms += [name for name in mentioned if name not in self.options[option]]
        else:
            for written in expand(parsed, table.names, self.reserved):
                terms += names_in(*written.variables)
                rest += names_in(*written.offsets)
        table.require_columns(name for name in terms if name not in ("pi", "T", "F"))
        known = set(table.names)

        def present(names: Sequence[Any]) -> list[str]:
            return [name for name in dict.fromkeys(names) if name in known]

        return UsedColumns(present(response), present(terms), present(rest))

    def imputer(self, table: Table) -> Imputer | None:
        if not self.imputation:
            return None
        used = self.columns(table)
        names = [name for name in used.terms if name not in used.response]
        return learn_imputer(table, names, self.imputation)

    def call(self, table: Table) -> Model:
        """The verb alone."""
        formulas = list(self.formulas)
        first = parse(formulas[0])
        if "." in names_in(first.predictors):
            named = names_in(first.response, first.predictors)
            formulas[0] += "".join(f" - {Name(name)}" for name in self.hidden if name not in named)
        return self.verb(formulas[0] if len(formulas) == 1 else formulas, table, **self.options)


def as_used(recipes: Sequence[Recipe], table: Table, groups: Sequence[str] = ()) -> Table:
    """The table with each column typed as the recipes use it. `groups` hold labels."""
    texts = dict.fromkeys(text for recipe in recipes for text in recipe.formulas)
    parsed = [parse(text) for text in texts]
    written = names_in(*(side for one in parsed for side in (one.response, one.predictors)))
    labels = dict.fromkeys(name for name in groups if name not in written)
    levels = level_columns(*parsed, family=recipes[0].family)
    return table.using(table.used or written, labels | levels)


def scored_rows(recipes: Sequence[Recipe], table: Table, scheme: Resampling) -> BlockTable:
    """The columns that any recipe uses, in the rows that all can be scored on."""
    table = as_used(recipes, table, scheme.groups)
    extra = scheme.columns
    distinct = {(recipe.formulas, recipe.imputation): recipe for recipe in recipes}
    columns = [recipe.columns(table) for recipe in distinct.values()]
    first = recipes[0]
    in_terms = {name for used in columns for name in used.terms}
    needed = {name for used in columns for name in (*used.response, *used.rest)}
    if not first.imputation:
        needed |= in_terms
    texts = {text for recipe in distinct.values() for text in recipe.formulas}
    kept = {*needed, *in_terms, *extra, *names_in(*(parse(text).predictors for text in texts))}
    absent = [name for name in extra if name not in table.names]  # reading these names the error
    block = table.block([name for name in table.names if name in kept] + absent)
    gaps = {name: is_missing(block[name]) for name in block.columns if name in needed}
    lost = np.logical_or.reduce([np.zeros(len(block), dtype=bool), *gaps.values()])
    if lost.any():
        causes = {name: int(gap.sum()) for name, gap in gaps.items()}
        report_incomplete(first.options.get("missing", "warn"), lost.sum(), len(block), causes)
    weights = first.options.get("weights")
    if isinstance(weights, str) and isinstance(block[weights], np.ndarray):
        lost |= block[weights] == 0
    origin = table.origin if isinstance(table, BlockTable) else block.index
    return BlockTable(replace(block, positions=origin), table).take(np.flatnonzero(~lost))
