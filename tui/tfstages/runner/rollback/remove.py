"""Removes creations and forgets imports. What uses each decides if it goes before the restores, with one, or after."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange, StateObject
from tfstages.model.review import Review
from tfstages.model.text import listing
from tfstages.runner.approval import data_loss
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.pipeline.forget import forget
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.rollback import followers, limits, plans, review, verdicts
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.scope import HELD_BACK, Scope, Undo, give_up
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import in_place
from tfstages.runner.snapshots.plans.selected import SelectedPlan
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError

_NEEDED = "stands on it, and is kept so that no data is lost"
_HELD = "stands on it, and is held back"


def plan_removals(scope: Scope) -> None:
    """Plans a root's removals, once its restores and all the roots downstream have been planned."""
    dependents = scope.task.root.state.dependents_by_block()

    def standing_on(undo: Undo) -> Iterator[StateObject]:
        others = (item for item in dependents.get(addresses.block_of(undo.address), ()) if item.address != undo.address)
        return (item for item in others if addresses.depends_on(item.address, item.depends_on, undo.address))

    for undo in (pending := scope.removals):
        undo.users = []
        here = [(scope, item.address) for item in standing_on(undo) if _uses(scope, item, undo.change)]
        for other, address in (*here, *_users_downstream(scope, undo.change)):
            is_new = address not in other.undos
            if (user := _let_go(scope, undo, other, address)) and user is not undo:
                undo.users.append(user)
                if is_new and other is scope and user.change.is_removal:
                    pending.append(user)
    _preview(scope)
    _tie_to_restores(scope)
    for undo in (undo for undo in scope.restores if undo.action == "replace"):
        here = [(scope, item.address) for item in standing_on(undo)]
        for other, address in (*here, *_users_downstream(scope, undo.change)):
            _keep_if_needed(scope, undo, other, address)


def _holds_id(scope: Scope, change: Change, other: Scope, address: str) -> bool:
    current, held = scope.current(change), values.leaves(other.task.root.attributes.get(address))
    return bool(current and current.id and any(values.holds(leaf, current.id) for leaf in held))


def _why_kept(scope: Scope, address: str) -> str:
    """Returns why a resource that stays keeps what it stands on too, if it does."""
    detail = scope.verdicts[address].detail if address in scope.verdicts else ""
    return (
        _NEEDED if detail.endswith((data_loss.KEPT, _NEEDED)) else _HELD if detail.endswith((HELD_BACK, _HELD)) else ""
    )


def _uses(scope: Scope, item: StateObject, creation: Change) -> bool:
    """Whether an object uses this instance. Its recorded dependencies name only the whole resource."""
    if _holds_id(scope, creation, scope, item.address):
        return True
    other = scope.goal.changes.get(item.address)
    earlier = scope.goal.state.managed.get(other.old_address if other else item.address)
    is_changed = other is not None and not other.is_undone
    if earlier is None or (is_changed and item.address not in scope.verdicts):
        return True
    had_siblings = addresses.block_of(creation.address) in earlier.depends_on
    return earlier.digest != item.digest and (is_changed or not had_siblings)


def _users_downstream(scope: Scope, change: Change) -> Iterator[tuple[Scope, str]]:
    """Returns what has changed in other roots, and takes an output that comes from this resource.

    It goes by the files that each was last applied with. Where those cannot be read, any output may be taken.
    """
    changed = {other: _changed_in(other) for other in scope.downstream}
    if not any(changed.values()):
        return
    for other in changed:  # With `needs` alone, nothing tells which objects the data that is kept stands on.
        if not (other.task.job.stages.inputs_of(other.label) or other.files.outputs_read(other.goal.newest_files)):
            yield from ((other, address) for address in changed[other] if _why_kept(other, address) == _NEEDED)
    files, block = {change.made_with, scope.goal.newest_files} - {None}, addresses.block_of(change.address)
    carried = {scope.label: {name for one in files for name in scope.files.graph(one).outputs([block])}}
    if not files or not all(map(scope.files.is_usable, files)):
        carried[scope.label] = {*scope.task.root.state.outputs, *scope.goal.state.outputs}

    def carried_by(other: Scope) -> set[str]:
        return carried.get(other.label, set())

    for other in scope.downstream if carried[scope.label] else ():
        newest, records = other.goal.newest_files, other.task.root.baselines.records
        fed = {newest: other.fed_by(newest, carried_by)}
        carried[other.label] = fed[newest][1]
        for address in changed[other]:
            own = (records[address].snapshot if address in records else None) or newest
            if own not in fed:
                fed[own] = other.fed_by(own, carried_by)
            if addresses.block_of(address) in fed[own][0] or not other.files.is_usable(own):
                yield other, address


