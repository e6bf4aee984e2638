"""Runs the stages file's `backup` commands for each object whose data a step is about to destroy."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tfstages.local.files import write_private
from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.resources import ResourceChange
from tfstages.model.run import ROLLBACK_STEPS
from tfstages.model.stages import ShellCommand
from tfstages.runner.approval import data_loss
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.capture.config_files import OPERATORS_FILES
from tfstages.runner.pipeline import hooks
from tfstages.runner.root.task import Task


class Backups:
    """The backups made for one step. Its plan may be made several times, and each object is backed up once."""

    def __init__(self) -> None:
        self._done: list[tuple[str, str | None, object]] = []

    def forget(self) -> None:
        """Has every backup made again, as when a review has waited since."""
        self._done = []

    def make(self, proposal: Proposal) -> bool:
        """Makes the backups that an approved proposal still needs, and returns whether there were any.

        Raises CommandFailed at the first that fails.
        """
        task = proposal.task
        if not task.job.stages.backup:
            return False
        _note_outputs(proposal)
        losses = (change for change in proposal.saved.plan.changes if data_loss.needs_backup(task, change))
        if not (due := [change for change in losses if _identity(change) not in self._done]):
            return False
        task.advance("applying", only_from=("planning", "review"))
        with _kept_out_of_snapshots(task):
            for change in due:
                _back_up(proposal, change)
        self._done += map(_identity, due)
        return True


def _identity(change: ResourceChange) -> tuple[str, str | None, object]:
    """Returns what tells an object from its successor. Other values, such as a last restorable time, keep changing."""
    return change.address, change.deposed, values.child(change.before, "id")


def _note_outputs(proposal: Proposal) -> None:
    """Keeps the outputs that lead to an object, since an earlier step can take them away before the object goes.

    A step of an apply may remove one, and a rollback puts the old ones back before it deletes what the run made.
    """
    root = proposal.task.root
    progress, current = root.progress, root.state.outputs
    is_rolling_back = proposal.kind in ROLLBACK_STEPS
    if is_rolling_back and progress.is_rolling_back:
        progress.backup_outputs = current | progress.backup_outputs
    else:
        progress.backup_outputs |= current
    progress.is_rolling_back = is_rolling_back


@contextmanager
def _kept_out_of_snapshots(task: Task) -> Iterator[None]:
    """Notes the files that come into the configuration's folders, so that no dump gets into the records."""
    config = task.root.config
    before = config.scan_if_small()
    try:
        yield
    finally:
        if before and (after := config.scan_if_small()):
            changed = after.changed_since(before)
            own = (name for name in changed if name not in before.files or name in config.generated)
            config.note_written({name for name in own if not name.endswith(OPERATORS_FILES)})


def _back_up(proposal: Proposal, change: ResourceChange) -> None:
    task = proposal.task
    # A rollback's plan knows a moved object by its old name, and the command was written for today's.
    address = change.previous if change.previous and proposal.kind in ROLLBACK_STEPS else change.address
    name = f"{address} (deposed object {change.deposed})" if change.deposed else address
    variables = {
        "TFSTAGES_ADDRESS": address,
        "TFSTAGES_TYPE": addresses.type_of(address),
        "TFSTAGES_DEPOSED": change.deposed or "",
        "TFSTAGES_CREATION_FAILED": "1" if data_loss.failed_creation(task, change) else "",
    }
    task.report.waiting(f"Backing up {name}.")  # Its timeout, counted down, would read as an estimate.
    for command in task.job.stages.backup:
        _run(task, command, name, change, variables)
    task.report.waiting("")
    task.report.say(f"The `backup` command passed for {name}.", address=address)


def _run(task: Task, command: ShellCommand, name: str, change: ResourceChange, variables: dict[str, str]) -> None:
    task.job.sharing.require_lease(task.root.key)
    task.job.check_may_change()
    file = task.job.scratch_path("values", ".json")
    write_private(file, json.dumps(change.before).encode(), durable=False)
    try:
        variables = variables | {"TFSTAGES_VALUES_JSON": str(file)}
        failure = hooks.run_logged(
            task, command, time.monotonic() + command.timeout, variables, task.root.progress.backup_outputs
        )
    finally:
        file.unlink(missing_ok=True)
    if failure:
        summary = f"The `backup` command {failure.summary} for {name}, so this step was not applied"
        raise hooks.fail(task, summary, command, failure.detail)
