"""Finds the earlier runs on some deployments, which are given as a key for each root's label."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfstages.model.commands import OnStages
from tfstages.model.ledger import Ledger
from tfstages.model.run import Run
from tfstages.runner.job.job import Job
from tfstages.store.layout import Store, StoredJob, events_of


class StoredRun(NamedTuple):
    """A run, and the jobs that it was read from."""

    run: Run
    jobs: list[StoredJob]


def every_run(store: Store, keys: Mapping[str, str]) -> Iterator[StoredRun]:
    """Returns the runs on these deployments, newest first."""
    for jobs in store.runs():
        run = Ledger(events_of(jobs)).run
        shared = run.deployments.keys() & keys.keys() if run else set()
        if run and shared and all(run.deployments[label] == keys[label] for label in shared):
            yield StoredRun(run, jobs)


def earlier(job: Job, keys: Mapping[str, str]) -> Iterator[StoredRun]:
    """Returns the runs on these deployments, newest first, less those with a command or a step that is unknown."""
    return (found for found in every_run(job.store, keys) if found.run.is_understood(job.known_commands))


def latest(job: Job, keys: Mapping[str, str]) -> StoredRun | None:
    """Returns the run that a retry or a resume is about. A run that came to nothing does not hide an open one."""
    recorded = {label: key for label in job.stages.roots if label not in keys and (key := job.estate.key(label))}

    def is_a_colleagues(found: StoredRun) -> bool:
        return keys.keys().isdisjoint(found.run.deployments) and not found.jobs[-1].has_ended()

    # The roots that the job has not opened count too, unless someone else is at work on those just now.
    runs = (found for found in earlier(job, {**recorded, **keys}) if not is_a_colleagues(found))
    found = next((one for one in runs if (run := one.run).completed or run.changed_something or run.failed_stage), None)
    # A run keeps its values and exclusions, which were given for its own environments and must not reach others.
    is_wider = (
        found and isinstance(job.command, OnStages) and not found.run.environments.issuperset(job.stages.environments)
    )
    return None if is_wider else found
