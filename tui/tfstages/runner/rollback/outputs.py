"""Puts a root's outputs back. No value is written by hand: the old files give each from the resources as they are."""

from tfstages.model import address as addresses
from tfstages.model.review import Review
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning import planner
from tfstages.runner.rollback.scope import OutputsAhead, Scope
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.runner.snapshots.plans import outputs as output_plans
from tfstages.runner.snapshots.plans.outputs import OutputsPlan
from tfstages.terraform.engine import EngineError, PlanRequest


class _NoneGivesThem(Exception):
    """No plan of the old files gives the old outputs, and changes nothing else."""


def _differing(scope: Scope, other: dict[str, object]) -> set[str]:
    now = scope.task.root.state.outputs
    return {name for name in other.keys() | now.keys() if other.get(name) != now.get(name)}


def look_ahead(scope: Scope) -> None:
    """Works out whether the root's outputs go back, and what can be told of their values before then."""
    expected = scope.goal.state.outputs
    is_fed = bool(scope.fed_by(scope.goal.files, lambda other: other.ahead.values)[1])
    is_affected = bool(is_fed or scope.restores) or any(not undo.is_follower for undo in scope.active)
    scope.writes_outputs = (scope.is_named or is_affected) if scope.is_whole else is_affected and bool(scope.downstream)
    changed = _differing(scope, expected) if scope.writes_outputs else set()
    unknown, scope.orphaning_outputs = set[str](), set()
    if scope.writes_outputs and scope.downstream:
        unknown, scope.orphaning_outputs = _unknown_and_orphaning(scope, changed)
    if changed and not is_fed and all(undo.action == "none" for undo in scope.active):
        found = _find(scope)  # They may differ only by new IDs, after an earlier rollback.
        expected = found.values if found else expected
        changed, unknown = _differing(scope, expected), set()
    scope.changing_outputs = sorted(changed | unknown)
    values = {name: expected[name] for name in changed | unknown if expected.get(name) is not None}
    scope.ahead = OutputsAhead(values, frozenset(unknown))


def _unknown_and_orphaning(scope: Scope, changed: set[str]) -> tuple[set[str], set[str]]:
    files, graph = scope.goal.files, scope.files.graph(scope.goal.files)
    own = (undo for undo in scope.restores if not undo.is_follower or undo.action in ("create", "replace"))
    orphaning = graph.outputs(undo.block for undo in own if scope.has_new_identity(undo.change))
    orphaning |= scope.fed_by(files, lambda other: other.orphaning_outputs)[1]
    unknown = orphaning | graph.outputs(undo.block for undo in scope.restores if undo.waits_for)
    unknown |= scope.fed_by(files, lambda other: other.ahead.unknown)[1]
    renewed = (change.block for change in scope.goal.changes.values() if scope.has_new_identity(change))
    unknown |= changed & graph.outputs(renewed) if scope.is_exact else changed
    return unknown, (orphaning | changed if scope.removals else orphaning)


def put_back(scope: Scope) -> None:
    """Gives the root the outputs of its old files. Those that cannot be written are noted as stale."""
    task, old, sources = scope.task, scope.goal.state, list[str]()

    def proposal(saved: SavedPlan | None, checkout: Checkout | None = None) -> Proposal:
        if saved is None:
            raise _NoneGivesThem
        review = Review("Put the outputs back", outputs=describe_outputs(saved.plan.outputs, task.job.secrets))
        return Proposal(task, saved, "outputs", review, checkout=checkout)

    def from_old_files() -> Proposal:
        found = _find(scope)
        if found is None or (scope.outputs_not_back(found.snapshot) and _differing(scope, found.values)):
            raise _NoneGivesThem
        sources.append(found.snapshot)
        return proposal(output_plans.applicable(task, found, scope.moves), found.checkout)

    scope.stale_outputs = set()
    try:
        if not (task.root.state.outputs or old.outputs):
            sources += scope.goal.old_files[:1]
        elif old.objects or old.outputs or task.root.state.managed:
            carry_out(from_old_files, scope.terms.approval)
        else:
            nothing = PlanRequest(None, destroy=True, refresh=False)
            carry_out(lambda: proposal(planner.plan(task, nothing, trial=True)), scope.terms.approval)
            task.root.records.outputs_baseline.delete()
    except (_NoneGivesThem, EngineError):
        scope.stale_outputs = _differing(scope, old.outputs) | scope.orphaning_outputs
        if sources:  # All that is left is to take some away.
            scope.stale_outputs -= old.outputs.keys()
        return
    if sources:
        task.root.records.outputs_baseline.save(scope.files.as_applied(sources[-1]))


def _find(scope: Scope) -> OutputsPlan | None:
    """Returns a plan that writes the outputs and nothing else, of the first snapshot that gives the old ones."""

    def plan(snapshot: str) -> OutputsPlan | None:
        return output_plans.plan(scope.task, scope.files, snapshot, {change.block for change in scope.missing()})

    has_own = scope.is_whole or any(not undo.is_follower for undo in scope.undos.values())
    recorded = scope.goal.old_files if has_own else list(filter(None, [scope.goal.newest_files]))
    is_proven = any(undo.change.baseline in recorded for undo in scope.restores if not undo.is_follower)
    tried = []
    for found in filter(None, map(plan, recorded)):
        if not has_own or (is_proven and len(recorded) == 1) or _gives_old_outputs(scope, found, strictly=True):
            return found
        tried.append(found)
    if close := next((found for found in tried if _gives_old_outputs(scope, found, strictly=False)), None):
        return plan(close.snapshot)
    commits = filter(None, map(plan, scope.files.recent_commits))
    return next((found for found in commits if _gives_old_outputs(scope, found, strictly=True)), None)


def _gives_old_outputs(scope: Scope, found: OutputsPlan, *, strictly: bool) -> bool:
    """Whether the outputs are as at the goal, other than those that come from something which may differ."""
    old, graph = scope.goal.state.outputs, found.checkout.graph
    changes = (*scope.goal.changes.values(), *(undo.change for undo in scope.undos.values()))
    loose = [one.block for one in changes if not strictly or scope.has_new_identity(one) or not scope.is_back(one)]
    loose += [block for block in graph.resources if addresses.parse(block).is_data]
    loose += [f"var.{name}" for name in scope.files.sources(found.snapshot)]
    excused = graph.outputs(loose)
    if strictly and found.values.keys() - old.keys():
        return False
    return all(old.get(name) == found.values.get(name) for name in (old.keys() | found.values.keys()) - excused)
