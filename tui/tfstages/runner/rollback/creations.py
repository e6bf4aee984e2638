"""Works out, for each creation, what uses it, and so whether it can go before the restores, with one, or after."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange, StateObject
from tfstages.model.text import labelled
from tfstages.runner.approval import data_loss
from tfstages.runner.rollback import followers, removal_plans, restore_plans
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.limits import Limits
from tfstages.runner.rollback.scope import NEEDS_PERSON, Scope, Undo
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError

_NEEDED = "stands on it, and is kept so that no data is lost"


def plan(scope: Scope, limits: Limits) -> None:
    """Plans a root's removals, once its restores and all the roots downstream have been planned."""
    dependents = _Dependents(scope).of
    for undo in (pending := scope.removals):
        undo.users = []
        here = [(scope, item.address) for item in dependents(undo.change) if _uses(scope, item, undo.change)]
        for other, address in (*here, *_users_downstream(scope, undo.change)):
            is_new = address not in other.undos
            if (user := _let_go(scope, undo, other, address, limits)) and user is not undo:
                undo.users.append(user)
                if is_new and other is scope and user.change.is_removal:
                    pending.append(user)
    _preview(scope, limits)
    _tie_to_restores(scope)
    for undo in (undo for undo in scope.restores if undo.action == "replace"):
        here = [(scope, item.address) for item in dependents(undo.change)]
        _keep_if_needed(scope, undo, [*here, *_users_downstream(scope, undo.change)])


class _Dependents:
    """The state's objects, by the blocks that it records them as depending on."""

    def __init__(self, scope: Scope) -> None:
        self._index: dict[str, list[StateObject]] = {}
        for item in scope.task.root.state.objects:
            for block in () if item.is_data else item.depends_on:
                self._index.setdefault(block, []).append(item)

    def of(self, change: Change) -> list[StateObject]:
        found = self._index.get(addresses.block_of(change.address), ())
        others = (item for item in found if item.address != change.address)
        return [item for item in others if addresses.depends_on(item.address, item.depends_on, change.address)]


def _uses(scope: Scope, item: StateObject, creation: Change) -> bool:
    """Whether an object uses this instance. Its recorded dependencies name only the whole resource."""
    current, held = scope.current(creation), values.leaves(scope.task.root.attributes.get(item.address))
    if current and current.id and any(values.holds(leaf, current.id) for leaf in held):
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
    following = {undo.change.address for undo in scope.undos.values() if undo.change.is_undone}
    known = goal.state.managed.keys() | {change.old_address for change in goal.changes.values()}
    return [name for name in scope.task.root.state.managed if name in not_undone | following or name not in known]


def _let_go(scope: Scope, undo: Undo, other: Scope, address: str, limits: Limits) -> Undo | None:
    """Returns the undo by which a user lets go of a creation. If it has none, the creation stays."""
    name = address if other is scope else labelled(other.label, address)
    change = other.goal.changes.get(address)
    if address not in other.undos and change and not change.is_undone:
        if limits.unattended:
            scope.give_up([undo], f"that would reach {name} too, so {NEEDS_PERSON}")
            return None
        followers.admit(other, address, f"it depends on {undo.change.address if other is scope else undo.name}")
    if (user := other.undos.get(address)) and scope.is_active(user):
        return user
    if (verdict := other.verdicts.get(address)) and verdict.detail.endswith((data_loss.KEPT, _NEEDED)):
        scope.give_up([undo], f"{name} {_NEEDED}")
    which = "does not go back" if change else f"is not {scope.goal.culprit}'s"
    scope.give_up([undo], f"{name} still uses it, and {which}")
    return None


