"""Finds the earlier runs on a job's deployments, and joins the job to one of them or to a new one."""

import time
from collections.abc import Iterator, Mapping

from tfstages.local import git
from tfstages.model import events
from tfstages.model.ledger import Ledger
from tfstages.runner.job import history
from tfstages.runner.job.history import StoredRun
from tfstages.runner.job.job import Job
from tfstages.runner.root import status
from tfstages.runner.root.session import RootSession
from tfstages.store.layout import events_of


def keys_of(roots: Mapping[str, RootSession]) -> dict[str, str]:
    """Returns the key of each root's deployment."""
    return {label: root.key for label, root in roots.items()}


def earlier(job: Job, roots: Mapping[str, RootSession]) -> Iterator[StoredRun]:
    """Returns the runs on these roots' backends and workspaces that this release can act on, newest first."""
    return history.earlier(job, keys_of(roots))


def latest(job: Job, roots: Mapping[str, RootSession]) -> StoredRun | None:
    """Returns the run that a retry or a resume is about."""
    return history.latest(job, keys_of(roots))


def join(job: Job, roots: Mapping[str, RootSession], asked: list[str], *, resume: bool = True) -> None:
    """Makes the job part of the open run, if there is one and it may `resume`, or else of a new run."""
    commit = git.head(job.store.folder)
    if resume and (found := latest(job, roots)) and found.run.is_open:
        job.resuming = f"Resuming {found.run.describe(time.time())}."
        job.report.say(job.resuming)
        for damage in Ledger(events_of(found.jobs)).damage:
            job.report.say(str(damage), "warning")
        job.join(
            found.jobs,
            events.RunJoined(found.run.number, False, asked, commit, found.run.id, status.unchecked_stages(job, asked)),
        )
        job.ask_for(asked)
        return
    # A run that was fitted in from another history can have a higher number than the newest.
    numbers = [joined.run for other in job.store.jobs() if (joined := other.joined())]
    if job.stages.records and job.stages.left_out:  # The journals of the other environments may not be here.
        job.estate.read_ahead(others := job.stages.left_out.roots)
        statuses = filter(None, map(job.estate.status, others))
        numbers += [stage.run for one in statuses for stage in one.stages.values()]
    unchecked = status.unchecked_stages(job, asked) if resume else []
    job.join([], events.RunJoined(max(numbers, default=0) + 1, True, asked, commit, job.stored.id, unchecked))
