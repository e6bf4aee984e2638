"""Parses YAML into nodes that keep their line numbers. Scalars stay as text until a key's reader converts them."""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tfstages.model.text import did_you_mean

MAX_BYTES = 1024 * 1024
MAX_NODES = 100_000
MAX_EXPANDED_BYTES = 10 * MAX_BYTES
MAX_DEPTH = 50
_STANDARD_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {"str", "int", "float", "bool", "null", "timestamp", "map", "seq", "merge", "value"}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
CURLY_QUOTES = "“”„‘’‚"
_STRAIGHTEN = "Use straight quotes, not curly ones."
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:\w+:)?\xa0", re.MULTILINE)
_LONGEST_HINTED_LINE = 1000
_SYNTAX_HINTS = {
    r"^[ -]*\t": "Indent with spaces, not tabs.",
    r"[\[{][^\"']*\$\{": "Inside [ ] or { }, put a value with ${environment} in quotes.",
    r"^```": "Remove the Markdown fence around it.",
    r"^(?:<{7}|={7}|>{7})": "It has an unresolved merge conflict.",
    f"[{CURLY_QUOTES}]": _STRAIGHTEN,
    r'"[\w.-]+\["': "Put an address that has double quotes in single quotes: 'name[\"a\"]'.",
    r'"[^"]*\\[^"\\nt]': "A backslash in double quotes starts an escape. Use single quotes.",
    r"\[.*\w\[": "Inside a [ ] list, put an address with a key in single quotes: ['name[0]'].",
    r"(?:[:,-] +|[\[,])\*": "Put a pattern that starts with * in quotes.",
}
_OTHER_TOOLS_WORDS = dict.fromkeys(("depends_on", "dependsOn", "dependencies", "requires"), "needs")


class Mistake(Exception):
    """An error at a line of the stages file. `load` adds the file's name."""

    def __init__(self, where: Node | int, cause: str) -> None:
        super().__init__(cause)
        self.line = where if isinstance(where, int) else line_of(where)


def line_of(node: Node) -> int:
    """Return the line that a node starts on, counting from 1."""
    return int(node.start_mark.line) + 1


def read(path: Path) -> Node:
    """Parse the YAML file at `path`, reading only enough of an oversized file to reject it."""
    with path.open("rb") as file:
        return compose(file.read(MAX_BYTES + 1))


