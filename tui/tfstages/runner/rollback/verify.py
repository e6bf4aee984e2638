"""Plans the old files once more, with the real inputs. That plan judges each resource, and writes the outputs."""

from tfstages.model.errors import Refused
from tfstages.model.text import labelled
from tfstages.runner.approval.approval import Approval
from tfstages.runner.rollback import outputs, restore, restore_plans, verdicts
from tfstages.runner.rollback.limits import Limits, note_broken_outputs
from tfstages.runner.rollback.restore_plans import RestorePlan
from tfstages.runner.rollback.scope import Scope, Undo, by_baseline, needs
from tfstages.terraform.engine import EngineError

_MOST_PASSES = 3


def verify(scope: Scope, approval: Approval, limits: Limits, *, may_change: bool) -> list[str]:
    """Gives a verdict on each restore that has had its turn. Returns what else the old files would still change."""
    root = scope.task.root
    root.inputs.refresh()
    for passes_left in reversed(range(_MOST_PASSES)):
        plans = _plans(scope)
        again = [undo for undo in scope.restores if undo.is_done and _needs_more(scope, undo, plans)]
        if not (again and may_change and passes_left):
            break
        for undo in again:
            undo.is_done = False
        restore.restore(scope, scope.task, again, approval, limits)
    own = {undo.change.old_address for undo in scope.undos.values()}
    back = [undo for undo in scope.restores if undo.is_done]
    for undo in back:
        verdicts.on_restore(scope, undo, plans[undo.change.baseline])
    if scope.writes_outputs and may_change:
        outputs.put_back(scope, approval)
    note_broken_outputs(scope)
    for baseline, undos in by_baseline(undo for undo in back if scope.is_back(undo.change)).items():
        assert baseline
        root.baselines.record((undo.change.old_address for undo in undos), scope.files.as_applied(baseline), root.state)
    whole = {name: one for name, one in plans.items() if name and one.saved and one.saved.request.targets is None}
    if scope.is_whole and all(map(scope.is_back, scope.goal.changes.values())):
        _record_untouched(scope, whole, own)
        if back:
            root.inputs.remember(root.state)
    left = (c for one in whole.values() for c in one.plan.changes if not one.checkout.mentions_itself(c.after))
    return [labelled(scope.label, change.address) for change in left if change.address not in own]


def _record_untouched(scope: Scope, whole: dict[str, RestorePlan], touched: set[str]) -> None:
    """Takes the undone files off the other resources too, since a later rollback must not bring those back."""
    root = scope.task.root
    earlier = {name: old for name, old in scope.goal.baselines.items() if root.baselines.of(name, root.state)}
    for snapshot in set(earlier.values()):
        root.baselines.record(
            {name for name in earlier.keys() - touched if earlier[name] == snapshot}, snapshot, root.state
        )
    for snapshot, found in whole.items():
        unchanged = (change.address for change in found.plan.considered if change.action == "none")
        root.baselines.record(unchanged, scope.files.as_applied(snapshot), root.state)


def _plans(scope: Scope) -> dict[str | None, RestorePlan]:
    """Returns a plan of each baseline. If all of the root is back on one, that is the plan that a revert would get."""
    groups = by_baseline(undo for undo in scope.restores if undo.is_done)
    is_back = scope.is_whole and all(scope.is_back(undo.change) for undo in scope.undos.values())
    whole = scope.goal.old_files if is_back and scope.writes_outputs and len(scope.goal.old_files) == 1 else []
    found: dict[str | None, RestorePlan] = {}
    for name in whole:
        try:
            found[name] = restore_plans.plan_whole(scope, name)
        except (EngineError, Refused) as error:
            scope.task.report.say(f"The old files cannot be planned as a whole: {error}", "warning")
    for baseline, undos in groups.items():
        try:
            if baseline not in found:
                found[baseline] = restore_plans.plan(scope, undos)
        except (EngineError, Refused) as error:
            scope.give_up(undos, f"not verified, since the old files cannot be planned again: {error}")
    return found


def _needs_more(scope: Scope, undo: Undo, plans: dict[str | None, RestorePlan]) -> bool:
    """Whether a restore has a change left that is not just one that differs in every plan."""
    planned = plans[undo.change.baseline].by_address.get(undo.change.old_address, ())
    if not (changes := [change for change in planned if change.action != "none"]):
        return False
    if undo.applied is None or any(change.action == "create" or change.deposed for change in changes):
        return True
    later = [other.change for other in scope.restores if other.applied_at > undo.applied_at]
    return bool(needs(scope, undo, later)) or undo.applied_inputs != scope.files.inputs(undo.change.baseline)
