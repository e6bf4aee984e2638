"""Copies the team's journals here. Checkpoints and snapshots follow only when something asks for them."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from tfstages.local.files import write_private
from tfstages.store.shared import journals as shared_journals
from tfstages.store.shared.journals import SharedJournal
from tfstages.store.shared.lease import Holder
from tfstages.store.shared.mirror import Mirror, each

_BATCH = 32


def job_ids(mirror: Mirror, keys: Iterable[str]) -> set[str]:
    """Returns the shared jobs on these deployments."""
    listed = each(lambda key: mirror.remote.list(f"deployments/{key}/jobs"), keys)
    return {job for jobs in listed for job in jobs if job.partition("-")[0].isdigit()}


def journals(mirror: Mirror, shared: set[str], holders: Iterable[Holder], newest_runs: int | None = None) -> None:
    """Downloads the journals that are new or unfinished: all, or enough for the `newest_runs`.

    `holders` must have been read before the jobs were listed, so that a job which has just ended never looks dead.
    """
    store, ours = mirror.store, mirror.jobs("unsent")
    live = {holder.job: holder for holder in holders if not holder.is_released}
    have = mirror.jobs("same") & set(store.job_ids())
    wanted = sorted((job for job in shared - have if job not in ours or _was_killed(mirror, job)), reverse=True)
    while batch := wanted[:_BATCH]:
        wanted = wanted[_BATCH:]
        for name, found in reversed(list(zip(batch, each(partial(_get, mirror), batch), strict=True))):
            # Of our own interrupted job, only the version that a colleague's `recover` has ended is news.
            if found and (found.has_ended or name not in mirror.jobs("unsent")):
                _keep(mirror, name, found, live.get(name))
        runs = list(islice(store.runs(), newest_runs)) if newest_runs and wanted else []
        if len(runs) == newest_runs and runs[-1][0].id > wanted[0]:
            break
    _drop_outdated_loose_jobs(mirror, max(shared - have - ours, default=None))


def _was_killed(mirror: Mirror, job_id: str) -> bool:
    job = mirror.store.job(job_id)
    return not (job.control.is_alive() or job.has_ended())


def _get(mirror: Mirror, job_id: str) -> SharedJournal | None:
    file = mirror.store.job(job_id).journal
    return shared_journals.get(mirror.remote, job_id, file.read_bytes() if file.exists() else b"")


def _keep(mirror: Mirror, job_id: str, found: SharedJournal, holder: Holder | None) -> None:
    job = mirror.store.job(job_id)
    is_running = holder is not None and not found.has_ended
    if holder and is_running:
        job.control.note_beat(holder.beat, holder.timeout)
    write_private(job.journal, found.content, durable=False)
    # A job's list only grows while it runs, and its start has none of it.
    earlier = [] if found.has_ended else mirror.shared_checkpoints(job_id)
    mirror.mark(job_id, "same" if found.has_ended else "unfinished", {*found.checkpoints, *earlier})
    for key in job.deployments:
        mirror.store.add_job_to(key, job_id)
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