def compose(content: bytes) -> Node:
    """Parse YAML bytes into a node tree. Raises `Mistake` for bad encoding, bad syntax or an exceeded limit."""
    if len(content) > MAX_BYTES:
        raise Mistake(1, "the file is larger than the limit of 1 MB.")
    source = _decode(content)
    if found := _NO_BREAK_SPACE.search(source):
        raise Mistake(_line_at(source, found.end()), "this line has a no-break space (U+00A0). Use a plain space.")
    try:
        _check_size(source)
        node: Node | None = yaml.compose(source, _Loader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_mistake(error, source) from None
    if node is None:
        raise Mistake(1, "the file is empty. It needs a list of `stages`.")
    return node


def _decode(content: bytes) -> str:
    try:
        return str(yaml.reader.Reader(content).buffer[:-1]).removeprefix("\ufeff")
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # Decoding succeeded, so the position counts characters, not bytes.
            line = _line_at(content.decode(errors="replace"), error.position)
            cause = f"the control character U+{error.character:04X} is not allowed. Save the file as plain UTF-8 text."
            raise Mistake(line, cause) from None
        line = content.count(b"\n", 0, error.position) + 1
        raise Mistake(line, f"this is not UTF-8 or UTF-16 text ({error.reason}). Save the file as UTF-8.") from None


def _line_at(source: str, position: int) -> int:
    return source.count("\n", 0, position) + 1


def _syntax_mistake(error: yaml.MarkedYAMLError, source: str) -> Mistake:
    lines = source.splitlines()
    # The parser may fail several lines after the real mistake, so also check where the construct began.
    suspects = [min(mark.line + 1, len(lines)) for mark in (error.problem_mark, error.context_mark) if mark] or [1]
    for line in suspects:
        for pattern, hint in _SYNTAX_HINTS.items():
            if re.search(pattern, lines[line - 1][:_LONGEST_HINTED_LINE]):
                return Mistake(line, f"not valid YAML. {hint}")
    is_unclosed = "end of stream" in (error.problem or "") or "simple key" in (error.context or "")
    cause = ", ".join(filter(None, (error.context, error.problem)))
    return Mistake(suspects[-1 if is_unclosed else 0], f"not valid YAML: {cause}.")


def _check_quotes(scalar: yaml.ScalarEvent, line: int) -> None:
    """Reject a value in curly quotes: YAML treats them as text, so they would end up in a name or variable."""
    if not scalar.style and len(scalar.value) > 1 and {scalar.value[0], scalar.value[-1]} <= set(CURLY_QUOTES):
        raise Mistake(line, f"the quotes would become part of this value. {_STRAIGHTEN}")


def _check_size(source: str) -> None:
    """Enforce the size and depth limits as if aliases were expanded, before any tree is built.

    The same pass rejects custom tags and curly quotes.
    """
    anchored: dict[str, tuple[int, int, int]] = {}
    open_collections: list[tuple[str | None, int, int]] = []
    nodes = size = deepest = 0
    for event in yaml.parse(source, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        depth = len(open_collections)
        tag = getattr(event, "tag", None)
        if tag and tag.removeprefix(_STANDARD_TAG) not in _PLAIN_TAGS:
            raise Mistake(line, f"the YAML tag {tag} is not supported. Put the value in quotes.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise Mistake(
                    line,
                    f"*{event.anchor} is a YAML alias with no complete anchor before it. If it is a pattern, quote it.",
                )
            more_nodes, more_size, more_depth = anchored[event.anchor]
            nodes, size, depth = nodes + more_nodes, size + more_size, depth + more_depth
        elif isinstance(event, yaml.ScalarEvent):
            _check_quotes(event, line)
            nodes, size = nodes + 1, size + len(event.value)
            if event.anchor:
                anchored[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes, size))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, size_before = open_collections.pop()
            if anchor:
                anchored[anchor] = (nodes - nodes_before, size - size_before, deepest - len(open_collections))
        deepest = max(deepest, depth)
        if nodes > MAX_NODES or size > MAX_EXPANDED_BYTES:
            raise Mistake(
                line, f"with its aliases expanded, the file passes the limit of {MAX_NODES:,} values or 10 MB."
            )
        if deepest > MAX_DEPTH:
            raise Mistake(line, f"the file is nested deeper than the limit of {MAX_DEPTH} levels.")


def is_null(node: Node) -> bool:
    """Return whether a value is blank, `~` or `null`."""
    return bool(node.tag == _STANDARD_TAG + "null")


def mapping(node: Node, what: str, known: list[str] | None = None) -> dict[str, Node]:
    """Return a mapping's entries with `<<` merges applied, rejecting repeated keys and any not in `known`."""
    if is_null(node):
        return {}
    if not isinstance(node, MappingNode):
        raise Mistake(node, f"{what} must be `key: value` pairs.")
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    lines: dict[str, int] = {}
    for key_node, value in node.value:
        if key_node.tag == _STANDARD_TAG + "merge":
            for source in items(value):
                merged = mapping(source, what, known) | merged
            continue
        if not isinstance(key_node, ScalarNode):
            raise Mistake(key_node, f"a key of {what} must be plain text.")
        key = key_node.value
        if key in own:
            raise Mistake(key_node, f"the key {key} is repeated; it is first on line {lines[key]}.")
        if known is not None and key not in known:
            hint = (
                did_you_mean(_OTHER_TOOLS_WORDS.get(key, key.lower()), known) or f" The keys are: {', '.join(known)}."
            )
            raise Mistake(key_node, f"unknown key {key} in {what}.{hint}")
        own[key], lines[key] = value, line_of(key_node)
    return merged | own


def items(node: Node) -> list[Node]:
    """Return a list's entries. A single value counts as a list of one, and null as an empty list."""
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [] if is_null(node) else [node]


def text(node: Node, what: str, *, may_be_empty: bool = False) -> str:
    """Return a scalar's text, rejecting collections, NUL characters and, by default, blank text."""
    if not isinstance(node, ScalarNode):
        raise Mistake(node, f"{what} must be one value, not a list or `key: value` pairs.")
    if not may_be_empty and not node.value.strip():
        raise Mistake(node, f"{what} is empty.")
    if "\0" in node.value:
        raise Mistake(node, f"{what} contains a NUL character.")
    return str(node.value)


def data(node: Node, what: str) -> Any:
    """Convert a node to the value of a Terraform variable.

    Scalars that YAML would alter, such as `no`, `1.10` and `007`, stay strings. The engine converts a string where it
    needs a number.
    """
    if isinstance(node, MappingNode):
        return {key: data(value, what) for key, value in mapping(node, what).items()}
    if isinstance(node, SequenceNode):
        return [data(item, what) for item in node.value]
    kind, value = node.tag.removeprefix(_STANDARD_TAG), str(node.value)
    if kind == "null":
        return None
    if kind == "bool" and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if kind == "int" and re.fullmatch(r"0|-?[1-9]\d{0,17}", value):
        return int(value)
    if kind == "float" and re.fullmatch(r"-?\d+\.\d+", value) and repr(float(value)) == value:
        return float(value)
    return value
