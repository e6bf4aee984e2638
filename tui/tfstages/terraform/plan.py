"""Reads what `show -json` and `graph` print."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.resources import Action, ResourceChange, State
from tfstages.terraform.state import parse_state

_ACTIONS: dict[tuple[str, ...], Action] = {
    ("no-op",): "none",
    ("create",): "create",
    ("update",): "update",
    ("delete",): "delete",
    ("forget",): "forget",
    ("delete", "create"): "replace",
    ("create", "delete"): "replace",
    ("create", "forget"): "replace",
    ("forget", "create"): "replace",
}
_GRAPH_NODE = r'"\[root\] ((?:[^"\\]|\\.)*)"'


class SchemaFacts(NamedTuple):
    """What a provider's schema says about one resource type that no plan shows."""

    write_only: list[tuple[str, ...]] = []  # attributes that never reach the state, as paths of names
    optional_computed: list[str] = []  # those that keep their value once the configuration stops setting them
    computed_only: list[str] = []  # those that only the provider sets


@dataclass
class Plan:
    """A plan, as `show -json` prints it. Its values are not masked."""

    document: dict[str, Any]
    state_to_write: State | None = None  # what applying it would start from; None if the plan file is encrypted
    output_texts: dict[str, str] = field(default_factory=dict)  # the engine's own JSON, if a float may have lost digits

    @classmethod
    def without_changes(
        cls, refreshed: State, configuration: dict[str, Any], attributes: Mapping[str, tuple[Any, Any]]
    ) -> "Plan":
        """Returns a plan that leaves everything in a state as it is. It has only these attributes, with their marks."""
        sides = {
            name: {"before": one, "after": one, "before_sensitive": marks} for name, (one, marks) in attributes.items()
        }
        unchanged = [
            {"address": name, "mode": "managed", "change": {"actions": ["no-op"], **sides.get(name, {})}}
            for name in refreshed.managed
        ]
        prior = {"values": {"root_module": {"resources": [{"address": item.address} for item in refreshed.objects]}}}
        return cls({"resource_changes": unchanged, "prior_state": prior, "configuration": configuration}, refreshed)

    def without(self, addresses: set[str]) -> "Plan":
        """Returns this plan less its changes to these instances."""
        kept = [record for record in self.document.get("resource_changes") or () if record["address"] not in addresses]
        return replace(self, document=self.document | {"resource_changes": kept}) if addresses else self

    def with_changes_of(self, other: "Plan", addresses: set[str]) -> "Plan":
        """Returns this plan with another's changes to these instances, in place of its own."""
        theirs = {one["address"]: one for one in other.document["resource_changes"] if one["address"] in addresses}
        records = [theirs.get(one["address"], one) for one in self.document["resource_changes"]]
        return replace(self, document=self.document | {"resource_changes": records})

    def only_importing(self, address: str) -> "Plan":
        """Returns a plan that imports an instance as this one finds it, and does nothing else."""
        record = next(one for one in self.document["resource_changes"] if one["address"] == address)
        found = {name: record["change"].get(name) for name in ("before", "before_sensitive", "importing")}
        change = found | {"actions": ["no-op"], "after": found["before"], "after_sensitive": found["before_sensitive"]}
        nothing_else: dict[str, Any] = {"output_changes": {}, "action_invocations": []}
        return replace(
            self, document=self.document | nothing_else | {"resource_changes": [record | {"change": change}]}
        )

    @property
    def is_applyable(self) -> bool:
        """False if the engine says that it would not apply this plan."""
        return self.document.get("applyable") is not False

    @cached_property
    def considered(self) -> list[ResourceChange]:
        """Every managed object in the plan, changed or not."""
        found = _managed(self.document.get("resource_changes"))
        known = {change.address for change in found}
        # A refresh-only plan lists its moves as drift.
        moves = [drift for drift in self.drift.values() if drift.previous and drift.address not in known]
        return found + [
            ResourceChange(move.address, "move", move.after, move.after, previous=move.previous) for move in moves
        ]

    @cached_property
    def changes(self) -> list[ResourceChange]:
        """The managed objects that it changes, moves or imports."""
        return [change for change in self.considered if change.action != "none"]

    @cached_property
    def invocations(self) -> list[ResourceChange]:
        """The `action` blocks that the apply would invoke, each once, with everything that triggers it."""
        records: dict[str, list[dict[str, Any]]] = {}
        for record in self.document.get("action_invocations") or ():
            records.setdefault(record["address"], []).append(record)
        return [
            ResourceChange(
                address,
                "invoke",
                after=same[0].get("config_values"),
                unknown=same[0].get("config_unknown"),
                after_sensitive=same[0].get("config_sensitive"),
                triggered_by=tuple(filter(None, map(_trigger, same))),
            )
            for address, same in records.items()
        ]

    @cached_property
    def deferred_reads(self) -> set[str]:
        """The data sources that are read only during the apply."""
        return {record["address"] for record in self.document.get("resource_changes") or () if record["mode"] == "data"}

    @cached_property
    def drift(self) -> dict[str, ResourceChange]:
        """What has changed outside the engine since the state was written, by address."""
        return {change.address: change for change in _managed(self.document.get("resource_drift"))}

    @cached_property
    def outputs(self) -> list[ResourceChange]:
        """The root outputs that it changes."""
        found = (self.document.get("output_changes") or {}).items()
        return [
            change
            for name, output in found
            if (change := _change({"address": name, "change": output})).action != "none"
        ]

    def json_of(self, output: ResourceChange) -> str:
        """Returns the known new value of one of its outputs, as JSON in which a number has every digit."""
        return self.output_texts.get(output.address) or msgspec.json.encode(output.after).decode()

    @cached_property
    def prior(self) -> dict[str, dict[str, Any]]:
        """The refreshed state's current objects, data sources included."""
        return state_resources(self.document.get("prior_state") or {})

    @cached_property
    def addresses(self) -> set[str]:
        """Every resource and data source instance in the plan or in the state."""
        return {change["address"] for change in self.document.get("resource_changes") or ()} | self.prior.keys()

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The value of each root variable."""
        return {name: variable.get("value") for name, variable in (self.document.get("variables") or {}).items()}

    @cached_property
    def blocks(self) -> dict[str, dict[str, Any]]:
        """Every resource block and module call in the configuration, by address."""
        return dict(_blocks(self.document["configuration"].get("root_module", {}), ""))

    @cached_property
    def provider_blocks(self) -> dict[str, str]:
        """The address of each provider configuration, such as `provider.aws.west`, by how a state writes it."""
        found = {}
        for block in self.document["configuration"].get("provider_config", {}).values():
            module = f"{block['module_address']}." if "module_address" in block else ""
            alias = f".{block['alias']}" if "alias" in block else ""
            found[f'{module}provider["{block.get("full_name")}"]{alias}'] = f"{module}provider.{block['name']}{alias}"
        return found

    @cached_property
    def provider_variables(self) -> set[str]:
        """The variables that the root module's provider blocks read."""
        blocks = self.document["configuration"].get("provider_config", {}).values()
        return _variables_in([block for block in blocks if "module_address" not in block])

    @cached_property
    def resource_variables(self) -> set[str]:
        """The variables that the root module's resources and module calls read directly, and not through a local."""
        root = self.document["configuration"].get("root_module", {})
        calls = [
            {key: part for key, part in call.items() if key != "module"}
            for call in root.get("module_calls", {}).values()
        ]
        return _variables_in([root.get("resources"), calls])

    @cached_property
    def sensitive_variables(self) -> set[str]:
        """The root variables that are marked sensitive."""
        declared = self.document["configuration"].get("root_module", {}).get("variables", {})
        return {name for name, variable in declared.items() if variable.get("sensitive")}

    @cached_property
    def sensitive_outputs(self) -> set[str]:
        """The root outputs that are marked sensitive, whether or not this plan changes them."""
        declared = self.document["configuration"].get("root_module", {}).get("outputs", {})
        return {name for name, output in declared.items() if output.get("sensitive")}

    def secrets(self) -> Iterator[Any]:
        """Returns every sensitive value in it."""
        for change in (*self.considered, *self.invocations, *self.drift.values(), *self.outputs):
            yield from change.secrets()
        for resource in self.prior.values():
            yield from values.marked(resource.get("values"), resource.get("sensitive_values"))
        yield from (self.variables.get(name) for name in self.sensitive_variables)

    @cached_property
    def secret_ids(self) -> set[str]:
        """The changed resources whose `id` is sensitive."""
        return {change.address for change in self.changes if change.has_secret_id}

    @property
    def makes_secrets(self) -> bool:
        """Whether the apply will produce sensitive values that are not known yet."""
        return any(change.makes_secret for change in self.changes)


