"""The syntax tree of a configuration: blocks and expressions, the same for HCL and JSON files."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from tfstages.model.errors import Stop

_MOST_DIGITS = 400  # more than a float has, and far fewer than 1e999999999 would take


class Place(NamedTuple):
    """A file and line in the configuration."""

    file: str  # relative to the root module
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Unreadable(Stop):
    """A configuration or variable file that cannot be read, or is invalid at `place`. It never quotes a value."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.place = place
        self.cause = cause


class File:
    """A file's name and content."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.content = content
        self._line_ends = [found.start() for found in re.finditer(b"\n", content)]

    def place(self, offset: int) -> Place:
        """Return the line that holds a byte."""
        return Place(self.name, bisect.bisect_left(self._line_ends, offset) + 1)

    def invalid(self, offset: int) -> Unreadable:
        """Return the error for a mistake of syntax at a byte."""
        return Unreadable(self.place(offset), "not valid HCL. The engine's validate command says more.")

    def text(self, start: int, end: int) -> str:
        """Return a range of bytes as text. Raises `Unreadable` if they are not UTF-8."""
        try:
            return self.content[start:end].decode()
        except UnicodeDecodeError as error:
            raise Unreadable(self.place(start + error.start), "this is not UTF-8 text.") from None


class Span(NamedTuple):
    """A range of bytes in a file, counted from its very start, so including any byte order mark."""

    file: File
    start: int
    end: int

    @property
    def text(self) -> str:
        """The range as it is written. Only a comment can hold bytes that are not UTF-8, and those are replaced."""
        return self.file.content[self.start : self.end].decode(errors="replace")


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
TEMPLATE_IF = "%{if}"  # a condition and two templates
TEMPLATE_FOR = "%{for}"  # one `For`, whose items are joined
CONDITIONAL = "?:"
SPREAD = "..."
SPLAT_SOURCE = "[*]"
SPLAT_ITEM = "*"


class Attribute(NamedTuple):
    """The expression of a `name = expression` argument, and where it is written."""

    expression: Expression
    place: Place
    span: Span  # of the expression


@dataclass(eq=False)
class Block:
    """A block with its arguments and nested blocks. A whole file is a block with an empty type.

    Parsed blocks are cached and shared, so change only a copy.
    """

    type: str
    labels: tuple[str, ...]
    place: Place
    span: Span  # from its type to its closing brace. In JSON, the object that is its body
    attributes: dict[str, Attribute] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)

    def expression(self, name: str) -> Expression | None:
        """Return the expression of the argument `name`, or None if it is not set."""
        return self.attributes[name].expression if name in self.attributes else None

    def literal(self, name: str) -> object:
        """Return the value of the argument `name` if it is written as a constant, or else None."""
        expression = self.expression(name)
        return expression.value if isinstance(expression, Literal) else None

    def nested(self, *types: str) -> list["Block"]:
        """Return the blocks of these types that are directly in this one."""
        return [block for block in self.blocks if block.type in types]

    def all_attributes(self) -> Iterator[Attribute]:
        """Yield the arguments of this block and of the blocks nested in it, at any depth."""
        yield from self.attributes.values()
        for block in self.blocks:
            yield from block.all_attributes()


def number(written: str) -> int | float:
    """Return the value of a number. HCL has one type for them, so 1e3 and 1.0 are whole."""
    exact = Decimal(written)
    return int(exact) if exact.adjusted() < _MOST_DIGITS and exact == exact.to_integral_value() else float(exact)


def operands(expression: Expression) -> tuple[Expression, ...]:
    """Return the expressions that an expression is directly made of."""
    if isinstance(expression, For):
        parts = (expression.collection, expression.key, expression.value, expression.condition)
        return tuple(part for part in parts if part is not None)
    return expression.arguments if isinstance(expression, Call) else ()


def walk(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and every one inside it, in the order in which they are written."""
    pending = [expression]
    while pending:
        yield (current := pending.pop())
        pending += reversed(operands(current))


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


def key_name(key: Expression) -> str:
    """Return an object's key as it is written, whether bare, dotted or quoted."""
    return ".".join(traversal(key)) or str(getattr(key, "value", ""))


def pairs(expression: Expression | None) -> list[tuple[Expression, Expression]]:
    """Return the keys and values of an object literal. Empty for any other expression."""
    if isinstance(expression, Call) and expression.function == OBJECT:
        return list(zip(expression.arguments[::2], expression.arguments[1::2], strict=True))
    return []
