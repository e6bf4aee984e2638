"""Reads the JSON form of a configuration into the same blocks and expressions as HCL."""

import bisect
import json
import json.decoder
import json.scanner
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfstages.analysis import hcl, syntax
from tfstages.analysis.syntax import Attribute, Block, Call, Expression, Literal, Place, Unreadable

_TOP_LABELS = {"resource": 2, "data": 2, "ephemeral": 2, "module": 1, "provider": 1, "variable": 1, "output": 1}
_NESTED_LABELS = {"provisioner": 1, "dynamic": 1, "content": 0, "lifecycle": 0}
# In these arguments a JSON string is a bare expression. Everywhere else it is a template.
_BARE = {"depends_on", "provider", "providers", "replace_triggered_by"}
_BARE_IN = {"variable": {"type"}, "moved": {"from", "to"}, "removed": {"from"}, "dynamic": {"iterator"}}


class _Member(NamedTuple):
    name: str
    value: Any
    place: Place


class _Object(tuple[_Member, ...]):
    """A JSON object that keeps its members' order, lines and repeated names, which all matter in a configuration."""


def parse_file(text: str, file: str) -> Block:
    """Parse a `.tf.json` file into one unnamed block that holds its contents. Raises `Unreadable` if malformed."""
    top = Block("", (), Place(file, 1))
    document = _decode(text, file)
    if not isinstance(document, _Object):
        raise Unreadable(Place(file, 1), "a configuration in JSON must be one object.")
    for member in document:
        top.blocks += _blocks(member.name, member, _TOP_LABELS.get(member.name, 0), ())
    return top


def _decode(text: str, file: str) -> Any:
    newlines = [match.start() for match in re.finditer("\n", text)]

    def parse_object(start: tuple[str, int], strict: bool, scan: Any, *_: Any) -> tuple[_Object, int]:
        def scan_with_place(source: str, offset: int) -> tuple[Any, int]:
            value, end = scan(source, offset)
            return (value, Place(file, bisect.bisect_left(newlines, offset) + 1)), end

        members, end = json.decoder.JSONObject(start, strict, scan_with_place, None, list)  # type: ignore[attr-defined]
        return _Object(_Member(name, *located) for name, located in members if name != "//"), end

    # Line numbers need offsets, which only the pure-Python scanner exposes.
    decoder: Any = json.JSONDecoder()
    decoder.parse_object = parse_object
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise Unreadable(Place(file, error.lineno), f"not valid JSON: {error.msg}.") from None


def _blocks(kind: str, member: _Member, labels_left: int, labels: tuple[str, ...]) -> Iterator[Block]:
    for body in member.value if isinstance(member.value, list) else [member.value]:
        if not isinstance(body, _Object):
            raise Unreadable(member.place, f"a {kind} block must be a JSON object.")
        if labels_left:
            for inner in body:
                yield from _blocks(kind, inner, labels_left - 1, (*labels, inner.name))
        else:
            yield _body(Block(kind, labels, member.place), body)


def _body(block: Block, body: _Object) -> Block:
    has_arguments_only = block.type in ("locals", "module", "variable", "output", "terraform")
    for member in body:
        is_block = member.name in _NESTED_LABELS and (member.name != "content" or block.type == "dynamic")
        if is_block and not has_arguments_only:
            block.blocks += _blocks(member.name, member, _NESTED_LABELS[member.name], ())
        else:
            bare = member.name in _BARE_IN.get(block.type, ()) or (member.name in _BARE and block.type != "locals")
            block.attributes[member.name] = Attribute(_expression(member.value, bare), member.place)
    return block


def _expression(value: Any, bare: bool) -> Expression:
    if isinstance(value, _Object):
        return Call(syntax.OBJECT, tuple(_expression(part, bare) for member in value for part in member[:2]))
    if isinstance(value, list):
        return Call(syntax.TUPLE, tuple(_expression(item, bare) for item in value))
    if isinstance(value, str):
        return (hcl.parse_expression(value) if bare else None) or hcl.parse_template(value)
    return Literal(value)
