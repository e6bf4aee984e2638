"""The kinds of value in a stages file, each with its validator and its JSON Schema."""

import os
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from yaml import MappingNode, Node

from tfstages.config import nodes
from tfstages.config.nodes import Mistake
from tfstages.model import address
from tfstages.model.stages import Input, Target

Schema = dict[str, Any]
SCALAR = ["string", "number", "boolean"]
_DURATION = r"(?:\d{1,9}(?:\.\d+)? ?(?:ms|s|m|h) ?)+|\d{1,9}(?:\.\d+)?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_POSITIVE = r"[1-9][0-9]{0,5}"
_VARIABLE = r"[^\W\d][\w-]*"
_SWITCHES = ["true", "false", "yes", "no", "on", "off"]
ENVIRONMENT = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}"
SIZE = r"(\d{1,9}) ?([kKMG])B"


class Kind(NamedTuple):
    """A type of value: the function that validates and converts it, and the matching JSON Schema."""

    read: Callable[[Node, str], Any]
    schema: Schema
    may_be_blank: bool = False  # true for collections, which are blank once all their entries are commented out


class Key(NamedTuple):
    """The definition of one key: its type, its description in the JSON Schema, and whether it is required."""

    kind: Kind
    meaning: str
    required: bool = False


class Section(NamedTuple):
    """The values read from one YAML mapping, with their nodes so that later errors can give a line."""

    node: Node
    values: dict[str, Any]
    nodes: dict[str, Node]


def read_section(node: Node, what: str, keys: dict[str, Key]) -> Section:
    """Validate a YAML mapping against `keys` and return its values. `what` names the mapping in errors."""
    found = nodes.mapping(node, what, list(keys))
    for name, key in keys.items():
        if key.required and name not in found:
            raise Mistake(node, f"{what} needs `{name}`.")
        # A blank is an error because using the default for a blank `workspace:` could select the wrong environment.
        if name in found and nodes.is_null(found[name]) and not (key.required or key.kind.may_be_blank):
            raise Mistake(found[name], f"{name} has no value. Give it one, or remove the key.")
    given = {name: value for name, value in found.items() if keys[name].required or not nodes.is_null(value)}
    return Section(node, {name: keys[name].kind.read(value, name) for name, value in given.items()}, given)


def section_schema(keys: dict[str, Key]) -> Schema:
    """Return the JSON Schema of a mapping that allows only these keys."""
    return {
        "type": "object",
        "additionalProperties": False,
        "required": [name for name, key in keys.items() if key.required],
        "properties": {name: {"description": key.meaning, **_value_schema(key.kind)} for name, key in keys.items()},
    }


def _value_schema(kind: Kind) -> Schema:
    return {"anyOf": [*kind.schema.get("anyOf", [kind.schema]), {"type": "null"}]} if kind.may_be_blank else kind.schema


def one_or_more(kind: Kind) -> Kind:
    """Return the kind that is one such value, or a list of them."""
    return Kind(
        lambda node, what: tuple(kind.read(item, what) for item in nodes.items(node)),
        {"anyOf": [kind.schema, {"type": "array", "items": kind.schema}]},
        may_be_blank=True,
    )


def choice(*allowed: str | int) -> Kind:
    """Return the kind that is one of these words."""

    def read(node: Node, what: str) -> str:
        if (value := nodes.text(node, what)) not in map(str, allowed):
            raise Mistake(node, f"{what} must be {' or '.join(map(str, allowed))}, not {value}.")
        return value

    return Kind(read, {"enum": list(dict.fromkeys([*allowed, *map(str, allowed)]))})


def _system_text(node: Node, what: str, *, may_be_empty: bool = False) -> str:
    """Read text that is passed to the operating system, so must be encodable: a path, command or variable."""
    value = nodes.text(node, what, may_be_empty=may_be_empty)
    try:
        os.fsencode(value)
    except UnicodeEncodeError as error:
        cause = f"{what} has a character that this locale ({error.encoding}) cannot encode. Set LC_ALL=C.UTF-8."
        raise Mistake(node, cause) from None
    return value


