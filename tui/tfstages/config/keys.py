"""Every key of the stages file, defined once for both the validator and the JSON Schema."""

import os
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from yaml import MappingNode, Node, SequenceNode

from tfstages.config import nodes
from tfstages.config.nodes import Mistake
from tfstages.model import address
from tfstages.model.stages import Input, Retry, ShellCommand, Target

Schema = dict[str, Any]
_SCALAR = ["string", "number", "boolean"]
_DURATION = r"(?:\d{1,9}(?:\.\d+)? ?(?:ms|s|m|h) ?)+|\d{1,9}(?:\.\d+)?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_POSITIVE = r"[1-9][0-9]{0,5}"
_VARIABLE = r"[^\W\d][\w-]*"
_SWITCHES = ["true", "false", "yes", "no", "on", "off"]
_SIZE = r"(\d{1,9}) ?([kKMG])B"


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


def _one_or_more(kind: Kind) -> Kind:
    return Kind(
        lambda node, what: tuple(kind.read(item, what) for item in nodes.items(node)),
        {"anyOf": [kind.schema, {"type": "array", "items": kind.schema}]},
        may_be_blank=True,
    )


def _choice(*allowed: str | int) -> Kind:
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


def _timeout(node: Node, what: str) -> float:
    if not (seconds := _seconds(node, what)):
        raise Mistake(node, f"a {what} of 0 would stop the command at once. For a long wait, write 24h.")
    return seconds


def _lease_timeout(node: Node, what: str) -> float:
    if (seconds := _seconds(node, what)) < 1:
        raise Mistake(node, f"{what} must be at least 1s, or a live run would look dead.")
    return seconds


def _records(node: Node, what: str) -> str:
    value = _system_text(node, what).strip()
    is_url = re.match(r"[A-Za-z][\w+]*:/", value)
    if is_url and not re.fullmatch(r"(?:s3|gs|az)://[\w.-]+(?:/[^/?#\s]+)*/?", value):
        raise Mistake(node, f"{what} must be a folder, or s3://, gs:// or az:// and then bucket/prefix.")
    return value.rstrip("/") if is_url else value


def _bytes(node: Node, what: str) -> int:
    if not (match := re.fullmatch(_SIZE, nodes.text(node, what))):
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


def _targets(node: Node, what: str) -> tuple[Target, ...]:
    targets = tuple(_target(item, what) for item in nodes.items(node))
    if not targets:
        raise Mistake(node, "targets is empty. List at least one, or write `targets: rest` to apply everything else.")
    if len(targets) > 1 and (word := next((one.text for one in targets if one.text in ("rest", "auto")), None)):
        raise Mistake(node, f"{word} already means everything else, so it cannot be listed with other targets.")
    return targets


def _environment(node: Node, what: str) -> dict[str, str]:
    found = nodes.mapping(node, what)
    for name, value in found.items():
        if not re.fullmatch(r"[^=\0]+", name):
            raise Mistake(value, f"{name!r} cannot be the name of an environment variable.")
    return {name: _system_text(value, name, may_be_empty=True) for name, value in found.items()}


def _backend_config(node: Node, what: str) -> tuple[str, ...]:
    entries: list[str] = []
    for item in nodes.items(node):
        if isinstance(item, MappingNode):
            entries += [f"{key}={value}" for key, value in _environment(item, what).items()]
        else:
            entries.append(_system_text(item, what))
    return tuple(entries)


def _inputs(node: Node, what: str) -> tuple[Input, ...]:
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


def _regex(node: Node, what: str) -> str:
    value = nodes.text(node, what)
    try:
        re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise Mistake(node, f"{value} is not a regular expression: {error}.") from None
    return value


def _not_a_switch(node: Node, what: str) -> str:
    # `true` is a command too, and would pass for a backup that saved nothing.
    if (value := _system_text(node, what)).strip().lower() in _SWITCHES:
        raise Mistake(node, f"{what} is not a switch. Give the command that saves the data, or remove the key.")
    return value


