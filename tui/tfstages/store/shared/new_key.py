"""Moves a deployment in the shared store from the key that format 1 gave it, which left its service out."""

from tfstages.model.errors import Refused
from tfstages.store.new_key import IsSameState, copy_blobs, mention
from tfstages.store.shared import download, facts, journals
from tfstages.store.shared.lease import Lease
from tfstages.store.shared.mirror import Mirror


def move(mirror: Mirror, old: str, new: str, is_same_state: IsSameState) -> None:
    """Copies the records, unless they are another state's. The jobs are listed last, which ends the migration.

    The old records stay, since other states may have shared their key.
    """
    remote = mirror.remote
    if (known := facts.theirs(mirror, old)) is None or not is_same_state(known.known_state):
        return
    jobs = sorted(download.job_ids(mirror, [old]))
    found = {job: journal for job in jobs if (journal := journals.get(remote, job))}
    holder = Lease(remote, old).holder()
    if holder and not (holder.is_released or (holder.job in found and found[holder.job].has_ended)):
        raise Refused(f"{holder}, on an earlier tfstages. Wait for it, or run that release's `recover`.")
    copy_blobs(remote, old, new, jobs)
    for job, (checkpoints, content) in found.items():
        names = {name.replace(old, new) for name in checkpoints}
        journals.put(remote, job, names, content.replace(mention(old), mention(new)))
        if job in mirror.jobs("same"):
            mirror.mark(job, "unfinished")  # so that it is read again
    remote.put(f"deployments/{new}/facts", remote.get(f"deployments/{old}/facts") or b"")
    for job in reversed(jobs):
        remote.put(f"deployments/{new}/jobs/{job}", b"")
