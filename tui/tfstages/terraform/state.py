"""Reads what `state pull` prints."""

import hashlib
import json
from typing import Any

import msgspec

from tfstages.model.resources import State, StateObject
from tfstages.model.values import child

_METADATA = ("create_before_destroy", "schema_version", "skip_destroy")
_PRIMITIVES = ("string", "number", "bool", "dynamic")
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
        for instance in resource["instances"]:
            objects.append(_object(_address(resource, instance), is_data, instance, resource.get("provider")))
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


def attributes_in(state: State, *, data_too: bool = False) -> dict[str, tuple[dict[str, Any], dict[str, bool]]]:
    """Returns each current object's attributes as `show -json` gives them, and which hold something sensitive.

    The engine cannot show a stored state once a provider has been upgraded, or under state encryption.
    """
    return {
        _address(resource, instance): (
            {name: _untyped(value) for name, value in (instance.get("attributes") or {}).items()},
            {str(path[0]["value"]): True for path in instance.get("sensitive_attributes") or () if path},
        )
        for resource in json.loads(state.raw or b"{}").get("resources") or ()
        for instance in resource["instances"]
        if (data_too or resource["mode"] == "managed") and not instance.get("deposed")
    }


def _untyped(value: Any) -> Any:
    """Returns a value without the type that is stored beside a dynamically typed one, which is never in a list."""
    if not isinstance(value, dict):
        return value
    if value.keys() == {"value", "type"} and (isinstance(value["type"], list) or value["type"] in _PRIMITIVES):
        return value["value"]
    return {name: _untyped(item) for name, item in value.items()}


def _address(resource: dict[str, Any], instance: dict[str, Any]) -> str:
    mode = "data" if resource["mode"] == "data" else None
    parts = (resource.get("module"), mode, resource["type"], resource["name"])
    name, key = ".".join(filter(None, parts)), instance.get("index_key")
    return name if key is None else f"{name}[{quoted(key) if isinstance(key, str) else key}]"


def _object(address: str, is_data: bool, instance: dict[str, Any], provider: str | None) -> StateObject:
    attributes = instance.get("attributes") or instance.get("attributes_flat") or {}
    identity = attributes.get("id")
    return StateObject(
        address=address,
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
