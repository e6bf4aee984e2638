"""Runs the stages file's `policy` commands on a plan, and adds what they say to its review."""

import json
import time
from collections import deque

from tfstages.local.files import write_private
from tfstages.model.review import PolicyResult, Review
from tfstages.model.secrets import Secrets
from tfstages.model.stages import ShellCommand
from tfstages.model.text import count
from tfstages.runner.root import shell
from tfstages.runner.root.task import Task
from tfstages.terraform.plan import Plan

_LINES_AT_EACH_END = 250
_LONGEST_LINE = 2000


def judge(task: Task, plan: Plan, review: Review, command_name: str | None = None) -> None:
    """Runs every policy command on a plan. `checks` refuses the review if one of them failed."""
    if not task.job.stages.policy:
        return
    document = json.dumps(plan.document).encode()
    for command in task.job.stages.policy:
        review.policy.append(_run(task, command, document, command_name or task.job.command.name))


def _run(task: Task, command: ShellCommand, document: bytes, command_name: str) -> PolicyResult:
    # Each command gets a copy of its own, so that one cannot alter what the next one judges.
    file, output = task.job.scratch_path("plan", ".json"), _Output(task.job.secrets)
    variables = {"TFSTAGES_PLAN_JSON": str(file), "TFSTAGES_COMMAND": command_name}
    task.report.say(f"policy: {command.command}", verbose=True)
    write_private(file, document, durable=False)
    try:
        failure = shell.run(task, command, time.monotonic() + command.timeout, output.add, variables)
    finally:
        file.unlink(missing_ok=True)
    task.report.say(output.text, verbose=True)
    return PolicyResult(command.command, output.text, failure, task.root.label)


class _Output:
    """The start and the end of a command's output, masked."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=_LINES_AT_EACH_END)
        self._lines = 0

    def add(self, line: str) -> None:
        line = self._secrets.scrub(line).rstrip()  # First, since half of a secret would not be recognised.
        line = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
        (self._head if self._lines < _LINES_AT_EACH_END else self._tail).append(line)
        self._lines += 1

    @property
    def text(self) -> str:
        left_out = self._lines - len(self._head) - len(self._tail)
        gap = [f"… {count(left_out, 'line')} left out"] if left_out > 0 else []
        return "\n".join([*self._head, *gap, *self._tail]).strip("\n")
