"""Puts a root's outputs back. No value is written by hand: the old files give each from the resources as they are."""

import contextlib
from typing import Any, NamedTuple

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.review import Review
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning import planner
from tfstages.runner.rollback import restore_plans
from tfstages.runner.rollback.scope import OutputsAhead, Scope
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.snapshots.checkout import IGNORE_CHANGES, Checkout
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


class _Found(NamedTuple):
    snapshot: str
    checkout: Checkout
    saved: SavedPlan
    values: dict[str, Any]  # all the outputs, once that plan is applied


def differing(scope: Scope) -> set[str]:
    """Returns the outputs that are not as they were at the goal."""
    old, now = scope.goal.state.outputs, scope.task.root.state.outputs
    return {name for name in old.keys() | now.keys() if old.get(name) != now.get(name)}


def look_ahead(scope: Scope) -> None:
    """Works out whether the root's outputs go back, and what can be told of their values before then."""
    files, old = next(iter(scope.goal.old_files), None), scope.goal.state.outputs
    own = [undo for undo in scope.active if not undo.is_follower]
    is_fed = scope.restores or scope.fed_by(files, lambda other: other.ahead.values)[1]
    has_reason = scope.is_named or own or is_fed
    scope.writes_outputs = bool(has_reason and (scope.is_whole or (scope.downstream and (own or is_fed))))
    changed = differing(scope) if scope.writes_outputs else set()
    unknown, orphaning, values = set[str](), set[str](), {name: old.get(name) for name in changed}
    if scope.writes_outputs and scope.downstream:
        graph = scope.files.graph(files)
        orphaning = graph.outputs(
            undo.change.block for undo in scope.restores if _is_remade(scope, undo.change.address)
        )
        orphaning |= scope.fed_by(files, lambda other: other.ahead.orphaning)[1]
        unknown = orphaning | graph.outputs(undo.change.block for undo in scope.restores if undo.waits_for)
        unknown |= scope.fed_by(files, lambda other: other.ahead.unknown)[1]
        is_exact = scope.is_whole and not any(one.outcome == "not restored" for one in scope.verdicts.values())
        renewed = (change.block for change in scope.goal.changes.values() if scope.has_new_identity(change))
        unknown |= changed & graph.outputs(renewed) if is_exact else changed
        orphaning |= changed if scope.removals else set()
    is_idle = all(undo.action == "none" for undo in scope.active)
    if changed and is_idle and not scope.fed_by(files, lambda other: other.ahead.values)[1]:
        # They may differ only by new IDs, after an earlier rollback.
        found = _find(scope)
        now = scope.task.root.state.outputs
        planned = found.values if found else old
        values = {name: planned.get(name) for name in planned.keys() | now.keys() if planned.get(name) != now.get(name)}
        unknown = set()
    values = {name: old.get(name) for name in unknown} | values
    scope.changing_outputs, scope.orphaned_outputs = sorted(values), orphaning
    present = {name: value for name, value in values.items() if value is not None}
    scope.ahead = OutputsAhead(present, frozenset(unknown), frozenset(orphaning))


def _is_remade(scope: Scope, address: str) -> bool:
    undo = scope.undos[address]
    return undo.action in ("create", "replace") or (not undo.is_follower and scope.has_new_identity(undo.change))


def put_back(scope: Scope, approval: Approval) -> None:
    """Gives the root the outputs of its old files. Those that cannot be written are noted as stale."""
    task, state = scope.task, scope.task.root.state
    if not (state.outputs or scope.goal.state.outputs):
        _note_source(scope, next(iter(scope.goal.old_files), None))
        return
    scope.stale_outputs = set()

    def propose() -> Proposal:
        if (found := _find(scope)) is None:
            raise _NoneGivesThem
        sources.append(found.snapshot)
        if found.saved.plan.outputs and not found.saved.plan.is_applyable:
            found = _without_refresh_only(scope, found)
        return _proposal(scope, found.saved, found.checkout)

    sources: list[str] = []
    try:
        if not (scope.goal.state.objects or scope.goal.state.outputs or state.managed):
            request = PlanRequest(None, destroy=True, refresh=False)
            carry_out(lambda: _proposal(scope, planner.plan(task, request, trial=True), None), approval)
            task.root.records.outputs_baseline.delete()
        else:
            carry_out(propose, approval)
            _note_source(scope, sources[-1])
    except (_NoneGivesThem, EngineError):
        scope.stale_outputs = differing(scope) | scope.orphaned_outputs
        if sources:  # All that is left is to take some away.
            scope.stale_outputs -= scope.goal.state.outputs.keys()


