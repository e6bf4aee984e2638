"""A state in memory, and its file format."""

import json
from dataclasses import dataclass, field

from support.fake_engine import values
from support.fake_engine.addresses import Key
from support.fake_engine.errors import Problem, unsupported
from support.fake_engine.providers import TYPES

VERSION = "1.15.0"


@dataclass(frozen=True)
class Object:
    """One object of a resource instance."""

    attributes: dict
    tainted: bool = False
    dependencies: tuple = ()
    create_before_destroy: bool = False


@dataclass
class State:
    lineage: str = ""
    serial: int = 0
    objects: dict = field(default_factory=dict)  # by Key
    outputs: dict = field(default_factory=dict)

    def copy(self):
        return State(self.lineage, self.serial, dict(self.objects), dict(self.outputs))

    def keys_of(self, block):
        return sorted((key for key in self.objects if key.block == block), key=Key.order)

    def has_content_of(self, other):
        return encode(State(other.lineage, other.serial, self.objects, self.outputs)) == encode(other)


def typed(value):
    """Returns a value together with its type."""
    return {"value": values.unmarked(value), "type": values.type_of(values.unmarked(value))}


def encode(state):
    """Returns the bytes of a version 4 state file."""
    resources = [
        {
            "mode": "managed",
            "type": Key(block).type,
            "name": Key(block).name,
            "provider": f'provider["{TYPES[Key(block).type].provider}"]',
            "instances": [_instance(key, state.objects[key]) for key in state.keys_of(block)],
        }
        | ({"module": Key(block).module} if Key(block).module else {})
        for block in sorted({key.block for key in state.objects})
    ]
    outputs = {
        name: typed(value) | ({"sensitive": True} if isinstance(value, values.Secret) else {})
        for name, value in state.outputs.items()
    }
    document = {"version": 4, "terraform_version": VERSION, "serial": state.serial, "lineage": state.lineage}
    return json.dumps(document | {"outputs": outputs, "resources": resources}, sort_keys=True).encode() + b"\n"


def _instance(key, item):
    is_typed = TYPES[key.type].is_dynamic
    optional = {
        "index_key": key.index,
        "deposed": key.deposed,
        "status": "tainted" if item.tainted else None,
        "dependencies": list(item.dependencies) or None,
        "create_before_destroy": item.create_before_destroy or None,
    }
    return {name: value for name, value in optional.items() if value is not None} | {
        "schema_version": 0,
        "attributes": {
            name: typed(value) if is_typed and name != "id" and values.peel(value) is not None else values.peel(value)
            for name, value in item.attributes.items()
        },
        "sensitive_attributes": [list(map(_step, path)) for path in sorted(values.secret_paths(item.attributes))],
    }


def _step(key):
    return {"type": "get_attr", "value": key} if isinstance(key, str) else {"type": "index", "value": typed(key)}


def decode(raw):
    """Reads a state file. An empty one is an empty state."""
    if not raw.strip():
        return State()
    try:
        document = json.loads(raw)
    except ValueError as error:
        raise Problem("Unsupported state file format", f"The state file could not be parsed as JSON: {error}") from None
    if "version" not in document:
        raise Problem("Unsupported state file format", 'The state file does not have a "version" attribute.')
    if document["version"] != 4:
        raise Problem("Unsupported state file format", f"The state file uses format version {document['version']}.")
    state = State(document["lineage"], document["serial"])
    for name, output in document.get("outputs", {}).items():
        state.outputs[name] = values.mark(output["value"], output.get("sensitive", False))
    for resource in document.get("resources", ()):
        if resource["mode"] != "managed" or resource["type"] not in TYPES or "[" in resource.get("module", ""):
            raise unsupported(f"{resource['type']}.{resource['name']} in a state")
        block = ".".join(filter(None, (resource.get("module"), resource["type"], resource["name"])))
        for instance in resource["instances"]:
            key = Key(block, instance.get("index_key"), instance.get("deposed"))
            state.objects[key] = _object(instance)
    return state


def _object(instance):
    def untyped(value):
        return value["value"] if isinstance(value, dict) else value

    attributes = {name: untyped(value) for name, value in instance["attributes"].items()}
    for path in instance.get("sensitive_attributes", ()):
        attributes = values.mark_at(attributes, [untyped(step["value"]) for step in path])
    return Object(
        attributes,
        instance.get("status") == "tainted",
        tuple(instance.get("dependencies", ())),
        instance.get("create_before_destroy", False),
    )
