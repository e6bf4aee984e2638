"""Applies old files to the resources that go back, in as many rounds as their providers and baselines take."""

from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.rollback import restore_plans, review, verdicts
from tfstages.runner.rollback.limits import Limits, give_up_on_dangling
from tfstages.runner.rollback.restore_plans import RestorePlan
from tfstages.runner.rollback.scope import Scope, Undo, by_baseline, needs
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import in_place
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError


class _PlanAgain(Exception):
    """Some resource in a plan has been given up on."""


def restore(scope: Scope, task: Task, due: list[Undo], approval: Approval, limits: Limits) -> None:
    """Puts these resources back, as steps of the task's stage. One that fails holds up only what needs it."""
    task.root.inputs.refresh()
    while True:
        give_up_on_dangling(scope)
        if not (pending := [undo for undo in due if not undo.is_done and scope.is_active(undo)]):
            return
        _Round(scope, task, _next_round(scope, pending), set(due), approval, limits).run()


def _next_round(scope: Scope, due: list[Undo]) -> list[Undo]:
    """Returns restores of one baseline that need no other baseline's first, with all that must share their plan."""
    pending = [undo for undo in scope.restores if not undo.is_done]
    chosen = _with_companions(scope, due, pending)
    groups = by_baseline(chosen)
    for baseline, own in groups.items():
        others = [undo.change for undo in chosen if undo.change.baseline != baseline]
        if ready := [undo for undo in own if not needs(scope, undo, others)]:
            break
    else:  # Their baselines disagree on what depends on what.
        ready = next(iter(groups.values()))
    return [*ready, *(undo for undo in scope.removals if _is_tied_to(scope, undo, ready))]


def _is_tied_to(scope: Scope, creation: Undo, ready: list[Undo]) -> bool:
    is_free = all(scope.is_active(user) and (user.is_done or user.goes_with) for user in _removals(creation.users))
    ties = creation.goes_with
    is_due = all(undo in ready or (undo.is_done and scope.is_active(undo)) for undo in ties)
    return is_free and is_due and not set(ties).isdisjoint(ready)


def _removals(users: list[Undo]) -> list[Undo]:
    return [user for user in users if user.change.is_removal and not user.is_done]


def _with_companions(scope: Scope, due: list[Undo], pending: list[Undo]) -> list[Undo]:
    """Adds, from later stages, what these need, and the users that one plain apply would change before a deletion."""
    chosen, rest = list(due), {undo.change.address: undo for undo in pending if undo not in due}
    for undo in chosen:
        more = [rest[one.address] for one in needs(scope, undo, (other.change for other in rest.values()))]
        more += [tie for creation in scope.removals if undo in creation.goes_with for tie in creation.goes_with]
        if any(change.destroys for change in undo.previews):
            goes_last = any(change.create_first or change.deposed for change in undo.previews)
            users = (other for other in rest.values() if needs(scope, other, [undo.change]))
            more += [user for user in users if goes_last or user.action == "replace"]
        chosen += [rest.pop(one.change.address) for one in dict.fromkeys(more) if one.change.address in rest]
    return chosen


class _Round:
    """One plan and its apply. Afterwards, at least one of its resources is done or has been given up on."""

    def __init__(
        self, scope: Scope, task: Task, undos: list[Undo], due: set[Undo], approval: Approval, limits: Limits
    ) -> None:
        self._scope = scope
        self._task = task
        self._undos = undos
        self._due = due
        self._approval = approval
        self._limits = limits
        self._found: RestorePlan | None = None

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
            scope.give_up(surprises, f"it would have to be replaced, which was not approved: {refusal}")
            return
        assert self._found
        self._note_applied([change.address for change in self._found.plan.changes])
        ready = [undo for undo in self._undos if undo.change.block not in self._found.waiting]
        # What a later stage's gate stands before is looked at again in its turn.
        for undo in [undo for undo in ready if undo in self._due and undo.change.is_restore] or ready:
            undo.is_done = True

    def _plan(self) -> RestorePlan:
        scope, undos = self._scope, self._undos
        for undo in undos:
            old = undo.change.old_address
            if undo.change.is_restore and scope.place_of(undo.change) != old and scope.is_in_state(old):
                scope.give_up([undo], f"another resource has its old address, {old}")
                raise _PlanAgain
        try:
            return restore_plans.plan(scope, undos)
        except Refused as error:
            scope.give_up((undo for undo in undos if undo.change.is_restore), str(error))
        except EngineError as error:
            if diagnostics.has_cycle(error.errors) and (whole := self._everything_at_once()):
                return whole
            restore_plans.blame(scope, undos, error)
        raise _PlanAgain

    def _everything_at_once(self) -> RestorePlan | None:
        """Returns the untargeted plan, which can have an order where targeted ones have a cycle."""
        scope, baseline = self._scope, self._undos[0].change.baseline
        undos = [undo for undo in scope.restores if not undo.is_done and undo.change.baseline == baseline]
        undos += [undo for undo in scope.removals if undo.change.kind == "created" and not undo.provisioners]
        try:
            whole = restore_plans.plan_whole(scope, baseline, undos)
        except EngineError:
            return None
        if whole.beyond(undos):
            return None
        self._undos = undos
        return whole

    def _propose(self) -> Proposal:
        scope, task, before = self._scope, self._task, len(self._scope.verdicts)
        self._found = found = self._plan()
        self._limits.enforce(scope, self._undos, found, is_exact=True)
        waiting = [undo for undo in self._undos if undo.change.block in found.waiting]
        if found.saved is None or len(waiting) == len(self._undos):
            for undo in waiting or self._undos:
                scope.give_up([undo], f"it cannot be planned: it waits for {found.waiting.get(undo.change.block)}")
        if len(scope.verdicts) > before or found.saved is None:
            raise _PlanAgain
        shown, beyond = Review("Put back", stage=task.stage_name), found.beyond(self._undos)
        by_address = {undo.change.old_address: undo for undo in self._undos}
        for raw in found.plan.changes:
            if own := by_address.get(raw.address):
                shown.changes.append(review.describe(scope, own, raw))
            else:
                shown.changes.append(review.describe_extra(scope, raw, is_unasked=raw in beyond))
            if raw not in beyond and not raw.destroys and self._was_foretold(own, raw):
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
        return [undo for undo in self._undos if undo.change.old_address in surprises]

    def _note_applied(self, finished: list[str]) -> None:
        assert self._found
        scope, planned = self._scope, self._found.by_address
        for undo in self._undos:
            changes = [one for one in planned.get(undo.change.old_address, ()) if not one.deposed]
            if changes and undo.change.old_address in finished:
                undo.applied, undo.applied_at, undo.is_done = changes[0], self._task.job.steps_applied, True
                undo.applied_inputs = scope.files.inputs(undo.change.baseline)
