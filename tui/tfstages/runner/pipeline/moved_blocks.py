"""Settles pending `moved` blocks in a step of their own, since they fail every targeted plan that leaves them out."""

from tfstages.model.errors import Failed
from tfstages.model.review import Review
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal, described
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning import planner
from tfstages.runner.root.task import Task
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import NOTHING, EngineError, PlanRequest

_MOVED_AND_UNKNOWN = (
    "A `moved` block names something whose instances are not known yet, and the engine makes no plan that leaves a "
    "pending move out. Apply the move by itself first, and then the change that makes them unknown."
)


def pending(task: Task) -> tuple[str, ...]:
    """Returns the old and the new address of each pending move."""
    root = task.root
    # A plan of the real folder either holds every pending move or fails.
    plans = [saved for saved in planner.fresh_plans(task) if not saved.request.destroy]
    if not root.state.objects or any(not any(change.previous for change in saved.plan.changes) for saved in plans):
        return ()
    transcript, file = planner.run(task, NOTHING, root.engine, trial=True)
    file.unlink(missing_ok=True)
    return tuple(diagnostics.excluded_moves(transcript.failures()))


def propose(task: Task, moved: tuple[str, ...]) -> Proposal:
    """Returns a proposal that makes these moves and nothing else."""
    task = task.in_stage(None)
    try:
        saved = planner.plan(task, PlanRequest(moved, refresh_only=True))
    except EngineError as error:
        if all(map(diagnostics.is_not_known_yet, error.errors)):
            task.report.errors(error.errors)
            raise Failed(_MOVED_AND_UNKNOWN) from None
        raise EngineError("Planning the pending moves", error.errors) from None
    note = "Only addresses in the state change. No infrastructure is touched."
    return Proposal(task, saved, "moves", Review("Pending moves", changes=described(task, saved), notes=[note]))


def settle(task: Task, approval: Approval | None = None) -> None:
    """Makes the pending moves, if there are any."""
    if moved := pending(task):
        carry_out(lambda: propose(task, moved), approval)