def _document_in(raw: bytes) -> bytes:
    return next(line for line in raw.splitlines() if line.startswith(b"{"))


def parse_document(raw: bytes) -> dict[str, Any]:
    """Returns the JSON document in a command's output, passing over any warnings before it."""
    document: dict[str, Any] = json.loads(_document_in(raw))
    return document


class _OutputTexts(msgspec.Struct):
    output_changes: dict[str, dict[str, msgspec.Raw]] | None = None


def parse_plan(raw: bytes, state_to_write: State | None) -> Plan:
    """Returns the plan in the output of `show -json`."""
    plan = Plan(parse_document(raw), state_to_write)
    if any(isinstance(leaf, float) for output in plan.outputs for leaf in values.leaves(output.after)):
        texts = msgspec.json.decode(_document_in(raw), type=_OutputTexts).output_changes or {}
        plan.output_texts = {name: bytes(one["after"]).decode() for name, one in texts.items() if "after" in one}
    return plan


def state_in_plan_file(file: Path) -> State | None:
    """Returns the refreshed state inside a saved plan, or None if the plan is encrypted.

    `show -json` leaves out create_before_destroy and provider aliases, which only this copy has.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            return parse_state(archive.read("tfstate"))
    except (zipfile.BadZipFile, KeyError):
        return None


def parse_schemas(document: dict[str, Any]) -> dict[str, SchemaFacts]:
    """Returns the facts about each resource type in the output of `providers schema -json`."""

    def inside(block: dict[str, Any]) -> Iterator[tuple[str, ...]]:
        for name, attribute in (block.get("attributes") or {}).items():
            if attribute.get("write_only"):
                yield (name,)
            else:
                yield from ((name, *path) for path in inside(attribute.get("nested_type") or {}))
        for name, nested in (block.get("block_types") or {}).items():
            yield from ((name, *path) for path in inside(nested["block"]))

    def computed(block: dict[str, Any], *, optional: bool) -> list[str]:
        attributes = (block.get("attributes") or {}).items()
        return [
            name for name, facts in attributes if facts.get("computed") and facts.get("optional", False) == optional
        ]

    return {
        kind: SchemaFacts(
            list(inside(block := schema["block"])), computed(block, optional=True), computed(block, optional=False)
        )
        for provider in (document.get("provider_schemas") or {}).values()
        for kind, schema in (provider.get("resource_schemas") or {}).items()
    }


def _trigger(invocation: dict[str, Any]) -> tuple[str, str] | None:
    if (trigger := invocation.get("lifecycle_action_trigger")) is None:
        return None
    event = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", trigger["action_trigger_event"]).lower()
    return event, trigger["triggering_resource_address"]


def state_resources(state: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the current objects in a state that `show -json` printed, by address."""
    found: dict[str, dict[str, Any]] = {}
    modules = [(state.get("values") or {}).get("root_module", {})]
    for module in modules:
        modules += module.get("child_modules", ())
        found |= {item["address"]: item for item in module.get("resources", ()) if not item.get("deposed_key")}
    return found


