"""Runs a stage's own commands: `before`, `after` and the `wait` gates."""

import time
from collections.abc import Mapping
from typing import Any

from tfstages.model.errors import Failed
from tfstages.model.stages import ShellCommand
from tfstages.model.text import duration
from tfstages.runner.approval import edited_files
from tfstages.runner.root import shell
from tfstages.runner.root.task import Task
from tfstages.terraform.diagnostics import Diagnostic

_AT_ONCE_SECONDS = 2.0


class CommandFailed(Failed):
    """A stage's command, a gate or a backup failed. Its error has already been reported."""

    def __init__(self, error: Diagnostic) -> None:
        super().__init__(f"{error.summary}.")
        self.errors = [error]


def run_all(task: Task, commands: tuple[ShellCommand, ...], what: str) -> None:
    """Runs `before` or `after` commands in order. Raises CommandFailed at the first that fails."""
    for command in commands:
        edited_files.confirm(task)
        task.job.check_may_change()
        task.job.sharing.require_lease(task.root.key)
        task.report.say(f"{what}: {command.command}")
        with task.job.edits.running_command(command.command, task.root.definition.dir):
            task.job.check_not_halted()  # Other roots have gone on while the lease and git were asked.
            failure = run_logged(task, command, time.monotonic() + command.timeout)
        if failure:
            raise fail(task, f"The `{what}` command {failure.summary}", command, failure.detail)
        task.note_outside_change()


def pass_gates(task: Task) -> None:
    """Runs each of the stage's gates until it passes. Raises CommandFailed at its timeout."""
    for gate in task.stage.wait if task.stage else ():
        task.report.waiting(f"Waiting for the gate of stage {task.stage_name}: {gate.command}", gate.timeout)
        files, started = task.root.config.scan_if_small(), time.monotonic()
        deadline = started + gate.timeout
        while failure := run_logged(task, gate, deadline):
            task.pause(min(gate.interval, deadline - time.monotonic()))
            if time.monotonic() >= deadline:
                raise fail(task, f"The gate did not pass within {duration(gate.timeout)}", gate, failure.detail)
        task.report.waiting("")
        task.report.say(f"The gate passed: {gate.command}", verbose=True)
        # A gate that passes at once and writes nothing has only confirmed what an earlier plan saw.
        waited = time.monotonic() - started > _AT_ONCE_SECONDS
        if waited or files is None or (now := task.root.config.scan_if_small()) is None or now.changed_since(files):
            task.note_outside_change()


def fail(task: Task, summary: str, command: ShellCommand, output: str) -> CommandFailed:
    """Reports a command's failure, and returns the exception to raise."""
    error = Diagnostic(summary, f"$ {command.command.rstrip()}\n{output}")
    task.report.waiting("")
    task.report.errors([error])
    return CommandFailed(error)


def run_logged(
    task: Task,
    command: ShellCommand,
    deadline: float,
    variables: Mapping[str, str] | None = None,
    outputs: Mapping[str, Any] | None = None,
) -> Diagnostic | None:
    """Runs a command with its output in the log. If it fails, returns how, with its last lines."""
    last_lines: list[str] = []

    def on_line(line: str) -> None:
        last_lines[:] = [*last_lines[-9:], line]
        task.report.say(line)

    failure = shell.run(task, command, deadline, on_line, variables, outputs)
    return Diagnostic(failure, "\n".join(last_lines)) if failure else None
