"""Applies old files to what goes back, in as many rounds as that takes, and plans them once more to verify it."""

import contextlib

from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.model.text import labelled
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.rollback import limits, outputs, plans, review, verdicts
from tfstages.runner.rollback.scope import Scope, Undo, by_baseline, give_up
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import in_place
from tfstages.runner.snapshots.plans.selected import SelectedPlan
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError

_MOST_PASSES = 3


class _PlanAgain(Exception):
    """Some resource in a plan has been given up on."""


def restore(scope: Scope, task: Task, due: list[Undo]) -> None:
    """Puts these resources back, as steps of the task's stage. One that fails holds up only what needs it."""
    task.root.inputs.refresh()
    while True:
        limits.give_up_on_dangling(scope)
        if not (pending := [undo for undo in due if not undo.is_done and undo.is_active]):
            return
        _Round(scope, task, _next_round(scope, pending), set(due)).run()


def _next_round(scope: Scope, due: list[Undo]) -> list[Undo]:
    """Returns restores of one baseline that need no other baseline's first, with all that must share their plan."""
    chosen = _with_companions(scope, due)
    groups = by_baseline(chosen)
    for baseline, own in groups.items():
        others = [undo.change for undo in chosen if undo.change.baseline != baseline]
        if ready := [undo for undo in own if not undo.needs(others)]:
            break
    else:  # Their baselines disagree on what depends on what.
        ready = next(iter(groups.values()))
    return [*ready, *(undo for undo in scope.removals if _is_tied_to(undo, ready))]


def _is_tied_to(creation: Undo, ready: list[Undo]) -> bool:
    removals = (user for user in creation.users if user.change.is_removal and not user.is_done)
    is_free = all(user.is_active and user.goes_with for user in removals)
    is_due = all(undo in ready or (undo.is_done and undo.is_active) for undo in creation.goes_with)
    return is_free and is_due and not set(creation.goes_with).isdisjoint(ready)


def _with_companions(scope: Scope, due: list[Undo]) -> list[Undo]:
    """Adds, from later stages, what these need, and the users that one plain apply would change before a deletion."""
    chosen, rest = list(due), {undo.address: undo for undo in scope.restores if not (undo.is_done or undo in due)}
    for undo in chosen:
        more = [rest[one.address] for one in undo.needs(other.change for other in rest.values())]
        more += [tie for creation in scope.removals if undo in creation.goes_with for tie in creation.goes_with]
        if any(change.destroys for change in undo.previews):
            goes_last = any(change.create_first or change.deposed for change in undo.previews)
            users = (other for other in rest.values() if other.needs([undo.change]))
            more += [user for user in users if goes_last or user.action == "replace"]
        chosen += [rest.pop(one.address) for one in dict.fromkeys(more) if one.address in rest]
    return chosen


