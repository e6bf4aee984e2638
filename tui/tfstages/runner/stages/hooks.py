"""Runs a stage's own commands: `before`, `after` and the `wait` gates."""

import json
import re
import signal
import time

from tfstages.model.errors import Failed
from tfstages.model.stages import ShellCommand
from tfstages.model.text import duration
from tfstages.runner.roots.task import Task
from tfstages.terraform import process
from tfstages.terraform.diagnostics import Diagnostic

_GRACE_SECONDS = 5.0
_AT_ONCE_SECONDS = 2.0
_LARGEST_VARIABLE = 120_000  # Linux refuses to start a program with one of 128 kB


class CommandFailed(Failed):
    """A stage's command or gate failed. Its error has already been reported."""

    def __init__(self, error: Diagnostic) -> None:
        super().__init__(f"{error.summary}.")
        self.errors = [error]


class _Limit:
    """Stops a command on a cancel or at its deadline, and kills it if it lingers."""

    def __init__(self, task: Task, deadline: float) -> None:
        self._job = task.job
        self._deadline = deadline
        self.stopped_at: float | None = None

    def wants_stop(self) -> bool:
        if self._job.wants_stop() or time.monotonic() > self._deadline:
            self.stopped_at = time.monotonic()
        return self.stopped_at is not None

    def wants_kill(self) -> bool:
        return self.stopped_at is not None and time.monotonic() > self.stopped_at + _GRACE_SECONDS


def run_all(task: Task, commands: tuple[ShellCommand, ...], what: str) -> None:
    """Runs `before` or `after` commands in order. Raises CommandFailed at the first that fails."""
    for command in commands:
        task.report.say(f"{what}: {command.command}")
        if failure := _run(task, command, time.monotonic() + command.timeout):
            raise _fail(task, f"The `{what}` command {failure.summary}", command, failure.detail)
        task.job.note_outside_change()


def pass_gates(task: Task) -> None:
    """Runs each of the stage's gates until it passes. Raises CommandFailed at its timeout."""
    job = task.job
    for gate in task.stage.wait if task.stage else ():
        task.report.waiting(f"Waiting for the gate of stage {task.stage_name}: {gate.command}", gate.timeout)
        files, started = task.root.config.scan_if_small(), time.monotonic()
        deadline = started + gate.timeout
        while failure := _run(task, gate, deadline):
            job.pause(min(gate.interval, deadline - time.monotonic()))
            if time.monotonic() >= deadline:
                raise _fail(task, f"The gate did not pass within {duration(gate.timeout)}", gate, failure.detail)
        task.report.waiting("")
        task.report.say(f"The gate passed: {gate.command}")
        # A gate that passes at once and writes nothing has only confirmed what an earlier plan saw.
        waited = time.monotonic() - started > _AT_ONCE_SECONDS
        if waited or files is None or (now := task.root.config.scan_if_small()) is None or now.changed_since(files):
            job.note_outside_change()


def _fail(task: Task, summary: str, command: ShellCommand, output: str) -> CommandFailed:
    error = Diagnostic(summary, f"$ {command.command}\n{output}")
    task.report.waiting("")
    task.report.errors([error])
    return CommandFailed(error)


def _run(task: Task, command: ShellCommand, deadline: float) -> Diagnostic | None:
    job, limit = task.job, _Limit(task, deadline)
    job.check_cancel()
    last_lines: list[str] = []
    groups: list[int] = []

    def on_line(line: str) -> None:
        last_lines[:] = [*last_lines[-9:], line]
        task.report.say(line)

    def stop(pid: int) -> None:
        groups.append(pid)
        process.signal_group(pid, signal.SIGTERM)

    code = process.run(
        ["/bin/sh", "-c", command.command],
        task.root.definition.dir,
        _environment(task),
        # A command may leave a helper running, such as a tunnel, that goes on writing to its file.
        job.scratch_path("command", ".out"),
        on_line,
        limit,
        stop,
    )
    for group in groups:
        process.signal_group(group, signal.SIGKILL)
    job.check_cancel()
    if limit.stopped_at is not None:
        return Diagnostic(f"timed out after {duration(command.timeout)}", "\n".join(last_lines))
    return Diagnostic(f"exited with code {code}", "\n".join(last_lines)) if code else None


def _environment(task: Task) -> dict[str, str]:
    settings = task.root.engine.settings
    variables = {
        "TFSTAGES_STAGE": task.stage_name or "",
        "TF_DATA_DIR": str(settings.data_dir),
        "TF_WORKSPACE": settings.workspace,
        "PWD": settings.directory,
    }
    for name, value in task.root.state.outputs.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if "\0" in text or len(text.encode()) > _LARGEST_VARIABLE:
            task.report.say(f"The output {name} does not fit in an environment variable, and is left out.", "warning")
        else:
            variables[f"TF_OUTPUT_{re.sub(r'[^A-Za-z0-9_]', '_', name)}"] = text
    return settings.environment | variables
