"""Applies a request in an automatic stage: what can be planned now, then what can be planned after that."""

from collections.abc import Callable

from tfstages.model.text import listing
from tfstages.runner.apply.attempts import with_retries
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import next_round
from tfstages.runner.stage_plans.next_round import NextRound, NoProgress
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import PlanRequest

Prepare = Callable[[Proposal], Proposal]


def apply(
    task: Task, request: PlanRequest, scope: Scope, title: str | None = None, prepare: Prepare | None = None
) -> Proposal:
    """Applies the request, and returns the last round's proposal. That round's stage is left for the caller to end.

    `prepare` gets each proposal before its review.
    It ends, since each round applies something that the run has not applied before.
    """
    assert task.stage and task.stage.auto
    job, stage_id = task.job, task.stage.id
    retry = task.stage.retry
    while True:
        one = _OneRound(task, request, scope, title, prepare or (lambda proposal: proposal))
        applied = with_retries(task, retry, one.attempt)
        assert one.found
        if not one.found.waits:
            return applied
        applied.task.set_status("done")
        done = {change.address for change in applied.changes}
        request = request._replace(replace=tuple(name for name in request.replace if name not in done))
        task = task.in_stage(job.stages.stage(stage_id))
        task.set_status("planning")


class _OneRound:
    """One round over all attempts at it. It is found once, so that each attempt plans the same resources."""

    def __init__(self, task: Task, request: PlanRequest, scope: Scope, title: str | None, prepare: Prepare) -> None:
        self._prepare = prepare
        self._task = task
        self._request = request
        self._scope = scope
        self._title = title
        self.found: NextRound | None = None

    def attempt(self, approval: Approval) -> Proposal:
        found = self.found = self.found or self._begin()
        return carry_out(lambda: self._prepare(found.propose(self._scope, self._title)), approval)

    def _begin(self) -> NextRound:
        task, job = self._task, self._task.job
        assert task.stage and task.stage.auto
        try:
            found = next_round.named(next_round.find(task, self._request))
        except NoProgress as stuck:
            task.report.errors(stuck.errors)
            raise
        asked = job.stages.stage(task.stage.id)
        if found.waits:
            job.ask_for([asked.name])  # Should this stop halfway, the next apply finishes it.
        if asked.name != found.task.stage_name:
            causes = listing((cause for wait in found.waits for cause in wait.causes), 2)
            job.set_stage(asked.name, "waiting" if found.waits else "pending", f"for {causes}" if causes else "")
        found.task.set_status("planning")
        return found
