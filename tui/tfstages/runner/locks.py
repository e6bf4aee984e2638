"""Waiting for the backend's state lock."""

import time
from collections.abc import Callable

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.text import duration
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.terraform.diagnostics import lock_holder
from tfstages.terraform.stream import Transcript

_LONGEST_PAUSE = 5.0


def waiting_for_lock(job: Job, deployment: Deployment, attempt: Callable[[], Transcript]) -> Transcript:
    """Tries again while someone holds the lock. Any other failure to take it is returned at once."""
    deadline, pause = None, 0.5
    while holder := lock_holder((transcript := attempt()).failures(), deployment.workdir.backend.type):
        text = f"The state is locked by {holder.description}."
        if deadline is None:
            deadline = time.monotonic() + job.stages.lock_timeout
            job.show_wait(text, job.stages.lock_timeout)
        if time.monotonic() >= deadline:
            job.emit(events.Trouble("locked", job.secrets.scrub(text), deployment.label))
            raise Refused(
                f"The state was still locked after {duration(job.stages.lock_timeout)}. "
                "If its holder is gone, `tfstages recover` offers to unlock it."
            )
        job.pause(min(pause, deadline - time.monotonic()))
        pause = min(pause * 2, _LONGEST_PAUSE)
    if deadline is not None:
        job.show_wait("")
    return transcript
