"""Finds what else has to go back: what would be left pointing at a destroyed object, and what a restore needs."""

import contextlib
from dataclasses import replace

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.events import Result
from tfstages.model.ownership import Ownership
from tfstages.model.respelling import differing_attributes
from tfstages.model.text import listing
from tfstages.runner.rollback import plans, verdicts
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.scope import NEEDS_PERSON, Scope, Undo, by_baseline
from tfstages.runner.snapshots.plans.selected import SelectedPlan
from tfstages.terraform.engine import EngineError

_MOST_NARROWING_TRIALS = 6


def admit(scope: Scope, address: str, out_of_scope: str) -> Undo:
    """Brings a resource into the rollback, if it is not in it yet. One that is as it was comes in as a follower."""
    if address not in scope.undos:
        change = scope.goal.changes.get(address)
        is_follower = change is None or change.is_undone
        scope.undos[address] = Undo(scope, change or _unchanged(scope, address), out_of_scope, is_follower)
        verdicts.without_planning(scope, scope.undos[address])
    return scope.undos[address]


def bring_in(cause: Undo, scope: Scope, address: str, reason: str) -> None:
    """Admits a resource that another cannot go back without, as out of scope. Unattended, it gives up on that other."""
    if scope.terms.unattended:
        cause.give_up(f"that would reach {cause.scope.name_of(scope, address)} too, so {NEEDS_PERSON}")
    else:
        admit(scope, address, reason)


def _unchanged(scope: Scope, address: str) -> Change:
    """Returns a resource that no step since the goal has changed, other than an earlier rollback's."""
    goal, root, run = scope.goal, scope.task.root, scope.task.job.ledger.joined_run
    old, current = goal.attributes[address], root.state.managed.get(address)
    has_followed = run is not None and any((root.label, address) in one.changes for one in run.rollbacks)
    is_same = current is not None and current.id == goal.state.managed[address].id
    declaring = goal.files if addresses.block_of(address) in scope.files.graph(goal.files).resources else None
    return Change(
        address,
        address,
        "updated" if is_same else "replaced",
        "it follows what it depends on",
        goal.baselines.get(address) or declaring or root.baselines.of(address, root.state),
        old,
        Ownership(root.stages, [address]).owner(address),
        is_changed_outside=not (is_same or has_followed),
        changed_outside=frozenset(() if has_followed else differing_attributes(old, root.attributes.get(address))),
    )


def follow(scope: Scope) -> None:
    """Brings in what depends on the restores, or on an output upstream that changes."""
    if scope.terms.unattended:  # It makes nothing again.
        return
    _find_files_of_unreached(scope)
    causes: dict[str, str] = {}  # by block: the object that is made again
    touched: set[str] = set()  # blocks that depend on any change
    fed: dict[str, str] = {}
    groups = by_baseline(undo for undo in scope.restores if not undo.is_follower)
    for baseline in dict.fromkeys((*scope.goal.old_files[:1], *groups)):
        causes |= scope.fed_by(baseline, lambda other: other.orphaning_outputs)[0]
        fed |= scope.fed_by(baseline, lambda other: other.ahead.values)[0]
        own = groups.get(baseline, [])
        touched |= scope.files.dependents(baseline, {undo.block for undo in own})
        for undo in (undo for undo in own if scope.has_new_identity(undo.change)):
            causes |= dict.fromkeys(scope.files.dependents(baseline, {undo.block}), undo.address)
    for address, block in _candidates(scope).items():
        change = scope.goal.changes.get(address)
        is_changed = change is not None and not change.is_undone
        if block in causes or (is_changed and block in fed):
            reason = f"it depends on {causes.get(block) or fed[block]}"
            admit(scope, address, "" if scope.terms.is_whole_run else reason).is_optional = False
        elif scope.terms.is_whole_run and address not in scope.undos and (block in touched or block in fed):
            admit(scope, address, "").is_optional = True


