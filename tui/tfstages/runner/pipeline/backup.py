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
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.capture.config_files import OPERATORS_FILES
from tfstages.runner.pipeline import hooks
from tfstages.runner.root.task import Task


class Backups:
    """The backups made for one step. Its plan may be made several times, and each object is backed up once."""

    def __init__(self, approval: Approval) -> None:
        self._approval = approval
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
        is_rollback, early = proposal.kind in ROLLBACK_STEPS, task.root.progress.backed_up_early
        _note_outputs(task, is_rollback)
        losses = (change for change in proposal.saved.plan.changes if data_loss.needs_backup(task, change))
        due = [change for change in losses if _identity(change) not in self._done]
        if not (due := [one for one in due if (one.previous or one.address, _identity(one)[2]) not in early.items()]):
            return False
        task.advance("applying", only_from=("planning", "review"))
        self._back_up_containers(proposal, due)
        with _kept_out_of_snapshots(task):
            for change in due:
                # A rollback's plan knows a moved object by its old name, and the command was written for today's.
                _back_up(task, change, change.previous if change.previous and is_rollback else change.address)
        self._done += map(_identity, due)
        return True

    def _back_up_containers(self, proposal: Proposal, due: list[ResourceChange]) -> None:
        """Backs up what these may live in, if a later step destroys that. By then it would have been emptied."""
        own, stages = proposal.task, proposal.task.job.stages
        in_step = {change.previous or change.address for change in proposal.saved.plan.changes}
        inner = [item for one in due if (item := own.root.state.managed.get(one.previous or one.address))]
        upstream = {stage.root for stage in stages.upstream(*(stage.name for stage in own.root.stages))}
        for label, task in self._approval.tasks.items():
            going = self._approval.destroyed_in(label)
            if label == own.root.label:
                going = [
                    name
                    for name in going
                    if name not in in_step and any(addresses.depends_on(i.address, i.depends_on, name) for i in inner)
                ]
            elif label not in upstream:
                continue
            with own.job.alone(f"backup in {task.root.key}"):
                for address in going:
                    _back_up_early(task, address, proposal.kind in ROLLBACK_STEPS)


def _back_up_early(task: Task, address: str, is_rollback: bool) -> None:
    change = ResourceChange(address, "delete", task.root.attributes.get(address))
    early, identity = task.root.progress.backed_up_early, _identity(change)[2]
    if change.before and (address, identity) not in early.items() and data_loss.needs_backup(task, change):
        _note_outputs(task, is_rollback)
        with _kept_out_of_snapshots(task):
            _back_up(task, change, address)
        early[address] = identity


def _identity(change: ResourceChange) -> tuple[str, str | None, object]:
    """Returns what tells an object from its successor. Other values, such as a last restorable time, keep changing."""
    return change.address, change.deposed, values.child(change.before, "id")


def _note_outputs(task: Task, is_rolling_back: bool) -> None:
    """Keeps the outputs that lead to an object, since an earlier step can take them away before the object goes.

    A step of an apply may remove one, and a rollback puts the old ones back before it deletes what the run made.
    """
    progress, current = task.root.progress, task.root.state.outputs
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


def _back_up(task: Task, change: ResourceChange, address: str) -> None:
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
