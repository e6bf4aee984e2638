"""Waiting for the backend's state lock."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.text import duration
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.terraform.stream import Diagnostic, Transcript

LOCK_ERROR = "Error acquiring the state lock"
_LONGEST_PAUSE = 5.0


class Holder(NamedTuple):
    id: str | None
    description: str


def holder_of(error: Diagnostic, deployment: Deployment) -> Holder:
    backend, binary = deployment.workdir.backend.type, deployment.engine.binary
    if backend == "pg":  # Its "Lock Info" describes the caller.
        return Holder(None, "a database session that pg does not name; the lock goes when that session ends")
    fields = dict(re.findall(r"(?m)^\s*(ID|Operation|Who|Created):\s+(\S.*)$", error.detail))
    if backend == "http" and binary.name == "Terraform" and binary.version < (1, 6):
        match = re.search(r"ID=(\S+)", error.detail)
        return Holder(match[1] if match else None, "a holder that this engine does not name")
    if "ID" not in fields:
        return Holder(None, f"an unknown holder ({' '.join(error.detail.split())[:200]})")
    operation = fields.get("Operation", "").removeprefix("OperationType").lower()
    since = fields.get("Created", "?").partition(".")[0]
    return Holder(fields["ID"], f"{fields.get('Who', '?')} ({operation}) since {since} UTC, lock {fields['ID']}")


def waiting_for_lock(job: Job, deployment: Deployment, attempt: Callable[[], Transcript]) -> Transcript:
    deadline, pause = None, 0.5
    while error := (transcript := attempt()).says(LOCK_ERROR):
        text = f"The state is locked by {holder_of(error, deployment).description}."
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
