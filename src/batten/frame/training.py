"""Learning the model frame from the training rows: missing values, levels and domains."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, is_complete, is_missing
from batten.data.frames import Table
from batten.data.opening import as_table
from batten.data.rows import Block, Rows
from batten.data.series import EXACT_INTEGERS
from batten.data.summaries import Numbers, level_counts
from batten.errors import BattenError, concerning, listing
from batten.families import Family
from batten.formula.functions import ROW_FUNCTIONS
from batten.formula.parser import parse, require_known_functions
from batten.formula.syntax import Name, Node, names_in
from batten.formula.terms import expand, refuse_bar
from batten.frame.codings import ToNumbers
from batten.frame.expressions import Constant, Expression, Field, fields
from batten.frame.frame import RAW, RESPONSE, WEIGHT, Domain, Frame, Variable, checked_numbers
from batten.frame.learning import LEARNT_FUNCTIONS, NAMED_CONSTANTS, Learner
from batten.frame.missing import report_incomplete, require_policy
from batten.frame.response import weighted_rows, with_used_response
from batten.frame.slips import refuse_stray_text, warn_of_misspelling
from batten.frame.usage import level_columns
from batten.limits import within_limit

# A factor from `.` is an identifier if it has more levels than this, and than half the rows.
_MOST_PLAIN_LEVELS = 10


@dataclass(frozen=True)
class Training:
    """A frame with its complete rows, evaluated. `table` is the user's data."""

    formula: str
    frame: Frame
    family: Family
    rows: Rows
    table: Table
    numbers: dict[str, Numbers]
    dropped: int  # rows with a missing value

    def varying(self, key: str) -> Numbers:
        """A variable to smooth, which must be one column and not constant."""
        if key not in self.numbers:
            raise BattenError(f"{key!r} has several columns, and a smooth needs one.")
        self.numbers[key].require_spread()
        return self.numbers[key]