class _NoneGivesThem(Exception):
    """No plan of the old files gives the old outputs, and changes nothing else."""


def _note_source(scope: Scope, snapshot: str | None) -> None:
    if snapshot:
        scope.task.root.records.outputs_baseline.save(scope.files.as_applied(snapshot))


def _proposal(scope: Scope, saved: SavedPlan, checkout: Checkout | None) -> Proposal:
    review = Review("Put the outputs back", outputs=describe_outputs(saved.plan.outputs, scope.task.job.secrets))
    return Proposal(scope.task, saved, "outputs", review, checkout=checkout)


def _find(scope: Scope) -> _Found | None:
    """Returns a plan that writes the outputs and nothing else, of the first snapshot that gives the old ones."""
    goal = scope.goal
    has_own = scope.is_whole or any(not undo.is_follower for undo in scope.undos.values())
    recorded = goal.old_files if has_own else list(filter(None, [goal.newest_files]))
    is_proven = any(undo.change.baseline in recorded for undo in scope.restores if not undo.is_follower)
    tried = []
    for found in filter(None, (_plan(scope, name) for name in recorded)):
        if not has_own or (is_proven and len(recorded) == 1) or _gives_old_outputs(scope, found, strictly=True):
            return found
        tried.append(found)
    if close := next((found for found in tried if _gives_old_outputs(scope, found, strictly=False)), None):
        return _plan(scope, close.snapshot)
    commits = filter(None, (_plan(scope, name) for name in scope.files.recent_commits))
    return next((found for found in commits if _gives_old_outputs(scope, found, strictly=True)), None)


def _plan(scope: Scope, snapshot: str) -> _Found | None:
    task = scope.task
    try:
        checkout = scope.files.checkout(snapshot)
        checkout.set_moves({})
        checkout.set_overrides({})
        saved = planner.fresh(task, EVERYTHING, checkout)
        if saved is None or saved.plan.changes:
            saved = _refresh_only(scope, checkout)
    except (Refused, EngineError):
        return None
    if saved is None or saved.plan.changes or any(checkout.mentions_itself(one.after) for one in saved.plan.outputs):
        return None
    values = task.root.state.outputs | {output.address: output.after for output in saved.plan.outputs}
    return _Found(snapshot, checkout, saved, {name: value for name, value in values.items() if value is not None})


def _refresh_only(scope: Scope, checkout: Checkout) -> SavedPlan | None:
    """Returns such a plan, unless it would refresh something through a provider whose cluster is not there."""
    absent = {change.block for change in scope.missing()}
    if any(need.sources & absent for need in checkout.wiring.needs):
        return None
    checkout.take_written_files()
    request = PlanRequest(None, refresh_only=True)
    saved, found = planner.plannable(
        scope.task, checkout, request, lambda one: planner.plan(scope.task, one, files=checkout, trial=True)
    )
    return None if found.waits else saved


def _without_refresh_only(scope: Scope, found: _Found) -> _Found:
    """Returns an ordinary plan that changes no resource. Terraform applies no other that only removes outputs."""
    with contextlib.suppress(Refused):
        whole = restore_plans.plan_whole(scope, found.snapshot)
        if not whole.waiting and all(change.action in ("update", "replace") for change in whole.plan.changes):
            unsteady = {addresses.block_of(change.address) for change in whole.plan.changes}
            found.checkout.set_overrides(dict.fromkeys(unsteady, IGNORE_CHANGES))
            if not (saved := planner.plan(scope.task, EVERYTHING, files=found.checkout, trial=True)).plan.changes:
                return found._replace(saved=saved)
    raise _NoneGivesThem


def _gives_old_outputs(scope: Scope, found: _Found, *, strictly: bool) -> bool:
    """Whether the outputs are as at the goal, other than those that come from something which may differ."""
    old, graph = scope.goal.state.outputs, found.checkout.graph
    changes = {one.address: one for one in (*scope.goal.changes.values(), *(u.change for u in scope.undos.values()))}
    loose = [
        change.block
        for change in changes.values()
        if not strictly or scope.has_new_identity(change) or not scope.is_back(change)
    ]
    loose += [block for block in graph.resources if addresses.parse(block).is_data]
    loose += [f"var.{name}" for name in scope.files.sources(found.snapshot)]
    excused = graph.outputs(loose)
    if strictly and found.values.keys() - old.keys():
        return False
    return all(old.get(name) == found.values.get(name) for name in (old.keys() | found.values.keys()) - excused)
