"""Replacements that one plain apply would make, and that a stage boundary would lose.

`replace_triggered_by` fires only when both resources are in one plan. A value that is unknown until apply forces a
replacement only in the plan that changes its source. So each such replacement is recorded when its cause is applied,
and later plans ask for it with `-replace`.
"""

from collections.abc import Iterable, Iterator

import msgspec

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.events import Effect
from tfstages.model.resources import ResourceChange, State
from tfstages.model.text import listing
from tfstages.runner.config_queries import OWN_KEY, Trigger
from tfstages.runner.planner import Planner
from tfstages.store import checkpoints
from tfstages.store.checkpoints import OwedReplacement
from tfstages.terraform.engine import PlanRequest
from tfstages.terraform.plan import Plan
from tfstages.terraform.state import quoted


def _load(planner: Planner) -> list[OwedReplacement]:
    return checkpoints.load(planner.deployment.files.owed, list[OwedReplacement]) or []


def due(planner: Planner) -> dict[str, OwedReplacement]:
    """Returns the recorded replacements that still apply, by address."""
    state, run = planner.deployment.state, planner.job.current_run

    def applies(owed: OwedReplacement) -> bool:
        if (current := state.managed.get(owed.address)) is None or current.id != owed.id:
            return False
        if owed.run is not None:
            return run is not None and run.id == owed.run
        return planner.triggers is None or bool(planner.triggers.get(addresses.block_of(owed.address)))

    return {owed.address: owed for owed in _load(planner) if applies(owed)}


def added_to(request: PlanRequest, planner: Planner) -> PlanRequest:
    """Returns the request with the due replacements. The engine ignores those outside its targets."""
    return request._replace(replace=tuple(dict.fromkeys((*request.replace, *due(planner)))))


def caused_by(planner: Planner, plan: Plan, ahead: Plan | None, *, is_complete: bool) -> list[OwedReplacement]:
    """Returns the replacements outside `plan` that its changes cause.

    `ahead` is the same plan together with its dependents, as far as they could be planned.
    """
    state, graph, run = planner.deployment.state, planner.deployment.graph, planner.job.current_run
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
            sources = {_source(block, trigger) for trigger in (planner.triggers or {}).get(block, ())}
            if causes := among(sources | graph.dependencies(sources) or needs, address):
                found.append(
                    OwedReplacement(address, identity, causes, f"replace_triggered_by, from {listing(causes, 3)}")
                )
        elif is_complete and (unknown := _forced_by_unknowns(change)) and (causes := among(needs, address)):
            reason = f"as in one plain apply, since {listing(unknown, 3)} is not known until apply"
            found.append(OwedReplacement(address, identity, causes, reason, run.id if run else 0))
    if not is_complete:
        found += _read_from_files(planner, plan, state, inside | seen_ahead)
    return found


def _forced_by_unknowns(change: ResourceChange) -> list[str]:
    """Returns the attributes that force a replacement, if none of them is known to change."""
    forcing = [found for found in change.differences() if any(values.overlaps(found.path, p) for p in change.forced_by)]
    return [values.path_text(found.path) for found in forcing] if all(found.unknown for found in forcing) else []


def _source(block: str, trigger: Trigger) -> str:
    """Returns the address of a trigger's resource, beside the given block or instance."""
    return ".".join([*addresses.enclosing(block)[-2:-1], trigger.resource])


def _read_from_files(planner: Planner, plan: Plan, state: State, planned: set[str]) -> Iterator[OwedReplacement]:
    """Evaluates `replace_triggered_by` for the resources that the engine cannot plan yet."""
    changes = [change for change in plan.changes if change.action in ("update", "replace")]
    for address, item in state.managed.items():
        triggers = (planner.triggers or {}).get(addresses.block_of(address), ()) if address not in planned else ()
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


def record(planner: Planner, expected: Iterable[OwedReplacement], effects: list[Effect], *, undoing: bool) -> None:
    """Adds the expected replacements whose cause a step has applied, and drops those that it has made or undone."""
    earlier = _load(planner)
    moves = {effect.previous: effect.address for effect in effects if effect.previous}
    changed = {effect.address for effect in effects if effect.kind not in ("moved", "lost")}
    renewed = changed - {effect.address for effect in effects if effect.kind == "updated"}
    kept = {}
    for owed in earlier:
        causes = [name for cause in owed.causes if (name := moves.get(cause, cause)) not in changed or not undoing]
        if causes and (address := moves.get(owed.address, owed.address)) not in renewed:
            kept[address] = msgspec.structs.replace(owed, address=address, causes=causes)
    for owed in expected:
        if causes := [cause for cause in owed.causes if cause in changed]:
            known = kept.get(owed.address)
            if known and known.id == owed.id and known.run is None:
                kept[owed.address] = msgspec.structs.replace(known, causes=sorted({*known.causes, *causes}))
            else:
                kept[owed.address] = msgspec.structs.replace(owed, causes=causes)
    if list(kept.values()) != earlier:
        checkpoints.save(planner.deployment.files.owed, list(kept.values()))