class FrameBuilder:
    """Collects the variables that a verb's terms ask for, then learns them together.

    The `family` says whether a response that looks like numbers is read as classes. A `wide`
    method takes any number of columns from `.`.
    """

    def __init__(
        self,
        formulas: Sequence[str],
        data: object,
        weights: object,
        specials: Sequence[str] = (),
        streams: bool = False,
        family: Family | None = None,
        wide: bool = False,
    ) -> None:
        for text in formulas:
            require_known_functions(
                text, [*specials, "offset", "list", *LEARNT_FUNCTIONS, *ROW_FUNCTIONS]
            )
        parsed = [parse(text) for text in formulas]
        written = names_in(*(node for f in parsed for node in (f.response, f.predictors)))
        self.formula = ", ".join(map(str, parsed))
        self.weights = weights if isinstance(weights, str) else None
        weighting = [self.weights] if self.weights else []
        self.table = as_table(
            data, [*written, *weighting], streams, level_columns(*parsed, family=family)
        ).snapshot()
        self.terms = expand(parsed, self.table.names, reserved=weighting)
        for name in written:
            if name not in (".", *NAMED_CONSTANTS) and name not in self.table.names:
                self.table.column(name)
        if not wide:
            within_limit("terms in a formula", max(len(terms.terms) for terms in self.terms))
        used = self._used_columns()
        self.table = self.table.using([*used, *weighting], self.table.text)
        self.learner = Learner(weighted_rows(self.table, used, weights))
        if not len(self.learner.example):
            raise BattenError(
                f"The data have no rows{'' if weights is None else ' of non-zero weight'}, so no "
                f"values of {listing(used)}."
            )
        self._variables: dict[str, Variable] = {}
        self._roles: dict[str, str] = {}
        self._has_trials = False

    def _used_columns(self) -> list[str]:
        nodes = [self.terms[0].response]
        for terms in self.terms:
            nodes += [*terms.offsets, *terms.variables]
        known = set(self.table.names)
        return [name for name in names_in(*nodes) if name in known]

    def freeze(self, node: Node) -> Expression:
        """The node's frozen expression, which must vary by row."""
        refuse_bar(node)
        if isinstance(node, Name):
            expression = self.learner.freeze(node)
        else:
            with concerning(node):
                expression = self.learner.freeze(node)
        if isinstance(expression, Constant):
            raise BattenError(f"{node} is a fixed value, not a column of the data.")
        if isinstance(expression, Field):
            return expression
        if len({self.table.dates.get(name) for name in fields(expression)} - {None}) > 1:
            raise BattenError(f"{node} mixes times that have a zone with times that have none.")
        return expression

    def add(self, label: str, expression: Expression, role: str = "any") -> str:
        """Ask for a variable, and return its key.

        `role` is "any", "number", "factor" or "random" (a factor that may meet new levels).
        """
        label = expression.name if isinstance(expression, Field) else label
        variable = Variable(label, expression, random=role == "random")
        example = variable.raw(self.learner.example)
        if role == "any":
            role = "factor" if isinstance(example, Factor) else "number"
        known = self._variables.get(label, variable).expression
        clash = self._roles.get(label, role) != role or type(known) is not type(expression)
        key = f"{label} ({role})" if clash else label
        width = example.shape[1] if isinstance(example, np.ndarray) and example.ndim == 2 else 1
        self._variables[key] = variable if width == 1 else replace(variable, width=width)
        self._roles[key] = role
        return key

    def add_node(self, node: Node, role: str = "any") -> str:
        return self.add(str(node), self.freeze(node), role)

    def variable_nodes(self) -> list[Node]:
        """Each variable of the first formula once, for verbs that have no use for its terms."""
        return list({str(node): node for node in self.terms[0].variables}.values())

    def is_factor(self, node: Node) -> bool:
        return isinstance(self.freeze(node)(self.learner.example), Factor)

    def finish(self, family: Family, missing: str, needs_response: bool = True) -> Training:
        """Evaluate the variables, drop incomplete rows, and learn levels and domains."""
        require_policy(missing)
        offsets = tuple(tuple(self.add_node(n, "number") for n in t.offsets) for t in self.terms)
        if needs_response:
            self._add_response(family)
        rows = self._complete_rows(missing)
        dropped = len(self.learner.rows) - len(rows)
        keys = [key for key in self._variables if self._roles[key] != "number"]
        domains = rows.together([partial(self._factor_domain, rows, key) for key in keys])
        factors = {
            key: replace(self._variables[key], domain=domain)
            for key, domain in zip(keys, domains, strict=True)
        }
        variables = self._variables | factors
        response = variables.pop(RESPONSE, None)
        frame = Frame(
            variables=variables,
            response=response,
            offsets=offsets,
            weights=self.weights,
            columns={},
        )
        if response and response.domain.levels:
            family = family.with_levels(
                response.domain.levels, response.label, response.domain.kind
            )
        rows = rows.derive(partial(_coded, frame, factors, family), same_rows=not self._has_trials)
        if not len(rows):
            raise BattenError("Every row has zero trials.")
        numbers = Numbers.at_each(
            rows, [key for key, v in variables.items() if key not in factors and v.width == 1]
        )
        frame = self._with_domains(frame, rows, numbers)
        return Training(
            formula=self.formula,
            frame=frame,
            family=family,
            rows=rows,
            table=self.table,
            numbers=numbers,
            dropped=dropped,
        )

    def _add_response(self, family: Family) -> None:
        node = self.terms[0].response
        if node is None:
            raise BattenError("The formula needs a response to the left of '~'.")
        variable = Variable(node.text if isinstance(node, Name) else str(node), self.freeze(node))
        example = variable.raw(self.learner.example)
        has_levels = isinstance(example, Factor) and example.kind != "logical"
        self._variables[RESPONSE] = variable
        self._has_trials = isinstance(example, np.ndarray) and example.ndim == 2
        self._roles[RESPONSE] = (
            "factor" if family.needs_levels or (has_levels and family.takes_levels) else "number"
        )

    def _evaluated(self, block: Block) -> Block:
        values: dict[str, Column] = {}
        for key, variable in self._variables.items():
            values[key] = variable.raw(block)
            if self._roles[key] == "number":
                values[key] = checked_numbers(values[key], block, variable.label)
        values |= {RAW + name: block[name] for name in self._indirect_columns()}
        return Block(values | _weights_of(block), block.positions)

    def _indirect_columns(self) -> list[str]:
        """The predictor columns that are not themselves variables."""
        predictors = [
            variable.expression
            for key, variable in self._variables.items()
            if key != RESPONSE and not _is_column(key, variable)
        ]
        return [name for name in fields(*predictors) if name not in self._variables]

    def _complete_rows(self, missing: str) -> Rows:
        evaluated = self.learner.rows.derive(self._evaluated, same_rows=True)
        gaps = evaluated.reduce(lambda block: Counter(_missing_counts(block)))
        if not gaps:
            return evaluated
        complete = evaluated.derive(_complete)
        labels = {key: v.label for key, v in self._variables.items()}
        causes = {labels.get(key, "weights"): count for key, count in gaps.items()}
        report_incomplete(missing, len(evaluated) - len(complete), len(evaluated), causes)
        return complete

    def _factor_domain(self, rows: Rows, key: str) -> Domain:
        variable = self._variables[key]
        domain, counts = _level_domain(rows, key)
        if isinstance(variable.expression, Field) and key != RESPONSE:
            if domain.kind == "text" and self._roles[key] == "factor":
                refuse_stray_text(rows, key, variable.label, counts)
                warn_of_misspelling(variable.label, counts)
            dotted = any(variable.label in terms.dotted for terms in self.terms)
            if dotted and len(counts) > max(len(rows) / 2, _MOST_PLAIN_LEVELS):
                raise BattenError(
                    f"{variable.label!r} has {len(counts):,} different values in {len(rows):,} "
                    f"rows, so it looks like an identifier. Leave it out with "
                    f"'. - {Name(variable.label)}'."
                )
        return domain

    def _with_domains(self, frame: Frame, rows: Rows, numbers: dict[str, Numbers]) -> Frame:
        sampling = [partial(rows.sample, 2)] if rows.streamed else []  # the same pass can draw it
        rows.together([*(partial(getattr, x, "range") for x in numbers.values()), *sampling])
        variables = frame.variables | {
            key: replace(frame.variables[key], domain=self._number_domain(x, frame.variables[key]))
            for key, x in numbers.items()
        }
        columns = {key: v.domain for key, v in variables.items() if _is_column(key, v)}
        for name in self._indirect_columns():
            columns[name] = self._column_domain(rows, name)
        return replace(frame, variables=variables, columns=columns)

    def _column_domain(self, rows: Rows, name: str) -> Domain:
        if not isinstance(self.learner.example[name], Factor):
            finite = Numbers(rows, partial(_finite_part, RAW + name), name)
            domain = self._number_domain(finite, Variable(name, Field(name)))
            if name not in self.table.text or max(domain.high, -domain.low) <= EXACT_INTEGERS:
                return domain
        return _level_domain(rows, RAW + name)[0]

    def _number_domain(self, x: Numbers, variable: Variable) -> Domain:
        is_column = isinstance(variable.expression, Field)
        times = self.table.dates.get(variable.label) if is_column else None
        low, high = x.range
        return Domain(low=low, high=high, typical=x.mean, kind=times or "number")


