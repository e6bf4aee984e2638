"""Finds the run that a rollback is about: the newest, whatever came of it.

`apply || rollback --yes` must never reach the good run before an apply that failed early. So whatever may have been
an attempt on these deployments counts as one, even if it ended before it could tell which they were.
"""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfstages.local import git
from tfstages.model import events
from tfstages.model.errors import Exit, Refused
from tfstages.model.ledger import Ledger
from tfstages.model.run import Run
from tfstages.model.text import age
from tfstages.runner.job.history import StoredRun
from tfstages.runner.job.job import Job
from tfstages.store.layout import StoredJob, events_of

_FAILURES = (Exit.FAILED, Exit.USAGE, Exit.REFUSED)


class Choice(NamedTuple):
    """The newest run that applied something, or tried to."""

    found: StoredRun | None
    newer: str = ""  # says what came after it and attempted nothing, if anything did
    damage: tuple[events.Damaged, ...] = ()  # in its journals


def choose(job: Job, keys: Mapping[str, str]) -> Choice:
    """Returns the run to undo. Raises Refused if a record that might be that run's cannot be read."""
    newer: list[str] = []
    outside_runs: list[str] = []  # what failed without joining a run. It stands in the way of undoing only a good one
    turned_away_at = job.store.local.turned_away_at()
    for attempt, started, own in _attempts(job, keys):
        ago = f"{age(time.time() - started.at)} ago"
        if not started.needs_recovery:
            outside_runs.append(f"The last plan, {ago}, failed, so the apply that it was for may not have run.")
            continue
        if turned_away_at and turned_away_at > started.at and not _was_recovered(job, own, turned_away_at):
            newer.append(f"The last apply, {age(time.time() - turned_away_at)} ago, was refused before it could start.")
        turned_away_at = None
        jobs = job.store.run_of(attempt)
        ledger = Ledger(events_of(jobs))
        if (run := ledger.run) and not run.is_understood(job.known_commands):
            raise Refused(f"A later release of tfstages recorded run {run.number}. Upgrade tfstages to roll it back.")
        if run and run.has_applied:
            if started.command != "rollback" and not (own.run and own.run.has_applied) and not ledger.damage:
                newer.append(f"The last {started.command}, {ago}, resumed run {run.number} and attempted no change.")
            if run.completed and not run.rollbacks:
                newer += filter(None, (*outside_runs, _unrecorded_commit(job, run)))
            return Choice(StoredRun(run, jobs), next(iter(newer), ""), tuple(ledger.damage))
        if ledger.damage:
            raise _unreadable(ledger.damage[0])
        if run:
            newer.append(f"The newest run attempted no change: {run.describe(time.time())}.")
        else:
            outside_runs.append(f"The last {started.command}, {ago}, attempted no change.")
    return Choice(None, next(iter(newer or outside_runs), ""))


def _was_recovered(job: Job, attempt: Ledger, since: float) -> bool:
    """Whether an attempt was interrupted, and `recover` has been run since an apply was turned away for it."""
    later = (other.started for other in job.store.jobs())
    is_interrupted = attempt.end is not None and attempt.end.interrupted
    return is_interrupted and any(one and one.command == "recover" and one.at > since for one in later)


def _unrecorded_commit(job: Job, run: Run) -> str:
    """Says so if an apply of the commit that is checked out may have been turned away in another clone.

    One that is refused before it has connected to the shared records leaves nothing in them.
    """
    head = git.head(job.store.folder) if job.stages.records and run.latest_commit else None
    if head is None or head == run.latest_commit:
        return ""
    return f"No run is on record for the commit that is checked out, {head[:7]}, and run {run.number} succeeded."


def _attempts(job: Job, keys: Mapping[str, str]) -> Iterator[tuple[StoredJob, events.JobStarted, Ledger]]:
    """Returns the jobs that set out to change these deployments, and the plans that failed, newest first."""
    for other in map(job.store.job, reversed(job.store.job_ids())):
        started = other.started
        if other.id == job.stored.id or (started and not (started.needs_recovery or started.command == "plan")):
            continue
        if not other.is_selected:
            continue
        ledger = Ledger(other.events())
        if started and not started.needs_recovery:
            if ledger.end and ledger.end.code in _FAILURES and not _is_elsewhere(ledger, keys):
                yield other, started, ledger
            continue
        if started is None or (ledger.damage and not ledger.joined):
            raise _unreadable(next(iter(ledger.damage), events.Damaged(other.id, 1)))
        if _is_elsewhere(ledger, keys):
            continue
        # A rollback that was declined leaves the question of which run is the newest as it was.
        if started.command != "rollback" or (ledger.run and (ledger.run.rollbacks or ledger.run.returns_to)):
            yield other, started, ledger


def _is_elsewhere(ledger: Ledger, keys: Mapping[str, str]) -> bool:
    """Whether a job is known to have been on other backends or workspaces."""
    theirs = {label: connection.deployment for label, connection in ledger.connections.items()}
    shared = theirs.keys() & keys.keys()
    return any(theirs[label] != keys[label] for label in shared) if shared else bool(theirs and ledger.steps_ended)


def _unreadable(damage: events.Damaged) -> Refused:
    return Refused(f"{damage} So which run is to be undone cannot be told. Revert your files and apply instead.")
