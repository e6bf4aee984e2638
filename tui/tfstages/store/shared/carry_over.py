"""Fits the history that a machine made by itself in with the team's."""

from typing import Any

from tfstages.local.files import write_private
from tfstages.records.jobs import new_id
from tfstages.store.layout import Store, StoredJob
from tfstages.store.shared import facts
from tfstages.store.shared.mirror import Mirror, Place, rewritten


def unshared_runs(mirror: Mirror, places: list[Place]) -> list[list[StoredJob]]:
    """Returns, oldest first, the runs on these deployments that have jobs which were made without the shared store."""
    exchanged, found = mirror.exchanged(), []
    unshared = [job for job in map(mirror.store.job, mirror.store.job_ids()) if job.id not in exchanged]
    if any(job.joined() for job in unshared):
        for jobs in mirror.store.runs():
            own = [job for job in jobs if job.id not in exchanged]
            if own and not set(places).isdisjoint(mirror.places_in(jobs[0].journal.read_bytes())):
                found.append(own)
    return found[::-1]


def saw_later_state(mirror: Mirror, place: Place, shared: facts.Facts | None) -> bool:
    """Whether this machine has seen a later version of the state than the team's last run left."""
    ours, theirs = facts.ours(mirror, place).known_state, shared.known_state if shared else None
    return ours is not None and (theirs is None or (ours.lineage == theirs.lineage and ours.serial > theirs.serial))


def renumber(mirror: Mirror, runs: list[list[StoredJob]], *, as_latest: bool) -> list[list[StoredJob]]:
    """Gives whole runs IDs that sort before all of the team's, or `as_latest` after them, and returns them.

    Both histories count from 1, so they would otherwise be interleaved, and an old run could pass for the last.
    """
    store, exchanged = mirror.store, mirror.exchanged()
    movable = [jobs for jobs in runs if _is_whole_and_over(jobs)]
    joins = (joined for job in map(store.job, sorted(exchanged, reverse=True)) if (joined := job.joined()))
    last_run = max((joined.run for joined in joins), default=0)
    last_job = max(store.job(job).number for job in exchanged)
    jobs = sorted((job for run in movable for job in run), key=lambda job: job.id)
    ids = {
        job.id: new_id(last_job + position) if as_latest else new_id(0, f"{job.number:08}{job.id[-8:]}")
        for position, job in enumerate(jobs, 1)
    }
    moved = {}
    for position, run in enumerate(movable, 1):
        moved[run[0].id] = [_copy(store, job, ids, last_run + position if as_latest else None) for job in run]
        for copy in moved[run[0].id]:
            store.add_job(copy)
        for job in reversed(run):
            store.delete_job(job)
    return [moved.get(run[0].id, run) for run in runs]


def _is_whole_and_over(jobs: list[StoredJob]) -> bool:
    return bool((joined := jobs[0].joined()) and joined.first) and all(job.has_ended() for job in jobs)


def _copy(store: Store, job: StoredJob, ids: dict[str, str], run_number: int | None) -> StoredJob:
    copy = store.job(ids[job.id])

    def renumbered(event: dict[str, Any]) -> dict[str, Any]:
        if event.get("type") == "job_started":
            return event | {"job": copy.number}
        return event | {"run": run_number} if run_number and event.get("type") == "run_joined" else event

    def with_new_ids(content: bytes) -> bytes:
        for old, new in ids.items():
            content = content.replace(old.encode(), new.encode())
        return content

    for name in store.blobs.list(folder := f"jobs/{job.id}/checkpoints"):
        store.blobs.put(f"jobs/{copy.id}/checkpoints/{name}", store.blobs.get(f"{folder}/{name}") or b"")
    write_private(copy.journal, rewritten(with_new_ids(job.journal.read_bytes()), renumbered))
    return copy
