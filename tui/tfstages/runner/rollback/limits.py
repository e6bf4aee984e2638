"""What a rollback leaves alone, although the old files ask for it. It holds for the review and for every step."""

from tfstages.model import address as addresses
from tfstages.model import exclusions
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.text import listing
from tfstages.runner.approval import data_loss
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.scope import NEEDS_PERSON, Scope, Undo, by_baseline, give_up
from tfstages.runner.snapshots.plans.selected import SelectedPlan


def check(undo: Undo, change: ResourceChange) -> None:
    """Gives up on a resource if it may not take this change."""
    scope, task, terms, block = undo.scope, undo.scope.task, undo.scope.terms, addresses.block_of(undo.address)
    if terms.unattended and change.action in ("create", "replace"):
        undo.give_up(f"it would be made again, so {NEEDS_PERSON}")
    elif change.action not in DESTRUCTIVE:
        return
    elif task.job.stages.protects(change.address, undo.address):
        undo.give_up("`protect` forbids deleting or replacing it")
    elif task.root.prevents_destroy:
        undo.give_up("its unit has `prevent_destroy`")
    elif inside := data_loss.protected_inside(task, change):
        undo.give_up(f"replacing it may take {listing(inside)} with it, which `protect` forbids")
    elif undo.change.is_foreign:
        undo.give_up("it would have to be replaced, and someone else made the object that is there now")
    elif change.action == "replace" and scope.files.prevents_destroy(block, scope.goal.newest_files):
        undo.give_up("`prevent_destroy` forbids replacing it")
    elif terms.keeps_data and data_loss.needs_consent(task, change):
        undo.give_up(data_loss.KEPT)
    elif terms.unattended and task.job.command.no_destroy:
        undo.give_up("--no-destroy forbids it")


def enforce(scope: Scope, undos: list[Undo], found: SelectedPlan, *, is_exact: bool = False) -> None:
    """Gives up on the resources to which a plan does something that it may not, and on those that cause that.

    Unless it `is_exact`, the plan only hints at what happens to a resource that waits.
    """
    who, unattended = scope.goal.culprit, scope.terms.unattended
    for undo, change in ((one, each) for one in undos for each in found.by_address.get(one.old_address, ())):
        if found.checkout.mentions_itself(change.after):
            undo.give_up("its configuration uses the folder's absolute path (abspath), which a copy cannot give")
        if undo.change.kind == "forgotten" and change.action in ("create", "replace") and not change.importing:
            undo.give_up(f"{who} dropped it from the state without destroying it; import it again")
        if change.after is None and undo.change.is_restore and not (change.deposed or found.new_keys):
            undo.give_up("the last good configuration does not have it")
        if is_exact or not undo.waits_for:
            check(undo, change)
    restores = [undo for undo in undos if undo.change.is_restore]
    for change in (*found.beyond, *(found.plan.invocations if unattended else ())):
        is_excluded = exclusions.excludes(scope.terms.excluded, scope.label, change.address)
        if unattended or is_excluded or change.action in (*DESTRUCTIVE, "forget"):
            block, graph = addresses.block_of(change.address), found.checkout.graph
            causes = {block, *graph.dependents([block]), *(addresses.block_of(at) for _, at in change.triggered_by)}
            culprits = [undo for undo in restores if undo.block in causes] or restores
            why = f"so {NEEDS_PERSON}" if unattended else f"which {who} did not create"
            why = "which is held back" if is_excluded else why
            give_up(culprits, f"putting it back would also {change.action} {change.address}, {why}")


def _not_coming_back(scope: Scope) -> list[Change]:
    coming = {undo.address for undo in scope.restores if not undo.is_done}
    held = (undo.change for undo in scope.undos.values() if undo.change.is_restore and not undo.is_follower)
    held = (one for one in held if exclusions.excludes(scope.terms.excluded, scope.label, one.address))
    return [change for change in (*scope.missing(), *held) if change.address not in coming]


def give_up_on_dangling(scope: Scope) -> None:
    """Gives up on the restores that would point at something which is gone or tainted, and is not coming back."""
    before = None
    while before != len(scope.verdicts):
        before, gone = len(scope.verdicts), _not_coming_back(scope)
        for baseline, undos in by_baseline(undo for undo in scope.restores if not undo.is_done).items():
            fed = scope.fed_by(baseline, lambda other: other.broken_outputs)[0]
            unset = scope.files.without_inputs(baseline)
            not_back = scope.outputs_not_back(baseline)
            for undo in undos:
                if not_back and (not undo.is_follower or undo.block in _fed_by(scope, baseline, not_back)):
                    undo.give_up(
                        f"its old values came from {listing(not_back, 3)}, which is not as it was. "
                        "Revert the files and apply, so that Terragrunt gives it today's"
                    )
                elif needed := undo.needs(gone):
                    undo.give_up(f"it needs {listing(one.address for one in needed)}, which is not back")
                elif root := fed.get(undo.block):
                    undo.give_up(f"it takes an output of {root} that is not back")
                elif source := unset.get(undo.block):
                    undo.give_up(f"it takes the output {source}, which is gone: roll that stage back too")


def _fed_by(scope: Scope, baseline: str | None, outputs: list[str]) -> dict[str, str]:
    parts = [name.rpartition(".") for name in outputs]
    return scope.fed_by(baseline, lambda other: [output for label, _, output in parts if label == other.label])[0]


def note_broken_outputs(scope: Scope) -> None:
    """Works out which of a root's outputs no other root may be given."""
    if not scope.downstream:
        return
    files = scope.goal.files if scope.writes_outputs else scope.goal.newest_files
    scope.broken_outputs = scope.stale_outputs | scope.fed_by(files, lambda other: other.broken_outputs)[1]
    if gone := {addresses.block_of(name) for one in _not_coming_back(scope) for name in (one.address, one.old_address)}:
        is_known = scope.files.is_usable(files)
        scope.broken_outputs.update(
            scope.files.graph(files).outputs(gone) if is_known else scope.task.root.state.outputs
        )