class _Round:
    """One plan and its apply. Afterwards, at least one of its resources is done or has been given up on."""

    def __init__(self, scope: Scope, task: Task, undos: list[Undo], due: set[Undo]) -> None:
        self._scope = scope
        self._task = task
        self._undos = undos
        self._due = due
        self._approval = scope.terms.approval
        self._found: SelectedPlan | None = None

    def run(self) -> None:
        scope, steps_before = self._scope, self._task.job.steps_applied
        try:
            carry_out(self._propose, self._approval)
        except _PlanAgain:
            return
        except ApplyFailed as failure:
            # A provider can make a change and then report other values than it planned. Verifying will tell.
            doubtful = [error for error in failure.errors if diagnostics.is_inconsistent_result(error)]
            self._note_applied([*failure.outcome.finished, *(error.address or "" for error in doubtful)])
            if doubtful != failure.errors or not any(undo.applied_at > steps_before for undo in self._undos):
                failure.errors = [error for error in failure.errors if error not in doubtful] or doubtful
                verdicts.on_failure(scope, self._undos, failure)
            return
        except Refused as refusal:
            # A second review that is turned down keeps only its own surprises from going back.
            if not (surprises := self._destroyed_unapproved()) or steps_before != self._task.job.steps_applied:
                raise
            self._task.job.check_may_change()
            give_up(surprises, f"it would have to be replaced, which was not approved: {refusal}")
            return
        assert self._found
        self._note_applied([change.address for change in self._found.plan.changes])
        ready = [undo for undo in self._undos if undo.block not in self._found.waiting]
        # What a later stage's gate stands before is looked at again in its turn.
        for undo in [undo for undo in ready if undo in self._due and undo.change.is_restore] or ready:
            undo.is_done = True

    def _plan(self) -> SelectedPlan:
        scope, undos = self._scope, self._undos
        if undo := next((one for one in undos if one.change.is_restore and scope.is_displaced(one.change)), None):
            undo.give_up(f"another resource has its old address, {undo.old_address}")
            raise _PlanAgain
        try:
            return plans.restore(scope, undos)
        except Refused as error:
            give_up((undo for undo in undos if undo.change.is_restore), str(error))
        except EngineError as error:
            if diagnostics.has_cycle(error.errors) and (whole := self._everything_at_once()):
                return whole
            plans.blame(scope, undos, error)
        raise _PlanAgain

    def _everything_at_once(self) -> SelectedPlan | None:
        """Returns the untargeted plan, which can have an order where targeted ones have a cycle."""
        scope, baseline = self._scope, self._undos[0].change.baseline
        undos = [undo for undo in scope.restores if not undo.is_done and undo.change.baseline == baseline]
        undos += [undo for undo in scope.removals if undo.change.kind == "created" and not undo.has_provisioners]
        with contextlib.suppress(EngineError):
            if not (whole := plans.whole(scope, baseline, undos)).beyond:
                self._undos = undos
                return whole
        return None

    def _propose(self) -> Proposal:
        scope, task, before = self._scope, self._task, len(self._scope.verdicts)
        self._found = found = self._plan()
        limits.enforce(scope, self._undos, found, is_exact=True)
        waiting = [undo for undo in self._undos if undo.block in found.waiting]
        if found.saved is None or len(waiting) == len(self._undos):
            for undo in waiting or self._undos:
                undo.give_up(f"it cannot be planned: it waits for {found.waiting.get(undo.block)}")
        if len(scope.verdicts) > before or found.saved is None:
            raise _PlanAgain
        shown, beyond = Review("Put back", stage=task.stage_name), {change.key for change in found.beyond}
        by_address = {undo.old_address: undo for undo in self._undos}
        for raw in found.plan.changes:
            is_beyond = raw.key in beyond
            if own := by_address.get(raw.address):
                shown.changes.append(review.describe(scope, own, raw))
            else:
                shown.changes.append(review.describe_extra(scope, raw, is_unasked=is_beyond))
            if not is_beyond and not raw.destroys and self._was_foretold(own, raw):
                self._approval.add(scope.label, [raw])
            elif own and not own.waits_for and own.action == raw.action and not self._approval.covers(scope.label, raw):
                shown.changes[-1].reach, shown.changes[-1].wider = "not in the approved plan", True
        shown.outputs = describe_outputs(found.plan.outputs, task.job.secrets)
        if any(found.checkout.mentions_itself(output.after) for output in found.plan.outputs):
            shown.warnings.append("An output gets the path of a private copy, until the next apply.")
        saved, checkout = in_place.where_to_apply(task, found.saved, found.checkout)
        proposal = Proposal(task, saved, "revert", shown, checkout=checkout)
        for change in shown.changes[len(found.plan.changes) :]:
            change.reach, change.wider = "the rollback's changes trigger it", True
        return proposal

    def _was_foretold(self, undo: Undo | None, raw: ResourceChange) -> bool:
        """Whether the review said that this would be planned later, or made again if it vanished."""
        return undo is None or bool(undo.waits_for) or raw.action in ("create", "move") or undo.action == "none"

    def _destroyed_unapproved(self) -> list[Undo]:
        changes = self._found.plan.changes if self._found else []
        surprises = {c.address for c in changes if c.destroys and not self._approval.covers(self._scope.label, c)}
        return [undo for undo in self._undos if undo.old_address in surprises]

    def _note_applied(self, finished: list[str]) -> None:
        assert self._found
        scope, planned = self._scope, self._found.by_address
        for undo in self._undos:
            changes = [one for one in planned.get(undo.old_address, ()) if not one.deposed]
            if changes and undo.old_address in finished:
                undo.applied, undo.applied_at, undo.is_done = changes[0], self._task.job.steps_applied, True
                undo.applied_inputs = scope.files.inputs(undo.change.baseline)