TEXT = Kind(_system_text, {"type": _SCALAR, "pattern": r"\S"})
NOT_A_SWITCH = Kind(_not_a_switch, {**TEXT.schema, "not": {"enum": [True, False, *_SWITCHES]}})
NAME = Kind(_name, {**TEXT.schema, "maxLength": 100})
POSITIVE = Kind(
    _positive, {"type": ["integer", "string"], "pattern": f"^{_POSITIVE}$", "minimum": 1, "maximum": 999999}
)
DURATION = Kind(_seconds, {"type": ["string", "number"], "pattern": f"^(?:{_DURATION})$", "minimum": 0})
ADDRESS = Kind(_target, {"type": "string", "pattern": r"^(?:rest$|auto$|\*|[^-].*[.*])"})
_PAIRS: Schema = {"type": "object", "additionalProperties": {"type": [*_SCALAR, "null"]}}


def _commands(default_timeout: float, text: Kind = TEXT, **more: Key) -> Kind:
    keys = {
        "command": Key(text, "A shell command, run in the root module's folder.", required=True),
        "timeout": Key(
            Kind(_timeout, {**DURATION.schema, "exclusiveMinimum": 0}),
            f"How long to allow before it counts as failed. Default: {default_timeout / 60:g}m.",
        ),
        **more,
    }

    def read(node: Node, what: str) -> ShellCommand:
        if isinstance(node, MappingNode):
            values = read_section(node, what, keys).values
            return ShellCommand(timeout=values.pop("timeout", default_timeout), **values)
        return ShellCommand(text.read(node, what), default_timeout)

    return _one_or_more(Kind(read, {"anyOf": [text.schema, section_schema(keys)]}))


RETRY_KEYS = {
    "attempts": Key(POSITIVE, "The total number of attempts, including the first. Default: 3."),
    "delay": Key(DURATION, "The pause before the second attempt; it doubles each time. Default: 10s."),
    "when": Key(
        _one_or_more(Kind(_regex, TEXT.schema)),
        "Regular expressions; an attempt is repeated only if an error matches one. Default: any error.",
    ),
}

ROOT_KEYS = {
    "dir": Key(TEXT, "The root module, relative to this file. Default: this file's folder."),
    "workspace": Key(NAME, "An existing workspace. Default: the selected one."),
    "var_files": Key(_one_or_more(TEXT), "Variable files, relative to the root module."),
    "vars": Key(
        Kind(
            lambda node, what: {name: nodes.data(value, what) for name, value in nodes.mapping(node, what).items()},
            {"type": "object"},
            may_be_blank=True,
        ),
        "Variable values. They override var_files.",
    ),
    "env": Key(Kind(_environment, _PAIRS, may_be_blank=True), "Environment variables for the engine and for commands."),
    "backend_config": Key(
        _one_or_more(Kind(nodes.text, {"anyOf": [TEXT.schema, _PAIRS]}))._replace(read=_backend_config),
        "Backend files, relative to the root module, or key=value settings.",
    ),
}