def _name(node: Node, what: str) -> str:
    value = _system_text(node, what).strip()
    if not value.isprintable() or len(value) > 100:
        raise Mistake(node, f"{what} must be one line of at most 100 printable characters.")
    return value


def _positive(node: Node, what: str) -> int:
    value = nodes.text(node, what)
    if not re.fullmatch(_POSITIVE, value):
        raise Mistake(node, f"{what} must be a whole number from 1 to 999999, not {value}.")
    return int(value)


def _seconds(node: Node, what: str) -> float:
    value = nodes.text(node, what)
    if not re.fullmatch(_DURATION, value):
        raise Mistake(node, f"{what} must be a duration such as 30s, 5m or 1h30m, not {value}.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+) ?(ms|s|m|h|)", value))


def read_timeout(node: Node, what: str) -> float:
    """Read a duration above zero, in seconds."""
    if not (seconds := _seconds(node, what)):
        raise Mistake(node, f"a {what} of 0 would stop the command at once. For a long wait, write 24h.")
    return seconds


def read_lease_timeout(node: Node, what: str) -> float:
    """Read a duration of a second or more, in seconds."""
    if (seconds := _seconds(node, what)) < 1:
        raise Mistake(node, f"{what} must be at least 1s, or a live run would look dead.")
    return seconds


def read_records(node: Node, what: str) -> str:
    """Read a bucket's URL or a folder."""
    value = _system_text(node, what).strip()
    is_url = re.match(r"[A-Za-z][\w+]*:/", value)
    if is_url and not re.fullmatch(r"(?:s3|gs|az)://[\w.-]+(?:/[^/?#\s]+)*/?", value):
        raise Mistake(node, f"{what} must be a folder, or s3://, gs:// or az:// and then bucket/prefix.")
    return value.rstrip("/") if is_url else value


def read_size(node: Node, what: str) -> int:
    """Read a size, in bytes."""
    if not (match := re.fullmatch(SIZE, nodes.text(node, what))):
        raise Mistake(node, f"{what} must be a size such as 500MB or 2GB.")
    return int(match[1]) << {"K": 10, "M": 20, "G": 30}[match[2].upper()]


def _target(node: Node, what: str) -> Target:
    # The engine normalises instance keys to NFC. Without doing the same, a `protect` entry with accents could miss.
    value = unicodedata.normalize("NFC", _system_text(node, f"an entry of {what}").strip())
    if value.startswith(("-", "–", "—")):
        raise Mistake(node, f"{value} is a flag, not an address. Write only the address, such as module.vpc.")
    if address.is_pattern(value):
        if "[" in value:
            raise Mistake(node, f"{value}: a * matches whole resources or modules, not keys. Leave the [ ] part out.")
        if not re.fullmatch(r"[\w.*-]+", value):
            raise Mistake(node, f"{value} is not a pattern. {_address_hint(value, what)}")
    elif address.is_address(value):
        value = str(address.parse(value))
    elif value not in ("rest", "auto") or what != "targets":
        raise Mistake(node, f"{value} is not a resource or module address. {_address_hint(value, what)}")
    return Target(value, nodes.line_of(node))


def _address_hint(value: str, what: str) -> str:
    if re.search(r"[,\s]", re.sub(r"\[.*?(?:\]|$)", "", value)):
        return "Write several addresses as a list: [a.b, c.d]."
    if "[" in value:
        return 'A key is a number or is in straight double quotes: name[0], name["a"].'
    if what == "targets" and value.lower() in ("rest", "all", "auto", "automatic"):
        return "For everything else, write rest or auto."
    return "Write type.name, data.type.name or module.name."


def read_targets(node: Node, what: str) -> tuple[Target, ...]:
    """Read a stage's addresses and patterns, or `rest` or `auto`."""
    targets = tuple(_target(item, what) for item in nodes.items(node))
    if not targets:
        raise Mistake(node, "targets is empty. List at least one, or write `targets: rest` to apply everything else.")
    if len(targets) > 1 and (word := next((one.text for one in targets if one.text in ("rest", "auto")), None)):
        raise Mistake(node, f"{word} already means everything else, so it cannot be listed with other targets.")
    return targets