def _find_files_of_unreached(scope: Scope) -> None:
    """Finds the files of a root that tfstages has never applied, once it may hold the ID of something that goes."""
    goal, root = scope.goal, scope.task.root
    sources = [other.label or "the root" for other in scope.upstream if other.orphaning_outputs]
    if goal.old_files or scope.has_looked_for_files or not (sources and goal.state.managed):
        return
    scope.has_looked_for_files, distances = True, {}
    for name in (*dict.fromkeys(goal.baselines.values()), *scope.files.recent_commits):
        with contextlib.suppress(EngineError, Refused):
            fed = scope.fed_by(name, lambda other: other.ahead.values)[0]
            changes = (one for one in plans.whole(scope, name).plan.changes if one.address not in goal.changes)
            known = [(one, len(differing_attributes(one.before, one.after, one.unknown))) for one in changes]
            others = (pair for pair in known if addresses.block_of(pair[0].address) not in fed)
            if not any(count or one.after is None or one.address not in goal.state.managed for one, count in others):
                distances[name] = sum(count for _, count in known)
    if distances:
        goal.outputs_baseline = min(distances, key=distances.__getitem__)
        root.records.outputs_baseline.save(goal.outputs_baseline)  # for a later rollback of what this one leaves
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


def bring_in_what_is_missing(scope: Scope) -> None:
    """Brings in what a restore needs, and is gone or tainted."""
    missing = scope.missing()
    for undo in scope.restores:
        for needed in undo.needs(one for one in missing if one.address not in scope.undos):
            bring_in(undo, scope, needed.address, f"{undo.address} needs it")


def bring_in_sources_of_old_values(scope: Scope, undos: list[Undo], found: SelectedPlan) -> None:
    """Brings in the changed dependencies without which the old files do not give a resource its old values."""
    not_undone = [one for one in scope.goal.changes.values() if not one.is_undone and one.address not in scope.undos]
    not_undone = [one for one in not_undone if one.kind in ("updated", "created") and not one.obstacle]
    ready = [undo for undo in undos if not (undo.waits_for or undo.is_follower)]

    def not_back(one: SelectedPlan) -> set[tuple[Undo, object]]:
        planned = one.by_address
        changes = ((undo, change) for undo in ready for change in planned.get(undo.old_address, ()))
        return {(undo, path) for undo, change in changes for path in verdicts.left_unchanged(undo, change)}

    def with_more(more: list[Undo]) -> set[tuple[Undo, object]]:
        with contextlib.suppress(EngineError, Refused):
            return not_back(plans.restore(scope, [*undos, *more]))
        return without

    without = not_back(found)
    sources = {source.address: source for undo, _ in without for source in undo.needs(not_undone)}
    more = [Undo(scope, source) for source in sources.values()]
    if not more or (best := with_more(more)) == without:
        return
    for spare in list(more) if 1 < len(more) <= _MOST_NARROWING_TRIALS else ():
        if with_more(fewer := [undo for undo in more if undo is not spare]) == best:
            more = fewer
    users = listing(sorted({undo.address for undo, _ in without - best}), 2)
    for undo in more:
        admit(scope, undo.address, f"the old values of {users} come from it")


def look_for_what_vanished(scope: Scope) -> None:
    """Asks for what has gone with an object that a failed run destroyed. It need not have taken a value from that."""
    changes = (one for other in (scope, *scope.upstream) for one in other.goal.changes.values())
    has_destroyed = any(one.kind in ("replaced", "deleted") for one in changes)
    if has_destroyed and scope.terms.is_whole_run and not (scope.task.job.run.completed or scope.terms.unattended):
        with contextlib.suppress(EngineError, Refused):  # Then verifying names it.
            made = {one.address for one in plans.whole(scope, scope.goal.files).plan.changes if one.action == "create"}
            for address in sorted(made & _candidates(scope).keys() - scope.goal.changes.keys()):
                scope.asked[address] = ""
                admit(scope, address, "")


def look_for_drift(scope: Scope) -> None:
    """Asks the providers about every resource, and adds those to the goal's changes that were changed by hand."""
    goal = scope.goal
    unchanged = [name for name in _candidates(scope) if name not in goal.changes]
    probes = [Undo(scope, _unchanged(scope, name), is_follower=True) for name in unchanged]
    for baseline, own in by_baseline(probes).items():
        try:
            others = [undo for undo in scope.restores if undo.change.baseline == baseline]
            planned = plans.restore(scope, [*own, *others]).by_address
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
