"""Reads a state's outputs, and writes them as the engine's `output` command does."""

import json
from decimal import Decimal
from typing import Any, NamedTuple

_ESCAPES = {"\a": "a", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v", '"': '"', "\\": "\\"}


class Output(NamedTuple):
    """One output, not masked. Its type is in the engine's JSON notation."""

    sensitive: bool
    type: Any
    value: Any

    @property
    def text(self) -> str:
        """Its value in the engine's notation, such as `tolist([…])`."""
        return _text(self.value, self.type, "")

    @property
    def raw(self) -> str | None:
        """Its value as bare text, or None unless it is a string, a number or a boolean."""
        if isinstance(self.value, str):
            return self.value
        return self.text if isinstance(self.value, int | Decimal) else None


def outputs_in(state: bytes) -> dict[str, Output]:
    """Returns the outputs of a state, in order of name. Numbers keep every digit."""
    found = json.loads(state or b"{}", parse_float=Decimal).get("outputs") or {}
    return {name: Output(bool(o.get("sensitive")), o.get("type"), o["value"]) for name, o in sorted(found.items())}


def _text(value: Any, kind: Any, indent: str) -> str:
    name, inner, *_ = kind if isinstance(kind, list) else [kind, kind]
    if value is None:
        if name in ("list", "set", "map"):
            return f"to{name}(null) /* of {_type_name(inner)} */"
        if name in ("object", "tuple"):
            return f"null /* {name} */"
        return f"to{name}(null)" if name in ("string", "number", "bool") else "null"
    if isinstance(value, str):
        return _heredoc(value, indent) if "\n" in value else _quoted(value)
    if not isinstance(value, dict | list):
        return format(value, "f") if isinstance(value, Decimal) else json.dumps(value)
    deeper = f"{indent}  "

    def part(key: Any) -> str:
        return _text(value[key], inner[key] if name in ("object", "tuple") else inner, deeper)

    if isinstance(value, dict):
        brackets, lines = "{}", [f"{_text(key, 'string', deeper)} = {part(key)}" for key in sorted(value)]
    else:
        brackets, lines = "[]", [f"{part(index)}," for index in range(len(value))]
    body = "".join(f"\n{deeper}{line}" for line in lines)
    if lines:
        body += f"\n{indent}"
    text = f"{brackets[0]}{body}{brackets[1]}"
    return f"to{name}({text})" if name in ("list", "set", "map") else text


def _type_name(kind: Any) -> str:
    if not isinstance(kind, list):
        return str(kind)
    return f"{kind[0]} of {_type_name(kind[1])}" if kind[0] in ("list", "set", "map") else str(kind[0])


def _heredoc(value: str, indent: str) -> str:
    lines, marker = value.split("\n"), "EOT"
    while marker in map(str.strip, lines):
        marker += "_"
    return f"{'<<-' if indent else '<<'}{marker}" + "".join(f"\n{indent}{line}" for line in (*lines, marker))


def _quoted(value: str) -> str:
    def spelt(letter: str) -> str:
        if letter in _ESCAPES:
            return f"\\{_ESCAPES[letter]}"
        if letter.isprintable():
            return letter
        code = ord(letter)
        return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return '"' + "".join(map(spelt, value)) + '"'
