"""Copies the team's journals here. Checkpoints and snapshots follow only when something asks for them."""

from collections.abc import Iterable
from itertools import islice

from tfstages.local.files import write_private
from tfstages.store.shared.lease import Holder
from tfstages.store.shared.mirror import Mirror, Place, each

_BATCH = 32
_END = b'\n{"type":"job_ended"'


def journal_name(job: str) -> str:
    """Returns the shared blob that has the names of a job's checkpoints on its first line, and then its journal."""
    return f"jobs/{job}/journal"


def job_ids(mirror: Mirror, places: Iterable[Place]) -> set[str]:
    """Returns the shared jobs on these deployments."""
    listed = each(lambda place: mirror.remote.list(f"{place.home}/jobs"), places)
    return {job for jobs in listed for job in jobs if job.partition("-")[0].isdigit()}


def journals(mirror: Mirror, shared: set[str], holders: Iterable[Holder], newest_runs: int | None = None) -> None:
    """Downloads the journals that are new or unfinished: all, or enough for the `newest_runs`.

    `holders` must have been read before the jobs were listed, so that a job which has just ended never looks dead.
    """
    store, ours = mirror.store, mirror.jobs("unsent")
    live = {holder.job: holder for holder in holders if not holder.is_released}
    have = mirror.jobs("same") & set(store.job_ids())
    for job in (one for one in map(store.job, shared & ours) if one.control.is_elsewhere and one.journal.exists()):
        store.add_job(job)  # Another stages file in this folder started it, and has the newest journal.
        if job.id in live and not job.has_ended():
            job.control.note_beat(live[job.id].beat, live[job.id].timeout)
        else:
            job.control.note_stopped()
    wanted = sorted((job for job in shared - have if job not in ours or _was_killed(mirror, job)), reverse=True)
    while batch := wanted[:_BATCH]:
        wanted = wanted[_BATCH:]
        for name, blob in reversed(list(zip(batch, each(mirror.remote.get, map(journal_name, batch)), strict=True))):
            # Of our own interrupted job, only the version that a colleague's `recover` has ended is news.
            if blob is not None and (_END in blob or name not in mirror.jobs("unsent")):
                _keep(mirror, name, blob, live.get(name))
        runs = list(islice(store.runs(), newest_runs)) if newest_runs and wanted else []
        if len(runs) == newest_runs and runs[-1][0].id > wanted[0]:
            break
    _drop_outdated_loose_jobs(mirror, max(shared - have - ours, default=None))


def _was_killed(mirror: Mirror, job_id: str) -> bool:
    job = mirror.store.job(job_id)
    return not (job.control.is_alive() or job.has_ended())


def _keep(mirror: Mirror, job_id: str, blob: bytes, holder: Holder | None) -> None:
    job = mirror.store.job(job_id)
    checkpoints, _, journal = blob.partition(b"\n")
    is_running = holder is not None and _END not in journal
    if holder and is_running:
        job.control.note_beat(holder.beat, holder.timeout)
    write_private(job.journal, mirror.as_local(journal), durable=False)
    mirror.mark(job_id, "same" if _END in journal else "unfinished", checkpoints.decode().split())
    mirror.store.add_job(job)
    if not is_running:
        job.control.note_stopped()


def _drop_outdated_loose_jobs(mirror: Mirror, newest: str | None) -> None:
    """Deletes this machine's plans and refusals that would sort after a colleague's job, and so hide it."""
    exchanged = mirror.exchanged()
    for job in mirror.store.jobs() if newest else ():
        is_later = newest is not None and job.id > newest and job.id not in exchanged
        if is_later and not job.control.is_alive() and job.has_ended() and not job.joined():
            mirror.store.delete_journal(job)
