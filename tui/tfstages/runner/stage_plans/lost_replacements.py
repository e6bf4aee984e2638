"""Finds the replacements that a stage's changes cause in other stages. `planning/owed_replacements.py` says why."""

from collections.abc import Iterator

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.resources import ResourceChange, State
from tfstages.model.text import listing
from tfstages.records.checkpoints import OwedReplacement
from tfstages.runner.root.config_queries import OWN_KEY, Trigger
from tfstages.runner.root.task import Task
from tfstages.terraform.plan import Plan
from tfstages.terraform.state import quoted


def caused_by(task: Task, plan: Plan, ahead: Plan | None, *, is_complete: bool) -> list[OwedReplacement]:
    """Returns the replacements outside `plan` that its changes cause.

    `ahead` is the same plan together with its dependents, as far as they could be planned.
    """
    state, graph, run = task.root.state, task.root.graph, task.job.current_run
    changed = [c.address for c in plan.changes if c.action in ("create", "update", "replace") and not c.deposed]
    inside = {change.address for change in plan.considered}
    seen_ahead = {change.address for change in ahead.considered} if ahead else set()

    def among(blocks: set[str], address: str) -> list[str]:
        return [other for other in changed if addresses.depends_on(address, blocks, other)]

    found = []
    for change in ahead.changes if ahead else ():
        address, block = change.address, addresses.block_of(change.address)
        if change.action != "replace" or address in inside or address not in state.managed:
            continue
        identity, needs = state.managed[address].id, graph.dependencies([block])
        if change.reason == "replace_by_triggers":
            sources = {_source(block, trigger) for trigger in task.root.triggers.get(block, ())}
            if causes := among(sources | graph.dependencies(sources) or needs, address):
                found.append(
                    OwedReplacement(address, identity, causes, f"replace_triggered_by, from {listing(causes, 3)}")
                )
        elif is_complete and (unknown := _forced_by_unknowns(change)) and (causes := among(needs, address)):
            reason = f"as in one plain apply, since {listing(unknown, 3)} is not known until apply"
            found.append(OwedReplacement(address, identity, causes, reason, run.id if run else ""))
    if not is_complete:
        found += _read_from_files(task, plan, state, inside | seen_ahead)
    return found


def _forced_by_unknowns(change: ResourceChange) -> list[str]:
    """Returns the attributes that force a replacement, if none of them is known to change."""
    forcing = [found for found in change.differences() if any(values.overlaps(found.path, p) for p in change.forced_by)]
    return [values.path_text(found.path) for found in forcing] if all(found.unknown for found in forcing) else []


def _source(block: str, trigger: Trigger) -> str:
    """Returns the address of a trigger's resource, beside the given block or instance."""
    return ".".join([*addresses.enclosing(block)[-2:-1], trigger.resource])


def _read_from_files(task: Task, plan: Plan, state: State, planned: set[str]) -> Iterator[OwedReplacement]:
    """Evaluates `replace_triggered_by` for the resources that the engine cannot plan yet."""
    changes = [change for change in plan.changes if change.action in ("update", "replace")]
    for address, item in state.managed.items():
        triggers = task.root.triggers.get(addresses.block_of(address), ()) if address not in planned else ()
        causes = [change.address for change in changes if any(_fires(trigger, address, change) for trigger in triggers)]
        if causes:
            yield OwedReplacement(address, item.id, causes, f"replace_triggered_by, from {listing(causes, 3)}")


def _fires(trigger: Trigger, address: str, change: ResourceChange) -> bool:
    key = quoted(trigger.key) if isinstance(trigger.key, str) else trigger.key
    if trigger.key == OWN_KEY:
        key = addresses.parse(address).parts[-1].key
    if not addresses.covers(_source(address, trigger) + ("" if key is None else f"[{key}]"), change.address):
        return False
    return not trigger.attribute or any(
        values.overlaps(trigger.attribute, found.path) for found in change.differences()
    )
