"""What a rollback leaves alone, although the old files ask for it. It holds for the review and for every step."""

from dataclasses import dataclass

from tfstages.hcl.syntax import Unreadable
from tfstages.model import address as addresses
from tfstages.model.errors import BadInput
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.text import listing
from tfstages.runner.approval import data_loss
from tfstages.runner.rollback.restore_plans import RestorePlan
from tfstages.runner.rollback.scope import NEEDS_PERSON, Scope, Undo, by_baseline, needs
from tfstages.terraform.engine import EngineError


@dataclass(frozen=True)
class Limits:
    """How far one rollback may go."""

    is_whole_run: bool = False  # so what follows its changes is in scope
    unattended: bool = False  # for `on_failure`, where nobody reviews it
    keeps_data: bool = False

    def forbid(self, scope: Scope, undo: Undo, change: ResourceChange) -> str:
        """Returns why a resource may not take this change, or nothing if it may."""
        job = scope.task.job
        if self.unattended and change.action in ("create", "replace"):
            return f"it would be made again, so {NEEDS_PERSON}"
        if change.action not in DESTRUCTIVE:
            return ""
        if job.stages.protects(change.address, undo.change.address):
            return "`protect` forbids deleting or replacing it"
        if undo.change.is_foreign:
            return "it would have to be replaced, and someone else made the object that is there now"
        if change.action == "replace" and _has_prevent_destroy(scope, undo):
            return "`prevent_destroy` forbids replacing it"
        if self.keeps_data and data_loss.needs_consent(scope.task, change):
            return data_loss.KEPT
        return "--no-destroy forbids it" if self.unattended and job.command.no_destroy else ""

    def enforce(self, scope: Scope, undos: list[Undo], found: RestorePlan, *, is_exact: bool = False) -> None:
        """Gives up on the resources to which a plan does something that it may not, and on those that cause that.

        Unless it `is_exact`, the plan only hints at what happens to a resource that waits.
        """
        planned = found.by_address
        for undo in undos:
            for change in planned.get(undo.change.old_address, ()):
                if found.checkout.mentions_itself(change.after):
                    cause = "its configuration uses the folder's absolute path (abspath), which a copy cannot give"
                    scope.give_up([undo], cause)
                if undo.change.kind == "forgotten" and change.action in ("create", "replace") and not change.importing:
                    cause = f"{scope.goal.culprit} dropped it from the state without destroying it; import it again"
                    scope.give_up([undo], cause)
                is_dropped = change.after is None and undo.change.is_restore and not change.deposed
                if is_dropped and not found.new_keys(undos):
                    scope.give_up([undo], "the last good configuration does not have it")
                if (is_exact or not undo.waits_for) and (cause := self.forbid(scope, undo, change)):
                    scope.give_up([undo], cause)
        restores = [undo for undo in undos if undo.change.is_restore]
        for change in (*found.beyond(undos), *(found.plan.invocations if self.unattended else ())):
            if self.unattended or change.action in (*DESTRUCTIVE, "forget"):
                block, graph = addresses.block_of(change.address), found.checkout.graph
                causes = {block, *graph.dependents([block]), *(addresses.block_of(at) for _, at in change.triggered_by)}
                culprits = [undo for undo in restores if undo.change.block in causes] or restores
                why = f"so {NEEDS_PERSON}" if self.unattended else f"which {scope.goal.culprit} did not create"
                scope.give_up(culprits, f"putting it back would also {change.action} {change.address}, {why}")


def _has_prevent_destroy(scope: Scope, undo: Undo) -> bool:
    """Goes by today's files or, if they do not load, by the last that were applied."""
    block = addresses.block_of(undo.change.address)
    try:
        return scope.task.root.wiring.prevents_destroy(block)
    except (EngineError, Unreadable, BadInput):
        newest = scope.goal.newest_files
        return not scope.files.is_usable(newest) or scope.files.checkout(newest).wiring.prevents_destroy(block)


def give_up_on_dangling(scope: Scope) -> None:
    """Gives up on the restores that would point at something which is gone or tainted, and is not coming back."""
    while True:
        before = len(scope.verdicts)
        pending = [undo for undo in scope.restores if not undo.is_done]
        coming = {undo.change.address for undo in pending}
        gone = [change for change in scope.missing() if change.address not in coming]
        for baseline, undos in by_baseline(pending).items():
            fed = scope.fed_by(baseline, lambda other: other.broken_outputs)[0]
            unset = _without_inputs(scope, baseline)
            for undo in undos:
                if needed := needs(scope, undo, gone):
                    scope.give_up([undo], f"it needs {listing(one.address for one in needed)}, which is not back")
                elif block := fed.get(undo.change.block):
                    scope.give_up([undo], f"it takes an output of {block} that is not back")
                elif source := unset.get(undo.change.block):
                    scope.give_up([undo], f"it takes the output {source}, which is gone: roll that stage back too")
        if len(scope.verdicts) == before:
            return


def _without_inputs(scope: Scope, baseline: str | None) -> dict[str, str]:
    """Returns the blocks that take an input whose output is gone, each with that output."""
    snapshot, given = scope.files.snapshot(baseline), scope.files.inputs(baseline)
    unset = (name for name in snapshot.inputs if name not in given and snapshot.variables.get(name) is not None)
    return {
        block: snapshot.inputs[name]
        for name in unset
        for block in scope.files.graph(baseline).dependents([f"var.{name}"])
    }


def note_broken_outputs(scope: Scope) -> None:
    """Works out which of a root's outputs no other root may be given."""
    if not scope.downstream:
        return
    coming = {undo.change.address for undo in scope.restores if not undo.is_done}
    gone = [change for change in scope.missing() if change.address not in coming]
    files = next(iter(scope.goal.old_files), None) if scope.writes_outputs else scope.goal.newest_files
    broken = scope.stale_outputs | scope.fed_by(files, lambda other: other.broken_outputs)[1]
    if gone and scope.files.is_usable(files):
        blocks = (addresses.block_of(name) for one in gone for name in (one.address, one.old_address))
        broken |= scope.files.graph(files).outputs(blocks)
    elif gone:
        broken |= scope.task.root.state.outputs.keys()
    scope.broken_outputs = broken