def verify(scope: Scope, *, may_change: bool) -> list[str]:
    """Gives a verdict on each restore that has had its turn. Returns what else the old files would still change."""
    if not (scope.restores or scope.writes_outputs):
        return []
    root = scope.task.root
    root.inputs.refresh()
    for passes_left in reversed(range(_MOST_PASSES)):
        found = _plans(scope)
        again = [undo for undo in scope.restores if undo.is_done and _needs_more(undo, found[undo.change.baseline])]
        if not (again and may_change and passes_left):
            break
        for undo in again:
            undo.is_done = False
        restore(scope, scope.task, again)
    own = {undo.old_address for undo in scope.undos.values()}
    back = [undo for undo in scope.restores if undo.is_done]
    for undo in back:
        verdicts.on_restore(scope, undo, found[undo.change.baseline])
    if scope.writes_outputs and may_change:
        outputs.put_back(scope)
    limits.note_broken_outputs(scope)
    for baseline, undos in by_baseline(undo for undo in back if scope.is_back(undo.change)).items():
        assert baseline
        root.baselines.record((undo.old_address for undo in undos), scope.files.as_applied(baseline), root.state)
    whole = {name: one for name, one in found.items() if name and one.saved and one.saved.request.targets is None}
    if scope.is_whole and all(map(scope.is_back, scope.goal.changes.values())):
        _record_untouched(scope, whole, own)
        if back:
            root.inputs.remember(root.state)
    left = (c for one in whole.values() for c in one.plan.changes if not one.checkout.mentions_itself(c.after))
    return [labelled(scope.label, change.address) for change in left if change.address not in own]


def _record_untouched(scope: Scope, whole: dict[str, SelectedPlan], touched: set[str]) -> None:
    """Takes the undone files off the other resources too, since a later rollback must not bring those back."""
    root = scope.task.root
    earlier = {name: old for name, old in scope.goal.baselines.items() if name not in touched}
    for snapshot in set(earlier.values()):
        names = [name for name in earlier if earlier[name] == snapshot and root.baselines.of(name, root.state)]
        root.baselines.record(names, snapshot, root.state)
    for snapshot, found in whole.items():
        unchanged = (change.address for change in found.plan.considered if change.action == "none")
        root.baselines.record(unchanged, scope.files.as_applied(snapshot), root.state)


def _plans(scope: Scope) -> dict[str | None, SelectedPlan]:
    """Returns a plan of each baseline. If all of the root is back on one, that is the plan that a revert would get."""
    groups = by_baseline(undo for undo in scope.restores if undo.is_done)
    is_back = scope.is_whole and all(scope.is_back(undo.change) for undo in scope.undos.values())
    whole = scope.goal.old_files if is_back and scope.writes_outputs and len(scope.goal.old_files) == 1 else []
    found: dict[str | None, SelectedPlan] = {}
    for name in whole:
        try:
            found[name] = plans.whole(scope, name)
        except (EngineError, Refused) as error:
            scope.task.report.say(f"The old files cannot be planned as a whole: {error}", "warning")
    for baseline, undos in groups.items():
        try:
            if baseline not in found:
                found[baseline] = plans.restore(scope, undos)
        except (EngineError, Refused) as error:
            give_up(undos, f"not verified, since the old files cannot be planned again: {error}")
    return found


def _needs_more(undo: Undo, found: SelectedPlan) -> bool:
    """Whether a restore has a change left that is not just one that differs in every plan."""
    scope, planned = undo.scope, found.by_address.get(undo.old_address, ())
    if not (changes := [change for change in planned if change.action != "none"]):
        return False
    if undo.applied is None or any(change.action == "create" or change.deposed for change in changes):
        return True
    later = [other.change for other in scope.restores if other.applied_at > undo.applied_at]
    return bool(undo.needs(later)) or undo.applied_inputs != scope.files.inputs(undo.change.baseline)
