"""The syntax tree of a configuration: blocks and expressions, the same for HCL and JSON files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Place(NamedTuple):
    """A file and line in the configuration."""

    file: str  # relative to the root module
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Unreadable(Exception):
    """Raised when a configuration or variable file cannot be read or is invalid at `place`."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(cause)
        self.place = place


@dataclass(frozen=True, slots=True)
class Literal:
    """A constant string, number, boolean or null."""

    value: str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Name:
    """A bare identifier, such as the `var` in `var.region`."""

    name: str


@dataclass(frozen=True, slots=True)
class Call:
    """A function call, an operator, or other syntax that has operands.

    For other syntax, `function` is one of the constants below, none of which is a valid function name.
    """

    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class For:
    """A `for` expression. A splat is stored as one too, with `SPLAT_ITEM` as its loop variable."""

    names: tuple[str, ...]
    collection: "Expression"
    value: "Expression"
    key: "Expression | None" = None
    condition: "Expression | None" = None
    grouped: bool = False


Expression = Literal | Name | Call | For

ATTRIBUTE = "."
INDEX = ".[]"
TUPLE = "[]"
OBJECT = "{}"  # keys and values alternate
TEMPLATE = '""'
DIRECTIVE = "%{}"
CONDITIONAL = "?:"
SPREAD = "..."
SPLAT_SOURCE = "[*]"
SPLAT_ITEM = "*"


class Attribute(NamedTuple):
    """The expression of a `name = expression` argument, and where it is written."""

    expression: Expression
    place: Place


@dataclass(eq=False)
class Block:
    """A block with its arguments and nested blocks. A whole file is a block with an empty type."""

    type: str
    labels: tuple[str, ...]
    place: Place
    attributes: dict[str, Attribute] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)

    def expression(self, name: str) -> Expression | None:
        """Return the expression of the argument `name`, or None if it is not set."""
        return self.attributes[name].expression if name in self.attributes else None

    def literal(self, name: str) -> object:
        """Return the value of the argument `name` if it is written as a constant, or else None."""
        expression = self.expression(name)
        return expression.value if isinstance(expression, Literal) else None

    def all_attributes(self) -> Iterator[Attribute]:
        """Yield the arguments of this block and of the blocks nested in it, at any depth."""
        yield from self.attributes.values()
        for block in self.blocks:
            yield from block.all_attributes()


def traversal(expression: Expression | None) -> list[str]:
    """Return the names in a reference, such as a, b and c for `a.b[0].c`. Empty for any other expression."""
    match expression:
        case Name(name):
            return [name]
        case Call(".", (subject, Literal(str(name)))) if names := traversal(subject):
            return [*names, name]
        case Call(".[]", (subject, _)):
            return traversal(subject)
    return []


def traversals(expression: Expression | None) -> Iterator[list[str]]:
    """Yield the names of every reference in an expression, each as `traversal` returns them."""
    if names := traversal(expression):
        yield names
        while isinstance(expression, Call):
            expression, step = expression.arguments
            yield from traversals(step)
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from traversals(argument)
    elif isinstance(expression, For):
        match expression.collection:
            case Call("[*]", (subject,)) if source := traversal(subject):
                # module.x[*].out depends on one output, not on the whole module.
                yield source + traversal(expression.value)[1:]
            case collection:
                yield from traversals(collection)
        for part in (expression.key, expression.value, expression.condition):
            yield from traversals(part)


def pairs(expression: Expression | None) -> list[tuple[Expression, Expression]]:
    """Return the keys and values of an object literal. Empty for any other expression."""
    if isinstance(expression, Call) and expression.function == OBJECT:
        return list(zip(expression.arguments[::2], expression.arguments[1::2], strict=True))
    return []
