"""Asks for the plans that a rollback needs: of a baseline, for just what goes back, and of removals."""

import contextlib
from collections.abc import Collection

from tfstages.model import address as addresses
from tfstages.runner.rollback.scope import Scope, Undo, give_up
from tfstages.runner.snapshots import left_out
from tfstages.runner.snapshots.plans import selected
from tfstages.runner.snapshots.plans.removal import Removal
from tfstages.runner.snapshots.plans.selected import SelectedPlan, Selection
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError


def restore(scope: Scope, undos: list[Undo]) -> SelectedPlan:
    """Plans restores of one baseline, and the creations that go with them. Raises EngineError or Refused.

    Where that is all there is to do, the plan is untargeted: it is then the very plan that a revert would get.
    """
    baseline = next(undo.change.baseline for undo in undos if undo.change.is_restore)
    left = {undo for undo in scope.active if not undo.is_done}
    if scope.is_exact and left <= set(undos) and scope.goal.old_files == [baseline]:
        with contextlib.suppress(EngineError):  # The error may be about something else, which targets leave out.
            if not (found := whole(scope, baseline, undos)).beyond:
                return found
    return selected.targeted(scope.task, scope.files.checkout(baseline), _selection(scope, undos))


def whole(scope: Scope, baseline: str | None, undos: Collection[Undo] = ()) -> SelectedPlan:
    """Plans all of a snapshot, whatever that changes. Raises EngineError or Refused."""
    return selected.untargeted(scope.task, scope.files.checkout(baseline), _selection(scope, undos))


def _selection(scope: Scope, undos: Collection[Undo]) -> Selection:
    restores = [undo for undo in undos if undo.change.is_restore]
    kept = frozenset(undo.old_address for undo in restores)
    removed = frozenset(undo.old_address for undo in undos) - kept
    # `replace_triggered_by` does not fire for a cause that has gone back in an earlier step.
    triggered = (undo for undo in restores if undo.applied is None and any(one.applied for one in undo.triggers))
    return Selection(scope.moves, scope.goal.state.managed, kept, removed, tuple(one.old_address for one in triggered))


def removal(scope: Scope, undos: list[Undo]) -> Removal:
    """Returns the ways to plan the removal of these creations."""
    newer = (scope.goal.newest_files, *(undo.change.made_with for undo in undos))
    return Removal(scope.task, scope.files, (undo.address for undo in undos), newer)


def blame(scope: Scope, undos: list[Undo], error: EngineError) -> None:
    """Gives up on the restores that a plan failed on, or on all of them if that cannot be told."""
    restores = [undo for undo in undos if undo.change.is_restore]
    checkout, before = scope.files.checkout(restores[0].change.baseline), len(scope.verdicts)
    for one in error.errors:
        cause = f"the last good configuration cannot be planned: {one.summary}"
        if one.detail.strip() and not diagnostics.is_about_instances(one):
            cause += f" ({' '.join(one.detail.split())})"
        cause += left_out.behind_error(scope.task.root.config, checkout.snapshot, one.detail)
        if one.address and addresses.is_address(one.address):
            blocks = {addresses.block_of(one.address)}
        else:
            blocks = {block for site in checkout.wiring.sites(one) for block in site.blocks}
        blocks |= checkout.graph.dependents(blocks)
        give_up((undo for undo in restores if undo.block in blocks), cause)
    if len(scope.verdicts) == before:
        give_up(restores, cause)
