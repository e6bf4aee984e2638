"""Gives each resource its verdict, from what is there and not from what was attempted, and explains each difference."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from tfstages.model import address as addresses
from tfstages.model import exclusions, values
from tfstages.model.events import Result
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import differing_attributes, real_differences
from tfstages.model.text import listing
from tfstages.model.values import Difference, ValuePath
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.scope import HELD_BACK, Scope, Undo, give_up
from tfstages.runner.snapshots import left_out, snapshot_code, write_only
from tfstages.runner.snapshots.plans.selected import SelectedPlan
from tfstages.terraform import advice, delayed_deletion, leftovers
from tfstages.terraform.engine import EngineError

_MADE_EARLIER = "it has its old values, but had been made again before this rollback, which destroyed nothing of it"
_BY_PROVIDER = "except for what the provider sets: {}"
_UNSTEADY = "{} differs in every plan"
_DRIFT = "{} had been changed outside tfstages, and now has the value of the old files"
_OTHER_VALUE = "the old files now give another value for {}"
_KEPT = (
    "the old configuration does not set {}, and the provider then keeps the new value. "
    "Set the old value in your files, and apply"
)
_NOT_TAKEN = "the provider does not take the old value of {}"
_SAME_AS_NEW = "the last good configuration does not give its old values for {}"


def without_planning(scope: Scope, undo: Undo) -> None:
    """Gives its verdict to a resource that needs no change, or can take none."""
    change, who = undo.change, scope.goal.culprit
    if change.obstacle:
        undo.give_up(change.obstacle)
    elif change.kind == "lost" or (change.kind == "nothing" and change.effects[-1] == "lost"):
        undo.decide("may exist outside state", leftovers.of_creation(change.first))
    elif change.kind == "invoked":
        undo.decide("cannot be undone", f"{who} invoked this action")
    elif change.kind == "imported" and not scope.is_in_state(change.address):
        _on_removal(scope, undo)
    elif change.kind == "nothing" or (change.is_removal and not scope.is_in_state(change.address)):
        undo.decide("removed", "it is no longer in the state")
    elif exclusions.excludes(scope.terms.excluded, scope.label, change.address):
        undo.give_up(HELD_BACK)
    elif change.is_foreign and (change.is_removal or change.kind == "deleted"):
        undo.give_up("someone else has made the object that is there now")
    elif change.is_restore and change.baseline is None:
        hint = "" if scope.goal.is_return else "; try --to REV"
        undo.give_up(f"the configuration that it had {scope.goal.when} is not known{hint}")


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
        if hint := advice.explain(error.summary, error.detail, error.address):
            cause = f"{cause}. {hint.replace('`tfstages retry`', 'the rollback again').rstrip('.')}"
        named = (undo for undo in undos if error.address in (undo.address, undo.old_address))
        give_up(named, cause)
    started = {address for address, _ in failure.outcome.transcript.started}
    failed = [undo for undo in left if undo.old_address in started]
    for undo in failed:
        undo.is_optional = False
    if len(scope.verdicts) == before:
        give_up(failed or left, f"the apply failed with: {failure.errors[0].summary.rstrip('.')}")


def on_restore(scope: Scope, undo: Undo, found: SelectedPlan) -> None:
    """Judges a restore by the verifying plan, and by how it differs from the goal."""
    change = undo.change
    planned = next((one for one in found.by_address.get(change.old_address, ()) if not one.deposed), None)
    if change.block in found.waiting:
        undo.give_up(f"not verified, since it waits for {found.waiting[change.block]}")
    elif planned is None or planned.after is None:
        _on_lacking(scope, undo, found)
    elif planned.before is None or planned.reason == "replace_because_tainted":
        undo.give_up("it is missing" if planned.before is None else "it is tainted")
    else:
        try:
            _on_present(scope, undo, planned, found.plan.blocks.get(change.block, {}))
        except EngineError as error:
            undo.give_up(f"not verified, since the provider's schema cannot be read: {error}")


def _on_lacking(scope: Scope, undo: Undo, found: SelectedPlan) -> None:
    siblings = [one for one in found.plan.considered if addresses.block_of(one.address) == undo.block]
    new = [one for one in siblings if one.address not in scope.goal.state.managed and one.after is not None]
    if source := source_not_back(undo):
        undo.give_up(f"its key may come from {source}, which is not rolled back. Roll back that too")
    elif new and all(one.action == "none" for one in new):
        names = listing((one.address for one in new), 2)
        undo.decide("recreated", f"its key came from an object that was made again, and the block now has {names}")
    else:
        lacking = left_out.behind_values(scope.task.root.config, found.checkout.snapshot)
        undo.give_up(f"the last good configuration does not have it{lacking}")


def _on_present(scope: Scope, undo: Undo, planned: ResourceChange, block: dict[str, Any]) -> None:
    change, (failures, explained) = undo.change, _explain(undo, planned, block, is_forecast=False)
    # By the run's own change too, so that rolling back again, with nothing left to apply, cannot pass it.
    both_ways = (undo.applied, None if undo.is_follower else change.first)
    sending = (one for one in both_ways if one and one.action != "move")
    sent = sorted({name for one in sending for name in write_only.sent_by(scope.task.root, one, block)})
    if failures:
        undo.give_up("; ".join(failures))
    elif sent:
        undo.give_up(
            f"its other values are back, but write-only {listing(sent)} is not in the state and cannot be "
            "verified. An ephemeral value was sent as it is today: set the old one yourself",
        )
    else:
        remarks = [f"it is back at this address from {change.address}"] if change.address != change.old_address else []
        if is_new := scope.has_new_identity(change):
            has_made = undo.applied and undo.applied.action in ("create", "replace")
            remarks.insert(0, recreation_warning(undo) if has_made else _MADE_EARLIER)
        if undo.applied and undo.applied.forgets_old:
            remarks.append("the object that it replaces was forgotten, not destroyed")
        if change.has_failed and change.kind == "updated":
            remarks += leftovers.of_update(change.address)
        if change.old is None:
            undo.decide("kept", change.reason)
        undo.decide("recreated" if is_new else "restored", "; ".join((*remarks, *explained)))


def _on_removal(scope: Scope, undo: Undo) -> None:
    change, who = undo.change, scope.goal.culprit
    if change.kind == "created":
        before = undo.previews[0].before if undo.previews else None
        undo.decide("removed", delayed_deletion.note(change.address, before))
    elif {"updated", "replaced", "deleted"}.isdisjoint(change.effects):
        undo.decide("kept", f"{who} imported it, so it has left the state and goes on existing")
    else:
        cause = f"{who} imported and changed it. It has left the state, and no configuration has its earlier values"
        undo.give_up(cause)


def conclude(scope: Scope, stopped: str) -> list[Result]:
    """Gives a verdict on all that has none yet, and returns them all. `stopped` says why the rollback ended early."""
    for undo in scope.active:
        if undo.change.is_restore:
            undo.give_up(f"{stopped} before it was {'verified' if undo.is_done else 'back'}")
        elif not scope.is_in_state(undo.address):
            _on_removal(scope, undo)
        elif users := [user.name for user in undo.users if not user.is_done]:
            undo.give_up(f"{listing(users, 3)} still uses it")
        else:
            undo.give_up(f"{stopped} before it was removed" if stopped else "what used it is not back")
    return decided(scope)


def decided(scope: Scope) -> list[Result]:
    """Returns the verdicts so far, by the run's addresses. What is held back has none, nor an unchanged follower."""
    run, found = scope.task.job.ledger.joined_run, []
    pending = {change.address for change in scope.held_back}
    for address, undo in scope.undos.items():
        if (verdict := scope.verdicts.get(address)) is None or (address in pending and not undo.is_follower):
            continue
        if undo.is_follower and undo.applied is None and (undo.is_optional or verdict.outcome != "not restored"):
            continue
        is_known = run and not scope.goal.is_return and (scope.label, address) in run.changes
        found.append(verdict if is_known else structs.replace(verdict, address=scope.place_of(undo.change)))
    return [*found, *scope.goal.unrestorable]


