"""Stops a job whose files were edited while it ran, until a person has seen which."""

import os

from tfstages.local import git
from tfstages.model import events
from tfstages.model.review import Review
from tfstages.runner.approval.approval import require_approval
from tfstages.runner.root.task import Task


def names(task: Task, edited: dict[str, str]) -> list[str]:
    """Returns edited files as a review names them."""
    return sorted(os.path.relpath(path, task.job.store.folder) for path in edited)


def confirm(task: Task) -> bool:
    """Gets any edits to a root's files approved, and drops its plans. Returns whether there were any."""
    if not (edited := task.job.edits.found_in(task.root.label)):
        return False
    notes = ["Approve this to go on with the files as they are now."] if task.job.command.approval == "ask" else []
    require_approval(task, Review("Files have changed", stage=task.stage_name, edited=names(task, edited), notes=notes))
    job = task.job
    job.edits.accept(task.root.label, edited)
    if (run := job.ledger.joined_run) and (commit := git.head(job.store.folder)) != run.latest_commit:
        job.report.emit(events.RunJoined(run.number, False, commit=commit, id=run.id))
    task.root.forget_configuration()
    return True
