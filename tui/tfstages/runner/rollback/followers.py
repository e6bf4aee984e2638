"""Finds the resources that have to follow what goes back, so that none is left pointing at a destroyed object."""

import contextlib
from dataclasses import replace

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.events import Result
from tfstages.model.ownership import Ownership
from tfstages.model.respelling import differing_attributes
from tfstages.model.text import listing
from tfstages.runner.rollback import restore_plans, verdicts
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.limits import Limits
from tfstages.runner.rollback.scope import Scope, Undo, by_baseline
from tfstages.terraform.engine import EngineError


def admit(scope: Scope, address: str, out_of_scope: str) -> Undo:
    """Brings a resource into the rollback, if it is not in it yet. One that is as it was comes in as a follower."""
    if address not in scope.undos:
        change = scope.goal.changes.get(address)
        if change is None or change.is_undone:
            change = change or _unchanged(scope, address)
            scope.undos[address] = Undo(scope.label, change, out_of_scope, is_follower=True)
        else:
            scope.undos[address] = Undo(scope.label, change, out_of_scope)
        verdicts.without_planning(scope, scope.undos[address])
    return scope.undos[address]


def _unchanged(scope: Scope, address: str) -> Change:
    """Returns a resource that no step since the goal has changed, other than an earlier rollback's."""
    goal, root, run = scope.goal, scope.task.root, scope.task.job.ledger.joined_run
    old, current = goal.attributes[address], root.state.managed.get(address)
    has_followed = run is not None and any((root.label, address) in one.changes for one in run.rollbacks)
    is_same = current is not None and current.id == goal.state.managed[address].id
    declaring = (
        name for name in goal.old_files[:1] if addresses.block_of(address) in scope.files.graph(name).resources
    )
    return Change(
        address,
        address,
        "updated" if is_same else "replaced",
        "it follows what it depends on",
        goal.baselines.get(address) or next(declaring, None) or root.baselines.of(address, root.state),
        old,
        Ownership(root.stages, [address]).owner(address),
        is_changed_outside=not (is_same or has_followed),
        changed_outside=frozenset(() if has_followed else differing_attributes(old, root.attributes.get(address))),
    )


def follow(scope: Scope, limits: Limits) -> None:
    """Brings in what depends on the restores, or on an output upstream that changes."""
    if limits.unattended:  # It makes nothing again.
        return
    _find_files_of_unreached(scope)
    causes: dict[str, str] = {}  # by block: the object that is made again
    touched: set[str] = set()  # blocks that depend on any change
    fed: dict[str, str] = {}
    groups = by_baseline(undo for undo in scope.restores if not undo.is_follower)
    for baseline in dict.fromkeys((*scope.goal.old_files[:1], *groups)):
        causes |= scope.fed_by(baseline, lambda other: other.ahead.orphaning)[0]
        fed |= scope.fed_by(baseline, lambda other: other.ahead.values)[0]
        own = groups.get(baseline, [])
        touched |= dependents(scope, baseline, {undo.change.block for undo in own})
        for undo in (undo for undo in own if scope.has_new_identity(undo.change)):
            causes |= dict.fromkeys(dependents(scope, baseline, {undo.change.block}), undo.change.address)
    for address, block in _candidates(scope).items():
        change = scope.goal.changes.get(address)
        is_changed = change is not None and not change.is_undone
        if block in causes or (is_changed and block in fed):
            reason = f"it depends on {causes.get(block) or fed[block]}"
            admit(scope, address, "" if limits.is_whole_run else reason).is_optional = False
        elif limits.is_whole_run and address not in scope.undos and (block in touched or block in fed):
            admit(scope, address, "").is_optional = True


def _find_files_of_unreached(scope: Scope) -> None:
    """Finds the files of a root that tfstages has never applied, once it may hold the ID of something that goes."""
    goal, root = scope.goal, scope.task.root
    sources = [other.label or "the root" for other in scope.upstream if other.ahead.orphaning]
    if goal.old_files or scope.has_looked_for_files or not (sources and goal.state.managed):
        return
    scope.has_looked_for_files, distances = True, {}
    for name in (*dict.fromkeys(goal.baselines.values()), *scope.files.recent_commits):
        with contextlib.suppress(EngineError, Refused):
            fed = scope.fed_by(name, lambda other: other.ahead.values)[0]
            changes = [
                one for one in restore_plans.plan_whole(scope, name).plan.changes if one.address not in goal.changes
            ]
            known = [(one, len(differing_attributes(one.before, one.after, one.unknown))) for one in changes]
            others = (pair for pair in known if addresses.block_of(pair[0].address) not in fed)
            if not any(count or one.after is None or one.address not in goal.state.managed for one, count in others):
                distances[name] = sum(count for _, count in known)
    if distances:
        goal.outputs_baseline = min(distances, key=distances.__getitem__)
        del goal.old_files  # so that it is worked out again
        return
    cause = f"it may point at what is made again in {listing(sources)}, and its configuration is not known"
    named = (name for name in goal.state.managed if name not in goal.changes)
    goal.unrestorable += [Result(name, "not restored", f"{cause}. Apply its old files", root.label) for name in named]


def _candidates(scope: Scope) -> dict[str, str]:
    """Returns the block of each resource that could follow, by address."""
    changes = scope.goal.changes.values()
    untouched = scope.goal.state.managed.keys() - {name for one in changes for name in (one.address, one.old_address)}
    changed = {one.address: one.block for one in changes if one.is_restore and scope.is_in_state(one.address)}
    return {address: addresses.block_of(address) for address in sorted(untouched)} | changed


def dependents(scope: Scope, baseline: str | None, blocks: set[str]) -> set[str]:
    """Returns what depends on these blocks, also by way of a kubeconfig, for which the graph has no edge."""
    if not (blocks and scope.files.is_usable(baseline)):
        return set()
    checkout = scope.files.checkout(baseline)
    found = checkout.graph.dependents(blocks)
    users = {user for need in checkout.wiring.needs if need.sources & (blocks | found) for user in need.users}
    return found | users | checkout.graph.dependents(users)


def look_for_drift(scope: Scope) -> None:
    """Asks the providers about every resource, and adds those to the goal's changes that were changed by hand."""
    goal = scope.goal
    unchanged = [name for name in _candidates(scope) if name not in goal.changes]
    probes = [Undo(scope.label, _unchanged(scope, name), is_follower=True) for name in unchanged]
    for baseline, own in by_baseline(probes).items():
        try:
            others = [undo for undo in scope.restores if undo.change.baseline == baseline]
            planned = restore_plans.plan(scope, [*own, *others]).by_address
        except (EngineError, Refused) as error:
            scope.warnings.append(f"Drift in {scope.label or 'the root'} was not looked for: {error}")
            scope.task.report.say(scope.warnings[-1], "warning")
            continue
        for change in (undo.change for undo in own):
            for one in (one for one in planned.get(change.address, ()) if one.action != "none"):
                put_back = differing_attributes(one.before, one.after, one.unknown)
                is_spoilt = one.action == "create" or one.reason == "replace_because_tainted"
                if is_spoilt or put_back & differing_attributes(change.old, one.before):
                    kind = "deleted" if one.action == "create" else change.kind
                    goal.changes[change.address] = replace(change, kind=kind, reason=kind, is_changed_outside=True)
                    scope.asked[change.address] = ""
                    admit(scope, change.address, "")
