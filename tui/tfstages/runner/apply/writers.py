"""In a stage with written targets, applies what writes a file before the stage's readers of it are planned."""

from functools import partial

from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import file_readers, stage_plan
from tfstages.runner.stage_plans.file_readers import WritersFirst
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import PlanRequest


def apply_first(task: Task, request: PlanRequest, scope: Scope, title: str, approval: Approval) -> PlanRequest:
    """Applies those of a request's writers that it has readers for. Returns the request, less what is replaced now."""
    while first := file_readers.writers_first(task, request, stage_plan.plan(task, request, named=scope.resources)):
        done = {change.address for change in carry_out(partial(_propose, first, scope, title), approval).changes}
        if not done:
            break
        request = request._replace(replace=tuple(name for name in request.replace if name not in done))
        task.set_status("planning")
    return request


def _propose(first: WritersFirst, scope: Scope, title: str) -> Proposal:
    proposal = stage_plan.propose(first.task, first.request, scope, title)
    proposal.review.waiting = [str(wait) for wait in first.waits]
    proposal.review.concerns += first.concerns
    return proposal
