"""Turns python-hcl2's parse tree into blocks and expressions."""

import bisect
import re
import textwrap
from collections.abc import Callable
from functools import reduce

import hcl2
from lark import Token, Tree
from lark.exceptions import UnexpectedInput, UnexpectedToken

from tfstages.analysis import syntax
from tfstages.analysis.syntax import Attribute, Block, Call, Expression, For, Literal, Name, Place, Unreadable

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_LINE_BREAK = re.compile(r"[ \t]*(?:(?:#|//).*)?\n")
_OPENING = re.compile(r"\$\$\{|%%\{|[$%]\{")
_DIRECTIVE = re.compile(r"\s*(?:if\b|for\b.*?\bin\b|(?:else|endif|endfor)\s*$)", re.DOTALL)


def parse_file(text: str, file: str) -> Block:
    """Parse an HCL file into one unnamed block that holds its contents. Raises `Unreadable` on a syntax error."""
    newlines = [match.start() for match in re.finditer("\n", text)]

    def place_at(offset: int) -> Place:
        return Place(file, bisect.bisect_left(newlines, offset) + 1)

    try:
        tree = _parse(text)
    except UnexpectedInput as error:
        place = place_at(min(error.pos_in_stream or 0, len(text.rstrip())))
        raise Unreadable(place, "not valid HCL. The engine's validate command says more.") from None
    return _fill(Block("", (), place_at(0)), _children(tree)[0], place_at)


def parse_expression(text: str) -> Expression | None:
    """Parse one HCL expression, or return None if the text is not one."""
    try:
        tree = _parse(f"value = ({text}\n)")
    except UnexpectedInput:
        return None
    attribute = _children(_children(tree)[0])[0]
    return _expression(_children(attribute)[-1])


def _parse(text: str) -> Tree[Token]:
    """Parse text with python-hcl2, working around valid HCL that its grammar rejects.

    The grammar lacks strip markers (`~`) and some line breaks that HCL allows. They are replaced with spaces, not
    removed, so that offsets still point into the original text.
    """
    text = text.replace("${~", "${ ").replace("~}", " }")
    while True:
        try:
            return hcl2.parses_to_tree(text)
        except UnexpectedToken as error:
            at = error.token.start_pos or 0
            gap = _LINE_BREAK.match(text, at)
            if not gap and text.startswith(("-", ".", "["), at):
                gap = _LINE_BREAK.match(text, len(text[:at].rstrip()))
            if not gap:
                raise
            text = text[: gap.start()] + " " * len(gap[0]) + text[gap.end() :]


def parse_template(text: str) -> Expression:
    """Parse the `${ }` and `%{ }` sequences in a heredoc, a template file or a JSON string.

    python-hcl2 leaves all three as plain text.
    """
    parts: list[Expression] = []
    position = 0
    while opening := _OPENING.search(text, position):
        parts.append(Literal(text[position : opening.start()]))
        part, position = _sequence(text, opening)
        parts.append(part)
    return _template([*parts, Literal(text[position:])])


def _sequence(text: str, opening: re.Match[str]) -> tuple[Expression, int]:
    """Parse one `${ }` or `%{ }`, and return it with the offset of its end.

    It ends at the first closing brace that completes a valid expression.
    """
    if len(opening[0]) == 2:
        for closing in re.compile("}").finditer(text, opening.end()):
            inner = text[opening.end() : closing.start()].strip("~")
            if opening[0] == "${":
                if expression := parse_expression(inner):
                    return expression, closing.end()
            elif (keyword := _DIRECTIVE.match(inner)) and (
                expression := parse_expression(inner[keyword.end() :] or "null")
            ):
                return Call(syntax.DIRECTIVE, (expression,)), closing.end()
    return Literal(opening[0][-2:]), opening.end()


def _template(parts: list[Expression]) -> Expression:
    parts = [part for part in parts if part != Literal("")]
    if len(parts) > 1:
        return Call(syntax.TEMPLATE, tuple(parts))
    return parts[0] if parts else Literal("")


def _children(tree: Tree[Token]) -> list[Tree[Token]]:
    return [child for child in tree.children if isinstance(child, Tree) and child.data != "new_line_or_comment"]


def _word(tree: Tree[Token]) -> str:
    return "".join(tree.scan_values(lambda token: isinstance(token, Token)))


def _has(tree: Tree[Token], token_type: str) -> bool:
    return any(isinstance(child, Token) and child.type == token_type for child in tree.children)


def _fill(block: Block, body: Tree[Token], place_at: Callable[[int], Place]) -> Block:
    for item in _children(body):
        name, *labels, content = _children(item)
        place = place_at(name.meta.start_pos)
        if item.data == "attribute":
            block.attributes[_word(name)] = Attribute(_expression(content), place)
        else:
            inner = Block(_word(name), tuple(_word(label).strip('"') for label in labels), place)
            block.blocks.append(_fill(inner, content, place_at))
    return block


