"""Turns a plan's raw changes into the masked ones that a review shows."""

import json
from collections.abc import Iterable
from typing import Any

from tfstages.model import values
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Attribute, Change
from tfstages.model.secrets import MASK, Secrets
from tfstages.terraform.plan import Plan

UNKNOWN = "(known after apply)"
_REASONS = {
    "replace_because_tainted": "it is tainted",
    "replace_by_request": "as requested",
    "replace_by_triggers": "replace_triggered_by",
    "delete_because_no_resource_config": "not in the configuration",
    "delete_because_no_module": "its module is not in the configuration",
    "delete_because_count_index": "beyond count",
    "delete_because_each_key": "its key is not in for_each",
}


def describe(
    change: ResourceChange, root: str, stage: str | None, secrets: Secrets, plan: Plan | None = None
) -> Change:
    drift = plan.drift.get(change.address) if plan else None
    reason = _REASONS.get(change.reason or "", "")
    if drift and drift.action == "delete":
        reason = "it was deleted outside the engine"
    return Change(
        address=change.address,
        action=change.action,
        root=root,
        stage=stage,
        previous=change.previous,
        deposed=change.deposed,
        imported=change.importing,
        create_first=change.create_first,
        forgets_old=change.forgets_old,
        reason=reason,
        attributes=attributes(change, secrets),
        drift=attributes(drift, secrets) if drift and drift.action == "update" else [],
    )


def describe_invocation(invocation: ResourceChange, root: str, stage: str | None, secrets: Secrets) -> Change:
    """Returns an action as a change in a review."""
    change = describe(invocation, root, stage, secrets)
    change.reason = ", ".join(f"{event} of {resource}" for event, resource in invocation.triggered_by)
    change.way_back = "none"
    return change


def describe_outputs(outputs: Iterable[ResourceChange], secrets: Secrets) -> list[Attribute]:
    """Returns at least one line for each output, even if only its sensitivity changes or its value is empty."""
    return [
        attribute
        for output in outputs
        for attribute in attributes(output, secrets, (output.address,)) or [_whole_output(output, secrets)]
    ]


def _whole_output(output: ResourceChange, secrets: Secrets) -> Attribute:
    sensitive = values.any_marked([output.before_sensitive, output.after_sensitive])
    before, after = (_show(value, sensitive, secrets) for value in (output.before, output.after))
    return Attribute(output.address, before, f"{after}, with its sensitivity changed" if before == after else after)


def attributes(change: ResourceChange, secrets: Secrets, prefix: values.ValuePath = ()) -> list[Attribute]:
    shown = [
        Attribute(
            secrets.scrub(values.path_text(prefix + found.path)),
            _show(found.before, found.sensitive, secrets),
            UNKNOWN if found.unknown else _show(found.after, found.sensitive, secrets),
            any(values.overlaps(found.path, path) for path in change.forced_by),
        )
        for found in change.differences()
    ]
    return sorted(shown, key=lambda attribute: (not attribute.forces_replacement, attribute.after == UNKNOWN))


def _show(value: Any, sensitive: bool, secrets: Secrets) -> str | None:
    if value is None:
        return None
    # Providers copy secrets into attributes that carry no mark, as terraform_data does with `output`.
    if sensitive or secrets.is_secret(value):
        return MASK
    multiline = isinstance(value, str) and "\n" in value.rstrip("\n")
    return secrets.scrub(value if multiline else json.dumps(value, ensure_ascii=False))
