"""Tries a stage's work again, as its `retry` setting allows."""

import re
from collections.abc import Callable

from tfstages.model.errors import Failed
from tfstages.model.stages import Retry
from tfstages.model.text import duration
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError

_LONGEST_DELAY = 600.0


def with_retries(task: Task, retry: Retry, work: Callable[[Approval], Proposal]) -> Proposal:
    """Does the work of the stage that is under way. A later attempt is bound by what the first one had approved."""
    job, approval, attempt = task.job, Approval(), 1
    while True:
        try:
            return work(approval)
        except (EngineError, ApplyFailed) as failure:
            busy = job.ledger.busy[task.root.label]  # A round's stage is known only once it has been found.
            report = job.report.about(busy.root, busy.stage)
            if isinstance(failure, EngineError):
                report.errors(failure.errors)
            text = "\n".join(f"{error.summary}\n{error.detail}" for error in failure.errors)
            matches = not retry.when or any(re.search(pattern, text) for pattern in retry.when)
            if attempt >= retry.attempts or not matches:
                raise Failed(str(failure)) from None
        delay = min(retry.delay * 2 ** min(attempt - 1, 30), max(_LONGEST_DELAY, retry.delay))
        attempt += 1
        report.waiting(f"Attempt {attempt} of {retry.attempts} follows in {duration(delay)}.", delay)
        task.pause(delay)
        report.waiting("")
        job.set_stage(busy.stage, "planning")
        approval.binding = True
