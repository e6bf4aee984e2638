"""Finds the history that a machine made by itself, and fits it in with the team's."""

from tfstages.store.interleave import Runs, interleave
from tfstages.store.shared import facts
from tfstages.store.shared.mirror import Mirror


def unshared_runs(mirror: Mirror, keys: list[str]) -> Runs:
    """Returns, oldest first, the runs on these deployments that have jobs which were made without the shared store."""
    exchanged, found = mirror.exchanged(), []
    unshared = [mirror.store.job(job_id) for job_id in mirror.store.job_ids() if job_id not in exchanged]
    if any(job.joined() for job in unshared):
        for jobs in mirror.store.runs():
            own = [job for job in jobs if job.id not in exchanged]
            if own and not jobs[0].deployments.isdisjoint(keys):
                found.append(own)
    return found[::-1]


def saw_later_state(mirror: Mirror, key: str, shared: facts.Facts | None) -> bool:
    """Whether this machine has seen a later version of the state than the team's last run left."""
    ours, theirs = facts.ours(mirror, key).known_state, shared.known_state if shared else None
    return ours is not None and (theirs is None or (ours.lineage == theirs.lineage and ours.serial > theirs.serial))


def fit_in(mirror: Mirror, runs: Runs, keys: list[str]) -> Runs:
    """Returns these runs, with new IDs if the team has counted jobs on beside them."""
    exchanged = mirror.jobs("same") | mirror.jobs("unfinished")
    if max(exchanged, default="") < runs[0][0].id[:8]:
        return runs
    theirs = [jobs for jobs in mirror.store.runs() if jobs[0].id in exchanged]
    return interleave(mirror.store, runs, theirs[::-1], keys)