def _preview(scope: Scope, limits: Limits) -> None:
    """Plans the removals together, which tests `prevent_destroy` before anything is changed."""
    for undo in (undo for undo in scope.removals if undo.change.kind == "imported"):
        undo.previews = [ResourceChange(undo.change.address, "forget")]
    if not (going := [undo for undo in scope.removals if undo.change.kind == "created"]):
        return
    try:
        found = removal_plans.destroy_plan(scope, going).saved.plan
    except EngineError as error:
        prevented = [undo for undo in going if diagnostics.prevents_destroy(error.errors, undo.change.address)]
        scope.give_up(prevented, "`prevent_destroy` forbids removing it")
        if not prevented:
            scope.give_up(going, f"its removal cannot be planned: {error.errors[0].summary}")
        return  # The others are planned in the next pass.
    scope.plans.append(found)
    by_address: dict[str, list[ResourceChange]] = {}
    for change in found.changes:
        by_address.setdefault(change.address, []).append(change)
    for undo in going:
        undo.previews = by_address.get(undo.change.address) or [ResourceChange(undo.change.address, "delete")]
        undo.provisioners = found.blocks.get(undo.change.block, {}).get("provisioners")
        for change in undo.previews:
            if change.action == "forget":
                scope.give_up([undo], "it has `destroy = false`, so the engine would only drop it from the state")
            elif cause := limits.forbid(scope, undo, change):
                scope.give_up([undo], cause)


def tie_to_implied_moves(scope: Scope) -> None:
    """Ties the instances that a block gained with `count` to the one that goes back to having no key."""
    moved = [undo for undo in scope.restores if undo.change.address != undo.change.old_address]
    for undo in (undo for undo in scope.removals if undo.change.kind == "created"):
        siblings = (one for one in moved if addresses.block_of(one.change.address) == undo.change.block)
        _tie(undo, [one for one in siblings if one.change.block == undo.change.block])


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
    if made := [
        one
        for one in made
        if one.block in declared and not (one.block in fed and addresses.parse(one.address).is_keyed)
    ]:
        with contextlib.suppress(EngineError, Refused):  # Then it is removed, and verifying names it.
            planned = restore_plans.plan_whole(scope, files).by_address
            for change in (one for one in made if any(side.after for side in planned.get(one.address, ()))):
                reason = f"{goal.culprit} made it, and the old files ask for it too"
                goal.changes[change.address] = replace(change, kind="updated", baseline=files, reason=reason)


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
        ties += [one for one in deleted if one.change.block == change.block and one.has_new_key]
        recorded = state.managed[change.address].depends_on if change.address in state.managed else ()
        if users and not undo.provisioners:  # Files that do not declare it could not run those.
            ties += [one for one in replaced if addresses.depends_on(change.address, recorded, one.change.address)]
        is_one_plan = len({one.change.baseline for one in (*ties, *users)}) == 1
        if (ties or undo.goes_with) and is_one_plan:
            _tie(undo, [*ties, *users])
    for undo in (tied := [undo for undo in scope.removals if undo.goes_with]):
        for user in undo.users:
            if (
                user.root == undo.root
                and user.change.is_removal
                and not user.goes_with
                and _restores_using(user, set())
            ):
                user.goes_with = undo.goes_with
                tied.append(user)


def _restores_using(undo: Undo, seen: set[Undo]) -> list[Undo]:
    """Returns the restores in a creation's own root that use it, directly or by way of other creations."""
    found = []
    for user in (user for user in undo.users if user.root == undo.root and user not in seen):
        seen.add(user)
        found += [user] if user.change.is_restore else _restores_using(user, seen)
    return found


def _keep_if_needed(scope: Scope, undo: Undo, dependents: list[tuple[Scope, str]]) -> None:
    """Gives up on a replacement that would take away what kept data stands on. Warns of any other that it strands."""
    for other, address in dependents:
        name = address if other is scope else labelled(other.label, address)
        verdict = other.verdicts.get(address) if address in other.undos else None
        if verdict and verdict.detail.endswith((data_loss.KEPT, _NEEDED)):
            scope.give_up([undo], f"it would be replaced, but {name} {_NEEDED}")
        elif (verdict and verdict.outcome == "not restored") or address not in other.undos:
            current, held = scope.current(undo.change), values.leaves(other.task.root.attributes.get(address))
            if current and current.id and any(values.holds(leaf, current.id) for leaf in held):
                scope.concerns.append(f"{name} would be left pointing at the {undo.change.address} that is replaced")