def _is_column(key: str, variable: Variable) -> bool:
    return isinstance(variable.expression, Field) and variable.expression.name == key


def _weights_of(block: Block) -> dict[str, Column]:
    return {WEIGHT: block[WEIGHT]} if WEIGHT in block.columns else {}


def _finite_part(key: str, block: Block) -> Array:
    column = block[key]  # a factor where only some parts of a stream have long integers
    values = ToNumbers()(column) if isinstance(column, Factor) else column
    finite = values[np.isfinite(values)]
    return finite if len(finite) else np.zeros(min(len(block), 1))


def _missing_counts(block: Block) -> dict[str, int]:
    return {
        key: int(is_missing(column).sum())
        for key, column in block.columns.items()
        if not key.startswith(RAW) and not is_complete(column)
    }


def _complete(block: Block) -> Block:
    gaps = [is_missing(block[key]) for key in _missing_counts(block)]
    return block.take(np.flatnonzero(~np.logical_or.reduce(gaps))) if gaps else block


def _coded(frame: Frame, factors: dict[str, Variable], family: Family, block: Block) -> Block:
    coded = {key: variable.coded(block[key], block) for key, variable in factors.items()}
    block = frame.with_offset(block.with_columns(coded))
    return with_used_response(block, family, frame.response.label) if frame.response else block


def _level_domain(rows: Rows, key: str) -> tuple[Domain, dict[str, int]]:
    example = rows.sample(1)[key]
    counts = level_counts(rows, lambda b: as_factor(b[key]), not isinstance(example, Factor))
    commonest = int(np.argmax([*counts.values(), 0]))
    return Domain(typical=commonest, levels=tuple(counts), kind=as_factor(example).kind), counts
