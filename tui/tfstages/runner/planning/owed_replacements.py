"""Replacements that one plain apply would make, and that a stage boundary would lose.

`replace_triggered_by` fires only when both resources are in one plan. A value that is unknown until apply forces a
replacement only in the plan that changes its source. So each such replacement is recorded when its cause is applied,
and later plans ask for it with `-replace`. `stage_plans/lost_replacements.py` finds them.
"""

from collections.abc import Iterable

import msgspec

from tfstages.model import address as addresses
from tfstages.model.events import Effect
from tfstages.records.checkpoints import OwedReplacement
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import PlanRequest


def due(task: Task) -> dict[str, OwedReplacement]:
    """Returns the recorded replacements that still apply, by address."""
    state, run = task.root.state, task.job.current_run

    def applies(owed: OwedReplacement) -> bool:
        if (current := state.managed.get(owed.address)) is None or current.id != owed.id:
            return False
        if owed.run is not None:
            return run is not None and run.id == owed.run
        return bool(task.root.triggers.get(addresses.block_of(owed.address)))

    return {owed.address: owed for owed in task.root.records.owed.load() or () if applies(owed)}


def added_to(request: PlanRequest, task: Task) -> PlanRequest:
    """Returns the request with the due replacements. The engine ignores those outside its targets."""
    return request._replace(replace=tuple(dict.fromkeys((*request.replace, *due(task)))))


def record(root: RootSession, expected: Iterable[OwedReplacement], effects: list[Effect], *, undoing: bool) -> None:
    """Adds the expected replacements whose cause a step has applied, and drops those that it has made or undone."""
    earlier = root.records.owed.load() or []
    moves = {effect.previous: effect.address for effect in effects if effect.previous}
    changed = {effect.address for effect in effects if effect.changed_state}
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
        root.records.owed.save(list(kept.values()))
