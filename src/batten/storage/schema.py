"""Records: the declared form of each class in a model file.

A record has a tag and keys of its own, which never change. The class and its attributes may.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from batten.errors import BattenError
from batten.storage.tree import Invalid, Node, require


@dataclass
class Scope:
    """Where a value stands. `sizes` are the named dimensions of its record, as first met.

    `earlier` holds, by key, the values declared before it in its record and in those around that.
    """

    schema: "Schema"
    sizes: dict[str, int] = field(default_factory=dict)
    earlier: dict[str, Any] = field(default_factory=dict)


class Type:
    """How a value is written to a plain tree, and checked as it is read from one."""

    def write(self, value: Any, scope: Scope) -> Node:
        return value

    def read(self, node: Node, scope: Scope) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Key:
    """A key's type, and the `attribute` that holds it if that has another name.

    A file may lack an `optional` key. The attribute then takes the default of its class.
    """

    type: Type
    attribute: str | None = None
    optional: bool = False


class Record:
    """The form of one class: its `tag`, and a `Type` or a `Key` for each key.

    `check(value, scope)` raises `Invalid` if a value that was read does not hold together.
    Where the file's form is not the object's, `derive(value)` gives the attributes that the object
    lacks, and `build(**attributes)` stands in for the class.
    """

    def __init__(
        self,
        tag: str,
        cls: type,
        /,
        *,
        check: Callable[[Any, Scope], None] | None = None,
        derive: Callable[[Any], dict[str, Any]] | None = None,
        build: Callable[..., Any] | None = None,
        **keys: Type | Key,
    ) -> None:
        self.tag = tag
        self.cls = cls
        self.keys = {name: key if isinstance(key, Key) else Key(key) for name, key in keys.items()}
        self.derive = derive
        self._check = check
        self._build = build or cls

    def write(self, value: Any, scope: Scope) -> Node:
        derived = self.derive(value) if self.derive else {}
        node = {"tag": self.tag}
        for name, key in self.keys.items():
            attribute = key.attribute or name
            held = derived[attribute] if attribute in derived else getattr(value, attribute)
            node[name] = key.type.write(held, scope)
            scope.earlier[name] = held
        return node

    def read(self, node: Node, scope: Scope) -> Any:
        if strange := node.keys() - self.keys.keys() - {"tag"}:
            raise Invalid(f"a {self.tag} record has no key {min(strange)!r}")
        attributes = {}
        for name, key in self.keys.items():
            if name not in node:
                require(key.optional, f"the key {name!r} is missing")
                continue
            try:
                held = key.type.read(node[name], scope)
            except Invalid as error:
                error.path.insert(0, name)
                raise
            attributes[key.attribute or name] = scope.earlier[name] = held
        value = self._build(**attributes)
        if self._check:
            self._check(value, scope)
        return value


class Schema:
    """Every record that a file may hold. Reading builds no other class."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.by_tag = {record.tag: record for record in records}
        self.by_class = {record.cls: record for record in self.by_tag.values()}


class Tagged(Type):
    """A record with one of these tags. With `same_sizes`, it shares its owner's dimensions."""

    def __init__(self, *tags: str, same_sizes: bool = False) -> None:
        self.tags = tags
        self._same_sizes = same_sizes

    def _within(self, scope: Scope) -> Scope:
        return Scope(scope.schema, scope.sizes if self._same_sizes else {}, scope.earlier.copy())

    def write(self, value: Any, scope: Scope) -> Node:
        record = scope.schema.by_class.get(type(value))
        if record is None or record.tag not in self.tags:
            raise BattenError(f"A {type(value).__name__} cannot be saved in a model file.")
        return record.write(value, self._within(scope))

    def read(self, node: Node, scope: Scope) -> Any:
        tag = node.get("tag") if isinstance(node, dict) else None
        if not isinstance(tag, str) or tag not in self.tags:
            raise Invalid(f"a record is needed, tagged {' or '.join(self.tags)}")
        return scope.schema.by_tag[tag].read(node, self._within(scope))
