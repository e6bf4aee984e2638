"""Deletes the checkpoints and configuration snapshots that no rollback can need."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable

from tfstages.model.events import StepEnded
from tfstages.model.ledger import Ledger
from tfstages.store.layout import Store, events_of

RUNS_KEPT = 3  # that changed something, for each backend and workspace
LOOSE_JOBS_KEPT = 10  # plans and refusals, which belong to no run


def prune(store: Store, deployments: Iterable[str]) -> None:
    """Prunes a stages file's jobs, and the snapshots of these deployments, whose locks the caller must hold."""
    if store.interrupted_jobs():
        return
    _prune_checkpoints(store)
    _prune_leftovers(store)
    for key in deployments:
        _prune_snapshots(store, key)


def _prune_checkpoints(store: Store) -> None:
    oldest = next((job.id for job in store.jobs() if job.has_checkpoints()), None)
    seen: Counter[tuple[str, ...]] = Counter()
    for jobs in store.runs() if oldest else ():
        if oldest and jobs[-1].id < oldest:
            break
        if any(job.has_checkpoints() for job in jobs) and (run := Ledger(events_of(jobs)).run):
            seen[place := tuple(sorted(run.deployments.values()))] += run.changed_something
            for job in jobs if seen[place] > RUNS_KEPT else ():
                job.delete_checkpoints()


def _prune_leftovers(store: Store) -> None:
    for leftover in store.local.home.glob("query-*"):  # of a screen that was closed as it opened
        if time.time() - leftover.stat().st_mtime > 3600:
            shutil.rmtree(leftover, ignore_errors=True)
    jobs = store.jobs()
    for job in jobs[-3 * LOOSE_JOBS_KEPT : -1]:
        shutil.rmtree(job.control.scratch, ignore_errors=True)
    for job in jobs[-3 * LOOSE_JOBS_KEPT : -LOOSE_JOBS_KEPT]:
        if job.started and job.started.command != "recover" and not job.joined():
            store.delete_job(job)


def _prune_snapshots(store: Store, key: str) -> None:
    """Goes by every job on the deployment, since another stages file's runs use the same snapshots."""
    records = store.deployment(key)
    needed = {baseline.snapshot for baseline in (records.baselines.load() or {}).values()}
    for job in map(store.job, records.job_ids()):
        if not job.journal.exists():
            records.remove_job(job.id)
        elif job.has_checkpoints():
            ledger = Ledger()
            for event in job.events():
                ledger.fold(event)
                if isinstance(event, StepEnded):
                    needed |= {effect.baseline for effect in event.effects}
            if ledger.open_steps:  # Interrupted, or recorded by a later release: what it needs is not known.
                return
    records.snapshots.keep_only(name for name in needed if name)
