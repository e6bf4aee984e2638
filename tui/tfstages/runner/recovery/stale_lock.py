"""Finds out whether the state is locked, and offers a person the chance to force the lock."""

from tfstages.model.errors import Refused
from tfstages.model.review import Review
from tfstages.runner.approval.approval import require_approval
from tfstages.runner.recovery.finding import Finding
from tfstages.runner.root.task import Task
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import NOTHING, EngineError, quiet


def resolve(task: Task) -> Finding | None:
    """Returns what became of the lock, or None if the state is not locked."""
    root, backend = task.root, task.root.workdir.backend.type
    errors = root.engine.plan(NOTHING, task.job.scratch_path("lock-probe", ".tfplan"), quiet).failures()
    task.job.check_cancel()
    if (holder := diagnostics.lock_holder(errors, backend)) is None:
        # OpenTofu cannot lock a malformed local state, and that is dealt with as a loss.
        if (error := diagnostics.lock_failure(errors)) and not root.is_malformed:
            raise EngineError("Locking the state", [error])
        return None
    text = f"The state is locked by {holder.description}."
    root.report.fault("locked", text)
    if holder.id is None or backend == "local":
        return Finding("The lock goes when its holder ends; it cannot be forced from here.", False)
    warning = "If its holder is still running, unlocking lets two applies write one state. Make sure that it is gone."
    review = Review("Force-unlock the state", warnings=[text, warning], confirm="unlock", needs_person=True)
    try:
        require_approval(task, review)
    except Refused:
        return Finding(
            "The state is still locked. Unlocking needs `tfstages recover` at a terminal, without --yes.", False
        )
    root.engine.force_unlock(holder.id)
    return Finding("The state is unlocked.")