def _explain(undo: Undo, planned: ResourceChange, block: Any, *, is_forecast: bool) -> tuple[list[str], list[str]]:
    """Returns the failures and the remarks: a sentence for each cause why a plan's values differ from the goal."""
    sensitive = (planned.before_sensitive, undo.change.first and undo.change.first.before_sensitive)
    causes: dict[tuple[bool, str], list[str]] = {}
    for found in real_differences(undo.change.old, planned.before, planned.unknown if is_forecast else None):
        if cause := _cause(undo, planned, block, found):
            causes.setdefault(cause, []).append(values.showable(found.path, sensitive))
    said = [(fails, text.replace("{}", listing(paths, 4), 1)) for (fails, text), paths in causes.items()]
    return [text for fails, text in said if fails], [text for fails, text in said if not fails]


def _cause(undo: Undo, planned: ResourceChange, block: dict[str, Any], found: Difference) -> tuple[bool, str] | None:
    """Returns whether a difference is a failure, and a sentence with a place for its path, if it is news."""
    scope, path, at_start = undo.scope, found.path, undo.scope.attributes_at_start.get(undo.address)
    stays = at_start is not None and values.at(at_start, path) == found.after
    pending = [one for one in planned.differences() if values.overlaps(one.path, path)]
    if not pending and _is_only_refreshed(undo, planned.address, found):
        return None
    source, is_configured = _new_identity_in(undo, found), values.is_configured(block.get("expressions", {}), path)
    if not (is_configured or _was_set(undo.change.first, path)):
        return None if source or scope.has_new_identity(undo.change) else (False, _BY_PROVIDER)
    if pending:
        is_refused = pending[0].after == found.before and not any(one.unknown for one in pending)
        return (True, _NOT_TAKEN) if is_refused else (False, _UNSTEADY)
    if source:
        name, is_back = source
        return None if is_back else (False, f"{{}} points at the new {name}, which is not rolled back")
    if not is_configured:
        is_computed = path[0] in scope.task.root.schema_of(undo.address).computed_only
        return (True, _KEPT) if stays and found.after and not is_computed else (False, _BY_PROVIDER)
    if not _was_changed(undo, path):  # as under ignore_changes
        return None if stays or scope.has_new_identity(undo.change) else (False, _BY_PROVIDER)
    if name := source_not_back(undo):
        cause = f"{{}} may come from {name}, which is not rolled back"
        return (True, f"{cause}. Roll back that too") if stays and not undo.is_follower else (False, cause)
    if _upstream(undo) or _renewed_sources(undo):  # It may hold a hash of what has been made again.
        return None
    if lacking := left_out.behind_values(scope.task.root.config, scope.files.snapshot(undo.change.baseline)):
        return True, _SAME_AS_NEW + lacking
    if not (stays and scope.goal.is_unproven) and _is_drift(undo, planned, found):
        return False, _DRIFT
    return (True, _SAME_AS_NEW) if stays else (False, _OTHER_VALUE)