def _managed(records: list[dict[str, Any]] | None) -> list[ResourceChange]:
    return [_change(record) for record in records or () if record["mode"] == "managed"]


def _change(record: dict[str, Any]) -> ResourceChange:
    change = record["change"]
    actions = tuple(change["actions"])
    if actions not in _ACTIONS:
        raise Refused(f"The plan would {' and '.join(actions)} {record['address']}, which tfstages cannot review.")
    action, previous, importing = _ACTIONS[actions], record.get("previous_address"), "importing" in change
    if action == "none" and (importing or previous):
        action = "import" if importing else "move"
    return ResourceChange(
        address=record["address"],
        action=action,
        before=change.get("before"),
        after=change.get("after"),
        unknown=change.get("after_unknown"),
        before_sensitive=change.get("before_sensitive"),
        after_sensitive=change.get("after_sensitive"),
        previous=previous,
        deposed=record.get("deposed"),
        importing=importing,
        create_first=action == "replace" and actions[0] == "create",
        forgets_old=action == "replace" and "forget" in actions,
        reason=record.get("action_reason"),
        forced_by=tuple(map(tuple, change.get("replace_paths") or ())),
    )


def _blocks(module: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for resource in module.get("resources", ()):
        yield prefix + resource["address"], resource
    for name, call in module.get("module_calls", {}).items():
        yield f"{prefix}module.{name}", call
        yield from _blocks(call.get("module", {}), f"{prefix}module.{name}.")


def _variables_in(expressions: Any) -> set[str]:
    references = (leaf for leaf in values.leaves(expressions) if isinstance(leaf, str))
    return {match[1] for reference in references if (match := re.match(r"var\.([\w-]+)", reference))}


def parse_graph(dot: str) -> Graph:
    """Returns the graph in the output of `graph -type=plan`, less the objects that are only in the state."""

    def name(node: str) -> str:
        plain = re.sub(r" \(expand\)$", "", re.sub(r"\\(.)", r"\1", node))
        return addresses.block_of(plain) if addresses.is_address(plain) else plain

    def from_state(node: str) -> bool:
        """Such a node's edges give the order of deletion, which runs against that of dependencies."""
        return bool(re.search(r" \((orphan|deposed \w+)\)$", node))

    edges = [edge for edge in re.findall(rf"{_GRAPH_NODE} -> {_GRAPH_NODE}", dot) if not any(map(from_state, edge))]
    nodes = [node for node in re.findall(_GRAPH_NODE, dot) if not from_state(node)]
    return Graph(map(name, nodes), ((name(one), name(other)) for one, other in edges))
