"""R's matching of arguments to parameters: by name, by prefix, then by position."""

from collections.abc import Sequence

from batten.errors import BattenError, unknown
from batten.formula.syntax import Call, Node


def match_arguments(call: Call, parameters: Sequence[str]) -> tuple[dict[str, Node], list[Node]]:
    """Return the arguments by parameter, and those that "..." takes.

    Parameters after "..." match only by their full name.
    """
    leading = parameters[: parameters.index("...")] if "..." in parameters else parameters
    names = call.names or (None,) * len(call.arguments)
    matched: dict[str, Node] = {}
    for name, node in zip(names, call.arguments, strict=True):
        if name is None:
            continue
        found = [name] if name in parameters else [p for p in leading if p.startswith(name)]
        if len(found) != 1:
            choices = (p for p in parameters if p != "...")
            raise unknown(f"argument of {call.function}()", name, choices)
        if found[0] in matched:
            raise BattenError(f"{found[0]} is given twice.")
        matched[found[0]] = node
    positional = [node for name, node in zip(names, call.arguments, strict=True) if name is None]
    vacant = [parameter for parameter in leading if parameter not in matched]
    if len(positional) > len(vacant) and "..." not in parameters:
        raise BattenError(f"{call.function}() takes at most {len(parameters)} arguments.")
    return matched | dict(zip(vacant, positional, strict=False)), positional[len(vacant) :]