def _is_only_refreshed(undo: Undo, address: str, found: Difference) -> bool:
    """Whether a value is as it was, once both sides have been refreshed or neither has."""
    if undo.applied and values.at(undo.scope.task.root.attributes.get(address), found.path) == found.before:
        return True
    first = undo.change.first
    return bool(first and first.before and values.at(first.before, found.path) == found.after)


def _was_changed(undo: Undo, path: ValuePath) -> bool:
    """Whether the run may have written a value. Only its first change to the resource is at hand."""
    if (first := undo.change.first) is None or undo.change.effects != ("updated",):
        return first is not None or not undo.is_follower
    return any(values.overlaps(one.path, path[:1]) for one in first.differences())


def _was_set(first: ResourceChange | None, path: ValuePath) -> bool:
    """Whether the run gave a value that was known beforehand, and so came from its files."""
    known = (one.path for one in first.differences() if not one.unknown) if first and first.after else ()
    return any(values.overlaps(path, other) for other in known)


def _is_drift(undo: Undo, planned: ResourceChange, found: Difference) -> bool:
    """Whether a value at the goal cannot have come from the old files, rather than that they have changed."""
    scope, baseline = undo.scope, undo.change.baseline
    if found.after is None and isinstance(found.path[-1], str) and len(found.path) > 1:
        return True  # such as a tag that was set by hand
    if any(addresses.parse(block).is_data for block in scope.files.graph(baseline).dependencies([undo.block])):
        return False
    snapshots = scope.task.root.records.snapshots
    if not snapshot_code.may_hold(snapshots, scope.files.snapshot(baseline), snapshot_code.reads_files):
        return True
    came_back = real_differences(scope.attributes_at_start.get(undo.address), planned.before)
    return any(one.after == values.at(undo.change.old, one.path) for one in came_back)


