"""Moves a deployment in the shared store from the key that format 1 gave it, which left its service out."""

from tfstages.model.errors import Refused
from tfstages.store.new_key import IsSameState, copy_blobs, mention
from tfstages.store.shared import download, facts, journals
from tfstages.store.shared.lease import Lease, live_holder
from tfstages.store.shared.team import Team


def move(team: Team, old: str, new: str, is_same_state: IsSameState) -> None:
    """Copies the records, unless they are another state's. The jobs are listed last, which ends the migration.

    The old records stay, since other states may have shared their key.
    """
    mirror, remote = team.mirror, team.mirror.remote
    if (known := facts.theirs(mirror, old)) is None or not is_same_state(known.known_state):
        return
    if holder := live_holder([Lease(remote, old)]):
        raise Refused(f"{holder}, on an earlier tfstages. Its records can be migrated once it has ended.")
    team.shared.require_current_format()  # An earlier release would go on under the old key.
    jobs = sorted(download.job_ids(mirror, [old]))
    found = {job: journal for job in jobs if (journal := journals.get(remote, job))}
    copy_blobs(remote, old, new, jobs)
    for job, (checkpoints, content) in found.items():
        names = {name.replace(old, new) for name in checkpoints}
        journals.rewrite(remote, job, names, content.replace(mention(old), mention(new)))
        if job in mirror.jobs("same"):
            mirror.mark(job, "unfinished")  # so that it is read again
    for name in ("facts", "lease"):  # `recover` takes the lease of an interrupted run over.
        if (blob := remote.get(f"deployments/{old}/{name}")) is not None:
            remote.put(f"deployments/{new}/{name}", blob)
    for job in reversed(jobs):
        remote.put(f"deployments/{new}/jobs/{job}", b"")
