"""Writes a plan's changes as the approved file holds them."""

from msgspec import structs

from tfstages.model import approved, pinning, values
from tfstages.model.approved import ApprovedChange, ApprovedFile
from tfstages.model.commands import Apply
from tfstages.model.departures import as_approved
from tfstages.model.pinning import Pinner
from tfstages.model.resources import ResourceChange
from tfstages.model.text import labelled
from tfstages.records.blobs.keyring import passphrase
from tfstages.runner.job.job import Job
from tfstages.runner.root.task import Task
from tfstages.terraform.plan import Plan


def file_of(job: Job) -> ApprovedFile | None:
    """Returns the file that approves this job's changes, if a file does."""
    return job.command.approved if isinstance(job.command, Apply) else None


def key_of(file: ApprovedFile) -> bytes | None:
    """Returns the key of a file that has been verified, if it has one."""
    return approved.key_from(passphrase() or b"", file.salt) if file.salt else None


def secret_hashes(plan: Plan) -> set[str]:
    """Returns what may be hashes of a plan's secrets, such as the `id` that a provider gives a sensitive file."""
    holders = [(change.before, change.after) for change in plan.considered if any(change.secrets())]
    holders += [
        (item.get("values"), None)
        for item in plan.prior.values()
        if any(values.marked(item.get("values"), item.get("sensitive_values")))
    ]
    return {found for sides in holders for found in pinning.hashes_in(list(sides))}


def owner_of(task: Task, address: str) -> str | None:
    """Returns the stage in the stages file that owns a resource. The names of rounds differ from job to job."""
    owner = task.root.ownership.owner(address)
    return owner and (task.job.stages.stage(owner).auto or owner)


def pinned(task: Task, change: ResourceChange, hashes: set[str], key: bytes | None) -> ApprovedChange:
    """Returns a change to a resource, or an action, as the file holds it."""
    names = {name for side in (change.before, change.after) if isinstance(side, dict) for name in side}
    pinner = Pinner(task.job.secrets, hashes, key, labelled(task.root.label, change.address), names)
    held = as_approved(change, pinner, hides_sensitive=True)
    stage = None if change.action == "invoke" else owner_of(task, change.address)
    after = pinning.with_kept(held.after, change.before, change.after)
    return structs.replace(held, root=task.root.label, stage=stage, after=after)


def pinned_output(task: Task, output: ResourceChange, hashes: set[str], key: bytes | None) -> ApprovedChange:
    """Returns a change to an output as the file holds it."""
    label, marks = task.root.label, (output.before_sensitive, output.after_sensitive)
    pinner = Pinner(task.job.secrets, hashes, key, labelled(label, f"output.{output.address}"))
    after, sensitive = pinner.whole(output.after, output.unknown, marks), values.any_marked(output.after_sensitive)
    after = pinning.with_kept(after, output.before, output.after)
    return ApprovedChange(f"output.{output.address}", output.action, label, sensitive=sensitive, after=after)
