"""Waits for the backend's state lock."""

import time
from collections.abc import Callable

from tfstages.model.errors import Refused
from tfstages.model.text import duration
from tfstages.runner.root.task import Task
from tfstages.terraform.diagnostics import lock_holder
from tfstages.terraform.stream import Transcript

_LONGEST_PAUSE = 5.0


def waiting_for_lock(task: Task, attempt: Callable[[], Transcript]) -> Transcript:
    """Runs an engine command, again and again while someone holds the lock. Raises Refused after `lock_timeout`."""
    timeout, deadline, pause = task.job.stages.lock_timeout, None, 0.5
    while holder := lock_holder((transcript := attempt()).failures(), task.root.workdir.backend.type):
        text = f"The state is locked by {holder.description}."
        if deadline is None:
            deadline = time.monotonic() + timeout
            task.report.waiting(text, timeout)
        if time.monotonic() >= deadline:
            task.report.fault("locked", text)
            raise Refused(
                f"The state was still locked after {duration(timeout)}. "
                "If its holder is gone, `tfstages recover` offers to unlock it."
            )
        task.pause(min(pause, deadline - time.monotonic()))
        pause = min(pause * 2, _LONGEST_PAUSE)
    if deadline is not None:
        task.report.waiting("")
    return transcript
