"""Finds the earlier runs on a job's deployments, and joins the job to one of them or to a new one."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfstages.local import git
from tfstages.model import events
from tfstages.model.ledger import Ledger
from tfstages.model.run import Run
from tfstages.runner.job.job import Job
from tfstages.runner.roots.session import RootSession
from tfstages.store.layout import StoredJob, events_of


class StoredRun(NamedTuple):
    """A run, and the jobs that it was read from."""

    run: Run
    jobs: list[StoredJob]


def earlier(job: Job, roots: Mapping[str, RootSession], *, warn: bool = False) -> Iterator[StoredRun]:
    """Returns the runs on these roots' backends and workspaces, newest first.

    One that holds a command or a step which this release does not know is passed over, with a warning if asked.
    """
    for jobs in job.store.runs():
        run = Ledger(events_of(jobs)).run
        shared = run.deployments.keys() & roots.keys() if run else set()
        if not (run and shared and all(run.deployments[label] == roots[label].key for label in shared)):
            continue
        if run.commands <= job.known_commands and not run.has_unreadable_steps:
            yield StoredRun(run, jobs)
        elif warn:
            job.report.say(f"Passing over run {run.number}, which a later release of tfstages recorded.", "warning")


def latest(job: Job, roots: Mapping[str, RootSession]) -> StoredRun | None:
    """Returns the run that a retry or a resume is about. A run that came to nothing does not hide an open one."""
    runs = earlier(job, roots)
    return next(
        (found for found in runs if (run := found.run).completed or run.changed_something or run.failed_stage), None
    )


def join(job: Job, roots: Mapping[str, RootSession], asked: list[str], *, resume: bool = True) -> None:
    """Makes the job part of the open run, if there is one and it may `resume`, or else of a new run."""
    commit = git.head(job.store.folder)
    if resume and (found := latest(job, roots)) and found.run.is_open:
        job.join(found.jobs, events.RunJoined(found.run.number, False, asked, commit, found.run.id))
        job.ask_for(asked)
        return
    newest = next(job.store.runs(), None)
    joined = newest[0].joined() if newest else None
    job.join([], events.RunJoined(joined.run + 1 if joined else 1, True, asked, commit, job.stored.id))
