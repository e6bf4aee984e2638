"""Deletes, at the end of a job, the records that no kept run needs: here, and in the shared store under its lease."""

import math
from functools import partial

from tfstages.model.errors import BadInput
from tfstages.records.blobs.store import BlobStore
from tfstages.records.snapshots import Snapshots
from tfstages.records.states import parts_folder
from tfstages.runner.job.job import Job
from tfstages.store import retention
from tfstages.store.layout import StoredJob
from tfstages.store.shared.mirror import each


def prune(job: Job, locked: list[str]) -> None:
    """Prunes old jobs, and the snapshots and states of the deployments whose locks the job holds.

    Journals are the audit trail. So only those of plans go, unless the stages file says how many runs to keep.
    """
    store, team, keeps_journals = job.store, job.sharing.team, job.stages.keep_runs is None
    if job.sharing.interrupted_jobs() or (job.stages.records and team is None):
        return
    retention.remove_scratch_files(store)
    has_say = job.command.needs_recovery and (team is None or bool(team.leased))
    runs = retention.old_runs(store, retention.runs_kept(job.stages), set(locked)) if has_say else []
    runs = _unwanted_by_other_files(job, runs)
    loose = retention.old_loose_jobs(store)
    if keeps_journals:
        runs = [one for one in runs if one.has_checkpoints()]
        loose = [one for one in loose if one.started and one.started.command in ("plan", "init")]
    _delete(job, loose if keeps_journals else [*runs, *loose], has_say=has_say, journals_too=True)
    if keeps_journals:
        _delete(job, runs, has_say=has_say, journals_too=False)
    for key in locked if runs or team is None else ():
        _prune_contents(job, key, states_too=bool(runs))


def _unwanted_by_other_files(job: Job, going: list[StoredJob]) -> list[StoredJob]:
    """Leaves the pruning to another stages file that shows some of these jobs too, if that one keeps more."""
    store, own = job.store, job.stages.keep_runs or math.inf

    def keeps_more(name: str) -> bool:
        from tfstages.config.load import load  # YAML is slow to import, and few jobs get here

        try:
            return (store.folder / name).exists() and (load(str(store.folder / name)).keep_runs or math.inf) > own
        except BadInput:
            return True

    others = {name for one in going if own < math.inf for name in store.owners_of(one)} - {store.local.home.name}
    return [] if any(map(keeps_more, others)) else going


def _delete(job: Job, going: list[StoredJob], *, has_say: bool, journals_too: bool) -> None:
    if team := job.sharing.team:
        shared = team.mirror.exchanged()
        spared = team.mirror.jobs("unsent") if has_say else shared
        going = [one for one in going if one.id not in spared]
        (team.delete if journals_too else team.delete_checkpoints)(one for one in going if one.id in shared)
    for one in going:
        (job.store.delete_job if journals_too else job.store.delete_checkpoints)(one)


def _prune_contents(job: Job, key: str, *, states_too: bool) -> None:
    records, team = job.store.deployment(key), job.sharing.team
    if (jobs := retention.jobs_on(job.store, key)) is None:
        return
    remote = team.mirror.remote if team and key in team.leased else None
    for_each = each if team else map
    needed = records.snapshots_in_use().union(*for_each(partial(retention.snapshots_needed_by, key=key), jobs))
    records.snapshots.keep_only(needed)
    if remote:
        shared = Snapshots(remote, f"deployments/{key}")
        each(shared.load, needed.intersection(remote.list(f"deployments/{key}/snapshots")))
        shared.keep_only(needed)
    if states_too:
        parts = set[str]().union(*for_each(lambda one: one.state_parts(key), jobs))
        for blobs in filter(None, (job.store.blobs.here, remote)):
            _keep_only(blobs, parts_folder(key), parts)


def _keep_only(blobs: BlobStore, folder: str, names: set[str]) -> None:
    each(blobs.delete, [f"{folder}/{name}" for name in blobs.list(folder) if name not in names])
