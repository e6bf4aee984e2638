"""Destroys the creations that nothing uses any more, and forgets imports."""

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.review import Review
from tfstages.records.checkpoints import Checkpoint
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline import bookkeeping
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.pipeline.step import ApplyFailed, begin_step
from tfstages.runner.pipeline.verify import assess
from tfstages.runner.rollback import removal_plans, review, verdicts
from tfstages.runner.rollback.scope import Scope, Undo
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import in_place
from tfstages.terraform.engine import EngineError
from tfstages.terraform.stream import Transcript


def remove(scope: Scope, task: Task, due: list[Undo], approval: Approval) -> None:
    """Removes those of these resources that are free, as steps of the task's stage. One failure holds up no other."""
    task.root.inputs.refresh()
    while ready := _free(scope, due):
        if created := [undo for undo in ready if undo.change.kind == "created"]:
            _destroy(scope, task, _free(scope, created) or created, approval)
        else:
            _forget(scope, task, ready)


def _free(scope: Scope, due: list[Undo]) -> list[Undo]:
    """Returns those whose users have let go of them, or go with them."""
    for undo in due:
        undo.is_done |= not scope.is_in_state(undo.change.address)
    ready = {undo: None for undo in due if scope.is_active(undo) and not undo.is_done}

    def is_free(undo: Undo) -> bool:
        is_awaited = any(scope.is_active(tie) and not tie.is_done for tie in undo.goes_with)
        return not is_awaited and all(user in ready or has_let_go(scope, user) for user in undo.users)

    while held := [undo for undo in ready if not is_free(undo)]:
        ready = {undo: None for undo in ready if undo not in held}
    return list(ready)


def has_let_go(scope: Scope, user: Undo) -> bool:
    """Whether a resource that used a creation has been restored or removed."""
    verdict = scope.verdict_on(user)
    return verdict.outcome != "not restored" if verdict else user.is_done


def _destroy(scope: Scope, task: Task, undos: list[Undo], approval: Approval) -> None:
    by_address = {undo.change.address: undo for undo in undos}

    def propose() -> Proposal:
        saved, checkout = in_place.where_to_apply(task, *removal_plans.exact_plan(scope, undos))
        changes = [review.describe(scope, by_address[raw.address], raw) for raw in saved.plan.changes]
        return Proposal(task, saved, "remove", Review("Remove", stage=task.stage_name, changes=changes), checkout)

    try:
        removal_plans.exact_plan(scope, undos)
    except Refused as error:
        if len(undos) == 1:
            scope.give_up(undos, str(error))
        else:  # One at a time finds out which of them is the trouble.
            _destroy(scope, task, [next((u for u in undos if set(u.users).isdisjoint(undos)), undos[0])], approval)
        return
    try:
        carry_out(propose, approval)
    except ApplyFailed as failure:
        for undo in undos:
            undo.is_done = not scope.is_in_state(undo.change.address)
        verdicts.on_failure(scope, undos, failure)
        return
    scope.give_up((undo for undo in undos if scope.is_in_state(undo.change.address)), "it is still in the state")


def _forget(scope: Scope, task: Task, undos: list[Undo]) -> None:
    """Takes imports out of the state. The engines' `removed` blocks cannot name an instance, so this is `state rm`."""
    root, before = task.root, task.root.read_state()
    checkpoint = Checkpoint([change for undo in undos for change in undo.previews], {}, {})
    step = begin_step(task, "remove", checkpoint, before)
    for undo in undos:
        try:
            root.engine.forget(undo.change.address)
        except EngineError as error:
            task.report.errors(error.errors)
            scope.give_up([undo], f"it could not be taken out of the state: {error.errors[0].summary}")
    outcome = assess(checkpoint, Transcript(), before, root.read_state())
    task.job.steps_applied += 1
    task.report.emit(events.StepEnded(step.step, not outcome.unfinished, outcome.effects, root.label))
    bookkeeping.after_step_ends(task, task.job.run, task.job.stored, outcome)
    scope.give_up((undo for undo in undos if scope.is_in_state(undo.change.address)), "it is still in the state")
