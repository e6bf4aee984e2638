"""Reads what `show -json` and `graph` print."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.resources import Action, ResourceChange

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


@dataclass
class Plan:
    document: dict[str, Any]

    @classmethod
    def of_creations(cls, created: list[str]) -> "Plan":
        """An outline: it has no values and no configuration."""
        records = [{"address": address, "mode": "managed", "change": {"actions": ["create"]}} for address in created]
        return cls({"resource_changes": records, "configuration": {}})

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
        return [change for change in self.considered if change.action != "none"]

    @cached_property
    def drift(self) -> dict[str, ResourceChange]:
        return {change.address: change for change in _managed(self.document.get("resource_drift"))}

    @cached_property
    def outputs(self) -> list[ResourceChange]:
        found = (self.document.get("output_changes") or {}).items()
        return [
            change
            for name, output in found
            if (change := _change({"address": name, "change": output})).action != "none"
        ]

    @cached_property
    def prior(self) -> dict[str, dict[str, Any]]:
        """The refreshed state's current objects, data sources included."""
        return state_resources(self.document.get("prior_state") or {})

    @cached_property
    def addresses(self) -> set[str]:
        return {change["address"] for change in self.document.get("resource_changes") or ()} | self.prior.keys()

    @cached_property
    def variables(self) -> dict[str, Any]:
        return {name: variable.get("value") for name, variable in (self.document.get("variables") or {}).items()}

    @cached_property
    def blocks(self) -> dict[str, dict[str, Any]]:
        """Every resource block and module call in the configuration, by address."""
        return dict(_blocks(self.document["configuration"].get("root_module", {}), ""))

    def variables_only_for_providers(self) -> set[str]:
        """The ones that carry credentials: a provider reads them, and they are sensitive or nothing else does."""
        configuration = self.document["configuration"]
        root = configuration.get("root_module", {})
        providers = [
            block for block in configuration.get("provider_config", {}).values() if "module_address" not in block
        ]
        calls = [call.get("expressions") for call in root.get("module_calls", {}).values()]
        elsewhere = _variables_in([root.get("resources"), calls])
        return (_variables_in(providers) - elsewhere) | (_variables_in(providers) & self._sensitive_variables())

    def _sensitive_variables(self) -> set[str]:
        declared = self.document["configuration"].get("root_module", {}).get("variables", {})
        return {name for name, variable in declared.items() if variable.get("sensitive")}

    def secrets(self) -> Iterator[Any]:
        for change in (*self.considered, *self.drift.values(), *self.outputs):
            yield from change.secrets()
        for resource in self.prior.values():
            yield from values.marked(resource.get("values"), resource.get("sensitive_values"))
        yield from (self.variables.get(name) for name in self._sensitive_variables())

    @cached_property
    def secret_ids(self) -> set[str]:
        return {change.address for change in self.changes if change.has_secret_id}

    @property
    def makes_secrets(self) -> bool:
        """Whether the apply will produce sensitive values that are not known yet."""
        return any(found.unknown and found.sensitive for change in self.changes for found in change.differences())


def parse_document(raw: bytes) -> dict[str, Any]:
    line = next(line for line in raw.splitlines() if line.startswith(b"{"))
    document: dict[str, Any] = json.loads(line)
    return document


def state_resources(state: dict[str, Any]) -> dict[str, dict[str, Any]]:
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
        create_first=actions == ("create", "delete"),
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
    def name(node: str) -> str:
        plain = re.sub(r" \((expand|orphan|deposed \w+)\)$", "", re.sub(r"\\(.)", r"\1", node))
        return addresses.block_of(plain) if addresses.is_address(plain) else plain

    edges = re.findall(rf"{_GRAPH_NODE} -> {_GRAPH_NODE}", dot)
    return Graph(map(name, re.findall(_GRAPH_NODE, dot)), ((name(one), name(other)) for one, other in edges))


def moved_addresses(detail: str) -> list[str]:
    """The addresses that "Moved resource instances excluded by targeting" asks for."""
    return [re.sub(r"\\(.)", r"\1", found) for found in re.findall(r'(?m)^\s*-target="(.*)"$', detail)]
