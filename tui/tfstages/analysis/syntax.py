"""Blocks and expressions, the same whether they were written in HCL or in JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Place(NamedTuple):
    file: str  # relative to the root module
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Unreadable(Exception):
    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(cause)
        self.place = place


@dataclass(frozen=True, slots=True)
class Literal:
    value: str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Call:
    """A function, or syntax under a name that no function can have: an operator or one of the constants below."""

    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class For:
    """Also a splat, which is a loop over `SPLAT_ITEM`."""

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
    expression: Expression
    place: Place


@dataclass(eq=False)
class Block:
    type: str
    labels: tuple[str, ...]
    place: Place
    attributes: dict[str, Attribute] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)

    def expression(self, name: str) -> Expression | None:
        return self.attributes[name].expression if name in self.attributes else None

    def literal(self, name: str) -> object:
        expression = self.expression(name)
        return expression.value if isinstance(expression, Literal) else None

    def all_attributes(self) -> Iterator[Attribute]:
        yield from self.attributes.values()
        for block in self.blocks:
            yield from block.all_attributes()


def traversal(expression: Expression | None) -> list[str]:
    """The names in `a.b[0].c`, without the keys. Empty for any other kind of expression."""
    match expression:
        case Name(name):
            return [name]
        case Call(".", (subject, Literal(str(name)))) if names := traversal(subject):
            return [*names, name]
        case Call(".[]", (subject, _)):
            return traversal(subject)
    return []


def traversals(expression: Expression | None) -> Iterator[list[str]]:
    """Every chain of names that an expression mentions."""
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
    """The keys and values of an object written out in place."""
    if isinstance(expression, Call) and expression.function == OBJECT:
        return list(zip(expression.arguments[::2], expression.arguments[1::2], strict=True))
    return []
