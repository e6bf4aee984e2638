"""Turns tree-sitter-hcl's tree into blocks and expressions.

Its grouping of operators is not the specification's: `a ? b : c ? d : e` leans left, and a splat takes in whatever
follows it. So each expression is flattened to a row of terms, steps and operators, and is grouped again here.
"""

from collections import deque
from collections.abc import Iterator

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from tfstages.hcl import respell, syntax, templates
from tfstages.hcl.syntax import Attribute, Block, Call, Expression, File, For, Literal, Name, Span, Unreadable
from tfstages.hcl.templates import Form, Sequence

_LANGUAGE = Language(tree_sitter_hcl.language())
_LOOSEST_FIRST = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LOOSEST_FIRST) for operator in operators.split()}
_WRAPPERS = {
    *("expression", "conditional", "operation", "unary_operation", "binary_operation", "literal_value"),
    *("collection_value", "template_expr", "for_expr", "index", "splat", "attr_splat", "full_splat"),
}
_STEPS = ("get_attr", "new_index", "legacy_index", ".*", "[*]")
_DIRECTIVES = ("template_directive", "template_if", "template_for")
_OPENING_SEQUENCES = ("template_interpolation", "template_if_intro", "template_for_start")
_CLOSING_SEQUENCES = ("template_else_intro", "template_if_end", "template_for_end")
_KEYWORDS = {"true": True, "false": False, "null": None}


def body(file: File) -> Block:
    """Return a file as one unnamed block. Raises `Unreadable`."""
    reader = _Reader(file, respell.body(file))
    top = Block("", (), file.place(0), Span(file, 0, len(file.content)))
    return reader.fill(top, reader.root)


def expression(file: File) -> Expression:
    """Return the one expression that a file consists of. Raises `Unreadable`."""
    reader = _Reader(file, respell.expression(file), b"value = (", b")")
    return reader.expression(reader.only_value())


def template(file: File) -> Expression:
    """Return the template that a file consists of. Raises `Unreadable`."""
    reader = _Reader(file, respell.template(file), b'value = "', b'"')
    return reader.template(_flattened(reader.only_value())[0], 0, len(file.content), Form.PLAIN)


def _flattened(expression: Node) -> deque[Node]:
    """Return an expression's terms, steps and operators. What is in parentheses stays one `expression` node."""
    row: deque[Node] = deque()
    pending = [expression]
    while pending:
        node = pending.pop()
        kind = node.type
        if kind == "(":
            row.append(pending.pop())
            pending.pop()
        elif kind in _WRAPPERS:
            pending += reversed(node.children)
        else:
            row.append(node)
    return row


def _children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.children if child.type == kind]


def _sequences(template: Node) -> Iterator[Node]:
    """Yield each `${ }` and `%{ }` of a template, in order."""
    for child in template.children:
        if child.type in _DIRECTIVES:
            yield from _sequences(child)
        elif child.type in (*_OPENING_SEQUENCES, *_CLOSING_SEQUENCES):
            yield child