def _changed_in(scope: Scope) -> list[str]:
    """Returns the objects that may have taken new values since the goal, and have not been put back."""
    goal = scope.goal
    not_undone = {address for address, change in goal.changes.items() if not change.is_undone}
    following = {name for name, undo in scope.undos.items() if undo.change.is_undone or _why_kept(scope, name)}
    known = goal.state.managed.keys() | {change.old_address for change in goal.changes.values()}
    return [name for name in scope.task.root.state.managed if name in not_undone | following or name not in known]


def _let_go(scope: Scope, undo: Undo, other: Scope, address: str) -> Undo | None:
    """Returns the undo by which a user lets go of a creation. If it has none, the creation stays."""
    name, change = scope.name_of(other, address), other.goal.changes.get(address)
    if address not in other.undos and change and not change.is_undone:
        followers.bring_in(undo, other, address, f"it depends on {other.name_of(scope, undo.address)}")
    if (user := other.undos.get(address)) and user.is_active:
        return user
    which = "does not go back" if change else f"is not {scope.goal.culprit}'s"
    undo.give_up(f"{name} {_why_kept(other, address) or f'still uses it, and {which}'}")
    return None


def _preview(scope: Scope) -> None:
    """Plans the removals together, which tests `prevent_destroy` before anything is changed."""
    for undo in (undo for undo in scope.removals if undo.change.kind == "imported"):
        undo.previews = [ResourceChange(undo.address, "forget")]
    if not (going := [undo for undo in scope.removals if undo.change.kind == "created"]):
        return
    try:
        found = plans.removal(scope, going).destroy_plan().saved.plan
    except EngineError as error:
        prevented = [undo for undo in going if diagnostics.prevents_destroy(error.errors, undo.address)]
        give_up(prevented, "`prevent_destroy` forbids removing it")
        if not prevented:
            give_up(going, f"its removal cannot be planned: {error.errors[0].summary}")
        return  # The others are planned in the next pass.
    scope.plans.append(found)
    by_address: dict[str, list[ResourceChange]] = {}
    for change in found.changes:
        by_address.setdefault(change.address, []).append(change)
    for undo in going:
        undo.previews = by_address.get(undo.address) or [ResourceChange(undo.address, "delete")]
        undo.has_provisioners = "provisioners" in found.blocks.get(undo.block, {})
        for change in undo.previews:
            if change.action == "forget":
                undo.give_up("it has `destroy = false`, so the engine would only drop it from the state")
            limits.check(undo, change)


def tie_to_implied_moves(scope: Scope) -> None:
    """Ties the instances that a block gained with `count` to the one that goes back to having no key."""
    moved = [undo for undo in scope.restores if undo.address != undo.old_address]
    for undo in (undo for undo in scope.removals if undo.change.kind == "created"):
        siblings = (one for one in moved if addresses.block_of(one.address) == undo.block)
        _tie(undo, [one for one in siblings if one.block == undo.block])


def _tie(creation: Undo, restores: list[Undo]) -> None:
    """A tie stays, since the plan that it leads to may no longer show its cause."""
    creation.goes_with = list(dict.fromkeys((*creation.goes_with, *restores)))


def keep_what_old_files_ask_for(scope: Scope) -> None:
    """Takes a creation for a restore if the old files ask for it, as after it had been dropped from the state."""
    goal, files = scope.goal, scope.goal.outputs_baseline
    made = [one for one in goal.changes.values() if one.kind == "created" and not (one.is_undone or one.is_foreign)]
    declared = scope.files.graph(files).resources if made else set()
    fed = scope.fed_by(files, lambda other: other.task.root.state.outputs)[0] if declared else {}
    # A key that comes from another root may be asked for only until that root is back.
    made = [one for one in made if not (one.block in fed and addresses.parse(one.address).is_keyed)]
    if made := [one for one in made if one.block in declared]:
        with contextlib.suppress(EngineError, Refused):  # Then it is removed, and verifying names it.
            planned = plans.whole(scope, files).by_address
            for change in (one for one in made if any(side.after for side in planned.get(one.address, ()))):
                reason = f"{goal.culprit} made it, and the old files ask for it too"
                goal.changes[change.address] = replace(change, kind="updated", baseline=files, reason=reason)


def keep_those_asked_for(tied: list[Undo], found: SelectedPlan) -> None:
    """Gives its verdict to each creation that a restore's plan was to remove, and keeps."""
    for undo in (undo for undo in tied if not any(one.waits_for for one in undo.goes_with)):
        if not any(change.after for change in found.by_address.get(undo.address, ())):
            continue
        if source := verdicts.source_not_back(undo.goes_with[0]):
            undo.give_up(f"the old files ask for it too, for as long as {source} is not rolled back")
        else:
            undo.decide("kept", "the old files ask for it too")


