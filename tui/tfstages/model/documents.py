"""Reads the JSON or YAML that a string holds, if that can be done without losing anything that it says."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import yaml

_DEEPEST = 40
_CANONICAL = json.JSONEncoder(sort_keys=True, default=lambda verbatim: {"\0": verbatim.text})
_YAML_START = re.compile(r"""(?:(?:#.*|---| *)\n)*(?:- |["']?[\w./-]+["']?:\s)""")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.M)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_RESOLVER: Any = yaml.resolver.Resolver()


@dataclass(frozen=True)
class Verbatim:
    """A number, date, boolean or null as it was written, since `1.10` is not `1.1` to whatever reads it."""

    text: str

    def __str__(self) -> str:
        return self.text


class Document(NamedTuple):
    """A map or list that was read from a string."""

    form: Literal["JSON", "YAML"]
    value: Any
    comments: list[str]


def fingerprint(value: Any) -> str:
    """Returns text that is equal only for equal values. Unlike `==`, it tells `true` from `1`."""
    return _CANONICAL.encode(value)


def parse(text: str) -> Document | None:
    """Returns the document in a string, or None if it is better compared as text."""
    try:
        if text.lstrip()[:1] in ("{", "["):
            value = json.loads(text, object_pairs_hook=_map, parse_float=Verbatim, parse_constant=Verbatim)
            return Document("JSON", _with_nulls(value, 0), []) if value else None
        if "\n" in text and _YAML_START.match(text):
            events = yaml.parse(text, _LOADER)
            _, _, first = next(events), next(events), next(events)
            value = _from_events(first, events, 0)
            _, last = next(events), next(events)
            if isinstance(last, yaml.StreamEndEvent) and isinstance(value, dict | list):
                return Document("YAML", value, _COMMENT.findall(text))
    except (ValueError, RecursionError, yaml.YAMLError):
        pass
    return None


def _map(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    found = {key: value for key, value in pairs if isinstance(key, str)}
    if len(found) < len(pairs):
        raise ValueError("a key is repeated, or is not a string")
    return found


def _with_nulls(value: Any, depth: int) -> Any:
    """In a plan a null is the same as nothing. In a document it is not."""
    if depth > _DEEPEST:
        raise ValueError("too deep")
    if isinstance(value, dict):
        return {key: _with_nulls(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_nulls(item, depth + 1) for item in value]
    return Verbatim("null") if value is None else value


def _from_events(event: Any, rest: Iterator[Any], depth: int) -> Any:
    if depth > _DEEPEST or event.anchor or event.tag:
        raise ValueError("too deep, or it has an anchor, an alias or a tag")
    if isinstance(event, yaml.ScalarEvent):
        is_string = _RESOLVER.resolve(yaml.ScalarNode, event.value, event.implicit).endswith(":str")
        return event.value if is_string else Verbatim(event.value or "null")
    items = []
    while not isinstance(inner := next(rest), yaml.CollectionEndEvent):
        items.append(_from_events(inner, rest, depth + 1))
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    if any(" " in str(key) for key in items[::2]):
        raise ValueError("prose or a script, with a colon in it")
    return _map(list(zip(items[::2], items[1::2], strict=True)))