def read_pairs(node: Node, what: str) -> dict[str, str]:
    """Read environment variables or backend settings."""
    found = nodes.mapping(node, what)
    for name, value in found.items():
        if not re.fullmatch(r"[^=\0]+", name):
            raise Mistake(value, f"{name!r} cannot be the name of an environment variable.")
    return {name: _system_text(value, name, may_be_empty=True) for name, value in found.items()}


def read_backend_config(node: Node, what: str) -> tuple[str, ...]:
    """Read backend files and settings, the latter as `key=value`."""
    entries: list[str] = []
    for item in nodes.items(node):
        if isinstance(item, MappingNode):
            entries += [f"{key}={value}" for key, value in read_pairs(item, what).items()]
        else:
            entries.append(_system_text(item, what))
    return tuple(entries)


def read_inputs(node: Node, what: str) -> tuple[Input, ...]:
    """Read each variable's STAGE.OUTPUT."""
    found = []
    for variable, value in nodes.mapping(node, what).items():
        if not re.fullmatch(_VARIABLE, variable):
            hint = " Put a space after the colon." if ":" in variable else ""
            raise Mistake(value, f"{variable} cannot be the name of a variable.{hint}")
        source = nodes.text(value, f"the input {variable}").strip()
        stage, _, output = source.rpartition(".")  # A stage's name can hold a dot, and an output's cannot.
        if not (stage and re.fullmatch(_VARIABLE, output)):
            advice = "A fixed value goes in `vars`, and a part of an output needs an output of its own."
            raise Mistake(value, f"the input {variable} must be STAGE.OUTPUT, such as net.vpc_id. {advice}")
        found.append(Input(variable, stage, output, nodes.line_of(value)))
    return tuple(found)


def read_regex(node: Node, what: str) -> str:
    """Read a regular expression."""
    value = nodes.text(node, what)
    try:
        re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise Mistake(node, f"{value} is not a regular expression: {error}.") from None
    return value


def read_waves(node: Node, what: str) -> tuple[tuple[str, ...], ...]:
    """Read environments in their order. An inner list is one wave."""
    seen: set[str] = set()

    def name(item: Node) -> str:
        value = nodes.text(item, f"an entry of {what}").strip()
        if not re.fullmatch(ENVIRONMENT, value):
            hint = " Write several as a list: [dev, prod]." if re.search(r"[,\s]", value) else ""
            raise Mistake(
                item, f"{value} cannot name an environment: use up to 40 letters, digits, - _ and dots.{hint}"
            )
        if value in seen:
            raise Mistake(item, f"the environment {value} is listed twice.")
        seen.add(value)
        return value

    waves = tuple(tuple(map(name, nodes.items(wave))) for wave in nodes.items(node))
    if not (waves and all(waves)):
        raise Mistake(node, f"{what} has an empty list or entry. Name an environment there, or remove it.")
    return waves


def _not_a_switch(node: Node, what: str) -> str:
    # `true` is a command too, and would pass for a backup that saved nothing.
    if (value := _system_text(node, what)).strip().lower() in _SWITCHES:
        raise Mistake(node, f"{what} is not a switch. Give the command that saves the data, or remove the key.")
    return value


TEXT = Kind(_system_text, {"type": SCALAR, "pattern": r"\S"})
NOT_A_SWITCH = Kind(_not_a_switch, {**TEXT.schema, "not": {"enum": [True, False, *_SWITCHES]}})
NAME = Kind(_name, {**TEXT.schema, "maxLength": 100})
POSITIVE = Kind(
    _positive, {"type": ["integer", "string"], "pattern": f"^{_POSITIVE}$", "minimum": 1, "maximum": 999999}
)
DURATION = Kind(_seconds, {"type": ["string", "number"], "pattern": f"^(?:{_DURATION})$", "minimum": 0})
ADDRESS = Kind(_target, {"type": "string", "pattern": r"^(?:rest$|auto$|\*|[^-].*[.*])"})
PAIRS: Schema = {"type": "object", "additionalProperties": {"type": [*SCALAR, "null"]}}