def _expression(tree: Tree[Token]) -> Expression:
    children = _children(tree)
    match tree.data:
        case "identifier" | "keyword":
            return Name(_word(tree))
        case "literal_value":
            return Literal({"true": True, "false": False, "null": None}[_word(tree)])
        case "int_lit":
            return Literal(int(_word(tree)))
        case "float_lit":
            return Literal(float(_word(tree)))
        case "string":
            return _template([_string_part(part) for part in children])
        case "template_string":
            return Literal(_word(tree).strip('\\"'))
        case "heredoc_template" | "heredoc_template_trim":
            body = "".join(_word(tree).splitlines(keepends=True)[1:-1])
            return parse_template(textwrap.dedent(body) if tree.data == "heredoc_template_trim" else body)
        case "tuple":
            return Call(syntax.TUPLE, tuple(map(_expression, children)))
        case "object":
            return Call(syntax.OBJECT, tuple(part for item in children for part in _object_item(item)))
        case "conditional":
            return Call(syntax.CONDITIONAL, tuple(map(_expression, children)))
        case "unary_op":
            operand = _expression(children[0])
            return Call("!", (operand,)) if _has(tree, "NOT") else Call("-", (Literal(0), operand))
        case "binary_op":
            operator, right = _children(children[1])
            # An operator at the start of a line arrives with the newline or comment before it.
            symbol = re.findall(r"(?:[=!<>]=|&&|\|\||.)\Z", _word(operator))[0]
            return Call(symbol, (_expression(children[0]), _expression(right)))
        case "function_call":
            return _call(children)
        case "index_expr_term" | "get_attr_expr_term":
            return _step(_expression(children[0]), children[1])
        case "attr_splat_expr_term" | "full_splat_expr_term":
            return _splat(_expression(children[0]), children[1])
        case "for_tuple_expr" | "for_object_expr":
            return _loop(tree, children)
    return _expression(children[0])


def _string_part(part: Tree[Token]) -> Expression:
    (content,) = part.children
    if isinstance(content, Tree):
        inner = tuple(map(_expression, _children(content)[-1:]))
        return inner[0] if content.data == "interpolation" else Call(syntax.DIRECTIVE, inner)
    if content.type != "STRING_CHARS":
        return Literal(content[1:])
    return Literal(re.sub(r'\\([nrt"\\])', lambda escape: _ESCAPES.get(escape[1], escape[1]), content))


def _object_item(item: Tree[Token]) -> tuple[Expression, Expression]:
    key, value = _children(item)
    expression = _expression(key)
    is_bare_word = isinstance(expression, Name) and _word(key) == expression.name
    return Literal(_word(key)) if is_bare_word else expression, _expression(value)


def _call(children: list[Tree[Token]]) -> Expression:
    name = "::".join(_word(child) for child in children if child.data == "identifier")
    arguments: list[Expression] = []
    if children[-1].data == "arguments":
        arguments = [_expression(child) for child in _children(children[-1])]
        if _has(children[-1], "ELLIPSIS"):
            arguments[-1] = Call(syntax.SPREAD, (arguments[-1],))
    return Call(name, tuple(arguments))


def _step(subject: Expression, step: Tree[Token]) -> Expression:
    if step.data == "braces_index":
        return Call(syntax.INDEX, (subject, _expression(_children(step)[0])))
    word = _word(step)[1:]
    if step.data == "short_index":
        return Call(syntax.INDEX, (subject, Literal(int(word))))
    return Call(syntax.ATTRIBUTE, (subject, Literal(word)))


def _splat(subject: Expression, splat: Tree[Token]) -> Expression:
    steps = _children(splat)
    # An index in brackets after `.*` applies to the resulting list. After `[*]` it applies to each item.
    ends = (at for at, step in enumerate(steps) if splat.data == "attr_splat" and step.data == "braces_index")
    end = next(ends, len(steps))
    item: Expression = Name(syntax.SPLAT_ITEM)
    loop: Expression = For(
        (syntax.SPLAT_ITEM,), Call(syntax.SPLAT_SOURCE, (subject,)), reduce(_step, steps[:end], item)
    )
    return reduce(_step, steps[end:], loop)


def _loop(tree: Tree[Token], children: list[Tree[Token]]) -> Expression:
    *names, collection = _children(children[0])
    condition = _expression(children.pop()) if children[-1].data == "for_cond" else None
    key = _expression(children[1]) if tree.data == "for_object_expr" else None
    value = _expression(children[-1])
    return For(tuple(map(_word, names)), _expression(collection), value, key, condition, _has(tree, "ELLIPSIS"))
