"""The one review of a rollback, across all its roots."""

from collections.abc import Iterable

from msgspec import structs

from tfstages.model.events import Result
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import Change, Review
from tfstages.model.text import labelled, listing
from tfstages.runner.approval import data_loss
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import described_change
from tfstages.runner.approval.review import describe_invocation
from tfstages.runner.rollback import verdicts
from tfstages.runner.rollback.scope import Scope, Undo

_WORTH_A_WARNING = ("not restored", "may exist outside state", "cannot be undone")
_MAY_BE_REPLACED = "if that turns out to replace it, you are asked again"


def fill_in(review: Review, scopes: Iterable[Scope], unreachable: list[Result], approval: Approval) -> None:
    """Adds every root's changes and warnings to a review, and those changes to `approval`."""
    outputs, remade = [], []
    for scope in scopes:
        has_silent = any(undo.action == "none" for undo in scope.restores)
        for undo in scope.active:
            for raw, change in _changes(scope, undo):
                review.changes.append(change)
                approval.add(scope.label, [raw])
            if undo.action in ("create", "replace") and has_silent:
                remade.append(undo.name)
        review.changes += [describe_extra(scope, raw) for raw in scope.extra if raw.action != "invoke"]
        for raw in (raw for raw in scope.extra if raw.action == "invoke"):
            review.changes.append(change := describe_invocation(raw, scope.label, None, scope.task.job.secrets))
            change.reach, change.wider = "the rollback's changes trigger it", True
        approval.add(scope.label, scope.extra)
        review.held_back += scope.held_back
        review.concerns += dict.fromkeys(scope.concerns)
        review.warnings += [*scope.warnings, *_warnings(verdicts.decided(scope)), *verdicts.foreseen(scope)]
        outputs += [labelled(scope.label, name) for name in scope.changing_outputs]
    review.warnings += _warnings(unreachable)
    if unreachable and any(change.action in DESTRUCTIVE for change in review.changes):
        labels = listing(one.root or "the root" for one in unreachable)
        review.concerns.append(f"what stays in {labels} may be using what is destroyed")
    if remade:
        review.notes.insert(0, f"What depends on {listing(remade, 3)} is made again if it vanishes with the old one.")
    if outputs:
        review.notes.insert(0, f"These outputs go back too: {listing(outputs)}.")


def _warnings(results: Iterable[Result]) -> list[str]:
    worth_it = (result for result in results if result.outcome in _WORTH_A_WARNING)
    return [f"{labelled(one.root, one.address)}: {one.outcome}: {one.detail}" for one in worth_it]


def _changes(scope: Scope, undo: Undo) -> list[tuple[ResourceChange, Change]]:
    """Returns a resource's changes, each as it is approved and as it is shown."""
    if not undo.waits_for:
        return [(raw, describe(scope, undo, raw)) for raw in undo.previews if raw.action != "none"]
    change = Change(scope.place_of(undo.change), undo.action, scope.label, undo.change.stage)
    data_loss.mark_by_state(scope.task, change)
    _label(change, undo)
    change.reason += f"; it waits for {undo.waits_for}, and is planned then"
    if undo.action == "update":
        change.warning = _MAY_BE_REPLACED
    before = scope.task.root.attributes.get(change.address) if undo.action == "replace" else None
    moved_from = change.address if change.address != undo.old_address else None
    return [(ResourceChange(undo.old_address, undo.action, before, previous=moved_from), change)]


def describe(scope: Scope, undo: Undo, raw: ResourceChange) -> Change:
    """Returns a planned change to a resource that is in the rollback."""
    change = described_change(scope.task, structs.replace(raw, reason=None), undo.change.stage)
    _label(change, undo)
    return change


def _label(change: Change, undo: Undo) -> None:
    change.reason = "it follows what it depends on" if undo.is_follower else undo.change.reason
    change.reach, change.wider = undo.out_of_scope, bool(undo.out_of_scope)
    if change.action in ("create", "replace"):
        change.warning = "; ".join(filter(None, (verdicts.recreation_warning(undo), undo.warning)))
    elif change.action == "delete" and undo.warning:
        change.warning = undo.warning
    elif change.action == "forget":
        change.reason += ", so it leaves the state and goes on existing"


def describe_extra(scope: Scope, raw: ResourceChange, *, is_unasked: bool = False) -> Change:
    """Returns a planned change to any other resource."""
    change = described_change(scope.task, raw, None)
    if is_unasked or raw.address in scope.unasked:
        change.reach, change.wider = "the engine cannot leave it out", True
    else:
        change.reach = "the old files know it by this address"
    return change
