"""Chooses the jobs and configuration snapshots that no kept run needs."""

import shutil
import time
from collections import Counter
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tfstages.model.events import StepEnded, StepStarted
from tfstages.model.ledger import Ledger
from tfstages.model.stages import StagesFile
from tfstages.records import journal
from tfstages.store.layout import Store, StoredJob, events_of

LOOSE_JOBS_KEPT = 10  # plans and refusals, which belong to no run
_CHECKPOINTED_RUNS = 50
_STEP_LINE = b'{"type":"step_'


def runs_kept(stages: StagesFile) -> int:
    """Returns how many runs of a deployment keep their checkpoints."""
    return stages.keep_runs or _CHECKPOINTED_RUNS


def old_runs(store: Store, keep_runs: int, deployments: set[str]) -> list[StoredJob]:
    """Returns the jobs of the runs on these deployments that are beyond the newest `keep_runs`, oldest first.

    A run stays for as long as it is among the newest on any of its deployments. So does each deployment's newest run
    that changed something, since `rollback` is about it.
    """
    runs = list(store.runs())
    newer, unspared, old = Counter[str](), set(deployments), []
    for jobs in runs if len(runs) > keep_runs else ():
        place = set[str]().union(*(job.deployments for job in jobs))
        newer.update(place or [""])
        if place & unspared and (run := Ledger(events_of(jobs)).run) and run.changed_something:
            unspared -= place
        elif place <= deployments and all(newer[key] > keep_runs for key in place or [""]):
            old += jobs
    return sorted(old, key=lambda job: job.id)


def old_loose_jobs(store: Store) -> list[StoredJob]:
    """Returns the older jobs that belong to no run. A `recover` stays for as long as a run before it does."""
    jobs = store.jobs()
    before_any_run = takewhile(lambda job: not job.joined(), jobs[:-LOOSE_JOBS_KEPT])
    recent = jobs[-3 * LOOSE_JOBS_KEPT : -LOOSE_JOBS_KEPT]
    loose = (job for job in recent if job.started and job.started.command != "recover" and not job.joined())
    return list({job.id: job for job in (*before_any_run, *loose) if job.started}.values())


def remove_scratch_files(store: Store) -> None:
    """Deletes what jobs and queries that were killed have left."""
    for leftover in store.local.home.glob("query-*"):
        if time.time() - leftover.stat().st_mtime > 3600:
            shutil.rmtree(leftover, ignore_errors=True)
    for job in map(store.job, store.job_ids()[-3 * LOOSE_JOBS_KEPT : -1]):
        shutil.rmtree(job.control.scratch, ignore_errors=True)


def snapshots_needed_by(job: StoredJob, key: str) -> set[str]:
    """Returns the snapshots that undoing a job, returning to it or recovering it would read in one deployment."""
    open_steps, baselines = _steps_of(job)
    needed = baselines | job.snapshots_kept(key)
    for step in open_steps:
        if checkpoint := job.checkpoint(step).load():
            needed |= {checkpoint.snapshot, *checkpoint.baselines.values()}
    return {name for name in needed if name}


class _Steps(NamedTuple):
    open: set[int]
    baselines: set[str | None]  # of the outputs, and of the ended steps' effects


def _steps_of(job: StoredJob) -> _Steps:
    return _steps_in(job.journal, job.version)


@lru_cache(maxsize=256)
def _steps_in(file: Path, version: object) -> _Steps:
    """Decodes only a journal's steps, since every kept run is read at the end of each job."""
    steps = _Steps(set(), set())
    for _, line in journal.Tail(file).lines():
        event = journal.decode(line) if line.startswith(_STEP_LINE) else None
        if isinstance(event, StepStarted):
            steps.open.add(event.step)
            steps.baselines.add(event.baseline)
        elif isinstance(event, StepEnded):
            steps.open.discard(event.step)
            steps.baselines.update(effect.baseline for effect in event.effects)
    return steps


def jobs_on(store: Store, key: str) -> list[StoredJob] | None:
    """Returns the jobs that may need a deployment's snapshots and states. None if what they need is not known."""
    jobs = [job for job in map(store.job, store.jobs_of(key)) if job.has_checkpoints()]
    return None if any(_steps_of(job).open for job in jobs) else jobs  # interrupted, or a later release's
