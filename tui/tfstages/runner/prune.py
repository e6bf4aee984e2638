"""Drops checkpoints and kept configurations that no rollback can need."""

import shutil
import time
from collections import Counter

from tfstages.store import checkpoints, history
from tfstages.store.checkpoints import Baseline
from tfstages.store.layout import Store
from tfstages.store.snapshots import Snapshots

RUNS_KEPT = 3  # that changed something, for each backend and workspace
LOOSE_JOBS_KEPT = 10  # plans and refusals, which belong to no run


def prune(store: Store) -> None:
    if history.abandoned_jobs(store):
        return
    jobs = store.jobs()
    oldest = min((job.number for job in jobs if job.checkpoints.exists()), default=None)
    needed: set[str] = set()
    seen: Counter[tuple[str, ...]] = Counter()
    for members in history.runs(store) if oldest else ():
        if oldest and members[-1].number < oldest:
            break
        if not any(job.checkpoints.exists() for job in members) or (run := history.fold(members).run) is None:
            continue
        seen[place := tuple(sorted(run.deployments.values()))] += run.changed_something
        if seen[place] <= RUNS_KEPT:
            needed |= {touch.baseline for touch in run.touches.values() if touch.baseline}
        else:
            for job in members:
                shutil.rmtree(job.checkpoints, ignore_errors=True)
    for file in (store.home / "baselines").glob("*.json"):
        needed |= {
            record.snapshot
            for record in (checkpoints.load(file, dict[str, Baseline]) or {}).values()
            if record.snapshot
        }
    Snapshots(store.home).keep_only(needed)
    for leftover in store.home.glob("survey-*"):  # of a screen that was closed as it opened
        if time.time() - leftover.stat().st_mtime > 3600:
            shutil.rmtree(leftover, ignore_errors=True)
    for job in jobs[-3 * LOOSE_JOBS_KEPT : -1]:
        shutil.rmtree(job.scratch, ignore_errors=True)
    for job in jobs[-3 * LOOSE_JOBS_KEPT : -LOOSE_JOBS_KEPT]:
        if job.started and job.started.request.command != "recover" and not job.joined():
            shutil.rmtree(job.path)
