"""Gives each resource in a rollback its verdict, from what is there and not from what was attempted."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.events import Result
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import differing_attributes, real_differences
from tfstages.model.text import listing
from tfstages.model.values import ValuePath
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.rollback import differences
from tfstages.runner.rollback.restore_plans import RestorePlan
from tfstages.runner.rollback.scope import Scope, Undo
from tfstages.runner.snapshots import left_out, write_only
from tfstages.terraform import delayed_deletion
from tfstages.terraform.advice import explain
from tfstages.terraform.engine import EngineError

_MADE_EARLIER = "it has its old values, but had been made again before this rollback, which destroyed nothing of it"


def without_planning(scope: Scope, undo: Undo) -> None:
    """Gives its verdict to a resource that needs no change, or can take none."""
    change, who = undo.change, scope.goal.culprit
    if change.obstacle:
        scope.decide(undo, "not restored", change.obstacle)
    elif change.kind == "lost" or (change.kind == "nothing" and change.effects[-1] == "lost"):
        scope.decide(undo, "may exist outside state", _how_to_check(change.first))
    elif change.kind == "invoked":
        scope.decide(undo, "cannot be undone", f"{who} invoked this action")
    elif change.kind == "imported" and not scope.is_in_state(change.address):
        _on_removal(scope, undo)
    elif change.kind == "nothing" or (change.is_removal and not scope.is_in_state(change.address)):
        scope.decide(undo, "removed", "it is no longer in the state")
    elif change.is_foreign and (change.is_removal or change.kind == "deleted"):
        scope.decide(undo, "not restored", "someone else has made the object that is there now")
    elif change.is_restore and change.baseline is None:
        advice = "" if scope.goal.is_return else "; try --to REV"
        scope.decide(undo, "not restored", f"the configuration that it had {scope.goal.when} is not known{advice}")


def _how_to_check(attempt: ResourceChange | None) -> str:
    planned, marks = (attempt.after, attempt.after_sensitive) if attempt else (None, None)
    names = [
        f"{key} = {values.child(planned, key)}"
        for key in ("name", "identifier", "bucket", "filename")
        if isinstance(values.child(planned, key), str) and not values.any_marked(values.child(marks, key))
    ]
    which = f" ({names[0]})" if names else ""
    return (
        f"its creation did not finish, and left nothing in the state. Look for it{which} at the provider. "
        "If this run made it, import or delete it; if it was there before, it may be someone else's"
    )


def recreation_warning(undo: Undo) -> str:
    """Returns what to say of a resource that comes back as a new object."""
    change, warning = undo.change, "new identity, its data does not come back"
    if change.kind != "updated" and (old := delayed_deletion.note(change.address, change.old)):
        return f"{warning}. The old one: {old}"
    return warning


def on_failure(scope: Scope, undos: list[Undo], failure: ApplyFailed) -> None:
    """Gives up on the resources that an apply failed on, or on all that it left if its errors name none of them."""
    left, before = [undo for undo in undos if not undo.is_done], len(scope.verdicts)
    for error in failure.errors:
        cause = f"it failed with: {error.summary.rstrip('.')}"
        if advice := explain(error.summary, error.detail, error.address):
            cause = f"{cause}. {advice.replace('`tfstages retry`', 'the rollback again').rstrip('.')}"
        named = (undo for undo in undos if error.address in (undo.change.address, undo.change.old_address))
        scope.give_up(named, cause)
    started = {address for address, _ in failure.outcome.transcript.started}
    failed = [undo for undo in left if undo.change.old_address in started]
    for undo in failed:
        undo.is_optional = False
    if len(scope.verdicts) == before:
        scope.give_up(failed or left, f"the apply failed with: {failure.errors[0].summary.rstrip('.')}")


def on_restore(scope: Scope, undo: Undo, found: RestorePlan) -> None:
    """Judges a restore by the verifying plan, and by how it differs from the goal."""
    change = undo.change
    planned = next((one for one in found.by_address.get(change.old_address, ()) if not one.deposed), None)
    if change.block in found.waiting:
        scope.give_up([undo], f"not verified, since it waits for {found.waiting[change.block]}")
    elif planned is None or planned.after is None:
        _on_lacking(scope, undo, found)
    elif planned.before is None or planned.reason == "replace_because_tainted":
        scope.give_up([undo], "it is missing" if planned.before is None else "it is tainted")
    else:
        try:
            _on_present(scope, undo, planned, found.plan.blocks.get(change.block, {}))
        except EngineError as error:
            scope.give_up([undo], f"not verified, since the provider's schema cannot be read: {error}")


def _on_lacking(scope: Scope, undo: Undo, found: RestorePlan) -> None:
    siblings = [one for one in found.plan.considered if addresses.block_of(one.address) == undo.change.block]
    new = [one for one in siblings if one.address not in scope.goal.state.managed and one.after is not None]
    if source := differences.source_not_back(scope, undo):
        scope.give_up([undo], f"its key may come from {source}, which is not rolled back. Roll back that too")
    elif new and all(one.action == "none" for one in new):
        names = listing((one.address for one in new), 2)
        scope.decide(
            undo, "recreated", f"its key came from an object that was made again, and the block now has {names}"
        )
    else:
        lacking = left_out.behind_values(scope.task.root.config, found.checkout.snapshot)
        scope.give_up([undo], f"the last good configuration does not have it{lacking}")


def _on_present(scope: Scope, undo: Undo, planned: ResourceChange, block: dict[str, Any]) -> None:
    change, explained = undo.change, differences.explain(scope, undo, planned, block)
    # By the run's own change too, so that rolling back again, with nothing left to apply, cannot pass it.
    sending = [
        one for one in (undo.applied, None if undo.is_follower else change.first) if one and one.action != "move"
    ]
    sent = sorted({name for one in sending for name in write_only.sent_by(scope.task.root, one, block)})
    if explained.failures:
        scope.give_up([undo], "; ".join(explained.failures))
    elif sent:
        scope.give_up(
            [undo],
            f"its other values are back, but write-only {listing(sent)} is not in the state and cannot be "
            "verified. An ephemeral value was sent as it is today: set the old one yourself",
        )
    else:
        remarks = [f"it is back at this address from {change.address}"] if change.address != change.old_address else []
        if is_new := scope.has_new_identity(change):
            remarks.insert(0, recreation_warning(undo) if _has_made(undo) else _MADE_EARLIER)
        if undo.applied and undo.applied.forgets_old:
            remarks.append("the object that it replaces was forgotten, not destroyed")
        if change.old is None:
            scope.decide(undo, "kept", change.reason)
        scope.decide(undo, "recreated" if is_new else "restored", "; ".join((*remarks, *explained.remarks)))


def _has_made(undo: Undo) -> bool:
    return undo.applied is not None and undo.applied.action in ("create", "replace")


def _on_removal(scope: Scope, undo: Undo) -> None:
    change, who = undo.change, scope.goal.culprit
    if change.kind == "created":
        before = undo.previews[0].before if undo.previews else None
        scope.decide(undo, "removed", delayed_deletion.note(change.address, before))
    elif {"updated", "replaced", "deleted"}.isdisjoint(change.effects):
        scope.decide(undo, "kept", f"{who} imported it, so it has left the state and goes on existing")
    else:
        cause = f"{who} imported and changed it. It has left the state, and no configuration has its earlier values"
        scope.give_up([undo], cause)


def conclude(scope: Scope, stopped: str) -> list[Result]:
    """Gives a verdict on all that has none yet, and returns them all. `stopped` says why the rollback ended early."""
    for undo in scope.active:
        if undo.change.is_restore:
            scope.give_up([undo], f"{stopped} before it was {'verified' if undo.is_done else 'back'}")
        elif not scope.is_in_state(undo.change.address):
            _on_removal(scope, undo)
        elif users := [user.name for user in undo.users if not user.is_done]:
            scope.give_up([undo], f"{listing(users, 3)} still uses it")
        else:
            scope.give_up([undo], f"{stopped} before it was removed" if stopped else "what used it is not back")
    return decided(scope)


def decided(scope: Scope) -> list[Result]:
    """Returns the verdicts so far, under the addresses that the run knows. An unchanged follower has none."""
    run, found = scope.task.job.ledger.joined_run, []
    for address, undo in scope.undos.items():
        if (verdict := scope.verdicts.get(address)) is None:
            continue
        is_harmless = undo.is_optional or verdict.outcome != "not restored"
        if undo.is_follower and undo.applied is None and is_harmless:
            continue
        is_known = run and not scope.goal.is_return and (scope.label, address) in run.changes
        found.append(verdict if is_known else structs.replace(verdict, address=scope.place_of(undo.change)))
    return [*found, *scope.goal.unrestorable]


def foreseen(scope: Scope) -> Iterator[str]:
    """Returns a warning for each restore whose plan already shows that some value will not be back."""
    for undo in (undo for undo in scope.restores if not (undo.waits_for or undo.is_follower)):
        for change in (change for change in undo.previews if left_unchanged(scope, undo, change)):
            plan = next(plan for plan in scope.plans if change in plan.considered)
            expected = structs.replace(change, action="none", before=change.after)
            block = plan.blocks.get(undo.change.block, {})
            for failure in differences.explain(scope, undo, expected, block, is_forecast=True).failures:
                yield f"{undo.name}: not restored: {failure}"


def left_unchanged(scope: Scope, undo: Undo, planned: ResourceChange) -> list[ValuePath]:
    """Returns the values that differ from the goal, and that a plan leaves as they are, other than new IDs."""
    if planned.deposed or planned.before is None:
        return []
    return [
        found.path
        for found in real_differences(undo.change.old, planned.after, planned.unknown)
        if found.after == values.at(planned.before, found.path) and not differences.new_identity_in(scope, undo, found)
    ]


def set_to_other_values(scope: Scope, undo: Undo) -> list[str]:
    """Returns the attributes that the run changed, and that get neither their old value, the run's, nor a new ID."""
    if (first := undo.change.first) is None:
        return []
    previews = (change for change in undo.previews if not change.deposed)
    found = (one for change in previews for one in real_differences(undo.change.old, change.after, change.unknown))
    others = (one for one in found if one.after != values.at(first.after, one.path))
    names = {str(one.path[0]) for one in others if not differences.new_identity_in(scope, undo, one)}
    return sorted(names & differing_attributes(first.before, first.after, first.unknown))
