"""Turns a plan's raw changes into the masked ones that a review shows."""

from collections.abc import Iterable

from msgspec import structs

from tfstages.model import folds, values
from tfstages.model.address import block_of
from tfstages.model.compare import Comparison
from tfstages.model.display import Masker
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Attribute, Change
from tfstages.model.secrets import Secrets
from tfstages.terraform.plan import Plan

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
    """Returns a planned change as a review shows it. With `plan`, it has the drift, and knows what the user set."""
    drift = plan.drift.get(change.address) if plan else None
    reason = _REASONS.get(change.reason or "", "")
    if drift and drift.action == "delete":
        reason = "it was deleted outside the engine"
    comparison = Comparison(change, secrets)
    block = plan.blocks.get(block_of(change.address), {}) if plan and "configuration" in plan.document else {}
    described = Change(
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
        attributes=comparison.attributes(),
        diff=comparison.nodes(),
    )
    folds.mark_planned(described.diff, block.get("expressions"), is_new=change.action == "create")
    if drift and drift.action == "update":
        outside = Comparison(drift, secrets)
        # Providers turn a null into an empty collection when they first read a resource back.
        described.drift = [found for found in outside.attributes() if not folds.is_nothing(found.before, found.after)]
        if described.drift:
            described.drift_diff = folds.of_drift(outside.nodes(), drift, change)
    return described


def describe_invocation(invocation: ResourceChange, root: str, stage: str | None, secrets: Secrets) -> Change:
    """Returns an action as a change in a review."""
    change = describe(invocation, root, stage, secrets)
    change.reason = ", ".join(f"{event} of {resource}" for event, resource in invocation.triggered_by)
    change.way_back = "none"
    return change


def describe_outputs(outputs: Iterable[ResourceChange], secrets: Secrets) -> list[Attribute]:
    """Returns at least one line for each output, even if only its sensitivity changes or its value is empty."""
    found = []
    for output in outputs:
        comparison = Comparison(output, secrets, (output.address,))
        if leaves := comparison.attributes():
            found += [structs.replace(leaves[0], diff=comparison.nodes()), *leaves[1:]]
        else:
            found.append(_whole_output(output, secrets))
    return found


def _whole_output(output: ResourceChange, secrets: Secrets) -> Attribute:
    sensitive = values.any_marked([output.before_sensitive, output.after_sensitive])
    before, after = (Masker(secrets).show(value, sensitive) for value in (output.before, output.after))
    return Attribute(output.address, before, f"{after}, with its sensitivity changed" if before == after else after)


def attributes(change: ResourceChange, secrets: Secrets, prefix: values.ValuePath = ()) -> list[Attribute]:
    """Returns a change's changed leaves, masked, with `prefix` before each path."""
    return Comparison(change, secrets, prefix).attributes()