def source_not_back(undo: Undo) -> str:
    """Returns the changed resources and roots that a restore depends on, and that stay as the run left them."""
    here = [change.address for change in undo.needs(_staying(undo.scope))]
    elsewhere = (one for one in _upstream(undo) if _staying(one) or not (one.writes_outputs or one.goal.changes))
    return listing([*here, *(other.label or "the root" for other in elsewhere)], 2)


def _staying(scope: Scope) -> list[Change]:
    due = {undo.address for undo in scope.active}
    return [change for change in scope.goal.changes.values() if not (change.address in due or scope.is_back(change))]


def _upstream(undo: Undo) -> list[Scope]:
    """Returns the roots whose changed outputs it takes, and those upstream of them."""
    label = undo.scope.fed_by(undo.change.baseline, _changed_outputs)[0].get(undo.block)
    return [other for other in undo.scope.upstream if label and (other.goal.changes or _changed_outputs(other))]


def _changed_outputs(scope: Scope) -> set[str]:
    old, now = scope.goal.state.outputs, scope.task.root.state.outputs | scope.ahead.values
    return {name for name in old if old[name] != now.get(name)}


def _renewed(scope: Scope, blocks: Iterable[str]) -> list[Change]:
    names = (name for block in blocks for name in scope.goal.by_block.get(block, ()))
    changes = (scope.undos[name].change if name in scope.undos else scope.goal.changes.get(name) for name in names)
    return [change for change in changes if change and scope.has_new_identity(change)]


def _renewed_sources(undo: Undo) -> list[Change]:
    return undo.needs(_renewed(undo.scope, undo.scope.files.graph(undo.change.baseline).dependencies([undo.block])))


def _new_identity_in(undo: Undo, found: Difference) -> tuple[str, bool] | None:
    """Returns the dependency whose old ID a value held and whose new one it holds now, and whether that is back."""
    scope = undo.scope
    candidates = [(scope, change) for change in _renewed_sources(undo)]
    candidates += [(other, change) for other in scope.upstream for change in _renewed(other, other.goal.by_block)]
    for owner, change in candidates:
        now = owner.task.root.attributes.get(owner.place_of(change))
        for name, old in _identifiers(change).items():
            new = values.child(now, name)
            if new is not None and values.holds(found.before, old) and values.holds(found.after, str(new)):
                return scope.name_of(owner, change.address), owner.is_back(change)
    return None


def _identifiers(change: Change) -> dict[str, str]:
    """Returns the old values that the provider chose when it made the object."""
    old, unknown = change.old or {}, change.first.unknown if change.first else None
    computed = {name for name in old if name in ("id", "arn") or values.child(unknown, name) is True}
    chosen = {str(leaf) for name in old.keys() - computed for leaf in values.leaves(old[name])}
    found = {name: str(old[name]) for name in computed if isinstance(old[name], str | int) and old[name]}
    return {name: text for name, text in found.items() if name == "id" or text not in chosen}


def foreseen(scope: Scope) -> Iterator[str]:
    """Returns a warning for each restore whose plan already shows that some value will not be back."""
    for undo in (undo for undo in scope.restores if not (undo.waits_for or undo.is_follower)):
        for change in (change for change in undo.previews if left_unchanged(undo, change)):
            plan = next(plan for plan in scope.plans if change in plan.considered)
            expected = structs.replace(change, action="none", before=change.after)
            block = plan.blocks.get(undo.block, {})
            for failure in _explain(undo, expected, block, is_forecast=True)[0]:
                yield f"{undo.name}: not restored: {failure}"


def left_unchanged(undo: Undo, planned: ResourceChange) -> list[ValuePath]:
    """Returns the values that differ from the goal, and that a plan leaves as they are, other than new IDs."""
    if planned.deposed or planned.before is None:
        return []
    return [
        found.path
        for found in real_differences(undo.change.old, planned.after, planned.unknown)
        if found.after == values.at(planned.before, found.path) and not _new_identity_in(undo, found)
    ]


def set_to_other_values(undo: Undo) -> list[str]:
    """Returns the attributes that the run changed, and that get neither their old value, the run's, nor a new ID."""
    if (first := undo.change.first) is None:
        return []
    previews = (change for change in undo.previews if not change.deposed)
    found = (one for change in previews for one in real_differences(undo.change.old, change.after, change.unknown))
    others = (one for one in found if one.after != values.at(first.after, one.path))
    names = {str(one.path[0]) for one in others if not _new_identity_in(undo, one)}
    return sorted(names & differing_attributes(first.before, first.after, first.unknown))
