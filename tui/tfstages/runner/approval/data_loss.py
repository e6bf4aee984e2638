"""Marks the changes that destroy something that holds data, and says which of them take consent of their own.

An apply or a destroy loses data because the files or the command ask for just that. A rollback or a taint loses it on
the way to something else, so there an ordinary approval does not cover it.
"""

from msgspec import structs

from tfstages.config import data_holding
from tfstages.model import address as addresses
from tfstages.model.commands import Retry, Rollback
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change
from tfstages.model.run import Run, StepRef
from tfstages.model.stages import Target
from tfstages.runner.job import history
from tfstages.runner.job.job import Job
from tfstages.runner.root.task import Task

KEPT = "it holds data, so it is kept; --allow-data-loss lets it go"


def heed_entries_of(job: Job, run: Run) -> None:
    """Adds the `holds_data` entries that a run had, since reverting its commit may have taken them out of the file."""
    missing = run.holds_data - {entry.text for entry in job.stages.holds_data}
    job.stages = structs.replace(job.stages, holds_data=(*job.stages.holds_data, *map(Target, sorted(missing))))


def mark(task: Task, raw: ResourceChange, change: Change) -> None:
    """Fills in whether a reviewed change loses data, whether that takes consent, and whether `backup` runs first."""
    change.loses_data, change.needs_consent = _noun(task, raw), needs_consent(task, raw)
    change.runs_backup, change.protected_inside = needs_backup(task, raw), protected_inside(task, raw)


def mark_by_state(task: Task, change: Change) -> None:
    """Does the same for a change that no plan has shown yet."""
    attributes = task.root.attributes.get(change.address)
    mark(task, ResourceChange(change.address, change.action, attributes, deposed=change.deposed), change)
    # What a rollback expects to replace may vanish with its cluster instead, and then no step destroys it.
    if isinstance(task.job.command, Rollback) and change.action == "replace":
        change.runs_backup = False


def _noun(task: Task, raw: ResourceChange) -> str:
    return data_holding.noun_for(task.job.stages, raw.address, raw.previous, raw.before) if raw.destroys else ""


def protected_inside(task: Task, raw: ResourceChange) -> list[str]:
    """Returns the protected objects that depend on one which holds data and is replaced. They may live in it."""
    stages, outer = task.job.stages, raw.previous or raw.address
    if not (stages.protect and raw.action == "replace" and _noun(task, raw)):
        return []
    inner = (item for item in task.root.state.managed.values() if item.address != outer)
    names = (item.address for item in inner if addresses.depends_on(item.address, item.depends_on, outer))
    return list(filter(stages.protects, names))


def needs_consent(task: Task, raw: ResourceChange) -> bool:
    """Whether a change takes a typed confirmation or --allow-data-loss, which the command has not been given."""
    command = task.job.command
    is_guarded = isinstance(command, Rollback) or (isinstance(command, Retry) and command.taint)
    if not is_guarded or command.allow_data_loss or not _noun(task, raw):
        return False
    return failed_creation(task, raw) is None


def needs_backup(task: Task, raw: ResourceChange) -> bool:
    """Whether `backup` runs before a change.

    It does not for what this very job failed to create: nothing has used that, and a backup that cannot reach it would
    block every further attempt. By a later job, someone may have put it to use.
    """
    if not (task.job.stages.backup and _noun(task, raw)):
        return False
    step = failed_creation(task, raw)
    return step is None or step.job != task.job.stored.id


def failed_creation(task: Task, raw: ResourceChange) -> StepRef | None:
    """Returns the step that failed to create a change's object, by the records. Anyone can set a taint alone."""
    root, address = task.root, raw.previous or raw.address
    if raw.deposed or (current := root.state.managed.get(address)) is None or not current.tainted:
        return None
    earlier = (found.run for found in history.earlier(task.job, {root.label: root.key}))
    nets = (run.changes.get((root.label, address)) for run in earlier)
    net = next(filter(None, nets), None)
    return net.last_changed if net and net.is_half_made else None