class _Reader:
    """Reads one respelled text. An expression or a template is wrapped in an argument, as the grammar needs."""

    def __init__(self, file: File, respelled: bytes, before: bytes = b"", after: bytes = b"") -> None:
        self._file = file
        self._shift = len(before)
        self._respelled = before + respelled + after + b"\n"
        self.root = Parser(_LANGUAGE).parse(self._respelled).root_node
        if (faulty := self.root).has_error:
            while inner := next((child for child in faulty.children if child.has_error), None):
                faulty = inner
            raise self._invalid(faulty)

    def _invalid(self, node: Node) -> Unreadable:
        return self._file.invalid(min(self._span(node).start, len(self._file.content.rstrip())))

    def _span(self, node: Node) -> Span:
        return Span(self._file, node.start_byte - self._shift, node.end_byte - self._shift)

    def _word(self, node: Node) -> str:
        return self._respelled[node.start_byte : node.end_byte].decode()

    def only_value(self) -> Node:
        return self.root.children[0].children[0].children[-1]

    def fill(self, block: Block, node: Node) -> Block:
        end_of_previous = None
        for item in (item for inner in _children(node, "body") for item in inner.children):
            name, *rest = item.children
            word, place = self._word(name), self._file.place(item.start_byte)
            if end_of_previous and self._respelled.find(b"\n", end_of_previous, item.start_byte) < 0:
                raise self._invalid(item)
            end_of_previous = item.end_byte
            if item.type == "block":
                labels = tuple(self._label(label) for label in rest if label.type in ("identifier", "string_lit"))
                block.blocks.append(self.fill(Block(word, labels, place, self._span(item)), item))
            elif word in block.attributes:
                raise Unreadable(place, f"{word} is set twice.")
            else:
                try:
                    block.attributes[word] = Attribute(self.expression(rest[-1]), place, self._span(rest[-1]))
                except RecursionError:
                    raise Unreadable(place, "this is nested too deeply to be read.") from None
        return block

    def _label(self, node: Node) -> str:
        if node.type == "identifier":
            return self._word(node)
        return templates.texts(self._file, node.start_byte + 1, node.end_byte - 1, [], Form.QUOTED)[0]

    def expression(self, node: Node) -> Expression:
        return self._conditional(_flattened(node))

    def _expressions(self, node: Node) -> list[Expression]:
        return [self.expression(child) for child in _children(node, "expression")]

    def _conditional(self, row: deque[Node]) -> Expression:
        branches = []
        last = self._binary(row, 0)
        while row and row[0].type == "?":
            row.popleft()
            branches.append((last, self._conditional(row)))
            row.popleft()
            last = self._binary(row, 0)
        for condition, if_true in reversed(branches):
            last = Call(syntax.CONDITIONAL, (condition, if_true, last))
        return last

    def _binary(self, row: deque[Node], loosest: int) -> Expression:
        left = self._unary(row)
        while row and (level := _PRECEDENCE.get(row[0].type, -1)) >= loosest:
            left = Call(row.popleft().type, (left, self._binary(row, level + 1)))
        return left

    def _unary(self, row: deque[Node]) -> Expression:
        node = row.popleft()
        if node.type == "!":
            return Call("!", (self._unary(row),))
        if node.type != "-":
            return self._steps(self._term(node), row, _STEPS)
        match self._unary(row):
            case Literal(int() | float() as number) if not isinstance(number, bool):
                return Literal(-number)
            case operand:
                return Call("-", (Literal(0), operand))

    def _steps(self, subject: Expression, row: deque[Node], kinds: tuple[str, ...]) -> Expression:
        while row and row[0].type in kinds:
            step = row.popleft()
            match step.type:
                case "get_attr":
                    subject = Call(syntax.ATTRIBUTE, (subject, Literal(self._word(step.children[-1]))))
                case "new_index":
                    subject = Call(syntax.INDEX, (subject, *self._expressions(step)))
                case "legacy_index":
                    subject = Call(syntax.INDEX, (subject, Literal(syntax.number(self._word(step)[1:]))))
                case splat:
                    # After `[*]` every step applies to each item. After `.*` only those with a dot do.
                    of_each = _STEPS if splat == "[*]" else ("get_attr", "legacy_index")
                    item = self._steps(Name(syntax.SPLAT_ITEM), row, of_each)
                    subject = For((syntax.SPLAT_ITEM,), Call(syntax.SPLAT_SOURCE, (subject,)), item)
        return subject

    def _term(self, node: Node) -> Expression:
        match node.type:
            case "variable_expr" | "bool_lit" | "null_lit":
                word = self._word(node)
                return Literal(_KEYWORDS[word]) if word in _KEYWORDS else Name(word)
            case "string_lit" | "quoted_template":
                return self._string(node)
            case "numeric_lit":
                try:
                    return Literal(syntax.number(self._span(node).text))
                except ArithmeticError:  # The grammar has hexadecimal numbers, and HCL has none.
                    raise self._invalid(node) from None
            case "tuple":
                return Call(syntax.TUPLE, tuple(self._expressions(node)))
            case "object":
                items = _children(node, "object_elem")
                return Call(syntax.OBJECT, tuple(part for item in items for part in self._object_item(item)))
            case "function_call":
                return self._call(node)
            case "for_tuple_expr" | "for_object_expr":
                return self._loop(node)
            case "expression":
                return self.expression(node)
        raise self._invalid(node)

    def _object_item(self, item: Node) -> tuple[Expression, Expression]:
        key, value = _children(item, "expression")
        is_bare_word = [node.type for node in _flattened(key)] in (["variable_expr"], ["bool_lit"], ["null_lit"])
        return Literal(self._word(key)) if is_bare_word else self.expression(key), self.expression(value)

    def _call(self, node: Node) -> Expression:
        arguments: list[Expression] = []
        for listed in _children(node, "function_arguments"):
            arguments = self._expressions(listed)
            if _children(listed, "ellipsis"):
                arguments[-1] = Call(syntax.SPREAD, (arguments[-1],))
        return Call(self._word(node.children[0]), tuple(arguments))

    def _loop(self, node: Node) -> For:
        names, collection = self._loop_header(*_children(node, "for_intro"))
        *keys, value = self._expressions(node)
        condition = next((self._expressions(clause)[0] for clause in _children(node, "for_cond")), None)
        return For(names, collection, value, keys[0] if keys else None, condition, bool(_children(node, "ellipsis")))

    def _loop_header(self, node: Node) -> tuple[tuple[str, ...], Expression]:
        return tuple(map(self._word, _children(node, "identifier"))), self._expressions(node)[0]

    def _string(self, node: Node) -> Expression:
        content, (_, start, end) = self._file.content, self._span(node)
        if content.startswith(b'"', start):
            return self.template(node, start + 1, end - 1, Form.QUOTED)
        form = Form.INDENTED if content.startswith(b"<<-", start) else Form.PLAIN
        return self.template(node, content.index(b"\n", start) + 1, content.rindex(b"\n", start, end) + 1, form)

    def template(self, node: Node, start: int, end: int, form: Form) -> Expression:
        """Return a template whose content, without its quotes or markers, lies between these offsets."""
        nodes = list(_sequences(node))
        sequences = [self._sequence(one) for one in nodes]
        first, *later = templates.texts(self._file, start, end, sequences, form)
        if not nodes:
            return Literal(first)
        if sequences[0][:2] == (start, end) and nodes[0].type == "template_interpolation":
            return self._only_expression(nodes[0])  # "${x}" is x itself, whatever its type.
        return self._parts(first, deque(zip(nodes, later, strict=True)))

    def _sequence(self, node: Node) -> Sequence:
        _, start, end = self._span(node)
        children = node.children
        return Sequence(start, end, children[1].type == "strip_marker", children[-2].type == "strip_marker")

    def _only_expression(self, node: Node) -> Expression:
        if not (found := self._expressions(node)):
            raise self._invalid(node)
        return found[0]

    def _parts(self, first: str, rest: deque[tuple[Node, str]]) -> Expression:
        """Return the template up to the next `else`, `endif` or `endfor`. `rest` has each sequence and its text."""
        parts: list[Expression] = [Literal(first)]
        while rest and rest[0][0].type in _OPENING_SEQUENCES:
            node, text = rest.popleft()
            if node.type == "template_interpolation":
                parts.append(self._only_expression(node))
            elif node.type == "template_for_start":
                parts.append(Call(syntax.TEMPLATE_FOR, (For(*self._loop_header(node), self._parts(text, rest)),)))
                text = rest.popleft()[1]
            else:
                if_true = self._parts(text, rest)
                has_else = rest[0][0].type == "template_else_intro"
                if_false = self._parts(rest.popleft()[1], rest) if has_else else Literal("")
                parts.append(Call(syntax.TEMPLATE_IF, (self._only_expression(node), if_true, if_false)))
                text = rest.popleft()[1]
            parts.append(Literal(text))
        if len(parts) == 1:
            return parts[0]
        return Call(syntax.TEMPLATE, tuple(part for part in parts if part != Literal("")))
