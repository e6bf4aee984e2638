"""Runs a shell command from the stages file in a root's folder, and stops it on a cancel or at its deadline."""

import json
import re
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

from tfstages.model.stages import ShellCommand
from tfstages.model.text import duration
from tfstages.runner.root.task import Task
from tfstages.terraform import process

_GRACE_SECONDS = 5.0
_LARGEST_VARIABLE = 120_000  # Linux refuses to start a program with one of 128 kB


class _Limit:
    """A command's supervisor. It stops the command on a cancel or at its deadline, and kills it if it lingers."""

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


def run(
    task: Task,
    command: ShellCommand,
    deadline: float,
    on_line: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
    outputs: Mapping[str, Any] | None = None,
) -> str:
    """Runs a command with these extra environment variables. Returns how it failed, or nothing if it passed.

    It is given the outputs in the state, unless `outputs` has others.
    """
    job, limit = task.job, _Limit(task, deadline)
    job.check_cancel()
    groups: list[int] = []

    def stop(pid: int) -> None:
        groups.append(pid)
        process.signal_group(pid, signal.SIGTERM)

    code = process.run(
        ["/bin/sh", "-c", command.command],
        _folder(task),
        {**_environment(task, task.root.state.outputs if outputs is None else outputs), **(variables or {})},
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
        return f"timed out after {duration(command.timeout)}"
    return f"exited with code {code}" if code else ""


def _folder(task: Task) -> str:
    """Returns where commands run: for a unit, in its own folder and not in Terragrunt's cache."""
    root = task.root.definition
    return root.folder if root.unit else root.dir


def _environment(task: Task, outputs: Mapping[str, Any]) -> dict[str, str]:
    settings = task.root.engine.settings
    variables = {
        "TFSTAGES_STAGE": task.stage_name or "",
        "TFSTAGES_ENVIRONMENT": task.root.definition.environment,
        "TF_DATA_DIR": str(settings.data_dir),
        "TF_WORKSPACE": settings.workspace,
        "PWD": _folder(task),
    }
    for name, value in outputs.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if "\0" in text or len(text.encode()) > _LARGEST_VARIABLE:
            task.report.say(f"The output {name} does not fit in an environment variable, and is left out.", "warning")
        else:
            variables[f"TF_OUTPUT_{re.sub(r'[^A-Za-z0-9_]', '_', name)}"] = text
    return settings.environment | variables