def _tie_to_restores(scope: Scope) -> None:
    """Has a restore's own plan remove a creation, as one plain apply would, where no other order works.

    That is so for a new instance whose siblings are read as a whole or get new keys, and for a creation that is in
    use and stands on something which is replaced.
    """
    restores, state = scope.restores, scope.task.root.state
    deleted = [undo for undo in restores if undo.change.kind == "deleted"]
    replaced = [undo for undo in restores if undo.action == "replace"]
    replaced = [undo for undo in replaced if not any(change.create_first for change in undo.previews)]
    for undo in (undo for undo in scope.removals if undo.change.kind == "created"):
        change, users = undo.change, _restores_using(undo, set())
        ties = [user for user in users if change.block in scope.files.graph(user.change.baseline).resources]
        ties += [one for one in deleted if one.block == change.block and one.has_new_key]
        recorded = state.managed[change.address].depends_on if change.address in state.managed else ()
        if users and not undo.has_provisioners:  # Files that do not declare it could not run those.
            ties += [one for one in replaced if addresses.depends_on(change.address, recorded, one.address)]
        is_one_plan = len({one.change.baseline for one in (*ties, *users)}) == 1
        if (ties or undo.goes_with) and is_one_plan:
            _tie(undo, [*ties, *users])
    for undo in (tied := [undo for undo in scope.removals if undo.goes_with]):
        if elsewhere := listing((user.name for user in undo.users if user.scope is not scope), 2):
            undo.warning = f"the engine removes it with its siblings' change, before {elsewhere} can let go of it"
            scope.concerns.append(f"{undo.name} is removed while {elsewhere} still uses it")
        for user in (user for user in undo.users if user.scope is scope and user.change.is_removal):
            if not user.goes_with and _restores_using(user, set()):
                user.goes_with = undo.goes_with
                tied.append(user)


def _restores_using(undo: Undo, seen: set[Undo]) -> list[Undo]:
    """Returns the restores in a creation's own root that use it, directly or by way of other creations."""
    found = []
    for user in (user for user in undo.users if user.scope is undo.scope and user not in seen):
        seen.add(user)
        found += [user] if user.change.is_restore else _restores_using(user, seen)
    return found


def _keep_if_needed(scope: Scope, undo: Undo, other: Scope, address: str) -> None:
    """Gives up on a replacement that would take away what kept data stands on. Warns of any other that it strands."""
    name, stays = scope.name_of(other, address), address not in other.undos or other.has_given_up_on(address)
    if address in other.undos and (why := _why_kept(other, address)):
        undo.give_up(f"it would be replaced, but {name} {why}")
    elif stays and _holds_id(scope, undo.change, other, address):
        scope.concerns.append(f"{name} would be left pointing at the {undo.address} that is replaced")


def remove(scope: Scope, task: Task, due: list[Undo]) -> None:
    """Removes those of these resources that are free, as steps of the task's stage. One failure holds up no other."""
    task.root.inputs.refresh()
    while ready := _free(scope, due):
        if created := [undo for undo in ready if undo.change.kind == "created"]:
            _destroy(scope, task, _free(scope, created) or created)
            continue
        errors = forget(task, [undo.address for undo in ready])
        for undo in (undo for undo in ready if scope.is_in_state(undo.address)):
            undo.give_up(f"it could not be taken out of the state: {errors.get(undo.address, 'it is still there')}")


def _free(scope: Scope, due: list[Undo]) -> list[Undo]:
    """Returns those whose users have let go of them, or go with them."""
    for undo in due:
        undo.is_done |= not scope.is_in_state(undo.address)
    ready = {undo: None for undo in due if undo.is_active and not undo.is_done}

    def is_free(undo: Undo) -> bool:
        is_awaited = any(tie.is_active and not tie.is_done for tie in undo.goes_with)
        return not is_awaited and all(user in ready or user.has_let_go for user in undo.users)

    while held := [undo for undo in ready if not is_free(undo)]:
        ready = {undo: None for undo in ready if undo not in held}
    return list(ready)


def _destroy(scope: Scope, task: Task, undos: list[Undo]) -> None:
    by_address, removal = {undo.address: undo for undo in undos}, plans.removal(scope, undos)

    def propose() -> Proposal:
        saved, checkout = in_place.where_to_apply(task, *removal.exact_plan(scope.goal.old_files))
        changes = [review.describe(scope, by_address[raw.address], raw) for raw in saved.plan.changes]
        return Proposal(task, saved, "remove", Review("Remove", stage=task.stage_name, changes=changes), checkout)

    try:
        removal.exact_plan(scope.goal.old_files)
    except Refused as error:
        if len(undos) == 1:
            give_up(undos, str(error))
        else:  # One at a time finds out which of them is the trouble.
            _destroy(scope, task, [next((u for u in undos if set(u.users).isdisjoint(undos)), undos[0])])
        return
    try:
        carry_out(propose, scope.terms.approval)
    except ApplyFailed as failure:
        for undo in undos:
            undo.is_done = not scope.is_in_state(undo.address)
        verdicts.on_failure(scope, undos, failure)
        return
    give_up((undo for undo in undos if scope.is_in_state(undo.address)), "it is still in the state")
