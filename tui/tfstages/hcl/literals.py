"""Finds the values that are written out in a tree."""

from collections.abc import Iterator
from typing import Any

from tfstages.hcl import syntax
from tfstages.hcl.syntax import Block, Call, Expression, Literal

# These arguments choose a module or a provider, or can hold a reference in quotes.
_NAMING = ("source", "version", "provider", "alias")


def values_in(expression: Expression) -> Iterator[str | int | float]:
    """Yield the strings and numbers in an expression, but not the keys of its objects."""
    pending = [expression]
    while pending:
        match current := pending.pop():
            case Literal(value) if value is not None and not isinstance(value, bool):
                yield value
            case Call(syntax.OBJECT, arguments):
                pending += reversed(arguments[1::2])
            case _:
                pending += reversed(syntax.operands(current))


def plain_value(expression: Expression) -> Any:
    """Return the value of a literal, or of lists and objects of literals. Raises ValueError for anything else."""
    match expression:
        case Literal(value):
            return value
        case Call(syntax.TUPLE, items):
            return list(map(plain_value, items))
        case Call(syntax.OBJECT, _):
            return {str(plain_value(key)): plain_value(item) for key, item in syntax.pairs(expression)}
    raise ValueError("not a plain value")


def outline(block: Block) -> list[Any]:
    """Return a block's contents less the plain values, which refer to nothing. An edit of those leaves it the same."""
    found: list[Any] = [
        (name, None if name not in _NAMING and _is_inert(attribute.expression) else attribute.span.text)
        for name, attribute in block.attributes.items()
    ]
    for inner in block.blocks:
        found.append((inner.type, inner.labels, inner.span.text if inner.type == "terraform" else outline(inner)))
    return found


def _is_inert(expression: Expression) -> bool:
    """Return whether it is one literal, or lists of numbers. In depends_on, a listed string is a reference."""
    return isinstance(expression, Literal) or all(
        not isinstance(part.value, str) if isinstance(part, Literal) else _is_list(part)
        for part in syntax.walk(expression)
    )


def _is_list(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function == syntax.TUPLE
