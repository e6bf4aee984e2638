"""Reads HCL's JSON syntax into the same blocks and expressions as its native one."""

import bisect
import codecs
import json
import json.decoder
import json.scanner
import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from tfstages.hcl import native_syntax, syntax
from tfstages.hcl.syntax import Attribute, Block, Call, Expression, File, Literal, Place, Span, Unreadable

_COMMENT = "//"
# JSON does not tell a block from an argument. These are the language's own blocks, with how many labels each takes.
_TOP_LEVEL = {
    **dict.fromkeys(("resource", "data", "ephemeral", "action"), 2),
    **dict.fromkeys(("module", "provider", "variable", "output", "check"), 1),
}
_IN_RESOURCES = {"provisioner": 1, "dynamic": 1, "lifecycle": 0}
_NESTED: dict[str, dict[str, int]] = {
    **{kind: {} for kind in ("locals", "module", "variable", "output")},
    **{kind: {"workspaces": 0} for kind in ("backend", "cloud")},
    "terraform": {"backend": 1, "state_store": 1, "cloud": 0},
    "dynamic": {"content": 0},
}
# A string is a template, except in these arguments, where it is an expression or plain text.
_REFERENCES = {"depends_on", "provider", "providers", "replace_triggered_by"}
_EXPRESSIONS = {
    "variable": {"type"},
    "moved": {"from", "to"},
    "removed": {"from"},
    "import": {"to"},
    "dynamic": {"iterator"},
}
_PLAIN_TEXT = {"variable": {"default", "description"}}


class _Member(NamedTuple):
    name: str
    value: Any
    span: Span

    @property
    def place(self) -> Place:
        return self.span.file.place(self.span.start)


class _Object(NamedTuple):
    """A JSON object that keeps its members' order, places and repeated names, which all matter in a configuration."""

    members: list[_Member]
    span: Span

    def without_comments(self) -> list[_Member]:
        return [member for member in self.members if member.name != _COMMENT]


def configuration(file: File) -> Block:
    """Return a `.tf.json` file as one unnamed block. Raises `Unreadable`."""
    top = Block("", (), file.place(0), Span(file, 0, len(file.content)))
    for member in _top_level(file):
        top.blocks += _blocks(member.name, member, _TOP_LEVEL.get(member.name, 0), ())
    return top


def values(file: File) -> Block:
    """Return a file of plain values, such as a `.tfvars.json`, as one unnamed block. Raises `Unreadable`."""
    attributes = {member.name: _attribute(member, Literal) for member in _top_level(file)}
    return Block("", (), file.place(0), Span(file, 0, len(file.content)), attributes)


def _top_level(file: File) -> list[_Member]:
    document = _decode(file)
    bodies = document if isinstance(document, list) else [document]
    if not all(isinstance(body, _Object) for body in bodies):
        raise Unreadable(file.place(0), "a file in JSON must be one object.")
    return [member for body in bodies for member in body.without_comments()]


def _decode(file: File) -> Any:
    start = len(codecs.BOM_UTF8) if file.content.startswith(codecs.BOM_UTF8) else 0
    text = file.text(start, len(file.content))
    wide = [found.start() for found in re.finditer(r"[^\x00-\x7f]", text)]
    extra_bytes = list(accumulate((len(text[at].encode()) - 1 for at in wide), initial=start))

    def span(*offsets: int) -> Span:
        return Span(file, *(offset + extra_bytes[bisect.bisect_left(wide, offset)] for offset in offsets))

    def parse_object(inside: tuple[str, int], strict: bool, scan: Any, *_: Any) -> tuple[_Object, int]:
        def scan_with_span(source: str, offset: int) -> tuple[Any, int]:
            value, end = scan(source, offset)
            return (value, span(offset, end)), end

        members, end = json.decoder.JSONObject(inside, strict, scan_with_span, None, list)  # type: ignore[attr-defined]
        return _Object([_Member(name, *located) for name, located in members], span(inside[1] - 1, end)), end

    # Only the pure-Python scanner exposes offsets.
    decoder: Any = json.JSONDecoder(parse_float=syntax.number, parse_int=syntax.number)
    decoder.parse_object = parse_object
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise Unreadable(Place(file.name, error.lineno), f"not valid JSON: {error.msg}.") from None
    except ArithmeticError:
        raise Unreadable(file.place(0), "a number in this file is out of range.") from None


def _blocks(kind: str, member: _Member, labels_left: int, labels: tuple[str, ...]) -> Iterator[Block]:
    for body in member.value if isinstance(member.value, list) else [member.value]:
        if body is None:
            continue
        if not isinstance(body, _Object):
            raise Unreadable(member.place, f"a {kind} block must be a JSON object.")
        if labels_left:
            for inner in body.without_comments():
                yield from _blocks(kind, inner, labels_left - 1, (*labels, inner.name))
        else:
            yield _fill(Block(kind, labels, member.place, body.span), body)


def _fill(block: Block, body: _Object) -> Block:
    nested = _NESTED.get(block.type, _IN_RESOURCES)
    for member in body.without_comments():
        name = member.name
        # A provider may have an argument that is named like one of these blocks.
        if name in nested and _is_objects(member.value):
            block.blocks += _blocks(name, member, nested[name], ())
        elif name in _PLAIN_TEXT.get(block.type, ()):
            block.attributes[name] = _attribute(member, Literal)
        elif name in _EXPRESSIONS.get(block.type, ()) or (name in _REFERENCES and block.type != "locals"):
            block.attributes[name] = _attribute(member, _bare_expression)
        else:
            block.attributes[name] = _attribute(member, _template)
    return block


def _is_objects(value: Any) -> bool:
    return all(isinstance(item, _Object) for item in (value if isinstance(value, list) else [value]))


def _attribute(member: _Member, read_string: Callable[[str], Expression]) -> Attribute:
    def expression(value: Any) -> Expression:
        if isinstance(value, _Object):
            return Call(syntax.OBJECT, tuple(expression(part) for inner in value.members for part in inner[:2]))
        if isinstance(value, list):
            return Call(syntax.TUPLE, tuple(map(expression, value)))
        return read_string(value) if isinstance(value, str) else Literal(value)

    return Attribute(expression(member.value), member.place, member.span)


def _bare_expression(text: str) -> Expression:
    try:
        return native_syntax.expression(File("", text.encode(errors="replace")))
    except Unreadable:
        return _template(text)


def _template(text: str) -> Expression:
    if "${" not in text and "%{" not in text:
        return Literal(text)
    try:
        return native_syntax.template(File("", text.encode(errors="replace")))
    except Unreadable:  # The engines accept it wherever they take plain text, as in an output's description.
        return Literal(text)
