"""Reads what `state pull` prints."""

import hashlib
import json
from typing import Any

import msgspec

from tfstages.model.resources import State, StateObject
from tfstages.model.values import child

_METADATA = ("create_before_destroy", "schema_version", "skip_destroy")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def quoted(key: str) -> str:
    """Returns a string as the engine writes it in an address, which is also valid HCL."""
    escaped = "".join(
        _ESCAPES.get(letter)
        or (
            letter
            if letter.isprintable()
            else f"\\u{ord(letter):04x}"
            if letter <= "\uffff"
            else f"\\U{ord(letter):08x}"
        )
        for letter in key
    )
    return '"' + escaped.replace("${", "$${").replace("%{", "%%{") + '"'


def parse_state(raw: bytes) -> State:
    """Returns the state in the output of `state pull`. No output is an empty state."""
    if not raw.strip():
        return State()
    # Warnings about the CLI configuration can come first.
    raw = raw[raw.index(b"{") :] if raw.startswith(b"{") else raw[raw.index(b"\n{") + 1 :]
    document = json.loads(raw)
    outputs = document.get("outputs") or {}
    objects = []
    secrets = [output["value"] for output in outputs.values() if output.get("sensitive")]
    for resource in document.get("resources") or ():
        is_data = resource["mode"] == "data"
        name = ".".join(filter(None, (resource.get("module"), "data" * is_data, resource["type"], resource["name"])))
        for instance in resource["instances"]:
            objects.append(_object(name, is_data, instance, resource.get("provider")))
            secrets += [
                _value_at(instance.get("attributes"), path) for path in instance.get("sensitive_attributes") or ()
            ]
    return State(
        lineage=document.get("lineage", ""),
        serial=document.get("serial", 0),
        objects=tuple(objects),
        managed={item.address: item for item in objects if not item.is_data and not item.deposed},
        outputs={name: output["value"] for name, output in outputs.items()},
        secrets=tuple(secrets),
        raw=raw,
    )


def _object(name: str, is_data: bool, instance: dict[str, Any], provider: str | None) -> StateObject:
    key = instance.get("index_key")
    attributes = instance.get("attributes") or instance.get("attributes_flat") or {}
    identity = attributes.get("id")
    return StateObject(
        address=name if key is None else f"{name}[{quoted(key) if isinstance(key, str) else key}]",
        digest=hashlib.sha256(msgspec.json.encode(attributes, order="sorted")).hexdigest()[:24],
        id=None if identity is None else str(identity),
        tainted=instance.get("status") == "tainted",
        deposed=instance.get("deposed"),
        is_data=is_data,
        depends_on=tuple(instance.get("dependencies") or ()),
        metadata={
            "provider": instance.get("provider", provider),
            "dependencies": [] if is_data else sorted(instance.get("dependencies") or ()),
            **{name: instance[name] for name in _METADATA if instance.get(name)},
        },
    )


def _value_at(value: Any, path: list[dict[str, Any]]) -> Any:
    for step in path:
        key = step["value"]["value"] if step["type"] == "index" else step["value"]
        value = child(value, key) if isinstance(key, str | int) else value
        # A dynamically typed attribute is stored together with its type.
        if isinstance(value, dict) and value.keys() == {"value", "type"}:
            value = value["value"]
    return value