STAGE_KEYS = {
    "name": Key(NAME, "The stage's name, unique in this file.", required=True),
    "description": Key(
        Kind(lambda node, what: nodes.text(node, what, may_be_empty=True), {"type": _SCALAR}, may_be_blank=True),
        "Text shown beside the stage's name.",
    ),
    "targets": Key(
        Kind(_targets, {**_one_or_more(ADDRESS).schema, "minItems": 1}),
        "The resource or module addresses and * patterns to apply; rest for everything else; "
        "or auto for everything else in as many rounds as it needs.",
        required=True,
    ),
    "needs": Key(
        _one_or_more(NAME)._replace(may_be_blank=False),  # A blank could mean nothing, or the stage before.
        "The stages that must be done first. Default: the one before. [] needs nothing.",
    ),
    "inputs": Key(
        Kind(_inputs, {"type": "object", "additionalProperties": {"type": "string", "pattern": r".\.."}}, True),
        "Variables that take their values from other stages' outputs, as variable: STAGE.OUTPUT.",
    ),
    "on_failure": Key(
        _choice("stop", "rollback"), "Whether to stop or to roll the stage back when it fails. Default: stop."
    ),
    "before": Key(_commands(1800), "Commands run before the stage is planned."),
    "after": Key(_commands(1800), "Commands run after the stage has changed something."),
    "wait": Key(
        _commands(300, interval=Key(DURATION, "The pause between tries. Default: 2s.")),
        "Commands repeated until they exit 0. No stage that needs this one starts before they do.",
    ),
    "retry": Key(
        Kind(
            lambda node, what: Retry(**read_section(node, what, RETRY_KEYS).values),
            section_schema(RETRY_KEYS),
            may_be_blank=True,
        ),
        "Plan and apply again after a failure.",
    ),
    **ROOT_KEYS,
}
_STAGE_SCHEMA = section_schema(STAGE_KEYS) | {"dependencies": {key: ["dir"] for key in ROOT_KEYS if key != "dir"}}


def _stages(node: Node, what: str) -> list[Section]:
    if not isinstance(node, SequenceNode) or not nodes.items(node):
        raise Mistake(node, "stages must be a list with at least one entry, each starting with `- name:`.")
    return [read_section(item, "a stage", STAGE_KEYS) for item in nodes.items(node)]


FILE_KEYS = {
    "version": Key(_choice(1), "The version of this file's format."),
    **ROOT_KEYS,
    "binary": Key(TEXT, "The engine's name or path. Default: terraform on PATH, else tofu."),
    "parallelism": Key(POSITIVE, "How many resources the engine works on at once."),
    "max_parallel": Key(POSITIVE, "How many roots are worked on at once, where `needs` allows it. Default: 4."),
    "protect": Key(_one_or_more(ADDRESS), "Addresses or * patterns that nothing may delete or replace."),
    "holds_data": Key(
        _one_or_more(ADDRESS), "Addresses or * patterns that hold data, besides the types that are known to."
    ),
    "backup": Key(
        _commands(3600, NOT_A_SWITCH),
        "Commands run for each object that holds data, just before it is deleted or replaced. "
        "If one fails, the step is not applied.",
    ),
    "review_timeout": Key(DURATION, "How long a review waits for an answer. Default: 1h."),
    "lock_timeout": Key(DURATION, "How long to wait for someone else's state lock. Default: 30s."),
    "plan_max_age": Key(DURATION, "A plan that is older than this when approved is made again. Default: 5m."),
    "checkpoint_exclude": Key(
        _one_or_more(TEXT), "Globs for files and folders to leave out of configuration snapshots."
    ),
    "checkpoint_limit": Key(
        Kind(_bytes, {"type": "string", "pattern": f"^{_SIZE}$"}),
        "The size limit of a configuration snapshot. A larger one is not saved. Default: 200MB.",
    ),
    "records": Key(
        Kind(_records, TEXT.schema), "Where the team's records are: s3://, gs:// or az://bucket/prefix, or a folder."
    ),
    "keep_runs": Key(
        POSITIVE, "How many runs of a deployment are kept. Default: all journals, and 50 runs' checkpoints."
    ),
    "lease_timeout": Key(
        Kind(_lease_timeout, {**DURATION.schema, "minimum": 1}),
        "How long a run's heartbeat must be silent before `recover` takes its lease over. Default: 30s.",
    ),
    "policy": Key(_commands(300), "Commands run on every plan before its review. A non-zero exit refuses the plan."),
    "stages": Key(
        Kind(_stages, {"type": "array", "minItems": 1, "items": _STAGE_SCHEMA}),
        "The stages, in the order they are applied.",
        required=True,
    ),
}


def json_schema() -> Schema:
    """Return the JSON Schema of the whole stages file, as `tfstages schema` prints it."""
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "tfstages", **section_schema(FILE_KEYS)}
