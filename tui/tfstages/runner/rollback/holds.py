"""Records what a rollback has undone, and says what it takes to keep it undone."""

import time
from collections.abc import Callable, Collection

from tfstages.model.review import RolledBack
from tfstages.records.holds import Hold
from tfstages.runner.approval import holds
from tfstages.runner.rollback.scope import Scope, Undo
from tfstages.runner.snapshots import reverting

# Says whether the run that last changed a resource had completed, given its root and address.
HadCompleted = Callable[[str, str], bool]


def place(scope: Scope, rollback_id: str, had_completed: HadCompleted) -> None:
    """Puts a hold on each change that has gone back in a root."""
    started, now, placed = scope.task.job.stored.started, round(time.time()), {}
    assert started
    undone = [undo for undo in scope.undos.values() if not undo.is_follower and undo.change.effects != ("lost",)]
    undone = [undo for undo in undone if undo.applied or scope.is_back(undo.change)]
    for undo in undone:
        rollback = RolledBack(rollback_id, started.user, now, had_completed(scope.label, undo.address))
        if hold := _hold_on(undo, rollback):
            placed[undo.address] = hold
    holds.save(scope.task.root, placed, [undo.old_address for undo in undone])


def _hold_on(undo: Undo, rollback: RolledBack) -> Hold | None:
    change = undo.change
    moved_from = change.old_address if change.address != change.old_address else None
    if change.is_removal:
        return Hold(rollback, "creation")
    if change.effects[-1:] == ("deleted",):
        return Hold(rollback, "deletion", moved_from=moved_from)
    forwards, back = change.first, undo.applied or next((one for one in undo.previews if not one.deposed), None)
    taken_back = holds.values_taken_back(forwards, back) if forwards and forwards.after and back else []
    return Hold(rollback, "values", taken_back, moved_from) if taken_back or moved_from else None


def _old_files(scope: Scope) -> str:
    restored = (undo.change.baseline for undo in scope.undos.values() if undo.applied and not undo.is_follower)
    return next(filter(None, restored), scope.goal.old_files[0])


def advice(scopes: Collection[Scope], commit: str | None) -> str:
    """Returns the sentences on the files, which a rollback does not change. `commit` is the undone run's."""
    pairs = ((one, _old_files(one), one.goal.newest_files) for one in scopes if one.asked and one.goal.old_files)
    found = [
        reverting.between(scope.task.root, old, new, commit, scope.task.job.stages.path)
        for scope, old, new in pairs
        if new
    ]
    if any(found) and all(one.is_reverted for one in found if one):
        return "Your files have been reverted too."
    is_held = any(hold.rollback.holds for scope in scopes for hold in scope.task.root.holds.values())
    fate = "`apply --yes` refuses them without --reapply" if is_held else "the next apply brings them back"
    remedy = f" Next, {steps}." if (steps := reverting.next_steps(filter(None, found))) else ""
    return f"While your files ask for these changes, {fate}.{remedy}"
